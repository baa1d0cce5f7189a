"""The stored records. The store's schema is made from their fields.

Stored files must open in every later release: add fields with defaults, and never rename or retype one.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime
from enum import Enum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

# Raise this when a change to the timers or the sampler moves times. The next night then goes by rematches.
METHOD_VERSION = 2

LEAK_CYCLES = 100
# In the place of a timer's name, where nightbench did not take the times.
IMPORTED, SELF_TIMED = "imported", "self-timed"
REPORTED = (IMPORTED, SELF_TIMED)

TIME = "time"  # the first metric; `metrics.py` has the others

Key = tuple[str, str, str]  # a row's kernel, config and mode


class Word(str, Enum):
    """An enum that is stored and printed as its value. Python 3.10 has no StrEnum."""

    def __str__(self) -> str:
        return str(self.value)


class Role(Word):
    CANDIDATE = "candidate"
    BASELINE = "baseline"
    YARDSTICK = "yardstick"


class Status(Word):
    OK = "ok"
    WRONG = "wrong"
    ERROR = "error"
    TIMEOUT = "timeout"
    OOM = "oom"
    SKIPPED = "skipped"


FAILURES = (Status.WRONG, Status.ERROR, Status.TIMEOUT, Status.OOM)


class Verdict(Word):
    NEW = "new"
    SAME = "same"
    REGRESSED = "regressed"
    IMPROVED = "improved"
    BASELINE_MOVED = "baseline_moved"
    MACHINE_MOVED = "machine_moved"
    UNSURE = "unsure"
    ACCEPTED = "accepted"  # shown in the place of a move that `accept` has since settled
    # Only from `compare`:
    WRONG = "wrong"
    FIXED = "fixed"
    FAILED = "failed"
    SKIPPED = "skipped"
    REMOVED = "removed"
    NOT_COMPARABLE = "not_comparable"


class Cause(Word):
    COMMIT = "commit"
    ENVIRONMENT = "environment"
    BASELINE = "baseline"
    MACHINE = "machine"


class GapKind(Word):
    FAILING = "failing"
    UNCHECKED = "unchecked"
    SKIPPED = "skipped"
    BASELINE_LOST = "lost baseline"
    GONE = "gone"


@dataclass(kw_only=True)
class Source:
    """Where code came from: a git repo, or an installed package."""

    name: str
    version: str | None = None
    sha: str | None = None
    content_hash: str | None = None
    committed_at: str | None = None
    subject: str | None = None
    submodules: list[str] = field(default_factory=list)  # "path sha"
    dirty: bool = False
    url: str | None = None  # the repo's web page, without credentials
    packages: list[str] = field(default_factory=list)  # "name==version" of each that its build installed
    borrowed: list[str] = field(default_factory=list)  # benchmark files that were taken from a newer commit


@dataclass(kw_only=True)
class Row:
    kernel: str
    config: str
    mode: str

    @property
    def key(self) -> Key:
        return self.kernel, self.config, self.mode

    def matches(self, only: str | None) -> bool:
        """Whether `--only` picks it. A label with brackets is no glob for itself, and still matches."""
        return only == self.config or fnmatchcase(self.config, only or "*")


@dataclass(kw_only=True)
class Machine:
    device: str
    device_uuid: str | None = None  # None on the CPU
    device_index: int | None = None
    cpu: str | None = None  # beside a GPU
    arch: str | None = None
    driver: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    python: str | None = None


@dataclass(kw_only=True)
class Conditions:
    """The card's state while an attempt was sampled."""

    clock_mhz: int | None = None
    min_clock_mhz: int | None = None
    power_w: float | None = None
    temperature_c: int | None = None
    throttle_reasons: list[str] = field(default_factory=list)
    disturbed: str | None = None


@dataclass(kw_only=True)
class Context(Row, Machine, Conditions):
    """What all implementations of an attempt share."""

    params: str = "{}"
    inputs: str | None = None
    inputs_hash: str | None = None  # of their values; compare with `inputs_hash.same_inputs`
    formerly: str | None = None  # the benchmark's earlier name
    kernel_note: str | None = None
    views: str = "{}"
    flops: float | None = None
    bytes: float | None = None
    flops_dtype: str | None = None
    seed: int | None = None
    timer: str | None = None
    cache: str | None = None
    regime: str | None = None
    warmup: int | None = None
    repeat: int | None = None
    method_version: int = METHOD_VERSION
    method_note: str | None = None  # how the method differs from the one asked for
    rerun_reason: str | None = None


@dataclass(kw_only=True)
class Launch:
    """A kernel, copy or fill of one call. Launches that differ only in their time are listed once."""

    name: str
    count: int = 1
    time_us: float = 0  # on the device, of all of them together
    grid: list[int] = field(default_factory=list)
    block: list[int] = field(default_factory=list)
    registers: int | None = None  # of a thread
    shared_bytes: int | None = None  # of a block
    # The rest is known only of Triton's and Inductor's kernels.
    spill_bytes: int | None = None  # of a thread
    code_hash: str | None = None  # of the instructions, without paths or line numbers
    instructions: int | None = None
    settings: dict[str, str] = field(default_factory=dict)  # its constants, num_warps and num_stages
    tuned: list[str] = field(default_factory=list)  # those of the settings that an autotuner chose
    configs_tried: int | None = None
    load_bits: list[int] = field(default_factory=list)  # the widths of a thread's loads from global memory
    store_bits: list[int] = field(default_factory=list)
    sum_types: list[str] = field(default_factory=list)  # the float types in which it adds


@dataclass(kw_only=True)
class Outcome:
    """One implementation's status, checks and resource use."""

    impl: str
    role: Role
    status: Status = Status.OK
    reason: str | None = None
    log: str | None = None
    note: str | None = None
    path: str | None = None  # which of its code paths ran, in its own words
    on_cpu: bool = False  # given its inputs on the CPU, whatever the row's device
    value: float | None = None  # a rate, from a script or a file that gives no time; higher is faster
    unit: str | None = None  # of that value
    checked_against: str | None = None
    max_error: float | None = None  # the largest |difference| / (|expected| + rms(expected))
    max_abs_error: float | None = None
    timed_error: float | None = None  # `max_error` on the timed inputs alone, which are the same every night
    rounding_error: float | None = None  # as much of it as rounding explains
    compile_s: float | None = None  # what its first call took beyond a later one, when these pins were new
    stopped: str | None = None  # "precise", "budget", "repeat" or "outclassed"
    launches: list[str] = field(default_factory=list)
    launch_count: int | None = None
    launch_details: list[Launch] = field(default_factory=list)
    host_us: float | None = None
    host_bound: bool | None = None
    host_loop_us: float | None = None  # a fixed loop of launches beside it, which tells how fast the host was
    peak_bytes: int | None = None
    extra_bytes: int | None = None
    leaked_bytes: int | None = None  # growth over LEAK_CYCLES cycles of allocating inputs and running
    sources: list[Source] = field(default_factory=list)


@dataclass(kw_only=True)
class Measurement(Outcome):
    samples_us: list[float] = field(default_factory=list)
    tier: int | None = None  # Implementations of one tier took turns, so their samples pair up by index.

    @property
    def costs(self) -> list[float]:
        """Numbers in proportion to its times."""
        return [1 / self.value] if self.value else self.samples_us


@dataclass(kw_only=True)
class Attempt(Context):
    """One measurement of a row: all its implementations, one process, one device."""

    measurements: list[Measurement]
    run_id: str = ""
    round: int = 0  # 0 is the full run, and the reruns follow
    replaced: bool = False  # disturbed, and taken again
    check_s: float | None = None  # wall time in the gate, compiling included
    timing_s: float | None = None


@dataclass(kw_only=True)
class FirstBad:
    """What a bisection found."""

    first_bad: str | None = None  # the commit that it blames
    first_bad_repo: str | None = None
    bisect_note: str | None = None


@dataclass(kw_only=True)
class Judgement(FirstBad):
    """A verdict, with all that is repeated on later nights while it stands."""

    verdict: Verdict | None = None
    verdict_reason: str | None = None
    cause: Cause | None = None
    slowdown: float | None = None  # of the candidate, in the move that the verdict is about
    confirmed: bool = False
    since_run: str | None = None  # that first reported the verdict
    changed: list[str] = field(default_factory=list)  # provenance, since the row was last as expected
    regressed_metrics: list[str] = field(default_factory=list)
    why: str | None = None  # what differs between the two versions


@dataclass(kw_only=True)
class MetricMove(Judgement):
    """The verdict on one of the metrics other than time."""

    metric: str
    before: float
    after: float
    reference_run: str


@dataclass(kw_only=True)
class Result(Context, Outcome, Judgement):
    """One line of `load_results`: an implementation on a row, over a run's attempts."""

    run_id: str
    started_at: datetime
    sequence: int = 0
    trial: bool = False
    forgotten: str | None = None  # why the run was; filled in when it is loaded
    time_us: float | None = None
    baseline: str | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    runs: int | None = None
    samples: int | None = None
    rematch: float | None = None  # the slowdown that was measured side by side in this run
    baseline_change: float | None = None  # of the baseline's time, in the run that confirms it
    reference_run: str | None = None  # whose commits and times it was judged against
    lost_check: bool = False  # it should have been checked, and could not be
    known: str | None = None  # why its failure was accepted
    change: float | None = None  # of the ratio, since the last run
    drift: float | None = None  # of the ratio, from the reference
    reference_ratio: float | None = None
    threshold: float | None = None  # the least slowdown that makes it a suspect
    tflops: float | None = None
    gbps: float | None = None
    ceiling_share: float | None = None
    cache_assisted: bool = False  # faster than memory allows, by no more than the L2 explains
    past_limit: str | None = None
    metric_moves: list[MetricMove] = field(default_factory=list)  # of those that were suspect or are open
    time_judgement: Judgement | None = None  # where the verdict is about another metric

    @property
    def cost(self) -> float | None:
        """A number in proportion to its time."""
        return self.time_us or (self.value and 1 / self.value)

    @property
    def standing(self) -> bool:
        """Whether the verdict was reported by an earlier run, and still holds."""
        return self.since_run not in (None, self.run_id)

    @property
    def newly_regressed(self) -> bool:
        return self.verdict == Verdict.REGRESSED and not self.standing


@dataclass(kw_only=True)
class Ceiling:
    """What the card reached on its best-suited work, and what its hardware cannot pass."""

    name: str  # "memory" in bytes a second, or a dtype family in FLOPs a second
    measured: float
    physical: float | None = None
    cache_bytes: int = 0


@dataclass(kw_only=True)
class Phase:
    """A share of a run's wall time."""

    name: str
    seconds: float


@dataclass(kw_only=True)
class Gap(Row):
    """Something that can no longer be seen. It is listed until it is back or accepted."""

    impl: str
    kind: GapKind
    reason: str
    since_run: str
    good_run: str | None = None  # the last in which it passed
    accepted_because: str | None = None


@dataclass(kw_only=True)
class Bounds:
    """What the config says of a metric. None leaves the default."""

    metric: str
    enabled: bool = True
    percent: float | None = None
    amount: float | None = None


@dataclass(kw_only=True)
class Share:
    """The rows that one host of a fleet was given, and the ceilings of its card."""

    queue: str
    rows: list[Row]
    ceilings: list[Ceiling]


@dataclass(kw_only=True)
class Run(Machine):
    run_id: str
    started_at: datetime
    version: str
    sequence: int = 0  # counts the store's runs and decisions as they finish; 0 in format 1
    trial: bool = False
    rerun_below: float | None = None
    rerun_times: int = 0
    bounds: list[Bounds] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    ceilings: list[Ceiling] = field(default_factory=list)
    catalog: list[Row] = field(default_factory=list)  # every row that the pins define, selected or not
    renamed: dict[str, str] = field(default_factory=dict)  # benchmarks' former names, and their present ones
    gaps: list[Gap] = field(default_factory=list)  # the new ones
    problems: list[str] = field(default_factory=list)  # why it is incomplete, beyond its rows' failures
    phases: list[Phase] = field(default_factory=list)  # up to the moment at which the run was stored
    queues: list[str] = field(default_factory=list)  # that a fleet gave it to
    shares: list[Share] = field(default_factory=list)  # one for each of those queues whose host began
    missed: list[datetime] = field(default_factory=list)  # due times since this model's last run
    next_due: datetime | None = None
    imported_from: str | None = None  # a file's name
    backfilled_at: datetime | None = None  # when a past commit was measured; `started_at` is the commit's
    after_nights: bool = False  # It was backfilled when nights had set the references, and leaves them alone.
    catalog_is_partial: bool = False  # Some self-timed commands were not selected, and so not run.

    @property
    def position(self) -> tuple[int, datetime]:
        """Its place in history. The clock decides only among imports, backfills and format 1."""
        return self.sequence, self.started_at

    @property
    def defines_all_rows(self) -> bool:
        """Whether a row that the catalog lacks is gone."""
        return not (self.problems or self.imported_from or self.catalog_is_partial)

    def share_of(self, key: Key) -> Share:
        """The share that holds a row. Outside a fleet, one share holds them all."""
        return self._shares.get(key) or Share(queue="", rows=self.catalog, ceilings=self.ceilings)

    @cached_property
    def _shares(self) -> dict[Key, Share]:
        return {row.key: share for share in self.shares for row in share.rows}

    def gone_among(self, keys: Iterable[Key]) -> set[Key]:
        """The rows that the pins no longer define. A partial catalog tells only of its own benchmarks."""
        defined = {row.key for row in self.catalog}
        loaded = set() if self.imported_from else {key[0] for key in defined}
        return {key for key in keys if key not in defined and (self.defines_all_rows or key[0] in loaded)}

    @property
    def is_night(self) -> bool:
        """Trials change nothing, and imports and backfills land anywhere in history."""
        return not (self.trial or self.imported_from or self.backfilled_at)


@dataclass(kw_only=True)
class Rematch(Row, FirstBad):
    """A suspect, measured beside the commits of its reference."""

    impl: str
    reference_run: str
    slowdown: float | None = None  # the logarithm of tonight's time over the reference's
    moved: bool = False  # whether that proves a move
    pairs: int = 0  # of processes
    obstacle: str | None = None  # why there is no slowdown
    metric: str = TIME  # For another one, its two figures stand in the place of the slowdown.
    before: float | None = None
    after: float | None = None
    why: str | None = None

    @property
    def loss(self) -> float:
        """The proven move, as a figure that is above 0 for a loss and grows with it."""
        if self.before is None or self.after is None or not self.moved:
            return (self.slowdown or 0) * self.moved
        return (self.after - self.before) / max(self.before, self.after)


@dataclass(kw_only=True)
class Accepted(Row):
    impl: str
    run_id: str | None = None  # whose times become the reference; None where a gap is accepted


@dataclass(kw_only=True)
class Decision:
    """An `accept` or a `forget`."""

    device: str
    sequence: int = 0
    at: datetime
    reason: str
    accepted: list[Accepted] = field(default_factory=list)
    forgotten: str | None = None  # a run

    @property
    def position(self) -> tuple[int, datetime]:
        return self.sequence, self.at


@dataclass(kw_only=True)
class Message:
    """A notification that waits in the outbox."""

    title: str
    lines: list[str]
    link: str | None = None
    run_ids: list[str] = field(default_factory=list)  # It is sent only once one of these is stored.
    delivered: list[str] = field(default_factory=list)  # to these recipients


@dataclass(kw_only=True)
class Request:
    """What a person or a schedule asked for."""

    pins: list[str] = field(default_factory=list)  # "repo=ref"
    kernels: list[str] = field(default_factory=list)
    suite: str | None = None
    publish: bool | None = None

    @classmethod
    def of(
        cls, pins: dict[str, str] | None, kernels: list[str] | None, suite: str | None, publish: bool | None
    ) -> Request:
        pinned = sorted(f"{repo}={ref}" for repo, ref in (pins or {}).items())
        return cls(pins=pinned, kernels=sorted(kernels or ()), suite=suite or None, publish=publish)

    @property
    def refs(self) -> dict[str, str]:
        return {repo: ref for repo, _, ref in (pin.partition("=") for pin in self.pins)}

    @property
    def trial(self) -> bool:
        return bool(self.pins) and not self.publish


@dataclass(kw_only=True, frozen=True)
class RunManifest:
    """What a host set out to measure, from which its run can be resumed or gathered."""

    run: Run
    request: Request
    host: str
    fingerprint: str | None = None  # of the code, the method and the toolchain, once the run has begun
    nights_before: int = 0  # finished when it began
    shard: int | None = None
    shards: int = 1
    planned: list[Attempt] = field(default_factory=list)  # in a fleet, the blank rows of all shards

    @property
    def refs(self) -> dict[str, str]:
        """The refs asked for or, once they are resolved, their commits."""
        return self.request.refs | {source.name: source.sha for source in self.run.sources if source.sha}


def part(record: object, kind: type) -> dict[str, Any]:
    """The fields of `record` that belong to `kind`, one of its base classes."""
    return {field.name: getattr(record, field.name) for field in fields(kind)}
