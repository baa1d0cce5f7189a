"""History in brief, so that judging and the page need not read every run.

A ledger is only a cache: `analysis/history.py` can build it again from the runs and the decisions.
Times and their moves are natural logarithms, and a move above 0 is a loss.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from ..records import Decision, Gap, Judgement, MetricMove, Role, Row, Source


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One night's times on a row."""

    times: dict[str, float]  # of the candidate and its baselines
    card: str | None
    method_version: int = 0  # 0 where another tool did the timing
    disturbed: bool
    machine_moved: bool = False  # known only of a track's `last`
    ceilings: float | None  # a time in inverse proportion to the card's measured ceilings


@dataclass(kw_only=True)
class Finding(Judgement):
    """A move that has been reported, and is listed until it is undone or accepted."""

    impl: str  # that moved
    at: datetime
    size: float  # as much of it as is still open


@dataclass(kw_only=True)
class MetricFinding(Finding, MetricMove):
    """A finding in a metric other than time."""


@dataclass(kw_only=True)
class Level:
    """The reference of one of those metrics. Its pins move by themselves, apart from those of time."""

    metric: str
    reference_run: str
    pins: list[Source]
    good: list[Source]  # the provenance of the latest night that was as expected
    figures: list[float]  # the latest few that the code at those pins is known to give
    matters: bool
    basis: str | None
    controls: list[float] = field(default_factory=list)  # of those figures, where the metric has any
    steps: list[MetricFinding] = field(default_factory=list)  # of the open regression, oldest first
    unproven: MetricFinding | None = None


@dataclass(kw_only=True)
class Track(Row):
    """All that judging needs of one candidate's past on one row."""

    impl: str
    setup: str  # JSON of whatever else must be equal for results to be compared
    inputs_hash: str | None
    reference_run: str  # the first night, or the latest that was accepted or proved a move
    pins: list[Source]  # of that run
    samples: list[Sample]  # what the code at those pins takes, the latest few on each card
    good: list[Source]  # the provenance of the latest night that was clearly as expected
    last: Sample
    time_changes: list[float] = field(default_factory=list)  # from night to night, which give the noise
    ratio_changes: list[float] = field(default_factory=list)
    steps: list[Finding] = field(default_factory=list)  # of the open regression, oldest first
    unproven: Finding | None = None  # a move that only the times show
    baseline_moves: list[Finding] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    nights_waited: int = 0  # for a rematch, since the version of the method changed
    accepted_because: str | None = None  # until the next night


@dataclass(kw_only=True)
class Coverage(Row):
    """What could be seen of one implementation on one row, so that losing it is noticed."""

    impl: str
    role: Role
    ran: bool = False
    checked: bool = False
    good_run: str | None = None  # the last in which it passed
    gap: Gap | None = None


@dataclass(kw_only=True)
class Shown(Row):
    run_id: str  # that holds the row's latest result


@dataclass(kw_only=True)
class History:
    """One device model's part of the ledger."""

    device: str
    sequence: int = 0  # with `at`, the position of its latest run or decision
    at: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    last_runs: list[str] = field(default_factory=list)  # oldest first
    shown: list[Shown] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    accepted: list[Decision] = field(default_factory=list)  # since the last run
    accepted_before: list[Decision] = field(default_factory=list)  # between the last two runs


@dataclass(kw_only=True)
class Ledger:
    covers: list[str] = field(default_factory=list)  # the files of the runs and decisions in it
    sequence: int = 0  # the highest among them
    forgotten: list[str] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)

    def history(self, device: str) -> History:
        return next((each for each in self.histories if each.device == device), History(device=device))
