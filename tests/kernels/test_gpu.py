"""What only a real card shows: offsets past 2**31, streams, graphs, a second device and large rows."""

import pytest
import torch
import triton

from nightbench.kernels import fused_addmm, matmul_nt, row_cumsum, scale_bias_relu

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


def test_a_graph_replays_a_scan_whose_programs_share_a_row():
    x = integers(2, 300_001)
    row_cumsum(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = row_cumsum(x)
    for _ in range(3):
        x.copy_(integers(2, 300_001))
        graph.replay()
        assert torch.equal(out, x.float().cumsum(1).half())
        assert torch.equal(row_cumsum(x), out)


def test_scans_on_two_streams_do_not_see_each_others_sums():
    inputs, streams = [integers(1, 2**23) for _ in range(2)], [torch.cuda.Stream() for _ in range(2)]
    torch.cuda.synchronize()
    outputs = []
    for x, stream in [*zip(inputs, streams, strict=True)] * 20:
        with torch.cuda.stream(stream):
            outputs.append(row_cumsum(x))
    torch.cuda.synchronize()
    assert all(
        torch.equal(out, x.float().cumsum(1).half()) for out, x in zip(outputs, inputs * 20, strict=True)
    )


def test_tritons_launch_hook_sees_repeated_calls():
    x, seen = integers(64, 64), []
    for _ in range(4):
        matmul_nt(x, x)
    triton.knobs.runtime.launch_enter_hook.add(hook := seen.append)
    try:
        matmul_nt(x, x)
    finally:
        triton.knobs.runtime.launch_enter_hook.remove(hook)
    assert len(seen) == 1
