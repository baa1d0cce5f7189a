"""Runs a repo's build command in its checkout, with a private Python environment."""

import contextlib
import logging
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..config import Config
from ..errors import NightbenchError
from ..local.processes import ending, guarded
from ..local.secrets import without_credentials
from . import environments, interpreter
from .tree import Tree, search_path

log = logging.getLogger(__name__)


def environment_of(root: Path) -> Path:
    return root.with_suffix(".env")


def built_by(config: Config, name: str, earlier: Sequence[Tree]) -> object:
    """All that a build depends on beside the repo's own files. None if the repo has no build."""
    if not (command := config.repos[name].build):
        return None
    python, tools = interpreter.python_of(config), [tree.key for tree in _tools(earlier)]
    return command, interpreter.toolchain(python), environments.shared_key(python), tools


def build(config: Config, name: str, root: Path, earlier: Sequence[Tree]) -> None:
    repo, tools, log_file = config.repos[name], _tools(earlier), root.with_suffix(".log")
    if not repo.build:
        return
    log.info("%s: building; the log is %s", name, log_file)
    below = [tree.environment for tree in reversed(tools) if tree.environment]
    layers = environment_of(root), interpreter.python_of(config), below
    environments.create(*layers)
    # Not for every build, since `pip show torch` would give the wrong folder.
    uses_uv = re.search(r"\buv\b", repo.build)
    pythonpath = [*search_path(repo, root), *(path for tree in tools for path in tree.pythonpath)]
    env = interpreter.environment(config, pythonpath, str(environment_of(root) / "bin/python"))
    log_file.touch(0o600)  # It holds whatever the build prints.
    with (
        environments.shown_to_uv(*layers) if uses_uv else contextlib.nullcontext(),
        log_file.open("wb") as output,
        guarded(["sh", "-c", repo.build], env=env, cwd=root, log=output) as process,
    ):
        try:
            code = process.wait(repo.build_timeout_s)
            failure = code and ending(code)
        except subprocess.TimeoutExpired:
            failure = f"was still running after {repo.build_timeout_s:g} s (build_timeout_s)"
    if failure:
        tail = "\n".join(log_file.read_text(errors="replace").splitlines()[-15:])
        raise NightbenchError(f"the build {failure}. The end of {log_file}:\n{without_credentials(tail)}")


def _tools(earlier: Sequence[Tree]) -> list[Tree]:
    """A build can import the compiler and baseline repos above it, so they are part of its toolchain."""
    return [tree for tree in earlier if not tree.benchmarks]
