"""What only a real card shows: offsets past 2**31, streams, graphs, a second device and large rows."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from gating import gated

import nightbench.kernels
from nightbench.kernels import fused_addmm, matmul_nt, row_cumsum, scale_bias_relu
from nightbench.worker.loader import definitions_in

pytestmark = pytest.mark.gpu


def integers(*shape, device="cuda"):
    """Small whole numbers, whose sums are exact."""
    return torch.randint(-2, 3, shape, dtype=torch.float16, device=device)


def call_all(x):
    return [matmul_nt(x, x), fused_addmm(x, x, x), row_cumsum(x), scale_bias_relu(x, x, x)]


def assert_all_right(outputs, x):
    for out, exact in zip(outputs, [x @ x.T, x + x @ x, x.cumsum(1), (x * x + x).relu()], strict=True):
        assert torch.equal(out, exact)


def test_products_past_2_to_the_31(roomy_card):
    a, b = integers(2**25 + 200, 64), integers(64, 64)
    assert torch.equal(matmul_nt(a, b)[-500:], a[-500:] @ b.T)
    assert torch.equal(fused_addmm(a, a, b)[-500:], a[-500:] + a[-500:] @ b)


def test_many_rows_and_elements_past_2_to_the_31(roomy_card):
    x = integers(2**21 + 3, 1024)
    assert torch.equal(row_cumsum(x)[-9:], x[-9:].float().cumsum(1).half())
    assert torch.equal(scale_bias_relu(x, x, x)[-9:], (x[-9:] * x[-9:] + x[-9:]).relu())


@pytest.mark.parametrize("length", [2**31 - 8, 2**31 + 4096])
def test_one_row_around_2_to_the_31(length, roomy_card):
    x = torch.zeros(length, dtype=torch.float16, device="cuda")
    x[1], x[length // 2], x[-2] = 1, 2, 4
    places = [0, 1, length // 2, length - 3, length - 2, length - 1]
    assert row_cumsum(x)[places].tolist() == [0, 1, 3, 3, 7, 7]
    assert row_cumsum(x, reverse=True)[places].tolist() == [7, 7, 6, 4, 4, 0]


def test_a_graph_captures_the_calls_from_its_own_stream():
    x = integers(64, 64)
    call_all(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = call_all(x)
    x.copy_(integers(64, 64))
    graph.replay()
    assert_all_right(outputs, x)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_calls_run_on_the_device_of_their_tensors():
    x = integers(64, 64, device="cuda:1")
    assert_all_right(call_all(x), x)
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("row", range(10))
@pytest.mark.parametrize("family", range(4), ids=["16-bit", "fp8", "nvfp4", "attention"])
def test_the_other_shapes_pass_the_gate(family, row):
    root = Path(nightbench.kernels.__file__).parent
    bench = SimpleNamespace(definition=definitions_in(root / "_other_shapes.py", root, [])[family])
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("some of these baselines run on Hopper alone")
    impls = [name for name in bench.definition.implementations if name.startswith(("triton", "torch"))]
    lines = gated(bench, "cuda", *impls, **list(bench.definition.configs.values())[row])
    assert {name: line.reason for name, line in lines.items() if line.status != "ok"} == {}
