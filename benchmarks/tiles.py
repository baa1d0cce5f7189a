"""Make a table of tiles for this card: `python benchmarks/tiles.py matmul`, or `fp8`.

For each size of tile it tries depths, warps and stages, on a product with one tile for each multiprocessor.
It prints the fastest of each size, with its rate, as the lines of a table.

On Hopper a cost model chooses among the Gluon kernels' tiles. `--draws N` tests it instead: on N drawn
products it times the schedules that the model likes best, and prints each beside the model's estimate,
which leaves out the 2 us that every launch takes.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import isqrt
from random import Random

import torch
from triton.runtime.errors import OutOfResources

from nightbench import time_pair
from nightbench.kernels import _draws
from nightbench.kernels._gemm import cost, persistent
from nightbench.kernels._gemm.schedule import Schedule
from nightbench.kernels._gemm.tiles import ROOMY, Tile
from nightbench.kernels._gpu import Gpu, describe
from nightbench.kernels.fp8_blockwise_gemm import _kernel as fp8_kernel
from nightbench.kernels.fp8_blockwise_gemm import _tiles as fp8_tiles
from nightbench.kernels.fp8_blockwise_gemm import bench as fp8_bench

DEPTH = 4096
RIVALS = 6  # schedules that are timed on each drawn product
Call = tuple[Callable[..., torch.Tensor], tuple[torch.Tensor, ...]]


def matmul_tiles(gpu: Gpu) -> Iterator[Tile]:
    for tile, k, warps, stages in itertools.product(ROOMY, (32, 64, 128, 256), (4, 8), (3, 4, 5)):
        fits = (tile.m + tile.n) * k * 2 * (stages - 1) <= gpu.shared_bytes
        sums_per_thread = tile.m * tile.n // (32 * warps)
        if fits and sums_per_thread <= 128 and tile.m >= 16 * warps:
            yield replace(tile, k=k, warps=warps, stages=stages)


def matmul_call(device: torch.device, schedule: Schedule) -> Call:
    _, m, n, k, *_ = schedule
    operands = tuple(torch.randn(rows, k, dtype=torch.bfloat16, device=device) for rows in (m, n))
    return persistent.plan_product(device, schedule, torch.bfloat16), operands


def fp8_tiles_for(gpu: Gpu) -> Iterator[Tile]:
    if gpu.has_gluon:
        for tile, stages in itertools.product(fp8_tiles.GLUON, (3, 4, 5, 6, 8)):
            if tile.specialised or stages % 2 == 0:
                yield replace(tile, stages=stages)
    else:
        for (m, warps), stages in itertools.product(((128, 4), (128, 8), (64, 4)), (3, 4, 5)):
            yield Tile(m, 128, 128, warps, stages, rate=1.0)


def fp8_call(device: torch.device, schedule: Schedule) -> Call:
    a, a_scales, b, b_scales = fp8_bench.inputs(schedule.m, schedule.n, schedule.k, str(device))
    a_scales = a_scales.T.contiguous().T  # as in the benchmark
    run = fp8_kernel.plan_schedule(device, schedule, *a_scales.stride(), *b_scales.stride())
    return run, (a, a_scales, b, b_scales)


FAMILIES = {
    "matmul": (matmul_tiles, matmul_call, persistent.MENU, "kernels/_gemm/tiles.py"),
    "fp8": (fp8_tiles_for, fp8_call, fp8_tiles.MENU, "kernels/fp8_blockwise_gemm/_tiles.py"),
}


def one_wave(gpu: Gpu, tile: Tile) -> tuple[int, int]:
    """The sides of a product whose tiles nearly fill the card, in a grid that is nearly square."""
    across = isqrt(gpu.multiprocessors)
    return gpu.multiprocessors // across * tile.m, across * tile.n


def throughput(make_call: Callable[[Schedule], Call], gpu: Gpu, tile: Tile) -> float:
    """Outputs of one multiprocessor in a microsecond, or 0 if the tile does not fit."""
    run, operands = make_call(Schedule(gpu, *one_wave(gpu, tile), DEPTH, tile))
    try:
        run(*operands)
    except OutOfResources:
        return 0.0
    return tile.m * tile.n / time_pair(run, run, operands).candidate_us


def check_model(make_call: Callable[[Schedule], Call], gpu: Gpu, menu: cost.Menu, draws: int) -> None:
    rng, estimate = Random(0), partial(cost.duration, menu=menu)
    for _ in range(draws):
        sides = _draws.product(rng, multiples=(1, 8, 128))
        print("# {m} x {n} x {k}".format(**sides))
        for schedule in sorted(cost.schedules(gpu, menu, **sides), key=estimate)[:RIVALS]:
            (run, operands), tile = make_call(schedule), schedule.tile
            name = f"{tile.m}x{tile.n}{' swapped' * tile.swapped} / {schedule.splits}"
            took = time_pair(run, run, operands).candidate_us
            print(f"{name:22} {took:8.1f} us, estimated {estimate(schedule):8.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("--size", nargs="+", metavar="MxN", help="only tiles of these sizes")
    parser.add_argument("--draws", type=int, metavar="N", help="test the cost model on N products")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "Tiles are timed on a GPU, and torch finds none.\n")
    device = torch.device("cuda", torch.cuda.current_device())
    gpu, (candidates, make_call, menu, table) = describe("tiles.py", device), FAMILIES[options.family]
    if options.draws:
        if not gpu.has_gluon:
            parser.exit(1, "The cost model is for the Gluon kernels, which do not run here.\n")
        check_model(partial(make_call, device), gpu, menu, options.draws)
        return
    tiles = [tile for tile in candidates(gpu) if not options.size or f"{tile.m}x{tile.n}" in options.size]
    if not tiles:
        parser.error(f"the sizes are {', '.join(dict.fromkeys(f'{t.m}x{t.n}' for t in candidates(gpu)))}")

    fastest: dict[tuple[int, int], Tile] = {}
    for tile in tiles:
        timed = replace(tile, rate=throughput(partial(make_call, device), gpu, tile))
        print(
            f"# {timed}"
            if timed.rate
            else f"# {tile.m}x{tile.n}x{tile.k} in {tile.stages} stages does not fit",
            flush=True,
        )
        if timed.rate > fastest.get((tile.m, tile.n), replace(tile, rate=0)).rate:
            fastest[tile.m, tile.n] = timed
    print(f"# For {table}, on {torch.cuda.get_device_name(device)}:")
    for tile in fastest.values():
        rate = tile.rate / max(best.rate for best in fastest.values())
        print(
            f"Tile({tile.m}, {tile.n}, {tile.k}, warps={tile.warps}, stages={tile.stages}, rate={rate:.2f}),"
        )


if __name__ == "__main__":
    main()
