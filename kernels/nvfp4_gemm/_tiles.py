"""Tile shapes for decoding NVFP4, and for its native product."""

from triton import next_power_of_2

from .._gemm import persistent
from .._gemm.cost import Menu, duration, schedules
from .._gemm.schedule import Schedule
from .._gemm.tiles import Tile, fastest
from .._gpu import Gpu

DECODE_WARPS = 4
_DECODE_BLOCKS = 128  # one for each thread: larger patches were slower at every size
_DECODE_WIDTH = 64

GLUON_DEPTH = 128


def _fused(m: int, n: int, stages: int, rate: float, swapped: bool = False) -> Tile:
    return Tile(m, n, GLUON_DEPTH, 4, stages, rate, specialised=True, swapped=swapped, start=3.1, paces=True)


# The operand on wgmma's M axis is decoded in registers, and the other one by a launch of its own.
GLUON = (
    _fused(128, 256, stages=3, rate=1.04),
    _fused(128, 128, stages=6, rate=0.78),
    _fused(256, 128, stages=3, rate=1.04, swapped=True),
    _fused(128, 128, stages=6, rate=0.77, swapped=True),
    _fused(64, 128, stages=8, rate=0.46, swapped=True),
    _fused(32, 128, stages=8, rate=0.23, swapped=True),
    _fused(16, 128, stages=8, rate=0.115, swapped=True),
)
MENU = Menu(GLUON, multiplied=2, stored=9 / 16)
_DECODE_START = 1.5  # microseconds
_DECODE_RATE = 1.6e6  # elements in a microsecond

# 256 along K is 16 bytes of scales, the narrowest that TMA loads. These are not tuned.
NATIVE = (
    Tile(128, 256, 256, warps=8, stages=5, rate=1.0),
    Tile(128, 128, 256, warps=4, stages=5, rate=0.75),
)


def choose_patch(blocks: int) -> tuple[int, int]:
    """How many rows, and how many scale blocks of each, one program decodes."""
    width = min(next_power_of_2(blocks), _DECODE_WIDTH)
    return _DECODE_BLOCKS // width, width


def choose_fused(gpu: Gpu, m: int, n: int, k: int) -> Schedule | None:
    """How the Gluon kernel runs, unless decoding both operands first is faster. It has no masks along K."""
    if not gpu.has_gluon or k % GLUON_DEPTH or 0 in (m, n, k):
        return None
    fused = min(schedules(gpu, MENU, m, n, k), key=fused_duration)
    plain = duration(persistent.choose_product(gpu, m, n, k), persistent.MENU)
    return fused if fused_duration(fused) < _DECODE_START + (m + n) * k / _DECODE_RATE + plain else None


def fused_duration(schedule: Schedule) -> float:
    in_memory = schedule.m if schedule.tile.swapped else schedule.n
    return in_memory * schedule.k / _DECODE_RATE + duration(schedule, MENU)


def choose_native_tile(gpu: Gpu, m: int, n: int) -> Tile:
    return fastest(NATIVE, gpu, m, n)
