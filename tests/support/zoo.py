"""What the zoos of wrong and of right kernels share."""

import pytest
import torch
import triton
import triton.language as tl
from measuring import lines

from nightbench import Benchmark


class Zoo(list):
    """Each case is a function of the device that returns a benchmark, with the candidate "ours"."""

    def case(self, expect=None, *, gpu=False, cpu=False, **settings):
        def add(make):
            for device in ["cuda"] if gpu else ["cpu"] if cpu else ["cpu", "cuda"]:
                marks = [pytest.mark.gpu] * (device == "cuda")
                self.append(
                    pytest.param(
                        (make, device, expect, settings), id=f"{make.__name__}-{device}", marks=marks
                    )
                )

        return add


def run(case):
    make, device, expect, settings = case
    bench = make(device)
    return lines(bench, device, mode=bench.definition.modes[0], seed=1, **settings), expect


def normal(*shapes, dtype=torch.float32):
    return lambda device: tuple(torch.randn(shape, device=device).to(dtype) for shape in shapes)


def packed(device):
    """q and k as views of one buffer, with their rows interleaved."""
    return torch.randn(64, 256, device=device).chunk(2, 1)


def pair(ours, theirs=lambda x: x * 2, inputs=None, *, reference=None, modes="fwd", both=None, **options):
    """`options` are the candidate's, and those of `both` hold for both sides."""
    bench, both = Benchmark("zoo", modes=modes), both or {}
    bench.inputs(inputs or normal((64, 256)))
    bench.candidate("ours", **both | options)(ours)
    bench.baseline("torch", **both)(theirs)
    if reference:
        bench.reference(reference)
    return bench


def custom(forward, backward):
    """A function of one tensor, whose `backward` takes the upstream gradient, the input and the output."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, out := forward(x))
            return out

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    return lambda x: Custom.apply(x)


def graphed(function):
    """A `prepare` that captures the function on the inputs where they lie."""

    def capture(*inputs):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = function(*inputs)
        return graph, out

    return capture


def replay(graph, out):
    graph.replay()
    return out


def on_side_stream(function, *, wait=True, join=True):
    side = torch.cuda.Stream()

    def call(x):
        out = torch.empty_like(x)
        if wait:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            function(x, out)
        if join:
            torch.cuda.current_stream().wait_stream(side)
        return out

    return call


@triton.jit
def add_twice(x, out, size, written, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + at, 2 * tl.load(x + at, at < size, other=1.0), at < written)


class Wrapper(torch.Tensor):
    """A subclass with no memory of its own, whose values come from `compute()` whenever they are read."""

    @staticmethod
    def __new__(cls, like, compute):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype, device=like.device)
        wrapper.compute = compute
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        return function(*(x.compute() if isinstance(x, cls) else x for x in arguments), **options or {})
