"""Wrong kernels, each of which must fail for the right reason while the baseline is still timed."""

import ctypes
import itertools
import math
import re
import time

import pytest
import torch
import torch.nn.functional as F
from measuring import lines
from zoo import Wrapper, Zoo, add_twice, custom, graphed, normal, on_side_stream, packed, pair, replay, run

from nightbench import Benchmark

WRONG = Zoo()
BF16, E4M3 = torch.bfloat16, torch.float8_e4m3fn


def damaged(when, function=lambda x: x * 2):
    def call(x):
        out = function(x)
        if when():
            out[3, 5] += 50
        return out

    return call


def one_in(count):
    calls = itertools.count(1)
    return lambda: next(calls) % count == 0


def only_on_call(number):
    calls = itertools.count(1)
    return lambda: next(calls) == number


@WRONG.case(r"after repeated calls, in check \d+, the output has 1 of .* \[3, 5\] is")
def wrong_on_one_call_in_twenty(device):
    return pair(damaged(one_in(20)))


@WRONG.case(r"after repeated calls.* \[3, 5\]", cpu=True, repeat=100, warmup=0)
def wrong_on_a_single_timed_call(device):
    return pair(damaged(only_on_call(90), slow))


@WRONG.case(r"after repeated calls.* \[3, 5\]", gpu=True, repeat=40)
def wrong_only_while_it_is_timed(device):
    return pair(damaged(torch._C._autograd._profiler_enabled))


@WRONG.case(r"after repeated calls.* \[3, 5\]")
def wrong_when_torchs_generator_says_so(device):
    calls = itertools.count()
    return pair(damaged(lambda: next(calls) > 3 and torch.rand(()) < 0.1))


@WRONG.case(r"after repeated calls.* int32 elements")
def leaves_integers_unwritten_now_and_then(device):
    skips = one_in(20)

    def ours(x):
        out = torch.empty_like(x, dtype=torch.int32)
        rows = 63 if skips() else 64
        out[:rows] = x[:rows] > 0
        return out

    return pair(ours, lambda x: (x > 0).int())


@WRONG.case("after repeated calls.* NaN or unwritten")
def leaves_its_own_buffer_stale_now_and_then(device):
    skips = one_in(20)

    def ours(x, out):
        rows = 63 if skips() else 64
        torch.mul(x[:rows], 2, out=out[:rows])
        return out

    return pair(ours, prepare=lambda x: (x, torch.empty_like(x)))


@WRONG.case("after repeated calls.* gradient 0 has")
def wrong_gradient_now_and_then(device):
    backward = damaged(one_in(20))
    return pair(custom(lambda x: x * 2, lambda grad, *_: backward(grad)), modes="bwd")


@WRONG.case(r"after repeated calls.* the output has 1 of .* \[3, 5\] is")
def wrong_forward_now_and_then_before_a_right_backward(device):
    return pair(custom(damaged(one_in(20)), lambda grad, *_: grad * 2), modes="fwd_bwd")


@WRONG.case("it changes its argument 1, .* declare updates=1")
def sorts_a_prepared_copy_in_place(device):
    def ours(x, work):
        return work.copy_(work.sort().values).clone()

    return pair(ours, lambda x: x.sort().values, prepare=lambda x: (x, x.clone()))


@WRONG.case("it changes its argument 0, .* declare updates=0", cpu=True)
def sorts_a_numpy_array_in_place(device):
    def ours(array):
        array.sort()
        return torch.tensor(array)

    return pair(ours, lambda x: x.sort().values, prepare=lambda x: x.numpy().copy())


@WRONG.case("not split into the same parts")
def right_values_under_wrong_offsets(device):
    def jagged(*offsets):
        return lambda x: torch.nested.nested_tensor_from_jagged(x * 2, torch.tensor(offsets, device=device))

    return pair(jagged(0, 31, 64), jagged(0, 32, 64))


@WRONG.case("after repeated calls.* changed input 0", repeat=40)
def writes_to_its_input_once_while_timed(device):
    now = only_on_call(25)
    return pair(lambda x: (x * 2, now() and x.zero_())[0])


@WRONG.case("after repeated calls", gpu=True, timer="cudagraph")
def wrong_only_under_capture(device):
    return pair(damaged(torch.cuda.is_current_stream_capturing))


def slow(x):
    torch.cuda._sleep(400_000) if x.is_cuda else time.sleep(0.002)
    return x * 2


def memoised(key, function=slow):
    memo = {}

    def call(x):
        if (found := key(x)) not in memo:
            memo[found] = function(x)
        return memo[found].clone()

    return call


KEEPS = "us on inputs that it has not seen.* keeps results between calls"


@WRONG.case("outside rtol")
def cached_by_address(device):
    return pair(memoised(torch.Tensor.data_ptr), slow)


@WRONG.case(KEEPS)
def cached_by_a_checksum(device):
    return pair(memoised(lambda x: x.sum().item()), slow)


@WRONG.case(KEEPS, cache="warm")
def cached_by_one_bf16_element(device):
    return pair(memoised(lambda x: x[0, 0].item()), slow, normal((64, 256), dtype=BF16))


@WRONG.case(KEEPS)
def cached_by_integer_content(device):
    def inputs(device):
        return torch.randint(1 << 20, (4096,), device=device)

    return pair(memoised(lambda x: x.sum().item()), slow, inputs)


@WRONG.case(KEEPS)
def cached_by_integers_that_prepare_has_copied(device):
    def inputs(device):
        return torch.randint(1 << 20, (4096,), device=device)

    return pair(memoised(lambda x: x.sum().item()), slow, inputs, prepare=lambda x: x.clone())


@WRONG.case(KEEPS)
def cached_inside_what_prepare_returns(device):
    def prepare(x):
        return memoised(lambda x: x.sum().item()), x.clone()

    return pair(lambda function, x: function(x), slow, prepare=prepare)


@WRONG.case(KEEPS)
def cached_where_the_inputs_ignore_the_seed(device):
    return pair(memoised(lambda x: x.sum().item()), slow, lambda device: torch.arange(99.0, device=device))


@WRONG.case("stays the same when its inputs are scaled")
def cached_by_address_where_the_inputs_ignore_the_seed(device):
    return pair(memoised(torch.Tensor.data_ptr), slow, lambda device: torch.arange(99.0, device=device))


@WRONG.case(KEEPS)
def cached_backward_pass(device):
    memo = memoised(lambda x: x.sum().item())
    return pair(custom(torch.square, lambda grad, x, _: grad * memo(x)), torch.square, modes="bwd")


@WRONG.case("outside rtol")
def puts_its_work_off_until_the_result_is_read(device):
    return pair(lambda x: Wrapper(x, lambda: x * 2))


def double_into(x, out):
    torch.mul(x, 2, out=out)


@WRONG.case("returned while .* another stream", gpu=True)
def side_stream_not_joined(device):
    return pair(on_side_stream(double_into, join=False))


@WRONG.case("returned while .* another stream", gpu=True, timer="wall")
def long_work_on_a_side_stream_not_joined(device):
    return pair(on_side_stream(lambda x, out: out.copy_(slow(x)), join=False))


@WRONG.case("inputs still being written.* outside rtol", gpu=True)
def side_stream_does_not_wait(device):
    return pair(on_side_stream(double_into, wait=False))


@WRONG.case("inputs still being written.* outside rtol", gpu=True)
def side_stream_neither_waits_nor_is_joined(device):
    return pair(on_side_stream(double_into, wait=False, join=False))


@WRONG.case("returned while .* another stream", gpu=True)
def graph_replayed_on_a_stream_that_is_not_joined(device):
    side = torch.cuda.Stream()

    def ours(graph, out):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            return replay(graph, out)

    return pair(ours, prepare=graphed(lambda x: x * 2))


@WRONG.case("returned while .* another stream", gpu=True)
def stream_that_is_not_joined_on_a_slow_host(device):
    side = torch.cuda.Stream()

    def ours(x):
        time.sleep(0.02)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            out = x * 2
        time.sleep(0.001)  # in which an idle card would finish
        return out

    return pair(ours)


def stray(tensor, offset, size):
    """Write bytes at any distance from a tensor's start. On a CPU, only where that cannot hurt the heap."""
    address = tensor.data_ptr() + offset
    if tensor.is_cuda:
        storage = torch._C._construct_storage_from_data_pointer(address, tensor.device, size)
        torch.empty(0, dtype=torch.uint8, device="cuda").set_(storage).fill_(7)
    elif not tensor.untyped_storage().resizable():
        ctypes.memset(address, 7, size)


def straying(where):
    def ours(x):
        out = torch.mul(x, 2, out=torch.empty_like(x))
        stray(*where(x, out))
        return out

    return pair(ours, inputs=normal((63, 255)))


@WRONG.case(r"wrote up to 256 bytes past the end of its new tensor float32\[63, 255\]")
def writes_64_elements_past_its_output(device):
    return straying(lambda x, out: (out, out.nbytes, 256))


@WRONG.case(r"wrote up to 25\d bytes past the end of its new tensor", gpu=True)
def triton_kernel_whose_mask_is_64_too_long(device):
    def ours(x):
        add_twice[(17,)](x, out := torch.zeros_like(x), x.numel(), x.numel() + 64, 1024)
        return out

    return pair(ours, inputs=normal((16_300,)))


@WRONG.case("wrote up to 4 bytes before the start of its new tensor", cpu=True)
def writes_one_element_before_its_output(device):
    return straying(lambda x, out: (out, -4, 4))


@WRONG.case("wrote up to 4 bytes before the start of its input")
def writes_one_element_before_its_input(device):
    return straying(lambda x, out: (x, -4, 4))


@WRONG.case("wrote up to 1 bytes past the end of its input")
def writes_one_byte_past_its_input(device):
    return straying(lambda x, out: (x, x.nbytes, 1))


@WRONG.case(r"past the end of its new tensor float32\[33\]")
def overruns_a_temporary(device):
    return straying(lambda x, out: (x.new_empty(33), 33 * 4, 16))


def with_outlier(index, shape=(64, 256)):
    def inputs(device):
        x = torch.randn(shape, device=device)
        x[index] *= 3000
        return x.to(BF16)

    return inputs


def only(index):
    def ours(x):
        out = torch.zeros_like(x)
        out[index] = x[index] * 2
        return out

    return ours


@WRONG.case(r"outside rtol.* \[1, \d+\] is 0, not")
def only_the_large_row(device):
    return pair(only(0), inputs=with_outlier(0))


@WRONG.case("outside rtol")
def only_the_large_column(device):
    return pair(only((..., 7)), inputs=with_outlier((..., 7)))


@WRONG.case("outside rtol")
def only_the_large_elements_of_a_vector(device):
    return pair(only(slice(8)), inputs=with_outlier(slice(8), (999,)))


@WRONG.case(r"outside rtol.* \[48, \d+\] is 0, not")
def only_the_large_majority_of_rows(device):
    return pair(only(slice(48)), inputs=with_outlier(slice(48)))


@WRONG.case(r"scaled throughout, by \+[45]\.\d%")
def five_percent_high_in_e4m3(device):
    return pair(lambda x: (x * 1.05).to(E4M3), lambda x: x.to(E4M3))


@WRONG.case(r"scaled throughout, by \+[45]\.\d%")
def five_percent_high_in_e4m3_against_a_wide_reference(device):
    return pair(
        lambda x: (x * 1.05).to(E4M3), lambda x: x.to(E4M3), normal((1024,)), reference=lambda x: x.double()
    )


@WRONG.case("scaled throughout")
def five_percent_high_in_a_few_bf16_elements(device):
    return pair(lambda x: x * 2.1, inputs=normal((32,), dtype=BF16))


@WRONG.case("scaled throughout")
def five_percent_high_in_a_bf16_loss(device):
    return pair(lambda x: x.square().mean() * 1.05, lambda x: x.square().mean(), normal((999,), dtype=BF16))


@WRONG.case("shifted throughout")
def shifted_in_a_few_bf16_elements(device):
    return pair(lambda x: x * 2 + 0.09, inputs=normal((200,), dtype=BF16))


@WRONG.case("outside rtol")
def drops_nan(device):
    def inputs(device):
        return torch.randn(64, 64, device=device).fill_diagonal_(math.nan)

    return pair(lambda x: torch.where(x > 0, x, 0), torch.relu, inputs)


@WRONG.case(r"is 0, not nan")
def drops_the_nan_that_the_reference_computes(device):
    return pair(lambda x: x.sqrt().nan_to_num(), torch.sqrt, reference=lambda x: x.double().sqrt())


@WRONG.case(r"returns \(\(x\), x\), where torch returns \(x, x\)")
def nested_differently(device):
    return pair(lambda x: ([x * 2], -x), lambda x: (x * 2, -x))


@WRONG.case(r"returns \{a: x, c: x\}, where torch returns \{a: x, b: x\}")
def other_keys(device):
    return pair(lambda x: {"a": x * 2, "c": -x}, lambda x: {"a": x * 2, "b": -x})


@WRONG.case("is a view of input 0, where the baseline makes a copy")
def view_for_a_dense_copy(device):
    return pair(torch.t, lambda x: x.t().contiguous())


@WRONG.case("repeats its elements")
def expand_for_repeat(device):
    return pair(lambda x: (x * 2).expand(4, -1, -1), lambda x: (x * 2).repeat(4, 1, 1))


@WRONG.case("output 1 is the same memory as output 0")
def one_tensor_for_two_outputs(device):
    return pair(lambda x: (x * 2,) * 2, lambda x: (x * 2, x * 2))


def with_linear(x):
    return torch.nn.Linear(256, 8, device=x.device), x


@WRONG.case("gradients of parameters are missing: it has them for 8 elements, and torch for 2056")
def no_gradient_for_a_weight_made_in_prepare(device):
    return pair(
        lambda m, x: F.linear(x, m.weight.detach(), m.bias),
        lambda m, x: m(x),
        modes="bwd",
        both={"prepare": with_linear},
    )


@WRONG.case(r"gradient of parameter \d \(float32\[8\]\) has")
def wrong_gradient_for_a_bias_made_in_prepare(device):
    halved = custom(torch.clone, lambda grad, *_: grad / 2)
    return pair(
        lambda m, x: F.linear(x, m.weight, halved(m.bias)),
        lambda m, x: m(x),
        modes="bwd",
        both={"prepare": with_linear},
    )


@WRONG.case("not contiguous, gradient 0 has")
def backward_reads_its_gradient_as_if_dense(device):
    return pair(
        custom(lambda x: x * 2, lambda grad, *_: grad.as_strided((64, 256), (256, 1)) * 2), modes="bwd"
    )


@WRONG.case("not contiguous, it raised RuntimeError: view size")
def backward_views_its_gradient_as_flat(device):
    return pair(custom(lambda x: x * 2, lambda grad, x, _: (grad.view(-1) * 2).view_as(x)), modes="bwd")


@WRONG.case("gradient 1 has")
def zeros_for_a_gradient_that_is_small_but_real(device):
    dropped = custom(torch.clone, lambda grad, *_: grad * 0)
    inputs = normal((128, 64), (64,))
    return pair(lambda x, b: x + 1e-7 * dropped(b), lambda x, b: x + 1e-7 * b, inputs, modes="bwd")


@WRONG.case("gradient 1 has")
def a_real_gradient_where_there_is_none_in_theory(device):
    def ours(x, b):
        return x + b - (x + b.detach()).mean(0)

    return pair(ours, lambda x, b: x + b - (x + b).mean(0), normal((128, 64), (64,)), modes="bwd")


@WRONG.case("it changed input 1")
def writes_to_the_neighbour_of_a_packed_input(device):
    return pair(lambda q, k: (q.add_(k), k[-1].zero_())[0], torch.Tensor.add_, packed, both={"updates": 0})


def doubles_both(q, k):
    k.mul_(2)
    return q.mul_(2)


@WRONG.case("updated input 1 has")
def updates_only_the_packed_input_that_it_returns(device):
    return pair(lambda q, k: q.mul_(2), doubles_both, packed, both={"updates": (0, 1)})


@WRONG.case("updated input 0, tensor 1, has")
def updates_only_the_part_of_a_state_that_it_returns(device):
    def inputs(device):
        return (normal((99,), (99,))(device),)

    return pair(
        lambda state: state[0].mul_(2), lambda state: doubles_both(*state), inputs, both={"updates": 0}
    )


@WRONG.case("gradient 0 has")
def backward_drops_the_imaginary_part_of_its_gradient(device):
    return pair(custom(torch.fft.fft, lambda g, *_: torch.fft.fft(g.real).real), torch.fft.fft, modes="bwd")


@WRONG.case(KEEPS)
def cached_by_complex_content_under_prepare(device):
    inputs = normal((99,), dtype=torch.complex64)
    return pair(memoised(lambda x: x.sum().item()), slow, inputs, prepare=torch.clone)


@WRONG.case("outside rtol")
def zeros_beside_the_largest_float_as_padding(device):
    def padded(x):
        return x.masked_fill(x < 0, torch.finfo(x.dtype).max)

    return pair(lambda x: padded(x.clamp(max=0)), padded)


@WRONG.case("scaled throughout")
def a_few_percent_off_in_a_sum_as_large_as_a_mask_constant(device):
    def total(x):
        return -x.double().square().sum()

    return pair(
        lambda x: (total(x) * 1.027).to(BF16),
        lambda x: total(x).to(BF16),
        normal((64, 256), dtype=BF16),
        reference=total,
    )


@WRONG.case("outside rtol")
def subnormal_halves_flushed_to_zero_under_a_wide_rtol(device):
    bench = Benchmark("zoo", rtol=0.05)
    bench.inputs(normal((64, 256)))
    bench.candidate("ours")(lambda x: torch.zeros_like(x).half())
    bench.baseline("torch")(lambda x: (x * 2e-7).half())
    return bench


@WRONG.case("off throughout")
def subnormal_halves_five_percent_too_large(device):
    return pair(
        lambda x: (x * 1.05e-6).half(), lambda x: (x * 1e-6).half(), reference=lambda x: x.double() * 1e-6
    )


def optimiser(rate, result=lambda gradient: None):
    def step(weights, gradient):
        weights.sub_(gradient, alpha=rate)
        return result(gradient)

    return step


@WRONG.case("its update of input 0 is off by 100%")
def no_step_where_the_step_is_smaller_than_the_tolerance(device):
    return pair(optimiser(0), optimiser(1e-5), normal((999,), (999,)), both={"updates": 0})


@WRONG.case("its update of input 0 is off by 20.%")
def a_small_step_uphill_beside_a_result(device):
    ours, theirs = (optimiser(rate, torch.square) for rate in (-5e-6, 5e-6))
    return pair(ours, theirs, normal((999,), (999,)), both={"updates": 0})


@pytest.mark.parametrize("case", WRONG)
def test_it_is_wrong_for_the_right_reason(case):
    found, reason = run(case)
    assert (found["ours"].status, found["ours"].samples_us) == ("wrong", []), found["ours"].reason
    assert re.search(reason, found["ours"].reason), found["ours"].reason
    assert found["torch"].status == "ok" and found["torch"].samples_us, found["torch"].reason


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_call_of_a_millisecond_gets_enough_checks_to_catch_one_fault_in_ten(device, monkeypatch):
    monkeypatch.setattr("nightbench.worker.attempt.statistics.median", lambda samples: 999.0)
    bench = pair(damaged(only_on_call(48)))  # 0.9 ** 44 is under 1%
    assert lines(bench, device, repeat=1, warmup=0)["ours"].status == "wrong"
