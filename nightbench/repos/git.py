"""Git commands that never prompt, and whose failures are readable and free of credentials."""

import logging
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ..config.values import is_remote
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
_OTHER_HASH = ("mismatched algorithms", "repository's hash algorithm", "repository's object format")
_T = TypeVar("_T")


class GitError(NightbenchError):
    """A git command failed."""


class OtherHash(GitError):
    """One side of a transfer names its objects by SHA-1, and the other by SHA-256."""


def other_format(folder: Path) -> str:
    return "sha256" if Git(folder).rev_parse(show_object_format=True) == "sha1" else "sha1"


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
        istream: str = "",
        strip_newline_in_stdout: bool = True,
    ) -> str:
        settings = (part for setting in _SETTINGS for part in ("-c", setting))
        line = ["git", "-C", str(self._folder), *settings, *command[1:]]
        theirs, ours = os.pipe()
        with os.fdopen(theirs, "rb") as pipe, os.fdopen(ours, "wb"):
            try:
                # GitPython's own time-out is a thread, which would keep an interrupted run alive.
                running = super().execute(
                    under_guard(line) if self._guard else line,
                    istream=pipe if self._guard else subprocess.PIPE,
                    start_new_session=self._guard,
                    as_process=True,
                    env=_ENVIRONMENT | dict(env or {}),
                )
                output, errors = map(os.fsdecode, running.communicate(os.fsencode(istream), _LONGEST_S))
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
    if not is_remote(url) and Path(url).is_dir():
        # Where safe.directory admits a work tree, git's far end would ask again for its .git folder.
        safe = shlex.quote(f"safe.directory={Git(Path(url)).rev_parse(absolute_git_dir=True)}")
        program = "receive-pack" if command == "push" else "upload-pack"
        options[program] = f"git -c {safe} {program}"
    try:
        return str(getattr(commands, command)("--", url, *refs, quiet=True, **options))
    except GitError as error:
        if any(words in str(error) for words in _OTHER_HASH):
            raise OtherHash(str(error)) from None
        if is_remote(url) and not any(words in str(error) for words in _FINAL):
            raise NetworkError(str(error)) from None
        raise


def fetch_missing_files(folder: Path, revision: str) -> None:
    """Have a partial clone fetch the files of a commit. It does so, in one batch, when a diff needs them."""
    if settings_of(folder, r"^(remote\..*\.promisor|extensions\.partialclone)$"):
        empty_tree = Git(folder).hash_object("/dev/null", t="tree")
        Git(folder, guard=True).diff_tree(empty_tree, revision, r=True, shortstat=True)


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
    """None outside any. Another user's repo, which git refuses, is an error that gives git's cure."""
    try:
        return Path(Git(folder).rev_parse(show_toplevel=True))
    except GitError as error:
        if "safe.directory" in str(error):
            raise
        return None


def origin_of(folder: Path) -> str:
    return Git(folder, check=False).config("remote.origin.url")


def settings_of(folder: Path, pattern: str, file: str | None = None) -> list[tuple[str, str]]:
    """The keys and values that git reads in `folder`, or in one file, whose keys match `pattern`."""
    entries = Git(folder, check=False).config(pattern, file=file, null=True, get_regexp=True).split("\0")
    parts = (entry.partition("\n") for entry in entries if entry)
    return [(key, value if has_value else "true") for key, has_value, value in parts]


def as_environment(settings: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Settings for one command. Unlike its arguments, other users cannot read them."""
    env: dict[str, str] = {}
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for key, value in settings:
        env |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return env | {"GIT_CONFIG_COUNT": str(count)}


def identity(folder: Path) -> dict[str, str]:
    """Environment that lets a commit succeed where git has no user name."""
    if all(map(Git(folder, check=False).config, ("user.name", "user.email"))):
        return {}
    parts = {"NAME": "nightbench", "EMAIL": "nightbench@localhost"}
    names = {f"GIT_{role}_{part}": parts[part] for role in ("AUTHOR", "COMMITTER") for part in parts}
    return {name: os.environ.get(name) or value for name, value in names.items()}
