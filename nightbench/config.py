"""What users write in `nightbench.toml`."""

from __future__ import annotations

import dataclasses
import difflib
import os
import re
import shlex
import tomllib
import zoneinfo
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from .cron import checked as checked_cron
from .errors import UsageError
from .local import variables
from .method import Method
from .metrics import NAMES
from .records import TIME, Bounds
from .units import unit_named

FILE_NAME = "nightbench.toml"
FILE_VARIABLE = "NIGHTBENCH_CONFIG"  # Flows learn of their config so, since no trigger may name a file.
FLEET_QUEUE = "fleet"
_REPO_SYNONYMS = {"branch": "ref", "tag": "ref", "commit": "ref", "sha": "ref", "rev": "ref", "path": "url"}


def suggestion(word: str, known: Iterable[str], what: str) -> str:
    """The nearest valid word, or all of them if none is near."""
    by_case = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.5):
        return f"did you mean {by_case[near[0]]!r}?"
    return f"the {what} are {', '.join(sorted(by_case.values())[:30])}" if by_case else f"there are no {what}"


def git_argument(text: str) -> str:
    """Refuse what git would read as an option."""
    if not text or text.startswith("-") or not text.isprintable():
        raise UsageError(f"{text!r} is refused: it must be one line of text that does not start with '-'")
    return text


def bucket_uri(text: str) -> str:
    """The messages leave the text out, since it may hold a secret."""
    if re.search(r"[@?]", text):
        raise UsageError(
            "an s3:// URI takes no credentials or options; "
            "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL"
        )
    if not re.match(r"s3://[^/]", text):
        raise UsageError("a store is a folder, or a URI such as s3://bucket/prefix")
    return text.rstrip("/")


def _store_path(text: str) -> str:
    return bucket_uri(text) if "://" in text else text


def _inner_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or {"..", ".git"} & {part.lower() for part in path.parts}:
        raise UsageError(f"{text!r} must be a relative path that stays inside the repo")
    return path.as_posix()


def _glob(text: str) -> str:
    if any("**" in part and part != "**" for part in text.split("/")):
        raise UsageError(f"in {text!r}, ** must stand alone between slashes, as in 'bench/**/*.py'")
    return text


def _plain_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise UsageError("a name takes letters, digits, '_', '.' and '-'")
    return text


def _ref_pattern(text: str) -> str:
    if not re.fullmatch(r"refs/[\w./-]*\*?[\w./-]*", text):
        raise UsageError(f"{text!r} is not a pattern such as 'refs/pull/*/head'")
    return text


def _timezone(text: str) -> str:
    known = {name.lower(): name for name in zoneinfo.available_timezones()}
    if (name := known.get(text.strip().lower().replace(" ", "_"))) is None:
        cities = [full for key, full in known.items() if key.endswith(f"/{text.lower().replace(' ', '_')}")]
        hint = f"did you mean {min(cities)!r}?" if cities else "give a name such as 'Europe/Berlin'"
        raise UsageError(f"there is no time zone {text!r}; {hint}")
    return name


def _queue(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", text):  # It also names a systemd unit.
        raise UsageError(f"{text!r} is no name for a queue, which takes letters, digits, '_', '.' and '-'")
    if text == FLEET_QUEUE:
        raise UsageError(f"the queue {text!r} is taken by the flow that waits for the others")
    return text


def _split_as_a_shell_does(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _variable(name: str) -> str:
    if name == "CUDA_VISIBLE_DEVICES":
        raise UsageError("nightbench sets it to the leased GPU; to choose one, set it for nightbench itself")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise UsageError(f"{name!r} is no name for a variable")
    return name


def _speed_unit(name: str) -> str:
    if getattr(unit_named(name), "kind", None) not in ("time", "rate"):
        raise UsageError(f"{name!r} is no unit of time or rate, such as ms or GB/s; memory has memory_unit")
    return name


def _memory_unit(name: str) -> str:
    if getattr(unit_named(name), "kind", None) != "memory":
        raise UsageError(f"{name!r} is no unit of memory, such as MiB, GB or bytes")
    return name


_Queue = Annotated[str, AfterValidator(_queue)]
_GitArgument = Annotated[str, AfterValidator(git_argument)]
_InnerPath = Annotated[str, AfterValidator(_inner_path)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Globs = Annotated[list[str], _OneOrMore]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class SelfTimedEntry(_Table):
    script: _InnerPath | None = None
    command: str | None = Field(default=None, min_length=1)
    args: Annotated[list[str], BeforeValidator(_split_as_a_shell_does)] = []
    env: dict[Annotated[str, AfterValidator(_variable)], str] = {}
    timeout_s: float | None = Field(default=None, gt=0, le=86400)
    candidate: _Globs = []
    reports: _Globs = ["*"]
    lines: _Globs = ["*"]
    modes: dict[Literal["fwd", "bwd", "fwd_bwd"], _Globs] = {}
    memory: _Globs | None = None  # None leaves it to the reports' names.
    unit: Annotated[str, AfterValidator(_speed_unit)] | None = None
    memory_unit: Annotated[str, AfterValidator(_memory_unit)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.script is None) == (self.command is None):
            raise UsageError("give either script or command")
        return self


class Repo(_Table):
    url: _GitArgument
    ref: _GitArgument = "HEAD"
    benchmarks: Annotated[list[Annotated[_InnerPath, AfterValidator(_glob)]], _OneOrMore] = []
    pythonpath: Annotated[list[_InnerPath], _OneOrMore] = ["."]
    build: str | None = None
    build_timeout_s: float = Field(default=3600, gt=0, le=86400)
    extra_refs: Annotated[list[Annotated[str, AfterValidator(_ref_pattern)]], _OneOrMore] = []
    self_timed: dict[Annotated[str, AfterValidator(_plain_name)], SelfTimedEntry] = {}


class Measure(_Table):
    python: str | None = None
    timeout_s: float = Field(default=300, gt=0, le=86400)
    wait_s: float = Field(default=3600, ge=0, le=86400)
    compile_jobs: int | None = Field(default=None, ge=0, le=256)
    pass_env: Annotated[list[str], _OneOrMore] = []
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
    path: Annotated[str, Field(min_length=1), AfterValidator(_store_path)] = "results"


class RematchSettings(_Table):
    budget_s: float = Field(default=900, ge=0, le=86400)


class Bisect(_Table):
    budget_s: float = Field(default=300, ge=0, le=86400)


class Cache(_Table):
    limit_gb: float = Field(default=50, ge=0)


class Schedule(_Table):
    cron: Annotated[str, AfterValidator(checked_cron)] | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    suite: str | None = None


class Fleet(_Table):
    # Each entry measures the whole selection. The queues of a list share it, and must be of one GPU model.
    queues: Annotated[list[Annotated[list[_Queue], _OneOrMore, Field(min_length=1)]], _OneOrMore] = []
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
    url: _GitArgument | None = None
    branch: _GitArgument = "baselines"
    path: _InnerPath = "baselines"
    section_of: _InnerPath | None = None
    dashboard: bool = True
    link: str | None = Field(default=None, pattern=r"^https?://\S+$")

    @property
    def with_dashboard(self) -> bool:
        return self.dashboard and not self.section_of


class _File(_Table):
    repos: dict[Annotated[str, AfterValidator(_plain_name)], Repo] = {}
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


class Config(_File):
    folder: Path
    file: Path | None = None

    @property
    def store_location(self) -> Path | str:
        return self.store.path if "://" in self.store.path else self.path(self.store.path)

    @property
    def bounds(self) -> list[Bounds]:
        return [Bounds(metric=name, **dict(given)) for name, given in self.metrics.items()]

    def hand_to_flows(self) -> None:
        if self.file:
            os.environ[FILE_VARIABLE] = str(self.file)

    def check_pins(self, pins: Mapping[str, str]) -> None:
        for name, ref in pins.items():
            if name not in self.repos:
                raise UsageError(f"no repo is named {name!r}; {suggestion(name, self.repos, 'repos')}")
            git_argument(ref)

    def path(self, text: str) -> Path:
        return (self.folder / Path(text).expanduser()).resolve()

    def location(self, url: str) -> str:
        """A git URL as it stands, or a path made absolute."""
        return url if is_remote(url) else str(self.path(url.removeprefix("file://")))


def is_remote(url: str) -> bool:
    """Git's own rule: a colon before any slash makes a URL."""
    return bool(re.match(r"[^/]+:", url)) and not url.startswith("file://")


def load(file: Path | None = None) -> Config:
    """Read `file`, or the one that the environment names, or the nearest in this folder or above, if any."""
    here, named = Path.cwd(), os.environ.get(FILE_VARIABLE)
    file = file or (Path(named).expanduser() if named else None)
    file = file or next(filter(Path.is_file, (folder / FILE_NAME for folder in (here, *here.parents))), None)
    if file is None:
        return Config(folder=here)
    try:
        tables = _File.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise UsageError("\n".join(f"{file}: {_explain(problem)}" for problem in error.errors())) from None
    variables.PASSED.update(tables.measure.pass_env)
    return Config(**dict(tables), folder=file.absolute().parent.resolve(), file=file.absolute())


def _explain(problem: Any) -> str:
    path = [part for part in problem["loc"] if isinstance(part, str) and part != "[key]"]
    key = ".".join(path)
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{key} must be a table, such as [{'repos.NAME' if path[0] == 'repos' else key}]"
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
    tables: dict[str, Any] = {name: field.annotation for name, field in _File.model_fields.items()}
    tables["repos"], tables["metrics"] = Repo, MetricSettings
    keys = {name: table.model_fields for name, table in tables.items()}
    here = keys[path[0]] if len(path) > 1 else keys
    if path[0] == "repos" and len(path) > 3:
        return f"unknown key {key}; {suggestion(path[-1], SelfTimedEntry.model_fields, 'valid keys')}"
    if path[0] == "repos" and (meant := _REPO_SYNONYMS.get(path[-1])):
        return f"unknown key {key}; did you mean {meant!r}?"
    if homes := [name for name in keys if path[-1] in keys[name]]:
        return f"unknown key {key}; {path[-1]!r} belongs in [{homes[0].replace('repos', 'repos.NAME')}]"
    return f"unknown key {key}; {suggestion(path[-1], here, 'valid keys')}"
