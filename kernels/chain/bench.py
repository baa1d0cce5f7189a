"""max(0, x scale + bias) on fp32 vectors: our fusion, torch's, and separate operations."""

from importlib import import_module
from random import Random

import torch

from nightbench import Benchmark, Requires, grid

from .. import _draws

_kernels = import_module("..", __package__)  # Its functions import Triton when they are first used.
_ON_GPU = torch.cuda.is_available()

bench = Benchmark(
    "chain",
    # The small sizes show what a launch costs, and the last what memory does.
    configs=grid(n=[1024, 4096, 16384, 2**25 if _ON_GPU else 2**18]),
    label="fp32_n{n}" if _ON_GPU else "cpu_fp32_n{n}",
    suites={"smoke": lambda n: n == 1024},
    # Separate operations round the product, which can be several times the sum that the bias leaves.
    rtol=4 * torch.finfo(torch.float32).eps,
    views={"host_time": "torch-native"},
)

# Without a GPU our kernel is skipped, and the question becomes what torch's own fusion gains.
_register_native = bench.baseline if _ON_GPU else bench.candidate


@bench.draw
def draw(rng: Random) -> dict[str, int]:
    return {"n": _draws.size(rng, 1, 2**26 if _ON_GPU else 2**18)}


@bench.inputs
def inputs(n: int, device: str) -> tuple[torch.Tensor, ...]:
    return tuple(torch.randn(n, device=device) for _ in range(3))


@bench.reference
def reference(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return separate(x.double(), scale.double(), bias.double())


@bench.bytes
def traffic(n: int) -> int:
    return 4 * 4 * n


@bench.candidate("triton", requires=Requires(module="triton", device="cuda", min_arch=80))
def ours(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> object:
    return _kernels.scale_bias_relu(x, scale, bias)


@_register_native(
    "torch-native", note="addcmul, then relu in place: torch has no one call for all three steps"
)
def native(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.addcmul(bias, x, scale).relu_()


@bench.baseline("torch-separate")
def separate(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.relu(x * scale + bias)
