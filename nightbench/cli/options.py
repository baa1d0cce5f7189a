"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
