"""Git commands that never prompt, and whose failures are readable and free of credentials."""

import logging
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..config import is_remote
from ..errors import NightbenchError
from ..local.processes import under_guard
from ..local.secrets import without_credentials

# Inside a git hook these point at the user's own repo and index, whatever folder a command runs in.
for _name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"):
    os.environ.pop(_name, None)
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # A missing git is reported when it is first needed.

from git import Git, GitCommandNotFound  # noqa: E402

log = logging.getLogger(__name__)

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "gc.autoDetach=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "safe.bareRepository=all",
)
# Without optional locks, `git status` leaves the user's index as it is.
_ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
_LONGEST_S = 3600  # Over ssh, nothing else ends a stalled transfer.
_RETRY_WAITS_S = (2, 10)
# The remote was reached and said no, or another try would take as long again.
_FINAL = ("rejected]", "couldn't find remote ref", "not our ref", "was still running")


class GitError(NightbenchError):
    pass


def git_bytes(
    folder: Path, *arguments: str, env: Mapping[str, str] | None = None, guard: bool = False
) -> bytes:
    """`guard` is for a command that can take long: it is killed if this process ends, however that does."""
    settings = (part for setting in _SETTINGS for part in ("-c", setting))
    command = ["git", "-C", str(folder), *settings, *arguments]
    theirs, ours = os.pipe()
    with os.fdopen(theirs, "rb") as lifeline, os.fdopen(ours, "wb"):
        try:
            # GitPython's own time-out is a thread, which would keep an interrupted run alive until it fires.
            running = Git().execute(
                under_guard(command) if guard else command,
                istream=lifeline if guard else None,
                start_new_session=guard,
                as_process=True,
                env=_ENVIRONMENT | dict(env or {}),
            )
            assert running.proc
            output, errors = running.proc.communicate(timeout=_LONGEST_S)
        except GitCommandNotFound:
            raise NightbenchError("git is not installed, or not on PATH") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} was still running after {_LONGEST_S:g} s") from None
    if running.proc.returncode:
        lines = (
            line.removeprefix("fatal: ").strip()
            for line in errors.decode(errors="replace").splitlines()
            if not line.startswith("hint:")
        )
        raise GitError(without_credentials("; ".join(filter(None, lines))))
    return bytes(output)


def git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None, guard: bool = False) -> str:
    return git_bytes(folder, *arguments, env=env, guard=guard).decode(errors="replace").rstrip("\n")


def transfer(folder: Path, command: Sequence[str], url: str, *refs: str) -> str:
    """Fetch, push or list refs. Over a network, a failure is tried again a few times."""
    # A push to a folder is left to finish, since killing it could leave a lock in the user's repo.
    guard = is_remote(url) or command[0] == "fetch"
    for wait_s in _RETRY_WAITS_S if is_remote(url) else ():
        try:
            return git(folder, *command, "--", url, *refs, guard=guard)
        except GitError as error:
            if any(words in str(error) for words in _FINAL):
                raise
            log.warning("git %s failed, and is tried again in %g s: %s", command[0], wait_s, error)
            time.sleep(wait_s)
    return git(folder, *command, "--", url, *refs, guard=guard)


def try_git(folder: Path, *arguments: str) -> str | None:
    """The output of a command that asks a question, or None where git's answer is to fail."""
    try:
        return git(folder, *arguments)
    except GitError:
        return None


def work_tree_of(folder: Path) -> Path | None:
    top = try_git(folder, "rev-parse", "--show-toplevel")
    return Path(top) if top else None


def identity(folder: Path) -> dict[str, str]:
    """Environment that lets a commit succeed where git has no user name."""
    known = try_git(folder, "config", "user.name") and try_git(folder, "config", "user.email")
    fallback = {"NAME": "nightbench", "EMAIL": "nightbench@localhost"}
    names = {
        f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in fallback.items()
    }
    return {} if known else {name: os.environ.get(name) or value for name, value in names.items()}
