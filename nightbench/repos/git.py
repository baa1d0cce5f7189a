"""Git commands that never prompt, and whose failures are readable and free of credentials."""

import logging
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ..config import is_remote
from ..errors import NetworkError, NightbenchError
from ..local.processes import under_guard
from ..local.secrets import without_credentials

# Inside a git hook these point at the user's own repo and index, whatever folder a command runs in.
for _name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"):
    os.environ.pop(_name, None)
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # A missing git is reported when it is first needed.

import git  # noqa: E402

log = logging.getLogger(__name__)

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "gc.autoDetach=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "log.showSignature=false",
    "safe.bareRepository=all",
)
# Without optional locks, `git status` leaves the user's index as it is.
_ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
_LONGEST_S = 3600  # Over ssh, nothing else ends a stalled transfer.
RETRY_WAITS_S = [2.0, 10.0]
# Not worth another try: the remote refused, or the transfer timed out.
_FINAL = ("rejected]", "couldn't find remote ref", "not our ref", "was still running")
_T = TypeVar("_T")


class GitError(NightbenchError):
    """A git command failed."""


class Git(git.Git):
    """GitPython's commands in one folder, as in `Git(folder).merge_base(a, b)`.

    Its `Repo` and `Commit` are not used: they parse refs themselves, and fail on SHA-256 and reftable.
    With `guard`, a command is killed when this process ends. Without `check`, a failure gives "".
    """

    if TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Callable[..., str]: ...

    def __init__(self, folder: Path, *, guard: bool = False, check: bool = True) -> None:
        super().__init__()
        self._folder, self._guard, self._check = folder, guard, check

    def execute(  # type: ignore[override]
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        strip_newline_in_stdout: bool = True,
    ) -> str:
        line = [
            "git",
            "-C",
            str(self._folder),
            *(part for s in _SETTINGS for part in ("-c", s)),
            *command[1:],
        ]
        theirs, ours = os.pipe()
        with os.fdopen(theirs, "rb") as pipe, os.fdopen(ours, "wb"):
            try:
                # GitPython's own time-out is a thread, which would keep an interrupted run alive.
                running = super().execute(
                    under_guard(line) if self._guard else line,
                    istream=pipe if self._guard else None,
                    start_new_session=self._guard,
                    as_process=True,
                    env=_ENVIRONMENT | dict(env or {}),
                )
                output, errors = map(os.fsdecode, running.communicate(timeout=_LONGEST_S))
            except git.GitCommandNotFound:
                raise NightbenchError("git is not installed, or not on PATH") from None
            except subprocess.TimeoutExpired:
                raise GitError(f"git {command[1]} was still running after {_LONGEST_S:g} s") from None
        if running.returncode and self._check:
            lines = (
                x.removeprefix("fatal: ").strip() for x in errors.splitlines() if not x.startswith("hint:")
            )
            raise GitError(without_credentials("; ".join(filter(None, lines))))
        return "" if running.returncode else output.rstrip("\n" if strip_newline_in_stdout else "")


def transfer(folder: Path, command: str, url: str, *refs: str, **options: object) -> str:
    """Fetch, push or list refs, once."""
    # A push to a folder is left to finish, since killing it could leave a lock in the user's repo.
    commands = Git(folder, guard=is_remote(url) or command == "fetch")
    try:
        return str(getattr(commands, command)("--", url, *refs, quiet=True, **options))
    except GitError as error:
        if is_remote(url) and not any(words in str(error) for words in _FINAL):
            raise NetworkError(str(error)) from None
        raise


def retried(action: Callable[[], _T]) -> _T:
    """Try again after a network failure. In a flow, Prefect's retries take the place of this."""
    for wait_s in RETRY_WAITS_S:
        try:
            return action()
        except NetworkError as error:
            log.warning("trying again in %g s: %s", wait_s, str(error).partition("\n")[0])
            time.sleep(wait_s)
    return action()


def work_tree_of(folder: Path) -> Path | None:
    top = Git(folder, check=False).rev_parse(show_toplevel=True)
    return Path(top) if top else None


def origin_of(folder: Path) -> str:
    return Git(folder, check=False).config("remote.origin.url")


def identity(folder: Path) -> dict[str, str]:
    """Environment that lets a commit succeed where git has no user name."""
    if all(map(Git(folder, check=False).config, ("user.name", "user.email"))):
        return {}
    parts = {"NAME": "nightbench", "EMAIL": "nightbench@localhost"}
    names = {f"GIT_{role}_{part}": parts[part] for role in ("AUTHOR", "COMMITTER") for part in parts}
    return {name: os.environ.get(name) or value for name, value in names.items()}
