"""What `compare` and `bisect` find. None of it is stored."""

from dataclasses import dataclass, field

from ..records import TIME, Attempt, Role, Source, Verdict
from .speedups import Change


@dataclass(frozen=True)
class Version:
    ref: str | None  # None for the working tree
    sources: list[Source]
    problems: list[str]  # files that did not load


@dataclass(frozen=True)
class Comparison:
    repo: str
    a: Version
    b: Version
    changes: list[Change]
    sample: Attempt | None  # any that was timed, for the machine and the method
    stopped: bool = False  # by a signal, so rows or pairs may be missing

    @property
    def candidates(self) -> list[Change]:
        return [change for change in self.changes if change.role == Role.CANDIDATE]

    @property
    def timed(self) -> bool:
        return any(change.b_us or change.b_value for change in self.candidates)

    @property
    def unchecked(self) -> int:
        return sum(change.lost_check for change in self.changes)

    @property
    def exit_code(self) -> int:
        verdicts = {change.verdict for change in self.candidates}
        if verdicts & {Verdict.REGRESSED, Verdict.WRONG}:
            return 1
        incomplete = self.stopped or self.a.problems or self.b.problems or self.unchecked or not self.timed
        return 3 if incomplete or Verdict.FAILED in verdicts else 0


@dataclass(frozen=True)
class Step:
    repo: str
    sha: str
    subject: str
    verdict: str  # "good", "bad" or "skipped"
    speedup: float | None = None  # against the good end
    reason: str | None = None
    figure: float | None = None  # of the metric that is followed, unless that is time


@dataclass(frozen=True)
class Blame:
    note: str  # whole sentences, fit for a page
    repo: str | None = None
    sha: str | None = None  # only if it was confirmed against its parent
    subject: str | None = None
    suspects: list[str] = field(default_factory=list)  # without a `sha`, the commits left, oldest first
    before: dict[str, str] = field(default_factory=dict)  # with one, every repo's commit at its parent


@dataclass(frozen=True)
class Bisection:
    ends: Comparison
    followed: Change | None  # None where the ends gave nothing to search for
    steps: list[Step]
    blame: Blame
    metric: str = TIME  # that was followed

    @property
    def exit_code(self) -> int:
        compared = any(change.speedup for change in self.ends.candidates)
        return self.ends.exit_code or (0 if compared else 3)
