"""How calls are timed: the settings that `[measure]`, `bench` and `time_pair` share."""

from dataclasses import dataclass
from numbers import Integral, Real

from .errors import UsageError

TIMERS = ("cupti", "proton", "events", "cudagraph", "wall")
CACHES = ("cold", "warm")
BUDGETS_S = {"burst": 0.06, "sustained": 0.8}
REGIMES = tuple(BUDGETS_S)
MAX_CALLS = 100_000
COMPANIONS_VARIABLE = "NIGHTBENCH_COMPANIONS"  # from the host to a worker


@dataclass(frozen=True, kw_only=True)
class Method:
    timer: str = "cupti"
    cache: str = "cold"
    regime: str = "burst"
    warmup: int | None = None
    repeat: int | None = None
    budget_s: float | None = None
    precision: float = 0.002  # half of what processes differ by, so that more samples would gain little
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, choices in (("timer", TIMERS), ("cache", CACHES), ("regime", REGIMES)):
            value = str(getattr(self, name)).lower()
            if value not in choices:
                raise UsageError(f"{name} is one of {', '.join(choices)}, not {getattr(self, name)!r}")
            object.__setattr__(self, name, value)
        for name, kind, least, most in (
            ("warmup", Integral, 0, MAX_CALLS),
            ("repeat", Integral, 1, MAX_CALLS),
            ("budget_s", Real, 0.001, 600),
            ("precision", Real, 0, 0.5),
            ("seed", Integral, 0, 2**32 - 1),
        ):
            number = getattr(self, name)
            if number is not None and not isinstance(number, kind):
                raise UsageError(f"{name} takes a {'whole ' * (kind is Integral)}number, not {number!r}")
            if number is not None and not least <= float(number) <= most:
                raise UsageError(f"{name} must be from {least} to {most}, not {number}")

    @property
    def seconds_each(self) -> float:
        """The sampling budget of one implementation on one row."""
        return self.budget_s or BUDGETS_S[self.regime]
