"""Git LFS files. One that cannot be had must never be measured as its pointer."""

import logging
import shutil
from pathlib import Path

from ..config.values import is_remote
from ..errors import NightbenchError
from .git import Git, as_environment, origin_of, settings_of

log = logging.getLogger(__name__)

_POINTER = b"version https://git-lfs.github.com/spec/"
_MISSING = ".not-fetched-from-git-lfs"


def missing_files(root: Path) -> list[Path]:
    """The LFS files of a work tree that do not have their contents."""
    names = Git(root, check=False).ls_files(":(attr:filter=lfs)", z=True).split("\0")
    return [root / name for name in names if name and _lacks_contents(root / name)]


def _lacks_contents(file: Path) -> bool:
    if not file.is_file():
        return file.is_symlink() and file.readlink().name.endswith(_MISSING)
    with file.open("rb") as contents:
        return contents.read(len(_POINTER)) == _POINTER


def fetch(root: Path, url: str) -> None:
    """Fill a private checkout's LFS files. Each that fails becomes a broken link, which nothing can read."""
    if not (wanted := missing_files(root)):
        return
    git, why = Git(root), "the server did not send them"
    for file in filter(Path.is_symlink, wanted):  # from an earlier try
        git.update_index("--", file, no_skip_worktree=True)
        git.checkout_index("--", file, force=True, env={"GIT_LFS_SKIP_SMUDGE": "1"})
    try:
        _pull(root, url)
    except NightbenchError as error:
        why = str(error).partition("; ")[0]
    if missing := missing_files(root):
        git.update_index("--", missing, skip_worktree=True)  # The commit is not dirty for that.
        for file in missing:
            file.unlink()
            file.symlink_to(file.name[:200] + _MISSING)
        names = ", ".join(str(file.relative_to(root)) for file in missing[:5]) + ", ..." * (len(missing) > 5)
        log.warning("rows that read these Git LFS files will fail: %s (%s)", names, why)


def _pull(root: Path, url: str) -> None:
    if not shutil.which("git-lfs"):
        raise NightbenchError("git-lfs is not installed")
    settings = []
    if not is_remote(url):
        # git-lfs looks among the clone's own objects first, and then where the clone itself would.
        settings = settings_of(
            Path(url), r"^(lfs\.(url|fetch.*)|remote\.origin\.lfsurl|credential\..*|http\..*)$"
        )
        url = origin_of(Path(url)) or url
    Git(root).lfs("install", "--local", "--skip-repo")
    try:
        Git(root, guard=True).lfs(
            "pull", "origin", env=as_environment([*settings, ("remote.origin.url", url)])
        )
    finally:
        # Both may quote the URL, which may hold a token.
        shutil.rmtree(root / ".git/lfs/logs", ignore_errors=True)
        for key, _ in settings_of(root, r"^lfs\..*\.access$"):
            Git(root, check=False).config(key, local=True, unset_all=True)
