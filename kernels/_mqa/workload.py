"""The rows that both formats are benchmarked on: their configs, ranges and work."""

import math
from importlib import import_module
from random import Random
from typing import Any

import torch

from nightbench import Benchmark, grid

from .. import _draws

OUT_DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
DEEPGEMM_NOTE = "fp8_fp4_mqa_logits with clean_logits=False."
_LAYOUTS = ("dense", "compressed")
_GRID = grid(
    s=[2048, 4096],
    n=[4096, 8192],
    h=[64],
    out=OUT_DTYPES,
    layout=_LAYOUTS,
    split=["cp", "nocp"],
)


def benchmark(name: str, *, error: float, row_bytes: int, q_scale_bytes: int) -> Benchmark:
    """A benchmark whose inputs end in `weights, starts, ends`.

    `error` is what the sums may lose, as a share of a logit's size plus the root mean square of all logits.
    `row_bytes` is the size of 128 elements of q or k.
    """
    bench = Benchmark(
        name,
        configs=[config(**axes) for axes in _GRID],
        label="s{s}_skv{n}_h{h}_d{d}_{out}_{layout}_{split}",
        suites={"smoke": _is_smoke, "core": True},
        # The result is rounded once, after the sums.
        rtol=lambda out: torch.finfo(OUT_DTYPES[out]).eps / 2 + error,
        atol=lambda h, d: error * math.sqrt(h * d / 2),
        note="Logits outside a query's range are unspecified: no side fills them, and they are not checked.",
    )
    bench.mask(_specified)
    bench.draw(draw)

    @bench.flops
    def flops(s: int, n: int, h: int, d: int, split: str) -> int:
        return 2 * h * d * sum(map(sum, _ends(s, n, split)))

    @bench.bytes
    def traffic(s: int, n: int, h: int, out: str, split: str) -> int:
        ends = _ends(s, n, split)
        queries = s * (h * (row_bytes + q_scale_bytes + 4) + 8)
        return queries + ends[-1][-1] * (row_bytes + 4) + sum(map(sum, ends)) * OUT_DTYPES[out].itemsize

    return bench


def draw(rng: Random) -> dict[str, Any]:
    """A chunk of queries over its context, which may be shared among cards."""
    s, split = 2 * _draws.size(rng, 8, 2048), rng.choice(("cp", "nocp"))
    n = s + _draws.size(rng, 1024, 32768)
    n -= n % s if split == "cp" else 0
    return config(
        s, n, rng.choice((32, 64, 64, 64)), rng.choice(list(OUT_DTYPES)), rng.choice(_LAYOUTS), split
    )


def weights_and_ranges(s: int, n: int, h: int, split: str, device: str) -> tuple[torch.Tensor, ...]:
    ends = [torch.arange(run.start, run.stop, dtype=torch.int32, device=device) for run in _ends(s, n, split)]
    return torch.randn(s, h, device=device), torch.zeros(s, dtype=torch.int32, device=device), torch.cat(ends)


def config(s: int, n: int, h: int, out: str, layout: str, split: str) -> dict[str, Any]:
    """`width` is the longest range, since all start at 0, or None for dense rows."""
    width = _ends(s, n, split)[-1][-1] if layout == "compressed" else None
    return {"s": s, "n": n, "h": h, "d": 128, "out": out, "layout": layout, "split": split, "width": width}


def deepgemm_logits(*arguments: object, width: int | None, out: str) -> object:
    return import_module("deep_gemm").fp8_fp4_mqa_logits(
        *arguments, clean_logits=False, max_seqlen_k=width or 0, logits_dtype=OUT_DTYPES[out]
    )


def _ends(s: int, n: int, split: str) -> list[range]:
    """Where the queries' ranges end, in rising runs."""
    if split == "nocp":
        return [range(n - s, n)]
    # Context parallelism: one of several ranks takes an early and a late chunk of a causal sequence.
    chunk, ranks = s // 2, n // s
    rank = ranks // 3
    return [range(place * chunk, (place + 1) * chunk) for place in (rank, 2 * ranks - 1 - rank)]


def _is_smoke(s: int, n: int, out: str, layout: str, split: str) -> bool:
    return (s, n, out, layout, split) == (2048, 4096, "f32", "dense", "cp")


def _specified(*inputs: Any, n: int, width: int | None) -> torch.Tensor:
    starts, ends = (bound[:, None] for bound in inputs[-2:])
    columns = torch.arange(n if width is None else width, dtype=torch.int32, device=ends.device)
    specified: torch.Tensor = (
        (starts <= columns) & (columns < ends) if width is None else columns < ends - starts
    )
    return specified
