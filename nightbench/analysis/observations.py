"""A run's result for each timed candidate, in the terms in which its track is kept."""

import json
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..records import IMPORTED, SELF_TIMED, Bounds, Judgement, Key, Result, Role, Run, Source, Status, part
from ..store.ledger import Sample

TrackKey = tuple[Key, str, str]  # a row, a candidate and a setup
_SETUP = ("timer", "cache", "regime", "params", "inputs", "unit")


@dataclass(frozen=True)
class Observation:
    result: Result  # the candidate's
    sample: Sample
    pins: list[Source]
    environment: list[Source]  # the packages and the driver under the candidate
    provenance: list[Source]  # both of those, the baselines' packages and the card
    compares_devices: bool  # a GPU against a CPU, so that neither side tells of the other's machine
    bounds: Sequence[Bounds]

    @property
    def track_key(self) -> TrackKey:
        setup = {name: value for name in _SETUP if (value := getattr(self.result, name)) is not None}
        return self.result.key, self.result.impl, json.dumps(setup, sort_keys=True)

    @property
    def unchecked(self) -> bool:
        """It may be wrong, so it can show a loss, and teaches history nothing else."""
        return self.result.lost_check and not self.result.known

    @property
    def of_time(self) -> "Observation":
        """With the verdict on its time, where that on another metric has taken its place."""
        own = self.result.time_judgement
        return replace(self, result=replace(self.result, **part(own, Judgement))) if own else self


def observations(run: Run, results: Sequence[Result]) -> Iterator[Observation]:
    rows: dict[Key, list[Result]] = {}
    for result in results:
        if result.status == Status.OK and result.cost:
            rows.setdefault(result.key, []).append(result)
    for key, timed in rows.items():
        reached = [math.log(ceiling.measured) for ceiling in run.share_of(key).ceilings]
        ceilings = -statistics.fmean(reached) if reached else None
        baselines = [result for result in timed if result.role == Role.BASELINE]
        for ours in (result for result in timed if result.role == Role.CANDIDATE):
            times = {result.impl: math.log(result.cost or 1) for result in (ours, *baselines)}
            if ours.baseline and ours.ratio:  # The paired ratio is steadier than the quotient of two medians.
                times[ours.baseline] = times[ours.impl] + math.log(ours.ratio)
            sample = Sample(
                times=times,
                card=ours.device_uuid,
                method_version=0 if ours.timer in (IMPORTED, SELF_TIMED) else ours.method_version,
                disturbed=bool(ours.disturbed),
                ceilings=ceilings,
            )
            pins = _named(run.sources)
            stack = _versions({"driver": ours.driver, "CUDA": ours.cuda, "cuDNN": ours.cudnn})
            environment = [source for source in _named([*ours.sources, *stack]) if source not in pins]
            others = [*(s for theirs in baselines for s in theirs.sources), *_versions({"card": sample.card})]
            mixed = bool(sample.card) and any(result.on_cpu for result in timed)
            provenance = _named([*pins, *environment, *others])
            yield Observation(ours, sample, pins, environment, provenance, mixed, run.bounds)


def differences(before: Sequence[Source], after: Sequence[Source]) -> list[str]:
    old = {source.name: source for source in before}
    return [_difference(old[new.name], new) for new in after if old.get(new.name, new) != new]


def _named(sources: Iterable[Source]) -> list[Source]:
    """Each name once, with only what identifies its code."""
    bare = (Source(name=s.name, sha=s.sha, version=s.version, content_hash=s.content_hash) for s in sources)
    return list({source.name: source for source in bare}.values())


def _versions(versions: dict[str, str | None]) -> list[Source]:
    return [Source(name=name, version=version) for name, version in versions.items() if version]


def _difference(old: Source, new: Source) -> str:
    if old.sha and new.sha and old.version == new.version:
        return f"{new.name} {old.sha[:12]}..{new.sha[:12]}"
    was, now = (s.content_hash or s.version or s.sha or "unknown" for s in (old, new))
    return f"{new.name} {was} to {now}"
