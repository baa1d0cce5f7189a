"""Timing two callables from a script or a notebook."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from . import stats
from .errors import NightbenchError, UsageError
from .method import Method


@dataclass(frozen=True)
class Timing:
    """Times are in microseconds. `ratio` is baseline over candidate, with its 95% interval."""

    candidate_us: float
    baseline_us: float
    ratio: float
    ratio_low: float | None
    ratio_high: float | None
    timer: str
    samples: int
    stopped: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        interval = "" if self.ratio_low is None else f" ({self.ratio_low:.3f} to {self.ratio_high:.3f})"
        times = f"candidate {self.candidate_us:.2f}us, baseline {self.baseline_us:.2f}us"
        method = f"{self.timer}, {self.samples} samples, stopped by {self.stopped}"
        return "; ".join([f"{times}, ratio {self.ratio:.3f}{interval}", method, *self.notes])


def time_pair(
    candidate: Callable[..., object],
    baseline: Callable[..., object],
    args: Sequence[Any] = (),
    *,
    device: str | None = None,
    **settings: Any,
) -> Timing:
    """Time `candidate(*args)` against `baseline(*args)` as the nightly run would, without checking them.

    `settings` are `timer`, `cache`, `regime`, `warmup`, `repeat`, `budget_s` and `precision`. Tensors
    in `args` are copied and rotated, which steadies the ratio of small kernels; those in a closure cannot be.
    """
    import torch

    from .worker.tensors import tensors
    from .worker.timing.pair import time_functions
    from .worker.timing.timers.base import Untimeable

    if not (callable(candidate) and callable(baseline)):
        raise UsageError(
            "time_pair takes two functions and then their arguments, as in time_pair(f, g, (x,))"
        )
    args = tuple(args) if isinstance(args, Iterable) and not isinstance(args, torch.Tensor) else (args,)
    if device is None:
        given = tensors(args)
        on_gpu = any(tensor.is_cuda for tensor in given) if given else torch.cuda.is_available()
        device = "cuda" if on_gpu else "cpu"
    device = str(device)  # It may be a torch.device.
    if device not in ("cuda", "cpu"):
        raise UsageError(f"device is 'cuda' (the current GPU) or 'cpu', not {device!r}")
    if device == "cuda" and not torch.cuda.is_available():
        raise NightbenchError("device is 'cuda', but torch finds no GPU")
    known = [field.name for field in fields(Method)]
    if unknown := settings.keys() - set(known):
        raise UsageError(f"there is no setting {min(unknown)!r}; the settings are {', '.join(known)}")
    method = Method(**{name: value for name, value in settings.items() if value is not None})
    try:
        sampled = time_functions(candidate, baseline, args, device, method)
    except Untimeable as error:
        raise NightbenchError(f"{error.name}: {error}") from None
    ours, theirs = sampled.samples["candidate"], sampled.samples["baseline"]
    paired = sampled.tiers["candidate"] == sampled.tiers["baseline"]
    ratio = stats.ratio(theirs, ours, paired=paired, wall=sampled.timer == "wall")
    disturbed = sampled.conditions.disturbed
    return Timing(
        statistics.median(ours),
        statistics.median(theirs),
        ratio.value,
        *ratio.bounds,
        sampled.timer,
        len(ours),
        sampled.stopped["candidate"],
        (*sampled.notes, *([f"disturbed: {disturbed}"] if disturbed else [])),
    )
