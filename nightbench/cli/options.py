"""Options that several verbs share, and what they are turned into."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import UsageError

if TYPE_CHECKING:
    from ..config import Config
    from ..store.store import Store

_LONGEST_REASON = 500

ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="Default: the nearest nightbench.toml, here or above."),
]
BenchmarkFile = Annotated[
    Path | None, Argument(metavar="FILE", help="A benchmark file. Default: those that the config names.")
]
Kernels = Annotated[
    list[str] | None, Option("--kernel", metavar="NAME", help="Only this kernel. Repeatable.")
]
Suite = Annotated[
    str | None, Option("--suite", metavar="NAME", help="Only this suite's rows. Default: full.")
]
Only = Annotated[str | None, Option("--only", metavar="GLOB", help="Only configs whose label matches.")]
MovingRepo = Annotated[
    str | None,
    Option("--repo", metavar="NAME", help="The repo that the refs are of. Default: the one with benchmarks."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document, alone on standard output.")]


def local_path(text: str) -> Path:
    """For `--out`. As a path, s3://bucket would be a folder named "s3:"."""
    if "://" in text:
        raise UsageError("--out takes a path on this machine, not a URL")
    return Path(text)


def load_config(file: Path | None) -> "Config":
    from ..config import load

    return load(file)


def open_store(config: "Config") -> "Store":
    from ..store.store import Store

    return Store(config.store_location)


def checked_reason(reason: str, config: "Config") -> str:
    from ..runner.workspace import publishable

    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise UsageError(f"--reason must say why, in up to {_LONGEST_REASON} characters")
    return publishable(" ".join(reason.split()), config)
