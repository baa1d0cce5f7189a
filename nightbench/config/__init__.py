"""Finds and reads `nightbench.toml`, and explains what is wrong in it."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import UsageError, suggestion
from ..local import variables
from ..records import Bounds
from .tables import MetricSettings, Repo, SelfTimedEntry, Tables
from .values import git_argument, is_remote

FILE_NAME = "nightbench.toml"
FILE_VARIABLE = "NIGHTBENCH_CONFIG"  # Flows learn of their config so, since no trigger may name a file.
_REPO_SYNONYMS = {"branch": "ref", "tag": "ref", "commit": "ref", "sha": "ref", "rev": "ref", "path": "url"}


class Config(Tables):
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

    def url_of(self, repo: str) -> str:
        return self.location(self.repos[repo].url)

    def location(self, url: str) -> str:
        """A git URL as it stands, or a path made absolute."""
        return url if is_remote(url) else str(self.path(url.removeprefix("file://")))


def load(file: Path | None = None) -> Config:
    """Read `file`, or the one that the environment names, or the nearest in this folder or above, if any."""
    here, named = Path.cwd(), os.environ.get(FILE_VARIABLE)
    file = file or (Path(named).expanduser() if named else None)
    file = file or next(filter(Path.is_file, (folder / FILE_NAME for folder in (here, *here.parents))), None)
    if file is None:
        return Config(folder=here)
    try:
        tables = Tables.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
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
    tables: dict[str, Any] = {name: field.annotation for name, field in Tables.model_fields.items()}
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
