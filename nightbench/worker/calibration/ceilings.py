"""The most that this card does: measured on the work that suits it best, and as its hardware allows."""

import statistics
from collections.abc import Callable, Sequence

import torch

from ...method import Method
from ...records import Ceiling, Role
from ..timing.harness import Call, GpuHarness
from ..timing.interleaved import interleaved
from ..timing.sampler import ImplCalls

_SIZE = 8192
_COPY_BYTES = 1 << 29
# Dense 16-bit tensor-core FLOPs per clock and multiprocessor, by compute capability.
_FLOPS_PER_CLOCK = {(8, 0): 2048, (8, 6): 1024, (8, 9): 1024, (9, 0): 4096, (10, 0): 8192}
# A kernel given fp32 may round to 16 bits inside, so fp32 is held to the same physical limit.
_PHYSICAL_FACTOR = {"fp32": 1, "fp16": 1, "fp8": 2}


def dtype_family(inputs: Sequence[torch.Tensor]) -> str | None:
    """Which ceiling applies, judged by the largest input."""
    largest = max(inputs, key=lambda tensor: tensor.numel(), default=None)
    if largest is None or not largest.is_floating_point() or "float4" in str(largest.dtype):
        return None
    return {1: "fp8", 2: "fp16", 4: "fp32"}.get(largest.element_size())


def measure_ceilings() -> list[Ceiling]:
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    harness = GpuHarness(Method(repeat=6))

    def per_second(amount: float, function: Callable[[], object]) -> float:
        function()
        sampled = interleaved({"best": ImplCalls(Role.CANDIDATE, [Call("best", function)])}, harness)[-1]
        return 1e6 * amount / statistics.median(sampled.samples["best"])

    source = torch.randn(_COPY_BYTES // 4, device="cuda")
    target = torch.empty_like(source)
    read_and_write = per_second(2 * _COPY_BYTES, lambda: torch.neg(source, out=target))
    # Two transfers a clock; the clock is in kHz and the bus in bits.
    bus = 2e3 * getattr(card, "memory_clock_rate", 0) * getattr(card, "memory_bus_width", 0) / 8
    ceilings = [
        Ceiling(name="memory", measured=read_and_write, physical=bus or None, cache_bytes=card.L2_cache_size)
    ]
    per_clock = _FLOPS_PER_CLOCK.get((card.major, card.minor), 0)
    tensor_cores = 1e3 * getattr(card, "clock_rate", 0) * card.multi_processor_count * per_clock
    for family, product in _products((card.major, card.minor)).items():
        physical = tensor_cores * _PHYSICAL_FACTOR[family] or None
        ceilings.append(Ceiling(name=family, measured=per_second(2 * _SIZE**3, product), physical=physical))
    return ceilings


def _products(capability: tuple[int, int]) -> dict[str, Callable[[], object]]:
    a, b = (torch.randn(_SIZE, _SIZE, device="cuda") for _ in range(2))
    # bfloat16 draws less power than float16, so it runs a little faster.
    a16, b16 = (x.to(torch.bfloat16 if capability >= (8, 0) else torch.float16) for x in (a, b))

    def tf32() -> None:
        precision = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("high")
        a @ b.T
        torch.set_float32_matmul_precision(precision)

    products: dict[str, Callable[[], object]] = {"fp32": tf32, "fp16": lambda: a16 @ b16.T}
    if capability >= (8, 9):
        a8, b8, one = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), a.new_ones(())
        products["fp8"] = lambda: torch._scaled_mm(
            a8, b8.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=True
        )
    return products
