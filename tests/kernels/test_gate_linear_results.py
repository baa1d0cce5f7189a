"""gated_linear against float64. These run on a GPU, and again in the interpreter from test_interpreter.py."""

import math

import pytest
import torch
from cards import DEVICE, HALVES, INTERPRETED, ON_A_CARD_OR_INTERPRETED
from gating import broken, bundled, gated
from torch.utils.checkpoint import checkpoint

from nightbench.kernels import gated_linear
from nightbench.kernels.gate_linear import _plan, _tiles

pytestmark = ON_A_CARD_OR_INTERPRETED

ACTIVATIONS = {
    "silu": lambda x: x / (1 + (-x).exp()),
    "relu": lambda x: x * (x > 0),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "none": lambda x: x,
}
# (leading axes, N, K)
NARROW, MIDDLING, WIDE, RAGGED = ((70,), 24, 136), ((2, 19), 200, 72), ((70,), 264, 40), ((37,), 13, 29)
SMALL_ROW = {"dtype": "fp16" if INTERPRETED else "bf16", "rows": 64, "d1": 256, "residual": True}


def operands(shape, addends=("bias", "residual"), dtype=torch.float16):
    leading, n, k = shape
    shapes = {
        "x1": (*leading, k),
        "x2": (*leading, k),
        "weight": (n, k),
        "bias": (n,),
        "residual": (*leading, n),
    }
    return {
        name: torch.randn(shapes[name], device=DEVICE).to(dtype).requires_grad_()
        for name in ("x1", "x2", "weight", *addends)
    }


def exact(x1, x2, weight, bias=0, residual=0, activation="silu"):
    return (ACTIVATIONS[activation](x1) * x2) @ weight.T + bias + residual


def assert_near(got, wanted):
    """Each term of a sum is rounded, so errors follow the typical size of the sums."""
    tolerance = 2 * torch.finfo(got.dtype).eps
    typical = wanted.square().mean().sqrt().item() if wanted.numel() else 0
    torch.testing.assert_close(got.double(), wanted, rtol=tolerance, atol=tolerance * typical)


def assert_right_both_ways(given, function=gated_linear, **options):
    wide = {name: x.detach().double().requires_grad_() for name, x in given.items()}
    wanted = exact(**wide, **options)
    with torch.no_grad():
        assert_near(function(**given, **options), wanted)
    out = function(**given, **options)
    assert out.dtype == given["x1"].dtype
    assert_near(out, wanted)
    d_out = torch.randn_like(out)
    out.backward(d_out)
    wanted.backward(d_out.double())
    for name, x in given.items():
        if x.requires_grad:
            assert_near(x.grad, wide[name].grad)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("addends", [(), ("bias", "residual")], ids=["plain", "addends"])
@pytest.mark.parametrize("shape", [NARROW, MIDDLING, WIDE, RAGGED], ids=str)
def test_outputs_and_gradients(shape, addends, dtype):
    assert_right_both_ways(operands(shape, addends, dtype))


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "none"])
@pytest.mark.parametrize("shape", [NARROW, RAGGED], ids=str)
def test_activations(shape, activation):
    given = operands(shape, ())
    given["x1"].data[0, :3] = torch.tensor([0, -60, 60])
    given["x2"].data[0, :3] = 0.02
    assert_right_both_ways(given, activation=activation)


@pytest.mark.parametrize("addend", ["bias", "residual"])
@pytest.mark.parametrize("shape", [WIDE, RAGGED], ids=str)
def test_one_addend(shape, addend):
    assert_right_both_ways(operands(shape, [addend]))


@pytest.mark.parametrize("shape", [((), 8, 16), ((0,), 8, 16), ((5,), 0, 16), ((5,), 8, 0)], ids=str)
def test_a_vector_and_empty_sizes(shape):
    assert_right_both_ways(operands(shape))


@pytest.mark.parametrize("tile", _tiles.GRADIENT, ids=lambda tile: f"{tile.m}x{tile.n}")
def test_every_gradient_tile(tile, monkeypatch):
    monkeypatch.setattr(_plan, "choose_gradient_tile", lambda *_: tile)
    assert_right_both_ways(operands(((tile.m + 5,), 72, tile.n + 24), ()))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("addends", "activation", "dtype"),
    [(("bias", "residual"), "silu", torch.bfloat16), (("residual",), "none", torch.float16)],
)
@pytest.mark.parametrize("shape", [((3, 1365), 2040, 1096), ((8300,), 1000, 264)], ids=str)
def test_the_gluon_products_are_right_and_agree_with_themselves(shape, addends, activation, dtype, gluon):
    given = operands(shape, addends, dtype)
    x1 = given["x1"]
    plan = _plan.plan_for(x1.device, dtype, x1.shape, shape[1], "bias" in addends, True, activation)
    assert (plan.forward_path, plan.backward_path) == ("gate+gluon", "gluon+cublas")
    assert_right_both_ways(given, activation=activation)

    def both_ways():
        out = gated_linear(**given, activation=activation)
        return out, *torch.autograd.grad(out, [x1, given["x2"]], given["residual"])

    first = both_ways()
    assert all(all(map(torch.equal, both_ways(), first)) for _ in range(20))


@pytest.mark.gpu
@pytest.mark.parametrize("leading", [(), (3,), (4, 300)], ids=str)
def test_a_product_with_nothing_to_fuse_is_ours_and_may_be_changed_in_place(leading, gluon):
    given = operands((leading, 520, 2048), ())
    x1 = given["x1"]
    assert (
        _plan.plan_for(x1.device, x1.dtype, x1.shape, 520, False, False, "silu").forward_path == "gate+matmul"
    )
    assert_right_both_ways(given, lambda **given: gated_linear(**given).mul_(1))


@pytest.mark.parametrize("trained", ["x1", "x2", "weight", "bias", "residual"])
def test_one_input_alone_needs_a_gradient(trained):
    given = {name: x.requires_grad_(name == trained) for name, x in operands(NARROW).items()}
    assert_right_both_ways(given)


def test_operands_at_odd_addresses():
    shifted = {
        name: torch.cat([x.new_full((1,), math.nan), x.detach().flatten()])[1:].view(x.shape)
        for name, x in operands(NARROW).items()
    }
    assert_right_both_ways({name: x.requires_grad_() for name, x in shifted.items()})


def test_under_checkpointing():
    assert_right_both_ways(
        operands(NARROW), lambda **given: checkpoint(gated_linear, use_reentrant=False, **given)
    )


@pytest.mark.parametrize("shape", [NARROW, RAGGED], ids=str)
def test_autocast_leaves_the_dtype_alone(shape):
    with torch.autocast(DEVICE, torch.bfloat16):
        assert_right_both_ways(operands(shape, ()))


def test_a_kept_graph_gives_the_same_gradients_again_and_the_output_may_be_changed_in_place():
    given = operands(NARROW)
    total = gated_linear(**given).mul_(2).sum()
    first, second = (torch.autograd.grad(total, [*given.values()], retain_graph=True) for _ in range(2))
    assert all(map(torch.equal, first, second))
    assert (first[-1] == 2).all()


def test_a_weight_changed_before_the_backward_pass_is_noticed():
    given = operands(NARROW)
    total = gated_linear(**given).sum()
    given["weight"].detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.gpu
@pytest.mark.parametrize("n", [8, 7], ids=["fused", "unfused"])
def test_offsets_past_2_to_the_31(n, roomy_card):
    x = torch.randn(2**21 + 40, 1024, dtype=torch.float16, device="cuda", requires_grad=True)
    weight = torch.randn(n, 1024, dtype=torch.float16, device="cuda")
    last = x.detach()[-50:].double().requires_grad_()
    wanted = exact(last, last.detach(), weight.double())
    assert_near(gated_linear(x.detach(), x.detach(), weight)[-50:], wanted)
    out = gated_linear(x, x.detach(), weight)
    assert_near(out[-50:], wanted)
    assert_near(torch.autograd.grad(out.sum(), x)[0][-50:], torch.autograd.grad(wanted.sum(), last)[0])


@pytest.mark.parametrize("mode", ["fwd", "bwd"])
def test_the_gate_passes_the_benchmark(mode):
    impls = ["triton", "torch-eager", "torch-recompute"]
    lines = gated(bundled("gate_linear"), DEVICE, *impls, mode=mode, **SMALL_ROW)
    assert {name: line.status for name, line in lines.items()} == dict.fromkeys(impls, "ok")
    assert lines["triton"].path


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["fwd", "bwd"])
def test_no_more_memory_than_recomputing(mode):
    row = SMALL_ROW | {"rows": 4096, "d1": 1024}
    lines = gated(bundled("gate_linear"), DEVICE, "triton", "torch-recompute", mode=mode, **row)
    assert lines["triton"].extra_bytes <= lines["torch-recompute"].extra_bytes


@pytest.mark.parametrize(
    ("mode", "file", "right", "wrong"),
    [
        ("fwd", "_products.py", "total += addend", "total += addend * (columns < n - 1)"),
        ("fwd", "_gate.py", "-1.4426950408889634", "-1.5"),
        ("bwd", "_gate.py", "x * (1 - sigmoid)", "x * (0.97 - sigmoid)"),
    ],
    ids=["a column lacks its residual", "a rough logarithm", "a rough slope"],
)
def test_the_gate_fails_a_broken_kernel(mode, file, right, wrong, tmp_path):
    bench = broken("gate_linear", f"gate_linear/{file}", right, wrong, tmp_path)
    line = gated(bench, DEVICE, "triton", mode=mode, **SMALL_ROW | {"dtype": "fp16"})["triton"]
    assert line.status == "wrong"
    assert ("gradient" in line.reason) == (mode == "bwd")
