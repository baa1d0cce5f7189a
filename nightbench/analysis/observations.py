"""What a run saw of each candidate, in the terms in which its track is kept. Pure functions."""

import json
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..records import Attempt, Result, Role, Run, Source, Status
from .summary import attempt_ratios

_ALIKE = ("timer", "cache", "regime", "method_version", "params", "inputs", "unit")


@dataclass(frozen=True)
class Pairing:
    """A candidate against one baseline, in logarithms. With no baseline, the ratio is 1 over its time."""

    ratios: list[float]  # of each attempt, in order
    theirs: float
    margin: float  # of one attempt's interval
    across_devices: bool = False  # a GPU against a CPU, so that neither side tells of the other's machine

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


@dataclass(frozen=True)
class Observation:
    result: Result  # the candidate's
    pairings: dict[str | None, Pairing]  # by baseline
    provenance: list[Source]

    @property
    def setup(self) -> str:
        """Stored tracks are matched on this text. Leaving out nulls lets a later release add to it."""
        alike = {name: getattr(self.result, name) for name in _ALIKE}
        return json.dumps({name: value for name, value in alike.items() if value is not None}, sort_keys=True)

    @property
    def track_key(self) -> tuple[str, ...]:
        return *self.result.key, self.result.impl, self.setup

    @property
    def sound(self) -> bool:
        return not self.result.disturbed


def observations(run: Run, results: Sequence[Result], attempts: Sequence[Attempt]) -> Iterator[Observation]:
    """From one row's results and attempts."""
    timed = [result for result in results if result.status == Status.OK]
    for ours in (result for result in timed if result.role == Role.CANDIDATE):
        baselines = [result for result in timed if result.role == Role.BASELINE]
        pairings: dict[str | None, Pairing] = {
            theirs.impl: _pairing(attempts, ours, theirs) for theirs in baselines
        }
        alone = Pairing([-math.log(ours.cost or 1)], 0, 0)
        yield Observation(ours, pairings or {None: alone}, _provenance(run, ours, baselines))


def _pairing(attempts: Sequence[Attempt], ours: Result, theirs: Result) -> Pairing:
    ratios = attempt_ratios(attempts, ours.impl, theirs.impl)
    margin = statistics.median(ratio.margin for ratio in ratios)
    return Pairing(
        [r.log for r in ratios],
        math.log(theirs.cost or 1),
        margin if math.isfinite(margin) else 0,
        across_devices=bool(ours.device_uuid) and ours.on_cpu != theirs.on_cpu,
    )


def _provenance(run: Run, ours: Result, baselines: Sequence[Result]) -> list[Source]:
    """Commits, packages and the machine, each as a name with a version."""
    code = (*run.sources, *ours.sources, *(source for theirs in baselines for source in theirs.sources))
    found = {
        s.name: Source(name=s.name, sha=s.sha, version=s.version, content_hash=s.content_hash) for s in code
    }
    machine = {"driver": ours.driver, "CUDA": ours.cuda, "cuDNN": ours.cudnn, "card": ours.device_uuid}
    return [*found.values(), *(Source(name=name, version=value) for name, value in machine.items() if value)]


def differences(before: Sequence[Source], after: Sequence[Source]) -> list[str]:
    old = {source.name: source for source in before}
    return [_difference(old[new.name], new) for new in after if old.get(new.name, new) != new]


def _difference(old: Source, new: Source) -> str:
    if old.sha and new.sha and old.version == new.version:
        return f"{new.name} {old.sha[:12]}..{new.sha[:12]}"
    was, now = (s.content_hash or s.version or s.sha or "unknown" for s in (old, new))
    return f"{new.name} {was} to {now}"
