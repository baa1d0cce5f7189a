"""Kernels that are right but awkward to check. All must pass, and only some with a remark."""

import functools
import itertools
import math
import random
import time

import pytest
import torch
import torch.nn.functional as F
import triton
from zoo import Wrapper, Zoo, add_twice, custom, graphed, normal, on_side_stream, packed, pair, replay, run

RIGHT = Zoo()
BF16, E4M3 = torch.bfloat16, torch.float8_e4m3fn


def in_float64(function):
    return lambda *inputs: function(*(x.double() for x in inputs))


@RIGHT.case()
def atomics_in_any_order(device):
    def inputs(device):
        return torch.randn(4096, 32, device=device), torch.randint(64, (4096,), device=device)

    def scatter(x, index):
        return x.new_zeros(64, 32).index_add_(0, index, x)

    def ours(x, index):
        shift = random.SystemRandom().randrange(4096)
        return scatter(x.roll(shift, 0), index.roll(shift))

    return pair(ours, scatter, inputs)


@RIGHT.case()
def split_k_summed_in_bf16_in_any_order(device):
    def ours(a, b):
        parts = [x @ y for x, y in zip(a.chunk(4, 1), b.chunk(4), strict=True)]
        return sum(random.SystemRandom().sample(parts, 4))

    return pair(ours, torch.mm, normal((32, 256), (256, 32), dtype=BF16), reference=in_float64(torch.mm))


@RIGHT.case(cache="warm")
def dropout(device):
    return pair(lambda x: F.dropout(x + x, 0.3), lambda x: F.dropout(x * 2, 0.3))


@RIGHT.case()
def dropout_backward(device):
    return pair(lambda x: F.dropout(x + x, 0.3), lambda x: F.dropout(x * 2, 0.3), modes="bwd")


@RIGHT.case()
def dropout_in_place_with_both_passes_timed(device):
    ours = custom(lambda x: x * 2, lambda grad, x, _: x.copy_(grad.mul_(2)))
    return pair(lambda x: ours(F.dropout(x, 0.3)), lambda x: F.dropout(x, 0.3) * 2, modes="fwd_bwd")


@RIGHT.case()
def ties_broken_at_random(device):
    def ours(x):
        return (x + torch.rand_like(x) / 2).argmax(1, keepdim=True)

    bench = pair(
        ours, lambda x: x.argmax(1, keepdim=True), lambda device: torch.randn(64, 99, device=device).sign()
    )
    bench.compare(lambda out, expected, inputs: inputs[0].gather(1, out) == inputs[0].gather(1, expected))
    return bench


@RIGHT.case()
def in_place(device):
    return pair(lambda x: x.mul_(2), updates=0)


@RIGHT.case()
def backward_writes_over_its_input(device):
    return pair(
        custom(torch.square, lambda grad, x, _: x.mul_(grad).mul_(2)), torch.square, modes="bwd", updates=0
    )


@RIGHT.case()
def backward_writes_over_its_output(device):
    return pair(custom(torch.exp, lambda grad, _, out: out.data.mul_(grad)), torch.exp, modes="bwd")


@RIGHT.case()
def backward_writes_over_the_upstream_gradient(device):
    return pair(custom(lambda x: x * 2, lambda grad, *_: grad.mul_(2)), modes="bwd")


@RIGHT.case()
def gradient_computed_in_the_forward_pass(device):
    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            loss = x.logsumexp(1).sum()
            ctx.gradient = x.data.copy_(x.softmax(1))
            return loss

        @staticmethod
        def backward(ctx, grad):
            return ctx.gradient.mul_(grad)

    return pair(lambda x: Fused.apply(x), lambda x: x.logsumexp(1).sum(), modes="bwd", updates=0)


@RIGHT.case()
def a_baseline_whose_backward_pass_works_in_place(device):
    bench = pair(torch.square, lambda x: x * x, modes="bwd")
    bench.definition.implementations.pop("torch")
    bench.baseline("torch", updates=0)(custom(torch.square, lambda grad, x, _: x.mul_(grad).mul_(2)))
    return bench


@RIGHT.case(gpu=True)
def joined_side_stream(device):
    return pair(on_side_stream(lambda x, out: torch.mul(x, 2, out=out)))


@RIGHT.case(gpu=True, timer="events")
def two_halves_on_two_streams(device):
    side = torch.cuda.Stream()

    def ours(x):
        out, main = torch.empty_like(x), torch.cuda.current_stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            half = x[:32] * 2
        half.record_stream(main)
        torch.mul(x[32:], 2, out=out[32:])
        main.wait_stream(side)
        out[:32] = half
        return out

    return pair(ours)


@RIGHT.case(gpu=True)
def side_stream_joined_through_the_host(device):
    call = on_side_stream(lambda x, out: torch.mul(x, 2, out=out), join=False)
    return pair(lambda x: (call(x), torch.cuda.synchronize())[0])


@RIGHT.case(gpu=True)
def backward_pass_of_work_on_a_side_stream(device):
    return pair(on_side_stream(lambda x, out: out.copy_(x * 2)), modes="bwd")


@RIGHT.case(gpu=True)
def graph_captured_in_prepare(device):
    return pair(replay, prepare=graphed(lambda x: x * 2))


@RIGHT.case(gpu=True)
def graph_with_two_branches(device):
    aside = on_side_stream(lambda x, out: out.copy_(x.sin() * 0 + x), join=True)
    return pair(replay, prepare=graphed(lambda x: aside(x) + x))


@RIGHT.case(gpu=True)
def graph_captured_for_each_address(device):
    graphs = {}

    def ours(x):
        if x.data_ptr() not in graphs:
            graphs[x.data_ptr()] = graphed(lambda x: torch.mul(x, 2, out=torch.empty_like(x)))(x)
        return replay(*graphs[x.data_ptr()])

    return pair(ours)


@RIGHT.case(gpu=True, repeat=40)
def graphs_that_share_their_memory(device):
    pool = torch.cuda.graph_pool_handle()

    def capture(x):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool=pool):
            out = (x.sin().cos() * 0 + x) * 2
        return graph, out

    return pair(replay, prepare=capture)


@RIGHT.case(gpu=True, timer="cudagraph")
def timed_in_a_graph(device):
    return pair(lambda x: x + x)


@RIGHT.case(gpu=True, regime="sustained", budget_s=0.05)
def timed_on_a_hot_card(device):
    return pair(lambda x: x + x)


@RIGHT.case()
def compiled(device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    return pair(torch.compile(lambda x: x.sin() + x, backend=backend), lambda x: x.sin() + x, modes="bwd")


@RIGHT.case()
def compiled_with_a_graph_break(device):
    def ours(x):
        doubled = x + x
        return torch.compiler.disable(lambda: torch.empty_like(doubled), recursive=False)().copy_(doubled)

    return pair(torch.compile(ours, backend="eager"))


@RIGHT.case(gpu=True, repeat=40)
def compiled_into_cuda_graphs(device):
    return pair(torch.compile(lambda x: x + x, mode="reduce-overhead"))


@RIGHT.case(gpu=True, repeat=40)
def compiled_into_cuda_graphs_in_prepare(device):
    def prepare(x):
        return torch.compile(lambda x: x + x, mode="reduce-overhead"), x

    return pair(lambda function, x: function(x), prepare=prepare)


@RIGHT.case()
def output_buffer_that_began_as_a_copy_of_the_input(device):
    return pair(lambda x, out: torch.mul(x, 2, out=out), prepare=lambda x: (x, x.clone()))


@RIGHT.case()
def table_that_the_first_call_fills(device):
    def ours(x, table, filled):
        if not filled:
            filled.append(table.fill_(2.0001))
        return x * table

    return pair(ours, lambda x: x * 2.0001, prepare=lambda x: (x, torch.empty_like(x), []))


@RIGHT.case()
def plan_that_prepare_makes_of_integers(device):
    def inputs(device):
        return torch.randint(1 << 20, (4096,), device=device)

    return pair(
        lambda x, order: x[order], lambda x: x.sort().values, inputs, prepare=lambda x: (x, x.argsort())
    )


@RIGHT.case(cpu=True)
def declared_sort_of_a_numpy_array(device):
    def ours(array):
        assert (array[:, 1:] < array[:, :-1]).any(), "it was given sorted values"
        array.sort()
        return torch.tensor(array)

    return pair(ours, lambda x: x.sort().values, prepare=lambda x: x.numpy().copy(), updates=0)


@RIGHT.case()
def workspace_from_prepare(device):
    return pair(lambda x, work: work.copy_(x) + x, prepare=lambda x: (x, torch.empty_like(x)))


@RIGHT.case()
def workspace_that_grows(device):
    work = torch.empty(1, device=device)
    return pair(lambda x: work.resize_(x.shape).copy_(x) + x)


@RIGHT.case()
def output_that_is_resized(device):
    return pair(lambda x: x.new_empty(1).resize_(x.shape).copy_(x).mul_(2))


@RIGHT.case()
def counter_that_each_call_leaves_at_zero(device):
    def ours(x, counter):
        out = x * counter.add_(2)
        counter.zero_()
        return out

    return pair(ours, prepare=lambda x: (x, x.new_zeros(())))


@RIGHT.case()
def counter_that_keeps_up_with_one_on_the_host(device):
    lost = []

    def ours(x, counter, calls):
        lost.extend([1] * (int(counter.add_(1)) != next(calls)))  # A barrier would never open.
        return x * (2 + len(lost))

    return pair(ours, prepare=lambda x: (x, x.new_zeros((), dtype=torch.int32), itertools.count(1)))


@RIGHT.case()
def one_output_buffer_for_every_call(device):
    out = torch.empty(64, 256, device=device)
    return pair(lambda x: torch.mul(x, 2, out=out))


@RIGHT.case()
def outputs_that_are_halves_of_one_buffer(device):
    return pair(lambda x: torch.cat([x * 2, -x]).chunk(2), lambda x: [x * 2, -x])


def tuning(device):
    torch.cuda._sleep(10_000_000) if device == "cuda" else time.sleep(0.005)
    return 2


@RIGHT.case()
def autotuned_once_for_each_shape(device):
    best = functools.cache(lambda shape: tuning(device))
    return pair(lambda x: x * best(x.shape))


@RIGHT.case(gpu=True)
def tritons_autotuner_over_atomics(device):
    configs = [triton.Config({"BLOCK": block}) for block in (256, 1024)]
    tuned = triton.autotune(configs, key=["size"], reset_to_zero=["out"])(add_twice)

    def ours(x):
        tuned[lambda meta: (x.numel() // meta["BLOCK"],)](x, out := torch.zeros_like(x), x.numel(), x.numel())
        return out

    return pair(ours)


@RIGHT.case()
def set_up_lazily_for_each_copy(device):
    return pair(lambda x, best: x * best(), prepare=lambda x: (x, functools.cache(lambda: tuning(device))))


@RIGHT.case()
def tuned_for_a_shape_that_the_seed_decides(device):
    best = functools.cache(lambda shape: tuning(device))

    def inputs(device):
        return torch.randint(99, (random.randrange(100, 9999),), device=device)

    return pair(lambda x: x * best(x.shape), inputs=inputs)


@RIGHT.case()
def slower_on_smaller_values(device):
    return pair(lambda x: x * (tuning(device) if x.abs().max() < 3.2 else 2))


@RIGHT.case(repeat=5)
def slower_on_every_other_call(device):
    calls = itertools.count()
    return pair(lambda x: x * (tuning(device) if next(calls) % 2 else 2))


@RIGHT.case()
def insists_on_probabilities(device):
    def ours(x):
        assert torch.allclose(x.sum(1), x.new_ones(()))
        return x + x

    return pair(ours, inputs=lambda device: torch.randn(8, 99, device=device).softmax(1))


@RIGHT.case()
def blind_to_scale_on_inputs_that_ignore_the_seed(device):
    return pair(torch.sign, torch.sgn, lambda device: torch.arange(-9.0, 9, device=device))


@RIGHT.case()
def restores_the_settings_that_it_changes(device):
    def ours(x):
        with (
            torch.backends.cudnn.flags(enabled=False),
            torch.autocast(device, enabled=False),
            torch.no_grad(),
        ):
            return x + x

    return pair(ours)


class Tagged(torch.Tensor):
    pass


@RIGHT.case()
def subclass_as_output(device):
    return pair(lambda x: (x + x).as_subclass(Tagged))


@RIGHT.case()
def subclass_as_input(device):
    return pair(
        lambda x: x + x, inputs=lambda device: torch.randn(99, device=device).as_subclass(Tagged), modes="bwd"
    )


@RIGHT.case()
def wrapper_subclass_as_output(device):
    return pair(lambda x: Wrapper(x, functools.partial(torch.clone, x + x)))


@RIGHT.case()
def wrapper_subclass_as_input(device):
    def inputs(device):
        x = torch.randn(99, device=device)
        return Wrapper(x, lambda: x)

    return pair(lambda x: x + x, inputs=inputs)


@RIGHT.case()
def a_named_tuple_for_a_list(device):
    return pair(lambda x: x.max(1), lambda x: [x.amax(1), x.argmax(1)])


@RIGHT.case()
def a_view_where_the_baseline_gives_one(device):
    return pair(lambda x: (x.t(), x + x), lambda x: (x.permute(1, 0), x * 2))


@RIGHT.case(r"the output has strides [1, 64], and the baseline's [256, 1]")
def another_layout(device):
    return pair(lambda x: (x * 2).t().contiguous().t())


@RIGHT.case("the expected output is all zeros, so the check proves nothing")
def all_zeros(device):
    return pair(torch.zeros_like, lambda x: x * 0)


@RIGHT.case()
def nan_from_the_input(device):
    def inputs(device):
        return torch.randn(64, 64, device=device).fill_diagonal_(math.nan).to(BF16)

    return pair(lambda x: x.clamp(min=0), torch.relu, inputs)


@RIGHT.case()
def nan_that_both_sides_compute(device):
    return pair(lambda x: x.log2() * math.log(2), torch.log)


def normalised(x, b):
    y = x + b
    return (y - y.mean(0)) * torch.rsqrt(y.var(0, unbiased=False) + 1e-5)


def batch_norm(x, b):
    return F.batch_norm(x + b, None, None, training=True)


@RIGHT.case()
def gradient_that_is_zero_in_theory(device):
    return pair(normalised, batch_norm, normal((128, 64), (64,)), modes="bwd")


@RIGHT.case()
def bf16_gradient_that_is_zero_in_theory_against_a_wide_reference(device):
    def ours(x, b):
        return normalised((x + b).float(), 0).to(BF16)

    inputs = normal((128, 64), (64,), dtype=BF16)
    return pair(ours, batch_norm, inputs, reference=in_float64(batch_norm), modes="bwd")


@RIGHT.case()
def output_that_is_zero_in_theory(device):
    return pair(
        lambda x: (x - x.mean(0)).sum(0), lambda x: x.sum(0) - 64 * x.mean(0) + (x - x.mean(0)).flip(0).sum(0)
    )


@RIGHT.case()
def product_with_rows_and_columns_of_any_size(device):
    def inputs(device):
        a, b = normal((64, 128), (128, 64))(device)
        sizes = torch.logspace(-2, 2, 64, device=device)
        return (a * sizes[:, None]).to(BF16), (b * sizes).to(BF16)

    def ours(a, b):
        return a[:, :64] @ b[:64] + a[:, 64:] @ b[64:]

    return pair(ours, torch.mm, inputs, reference=in_float64(torch.mm))


def rounded_twice(large):
    def inputs(device):
        x, y = normal((64, 256), (64, 256))(device)
        x[large] *= 3000
        y[large] *= 3000
        return x.to(BF16), y.to(BF16)

    return pair(
        lambda x, y: x * 1.3 + y * 0.7, lambda x, y: (x.float() * 1.3 + y.float() * 0.7).to(BF16), inputs
    )


@RIGHT.case()
def one_large_row_rounded_twice(device):
    return rounded_twice(0)


@RIGHT.case()
def one_large_column_rounded_twice(device):
    return rounded_twice((..., 7))


@RIGHT.case()
def peaked_softmax(device):
    def ours(x):
        weights = (x - x.amax(-1, keepdim=True)).exp()
        return weights / weights.sum(-1, keepdim=True)

    def inputs(device):
        return (5 * torch.randn(4, 4096, device=device)).to(BF16)

    return pair(ours, lambda x: x.softmax(-1), inputs, reference=lambda x: x.double().softmax(-1))


@RIGHT.case()
def peaked_softmax_backward(device):
    def ours(x, w):
        weights = (3 * x * w - (3 * x * w).amax(-1, keepdim=True).detach()).exp()
        return weights / weights.sum(-1, keepdim=True)

    return pair(ours, lambda x, w: (3 * x * w).softmax(-1), normal((48, 96), (96,)), modes="bwd")


@RIGHT.case()
def causal_attention_backward(device):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def naive(q, k, v):
        future = torch.ones(128, 128, dtype=torch.bool, device=device).triu(1)
        return ((q.float() @ k.float().mT / 8).masked_fill(future, -math.inf).softmax(-1) @ v.float()).to(
            BF16
        )

    return pair(attend, naive, normal(*[(1, 2, 128, 64)] * 3, dtype=BF16), modes="bwd")


@RIGHT.case()
def convolution_by_fft_of_a_decaying_signal(device):
    def inputs(device):
        return torch.randn(32, 256, device=device) * torch.logspace(0, -12, 256, device=device)

    def ours(x):
        return torch.fft.irfft(torch.fft.rfft(x, 512) * torch.fft.rfft(x.new_ones(2), 512))[
            :, :256
        ].contiguous()

    return pair(ours, lambda x: x + F.pad(x, (1, -1)), inputs)


@RIGHT.case()
def e4m3_rounded_twice(device):
    return pair(lambda x: x.half().to(E4M3), lambda x: x.to(E4M3), reference=lambda x: x.double())


@RIGHT.case()
def e4m3_constant_that_rounds_far(device):
    def constant(x):
        return torch.full_like(x, 1.06)

    return pair(lambda x: constant(x).to(E4M3), lambda x: constant(x).to(E4M3), reference=constant)


@RIGHT.case()
def modules_that_each_side_initialises(device):
    def prepare(x):
        layers = torch.nn.LayerNorm(256), torch.nn.Linear(256, 256), torch.nn.LayerNorm(256)
        return torch.nn.Sequential(*layers).to(device), x

    def ours(m, x):
        for layer in m:
            x = layer.bias + (
                x @ layer.weight.T if layer.weight.ndim > 1 else layer.weight * F.layer_norm(x, (256,))
            )
        return x

    return pair(ours, lambda m, x: m(x), modes="bwd", both={"prepare": prepare})


@RIGHT.case()
def parameter_copied_from_an_input(device):
    def prepare(x, weight):
        return x, torch.nn.Parameter(weight.detach().clone())

    return pair(torch.mul, torch.mul, normal((8, 99), (99,)), modes="bwd", prepare=prepare)


@RIGHT.case("the output has strides [256, 1], and the baseline's [128, 1]")
def in_place_on_one_of_two_packed_inputs(device):
    return pair(torch.Tensor.add_, torch.add, packed, updates=0)


@RIGHT.case()
def reference_in_place_on_one_of_two_packed_inputs(device):
    def add(q, k):
        q += k

    return pair(add, add, packed, reference=add, both={"updates": 0})


@RIGHT.case()
def in_place_on_an_input_that_another_overlaps(device):
    def inputs(device):
        x = torch.randn(64, 256, device=device)
        return x, x[-1]

    return pair(lambda x, row: x.sub_(row / 2), lambda x, row: x - row / 2, inputs, updates=0)


@RIGHT.case()
def backward_of_a_complex_output(device):
    ours = custom(torch.fft.fft, lambda grad, *_: torch.fft.fft(grad.conj()).real)
    return pair(ours, torch.fft.fft, modes="bwd")


@RIGHT.case()
def conjugate_transpose_as_input(device):
    return pair(
        lambda x: x + x, inputs=lambda device: torch.randn(9, 9, dtype=torch.cfloat, device=device).mH
    )


@RIGHT.case()
def complex_halves_as_output(device):
    def theirs(x):
        return torch.view_as_complex(x.half())

    return pair(lambda x: torch.view_as_complex(x).chalf(), theirs, normal((99, 2)))


@RIGHT.case()
def a_single_number_as_large_as_a_mask_constant(device):
    return pair(lambda x: -x.square().sum(0).sum(), lambda x: -x.square().sum())


@RIGHT.case("the output is int32, and the baseline's int64")
def narrower_indices(device):
    return pair(lambda x: x.argmax(1).int(), lambda x: x.argmax(1))


@RIGHT.case("the output is float16, and the baseline's bfloat16")
def another_dtype_of_the_same_width(device):
    return pair(lambda x: (x * 2).half(), inputs=normal((64, 256), dtype=BF16))


@RIGHT.case("input 0 would pass without its update, so the check proves nothing")
def a_step_that_is_as_small_as_rounding(device):
    def wide(weights, gradient):
        weights.copy_(weights.float() - 1e-3 * gradient.float())

    def narrow(weights, gradient):
        weights.sub_(1e-3 * gradient)

    return pair(wide, narrow, normal((999,), (999,), dtype=BF16), both={"updates": 0})


@RIGHT.case("input 0 moves by less than the tolerance, so its update is checked only to half its size")
def a_step_that_is_smaller_than_the_tolerance(device):
    def step(weights, gradient):
        weights.sub_(gradient, alpha=1e-5)

    return pair(step, step, normal((999,), (999,)), both={"updates": 0})


@RIGHT.case()
def rounded_to_subnormal_halves(device):
    def small(x):
        return (x * 2e-6).half()

    return pair(small, small, reference=lambda x: x.double() * 2e-6)


@pytest.mark.parametrize("case", RIGHT)
def test_it_passes(case):
    found, remark = run(case)
    assert [(line.status, line.reason) for line in found.values()] == [("ok", remark), ("ok", None)]
    assert found["ours"].samples_us and found["ours"].checked_against
