import time
from dataclasses import dataclass

import pytest
import torch
from measuring import DEVICES, attempts, doubling, lines

from nightbench import Benchmark, NightbenchError, Requires, grid

on_each_device = pytest.mark.parametrize("device", DEVICES)


def half_written(x):
    out = torch.empty_like(x)
    out[:32] = x[:32] * 2
    return out


def one_nan(x):
    out = x * 2
    out[3, 3] = torch.nan
    return out


def caching(key):
    cache = {}
    return lambda x: (cache[key(x)] if key(x) in cache else cache.setdefault(key(x), x * 2)).clone()


def caching_by_content():
    cache = {}
    return lambda x: cache.setdefault(x.sum().item(), x * 2)


def right_only_at_first():
    calls = []
    return lambda x: calls.append(1) or x * (2 if len(calls) < 4 else 3)


BROKEN = {
    "half of its output": (lambda: half_written, "8192 of 16384 elements NaN or unwritten"),
    "nan": (lambda: one_nan, "1 of 16384 elements NaN"),
    "infinity": (lambda: lambda x: x * 2 / (x > -2), "outside rtol"),
    "one percent off": (lambda: lambda x: x * 2.02, "outside rtol"),
    "cached by shape": (lambda: caching(lambda x: x.shape), "outside rtol"),
    "cached by address and version": (lambda: caching(lambda x: (x.data_ptr(), x._version)), "outside rtol"),
    "cached by content": (caching_by_content, "after repeated calls"),
    "right only at first": (right_only_at_first, "after repeated calls"),
    "changes its input": (lambda: lambda x: x.mul_(2), "changed input 0"),
    "broadcastable shape": (lambda: lambda x: (x * 2)[None], "has shape [1, 64, 256]"),
    "narrower dtype": (
        lambda: lambda x: (x * 2).bfloat16(),
        "returns bfloat16 where the baseline returns float32",
    ),
    "two outputs": (lambda: lambda x: (x * 2, x), "gives 2 outputs"),
    "nothing": (lambda: lambda x: None, "returned nothing"),
}


@on_each_device
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_kernel_is_wrong_and_the_others_are_unaffected(fault, device):
    make, reason = BROKEN[fault]
    bench = doubling()
    bench.candidate("broken")(make())
    bench.candidate("sound")(lambda x: x + x)
    found = lines(bench, device)
    assert (found["broken"].status, found["broken"].samples_us) == ("wrong", [])
    assert reason in found["broken"].reason
    assert (found["sound"].status, found["sound"].checked_against, found["sound"].max_error) == (
        "ok",
        "torch",
        0,
    )
    assert len(found["sound"].samples_us) == len(found["torch"].samples_us) == 4


@on_each_device
def test_unwritten_elements_are_caught_where_the_answer_is_zero(device):
    bench = Benchmark("relu")
    bench.inputs(lambda device: torch.randn(1 << 20, device=device))
    bench.baseline("torch")(torch.relu)
    bench.candidate("skips zeros")(lambda x: torch.where(x > 0, x, torch.empty_like(x)))
    assert "unwritten" in lines(bench, device)["skips zeros"].reason


def test_all_sides_get_the_same_inputs_which_are_fresh_and_can_be_repeated():
    seen = {"ours": [], "peer": []}
    bench = doubling()
    bench.candidate("ours")(lambda x: seen["ours"].append(x.sum().item()) or x * 2)
    bench.baseline("peer")(lambda x: seen["peer"].append(x.sum().item()) or x * 2)

    def first_two(**settings):
        for sums in seen.values():
            sums.clear()
        seed = attempts(bench, **settings)[-1].seed
        assert seen["ours"][:2] == seen["peer"][:2]
        return seed, *seen["ours"][:2]

    (seed, fresh, timed), (_, next_fresh, next_timed) = first_two(), first_two()
    assert fresh != next_fresh and timed == next_timed
    assert first_two(seed=seed) == (seed, fresh, timed)


def test_the_error_is_stored_and_baselines_are_checked_against_the_reference_too():
    bench = doubling(rtol=0.01)
    bench.reference(lambda x: x.double() * 2)
    bench.candidate("close")(lambda x: x * 2.002)
    bench.baseline("far")(lambda x: x * 2.2)
    bench.yardstick("unrelated")(lambda x: -x)
    found = lines(bench)
    assert [line.status for line in found.values()] == ["ok", "ok", "wrong", "ok"]
    assert 0.0005 < found["close"].max_error < 0.001 and found["close"].max_abs_error > 0.004
    assert (found["close"].checked_against, found["unrelated"].checked_against) == ("reference", None)


@pytest.mark.parametrize(
    ("peer", "status"),
    [
        (lambda x: __import__("no_such_module"), "error"),
        (lambda x: torch.empty(1 << 60, dtype=torch.uint8), "oom"),
        (one_nan, "wrong"),
    ],
)
@pytest.mark.parametrize("spare", [True, False])
def test_a_failed_first_baseline_hands_the_check_to_the_next_or_leaves_it_undone(peer, status, spare):
    bench = Benchmark("double")
    bench.inputs(lambda: torch.randn(8, 8))
    bench.baseline("peer")(peer)
    if spare:
        bench.baseline("torch")(lambda x: x * 2)
    bench.candidate("ours")(lambda x: x + x)
    found = lines(bench)
    assert found["peer"].status == status
    assert (found["ours"].status, found["ours"].checked_against) == ("ok", "torch" if spare else None)


def test_a_baseline_that_raises_while_it_is_timed_costs_only_itself():
    bench, calls = doubling(), []
    bench.candidate("ours")(lambda x: x + x)
    bench.baseline("flaky")(lambda x: calls.append(1) or (x * 2 if len(calls) < 8 else 1 / 0))
    found = lines(bench, warmup=0)
    assert (found["flaky"].status, found["flaky"].reason) == ("error", "ZeroDivisionError: division by zero")
    assert len(found["ours"].samples_us) == 4


@on_each_device
def test_declared_updates_are_restored_before_every_call(device):
    bench, seen = doubling(), []

    @bench.candidate("in place", updates=0)
    def in_place(x):
        seen.append(x.sum().item())
        x.mul_(2)

    assert lines(bench, device)["in place"].status == "ok"
    assert seen.count(seen[1]) >= 50 and 2 * seen[1] not in seen


@pytest.mark.parametrize("hook", ["none", "reference", "compare"])
def test_an_update_beside_the_output_is_part_of_the_work(hook):
    bench = Benchmark("residual")
    bench.inputs(lambda: (torch.randn(9), torch.randn(9)))
    if hook == "reference":
        bench.reference(lambda x, residual: (residual + x) * 2)
    if hook == "compare":
        bench.compare(torch.allclose)
    bench.baseline("torch", updates=1)(lambda x, residual: residual.add_(x) * 2)
    bench.candidate("moved", updates=0, prepare=lambda x, r: (r, x))(lambda r, x: r.add_(x) * 2)
    bench.candidate("forgets", updates=1)(lambda x, residual: (residual + x) * 2)
    bench.candidate("pure")(lambda x, residual: (residual + x) * 2)
    found = lines(bench)
    assert found["moved"].status == "ok"
    assert "updated input 1" in found["forgets"].reason and "does not update input 1" in found["pure"].reason


@on_each_device
@pytest.mark.parametrize("made_in", ["inputs", "prepare"])
def test_an_out_buffer_starts_as_nan(device, made_in):
    def with_out(x):
        return x, torch.empty_like(x)

    bench = Benchmark("padded")
    bench.inputs(
        lambda device: (with_out if made_in == "inputs" else torch.clone)(torch.randn(1 << 20, device=device))
    )
    bench.baseline("torch")(lambda x, *_: torch.cat([x[:9], torch.zeros_like(x[9:])]))

    @bench.candidate("ours", updates=1, prepare=with_out if made_in == "prepare" else None)
    def ours(x, out):
        out[:9] = x[:9]

    assert "unwritten" in lines(bench, device)["ours"].reason


@on_each_device
def test_a_module_among_the_inputs_is_copied_checked_and_differentiated(device):
    bench = Benchmark("linear", modes="bwd")
    bench.inputs(
        lambda device: (torch.randn(4, 8, device=device), torch.nn.Linear(8, 8, bias=False, device=device))
    )
    bench.baseline("torch")(lambda x, layer: layer(x))
    bench.candidate("right")(lambda x, layer: x @ layer.weight.T)
    bench.candidate("no dW")(lambda x, layer: x @ layer.weight.T.detach())
    bench.candidate("zeroes")(lambda x, layer: layer.weight.data.zero_() is None or layer(x))
    found = lines(bench, device, mode="bwd")
    assert (found["torch"].status, found["right"].status) == ("ok", "ok")
    assert "gradient 1 is missing" in found["no dW"].reason and "changed input 1" in found["zeroes"].reason


@dataclass
class Scaled:
    values: torch.Tensor
    scale: float


PADDED, TABLE = torch.zeros(9), torch.arange(1.0, 99.0)


def into_padding(x):
    PADDED[:4] = x[:4]
    return PADDED


def naive_attention(x):
    q, k, v = x.bfloat16().view(3, 1, 4, 256, 64)
    return (q @ k.mT / 8).masked_fill(~torch.ones(256, 256).bool().tril(), -torch.inf).softmax(-1) @ v


def fused_attention(x):
    return torch.nn.functional.scaled_dot_product_attention(
        *x.bfloat16().view(3, 1, 4, 256, 64), is_causal=True
    )


RIGHT = {
    "a buffer that keeps its padding": (lambda x: torch.cat([x[:4], torch.zeros(5)]), into_padding),
    "a view of a table": (lambda x: torch.arange(1.0, 5.0), lambda x: TABLE[:4]),
    "keys in another order": (lambda x: {"a": x, "b": -x}, lambda x: {"b": -x, "a": x}),
    "a dataclass": (lambda x: Scaled(x * 2, 0.5), lambda x: Scaled(x + x, 0.5)),
    "dropout": (lambda x: torch.dropout(x, 0.5, True),) * 2,
    "wider than the baseline": (lambda x: x.bfloat16(), lambda x: x.clone()),
    "packed fp4": (lambda x: x.view(torch.uint8).clone().view(torch.float4_e2m1fn_x2),) * 2,
    "sparse": (lambda x: x.relu().to_sparse(),) * 2,
    "bf16 attention": (naive_attention, fused_attention),
}
SUBTLY_WRONG = {
    "under a huge mask": (lambda x: x.where(x > 0, -1e9), lambda x: (0 * x).where(x > 0, -1e9)),
    "2% off in bf16": (lambda x: x.bfloat16(), lambda x: (x * 1.02).bfloat16()),
    "low bits of int64": (lambda x: x.long() + 2**61, lambda x: x.long() + 2**61 + 1),
    "exponents": (
        lambda x: x.exp().to(torch.float8_e8m0fnu),
        lambda x: (x.exp() / 2).to(torch.float8_e8m0fnu),
    ),
    "swapped keys": (lambda x: {"a": x, "b": -x}, lambda x: {"b": x, "a": -x}),
}


@pytest.mark.parametrize("case", RIGHT | SUBTLY_WRONG)
def test_the_default_tolerance_tells_right_from_subtly_wrong(case):
    bench, (theirs, ours) = Benchmark("default"), (RIGHT | SUBTLY_WRONG)[case]
    bench.inputs(lambda: torch.randn(3 * 4 * 256 * 64))
    bench.baseline("torch")(theirs)
    bench.candidate("ours")(ours)
    found = lines(bench, seed=1)
    assert (found["torch"].status, found["ours"].status) == ("ok", "ok" if case in RIGHT else "wrong"), found[
        "ours"
    ].reason


def test_preparation_is_untimed_and_functions_get_the_parameters_that_they_name():
    bench, prepared = Benchmark("scale", grid(by=[3], unused=[0])), []
    bench.inputs(lambda: torch.randn(4, 8))
    bench.baseline("torch")(lambda x, *, by: x * by)
    bench.candidate("ours", prepare=lambda x, by: prepared.append(1) or (x.T.contiguous(), by))(
        lambda t, by: t.T * by
    )
    assert lines(bench, repeat=50)["ours"].status == "ok"
    assert len(prepared) == 4


def test_a_custom_comparison_may_ignore_unspecified_output():
    bench = doubling()
    bench.compare(lambda out, expected, inputs: torch.testing.assert_close(out[:32], inputs[0][:32] * 2))
    bench.candidate("half")(half_written)
    bench.candidate("off")(lambda x: x * 3)
    found = lines(bench)
    assert (found["half"].status, found["off"].status) == ("ok", "wrong")


def test_a_comparison_of_no_elements_passes_nothing():
    bench = doubling()
    bench.compare(lambda out, expected: torch.isclose(out, expected)[expected > 1e9])
    bench.candidate("off")(lambda x: x * 3)
    assert "nothing would be checked" in lines(bench)["off"].reason


def test_a_comparison_that_forgets_to_return_passes_nothing():
    bench = doubling()
    bench.compare(lambda out, expected: [torch.allclose(out, expected)].clear())
    bench.candidate("off")(lambda x: x * 3)
    assert "@compare accepts garbage" in lines(bench)["off"].reason


@pytest.mark.parametrize(
    "compare",
    [
        lambda out, expected: (out - expected).abs().max().item(),
        lambda out, expected: torch.cosine_similarity(out, expected),
        lambda out, expected: (False, "they differ"),
    ],
)
def test_a_comparison_that_gives_no_bool_passes_nothing(compare):
    bench = doubling()
    bench.compare(compare)
    bench.candidate("off")(lambda x: x * 3)
    found = lines(bench)["off"]
    assert found.status == "error" and "it must assert, or return a bool" in found.reason


@on_each_device
def test_nan_does_not_slip_under_a_comparisons_bound(device):
    def compare(out, expected):
        if (out - expected).abs().max() > 1e-3:
            raise AssertionError

    bench = doubling()
    bench.compare(compare)
    bench.candidate("unwritten")(torch.empty_like)
    bench.candidate("off")(lambda x: x * 3)
    bench.candidate("right")(lambda x: x + x)
    found = lines(bench, device=device)
    assert found["right"].status == "ok" and found["unwritten"].status == "wrong"
    assert "NaN" in found["unwritten"].reason and "failed: raise AssertionError" in found["off"].reason


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float8_e4m3fn])
def test_an_expected_nan_excuses_no_other_under_a_comparison(device, dtype):
    def padded(x):
        return torch.cat([x[:60], x[60:] * torch.nan]).to(dtype)

    bench = Benchmark("padded")
    bench.inputs(lambda device: torch.randn(64, 8, device=device))
    bench.baseline("torch")(padded)
    bench.compare(lambda out, expected: not ((out.float() - expected.float()).abs() > 1e-4).any())
    bench.candidate("right")(lambda x: padded(x))
    bench.candidate("nan")(lambda x: padded(x * torch.nan))
    found = lines(bench, device=device)
    assert (found["right"].status, found["nan"].status) == ("ok", "wrong")


@on_each_device
@pytest.mark.parametrize(
    "agree",
    [
        lambda out, expected: not ((out - expected).abs() > 1e-4).any(),
        lambda out, expected: not ((out - expected)[~expected.isnan()].abs() > 1e-4).any(),
        lambda out, expected: torch.allclose(out, expected, equal_nan=True),
    ],
)
def test_an_expected_nan_excuses_no_other_in_a_result_of_another_shape(device, agree):
    def masked(x, rows):
        return torch.cat([x[:rows], x[rows:] * torch.nan])

    bench = Benchmark("padded")
    bench.inputs(lambda device: torch.randn(64, 8, device=device))
    bench.baseline("torch")(lambda x: masked(x, 60))
    bench.compare(lambda out, expected: agree(out[:64], expected))
    bench.candidate("right")(lambda x: masked(torch.cat([x, x]), 60))
    bench.candidate("short")(lambda x: masked(torch.cat([x, x]), 59))
    found = lines(bench, device=device)
    assert (found["right"].status, found["short"].status) == ("ok", "wrong")


@on_each_device
@pytest.mark.parametrize(
    ("compare", "status"),
    [
        (lambda out, expected: [torch.equal(out[1], expected[1])].clear(), "error"),
        (lambda out, expected: torch.testing.assert_close(out[1], expected[1]), "ok"),
        (lambda out, expected: list(map(torch.testing.assert_close, out, expected)), "ok"),
    ],
)
def test_a_comparison_may_assert_on_indices_alone_and_must_assert_on_something(device, compare, status):
    bench = Benchmark("topk")
    bench.inputs(lambda device: torch.randn(64, 32, device=device))
    bench.reference(lambda x: tuple(x.topk(4)))
    bench.compare(compare)
    bench.candidate("ours")(lambda x: tuple(x.topk(4)))
    assert lines(bench, device=device)["ours"].status == status


@pytest.mark.parametrize("slip", ["atol", "empty mask", "inverted mask"])
def test_a_mask_or_a_tolerance_that_would_pass_no_work_is_remarked_on(slip):
    lower = torch.ones(64, 64, dtype=torch.bool).tril()
    bench = Benchmark("slip", **{slip: 1e5} if "tol" in slip else {})
    bench.inputs(lambda: torch.randn(64, 64))
    bench.reference(lambda x: ((x * 2).masked_fill(~lower, -1e9), x * 2))
    bench.candidate("ours")(lambda x: ((x * 2).masked_fill(~lower, -1e9), x + x))
    if "mask" in slip:
        bench.mask(lambda x: (~lower if slip == "inverted mask" else lower & ~lower, None))
    found = lines(bench)["ours"]
    assert found.status == "ok" and "would pass for output 0" in found.reason


@pytest.mark.parametrize(
    ("tolerance", "status"), [({"atol": 0.1}, "error"), ({"rtol": 1e5}, "error"), ({"atol": 1e-6}, "ok")]
)
def test_a_tolerance_under_which_zeros_would_pass_gives_no_time(tolerance, status):
    bench = Benchmark("softmax", **tolerance)
    bench.inputs(lambda: torch.randn(8, 4096))
    bench.reference(lambda x: x.softmax(-1))
    bench.candidate("ours")(lambda x: x.softmax(-1))
    found = lines(bench)["ours"]
    assert found.status == status and ("all zeros would pass" in (found.reason or "")) == (status == "error")


@pytest.mark.parametrize("count", [float("nan"), -1, float("inf")])
def test_a_count_of_work_must_be_a_real_amount(count):
    bench = doubling()
    bench.candidate("ours")(lambda x: x + x)
    bench.flops(lambda: count)
    with pytest.raises(NightbenchError, match="@flops returned"):
        lines(bench)


def test_integers_are_exact_and_masks_of_infinity_agree():
    bench = Benchmark("mixed")
    bench.inputs(lambda: torch.randn(50))
    bench.baseline("torch")(
        lambda x: {"at": x.argsort() + 10**12, "masked": x.masked_fill(x < 0, -torch.inf)}
    )
    bench.candidate("same")(lambda x: {"at": x.argsort() + 10**12, "masked": x.where(x >= 0, -torch.inf)})
    bench.candidate("off by one")(
        lambda x: {"at": x.argsort() + 10**12 + 1, "masked": x.where(x >= 0, -torch.inf)}
    )
    assert [line.status for line in lines(bench).values()] == ["ok", "ok", "wrong"]


def test_an_rtol_for_the_values_does_not_excuse_their_indices():
    bench = Benchmark("top", rtol=0.02)
    bench.inputs(lambda: torch.randn(64, 4096))
    bench.baseline("torch")(lambda x: x.max(1))
    bench.candidate("rounds")(lambda x: (x.amax(1).half(), x.argmax(1)))
    bench.candidate("off by one")(lambda x: (x.amax(1), x.argmax(1) + 1))
    found = lines(bench)
    assert [line.status for line in found.values()] == ["ok", "ok", "wrong"]
    assert found["off by one"].reason.startswith("output 1 has 64 of 64 int64 elements")


def test_strides_and_aliasing_of_the_inputs_survive_copying():
    bench = Benchmark("views")
    bench.inputs(lambda: torch.randn(8, 12)[:, 1:].chunk(2, dim=1))
    bench.baseline("torch")(lambda a, b: a.sum() + b.sum())

    @bench.candidate("ours")
    def ours(a, b):
        assert a.stride() == (12, 1) and b.data_ptr() - a.data_ptr() == 24
        return a.sum() + b.sum()

    assert lines(bench)["ours"].status == "ok"


def test_missing_requirements_skip_with_the_cause_and_a_row_without_a_candidate_is_not_run():
    bench = doubling()
    bench.baseline("peer", requires=Requires(module="no_such_module"))(lambda x: x * 2)
    bench.candidate("hopper", requires=Requires(min_arch=90))(lambda x: x * 2)
    assert [(line.status, line.reason) for line in lines(bench).values()] == [
        ("skipped", "no candidate can run here"),
        ("skipped", "no candidate can run here"),
        ("skipped", "needs a CUDA GPU"),
    ]
    bench.candidate("ours")(lambda x: x + x)
    assert "No module named 'no_such_module'" in lines(bench)["peer"].reason


def test_a_candidate_whose_module_is_broken_fails_where_a_peer_is_skipped(tmp_path, monkeypatch):
    (tmp_path / "broken_module.py").write_text("import its_missing_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    bench = doubling()
    bench.candidate("ours", requires=Requires(module="broken_module"))(lambda x: x * 2)
    bench.baseline("peer", requires=Requires(module="broken_module"))(lambda x: x * 2)
    assert [line.status for line in lines(bench).values()] == ["ok", "error", "skipped"]


def test_the_twelfth_shape_is_compiled_as_if_alone():
    shapes = []

    def backend(graph, example_inputs):
        shapes.append([tuple(x.shape) if isinstance(x, torch.Tensor) else x for x in example_inputs])
        return graph

    bench = Benchmark("sweep", grid(n=range(2, 14)))
    bench.inputs(lambda n: torch.randn(n))
    bench.candidate("compiled")(torch.compile(lambda x: x.sin() + 1, backend=backend))
    for config in bench.definition.configs:
        attempts(bench, config=config)
    assert shapes == [[(n,)] for n in range(2, 14)]


def squaring(backward):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    return lambda x: Square.apply(x)


@on_each_device
def test_backward_checks_gradients_and_accumulates_nothing(device):
    bench, inputs = Benchmark("square", modes=("fwd", "bwd")), []
    bench.inputs(lambda device: torch.randn(64, 64, device=device))
    bench.reference(lambda x: x.double() ** 2)
    bench.baseline("torch")(lambda x: inputs.append(x) or x * x)
    bench.candidate("right")(squaring(lambda grad, x: 2 * grad * x))
    bench.candidate("ignores the incoming gradient")(squaring(lambda grad, x: 2 * x))
    bench.candidate("overwrites it")(squaring(lambda grad, x: grad.mul_(2 * x)))
    bench.candidate("detached")(lambda x: (x * x).detach())
    found = lines(bench, device, mode="bwd")
    assert [line.status for line in found.values()] == ["ok", "ok", "wrong", "ok", "error"]
    assert found["ignores the incoming gradient"].reason.startswith("gradient 0 has")
    assert all(x.requires_grad and x.grad is None for x in inputs)
    assert {line.status for line in lines(bench, device, mode="fwd").values()} == {"ok"}


@pytest.mark.parametrize(("mode", "least_us"), [("bwd", 2000), ("fwd_bwd", 5000)])
def test_fwd_bwd_times_both_passes_and_checks_both(mode, least_us):
    bench = Benchmark("square", modes=mode)
    bench.inputs(lambda: torch.randn(64))
    bench.baseline("torch")(torch.square)
    slow_backward = squaring(lambda grad, x: time.sleep(0.002) or 2 * grad * x)
    bench.candidate("slow")(lambda x: time.sleep(0.003) or slow_backward(x))
    bench.candidate("wrong forward")(lambda x: x * x + 1)
    bench.candidate("wrong backward")(squaring(lambda grad, x: grad * x))
    found = lines(bench, mode=mode)
    assert [line.status for line in found.values()] == ["ok", "ok", "wrong", "wrong"]
    assert min(found["slow"].samples_us) >= least_us
