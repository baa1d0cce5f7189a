"""The tables of `nightbench.toml`, with their keys and defaults."""

import dataclasses
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..errors import UsageError, suggestion
from ..method import Method
from ..metrics import NAMES
from ..records import TIME
from .values import (
    Arguments,
    Cron,
    GitArgument,
    InnerGlob,
    InnerPath,
    MemoryUnit,
    Name,
    OneOrMore,
    Queue,
    RefPattern,
    SpeedUnit,
    StorePath,
    TimeZone,
    Variable,
)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class SelfTimedEntry(_Table):
    script: InnerPath | None = None
    command: str | None = Field(default=None, min_length=1)
    args: Arguments = []
    env: dict[Variable, str] = {}
    timeout_s: float | None = Field(default=None, gt=0, le=86400)
    candidate: OneOrMore[str] = []
    reports: OneOrMore[str] = ["*"]
    lines: OneOrMore[str] = ["*"]
    modes: dict[Literal["fwd", "bwd", "fwd_bwd"], OneOrMore[str]] = {}
    memory: OneOrMore[str] | None = None  # None leaves it to the reports' names.
    unit: SpeedUnit | None = None
    memory_unit: MemoryUnit | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.script is None) == (self.command is None):
            raise UsageError("give either script or command")
        return self


class Repo(_Table):
    url: GitArgument
    ref: GitArgument = "HEAD"
    benchmarks: OneOrMore[InnerGlob] = []
    pythonpath: OneOrMore[InnerPath] = ["."]
    build: str | None = None
    build_timeout_s: float = Field(default=3600, gt=0, le=86400)
    extra_refs: OneOrMore[RefPattern] = []
    self_timed: dict[Name, SelfTimedEntry] = {}


class Measure(_Table):
    python: str | None = None
    timeout_s: float = Field(default=300, gt=0, le=86400)
    wait_s: float = Field(default=3600, ge=0, le=86400)
    compile_jobs: int | None = Field(default=None, ge=0, le=256)
    pass_env: OneOrMore[str] = []
    timer: str | None = None
    cache: str | None = None
    regime: str | None = None
    warmup: int | None = None
    repeat: int | None = None
    budget_s: float | None = None
    precision: float | None = None
    seed: int | None = None

    def method(self, **overrides: Any) -> Method:
        settings = self.model_dump(
            include={field.name for field in dataclasses.fields(Method)}, exclude_none=True
        )
        return Method(**settings | {name: value for name, value in overrides.items() if value is not None})

    @model_validator(mode="after")
    def _method_is_valid(self) -> Self:
        self.method()
        return self


class Rerun(_Table):
    below: float = Field(default=0.95, ge=0)
    times: int = Field(default=2, ge=0, le=20)


class MetricSettings(_Table):
    enabled: bool = True
    percent: float | None = Field(default=None, ge=0, le=1e6)
    amount: float | None = Field(default=None, ge=0)


def _metric_settings(settings: dict[str, MetricSettings]) -> dict[str, MetricSettings]:
    for name, given in settings.items():
        if name not in NAMES:
            raise UsageError(f"no metric is named {name!r}; {suggestion(name, NAMES, 'metrics')}")
        if name == TIME and given.amount is not None:
            raise UsageError("time takes a percent, and no amount")
    return settings


_Switch = BeforeValidator(lambda value: {"enabled": value} if isinstance(value, bool) else value)


class StoreSettings(_Table):
    path: StorePath = "results"


class RematchSettings(_Table):
    budget_s: float = Field(default=900, ge=0, le=86400)


class Bisect(_Table):
    budget_s: float = Field(default=300, ge=0, le=86400)


class Cache(_Table):
    limit_gb: float = Field(default=50, ge=0)


class Schedule(_Table):
    cron: Cron | None = None
    timezone: TimeZone = "UTC"
    suite: str | None = None


class Fleet(_Table):
    # Each entry measures the whole selection. The queues of a list share it, and must be of one GPU model.
    queues: OneOrMore[Annotated[OneOrMore[Queue], Field(min_length=1)]] = []
    offline_s: float = Field(default=600, gt=0, le=86400)
    timeout_s: float = Field(default=14400, gt=0, le=86400)

    @property
    def all_queues(self) -> list[str]:
        return [queue for group in self.queues for queue in group]

    @model_validator(mode="after")
    def _no_queue_is_repeated(self) -> Self:
        if repeated := [queue for queue in self.all_queues if self.all_queues.count(queue) > 1]:
            raise UsageError(f"queues lists {repeated[0]!r} twice")
        return self


class Publish(_Table):
    url: GitArgument | None = None
    branch: GitArgument = "baselines"
    path: InnerPath = "baselines"
    section_of: InnerPath | None = None
    dashboard: bool = True
    link: str | None = Field(default=None, pattern=r"^https?://\S+$")

    @property
    def with_dashboard(self) -> bool:
        return self.dashboard and not self.section_of


class Tables(_Table):
    repos: dict[Name, Repo] = {}
    measure: Measure = Measure()
    rerun: Rerun = Rerun()
    metrics: Annotated[dict[str, Annotated[MetricSettings, _Switch]], AfterValidator(_metric_settings)] = {}
    store: StoreSettings = StoreSettings()
    publish: Publish = Publish()
    rematch: RematchSettings = RematchSettings()
    bisect: Bisect = Bisect()
    cache: Cache = Cache()
    schedule: Schedule = Schedule()
    fleet: Fleet = Fleet()
