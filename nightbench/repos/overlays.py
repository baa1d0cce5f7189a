"""Files that are laid over a checkout: benchmarks newer than its commit, or a working tree's edits."""

import hashlib
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..config.tables import Repo, SelfTimedEntry
from ..local import home
from .git import Git
from .tree import Tree


@dataclass(frozen=True)
class Overlay:
    root: Path = Path()  # that the files are taken from
    paths: tuple[str, ...] = ()  # Those that are missing there are deleted.
    borrowed: bool = False  # from a newer commit

    @property
    def key(self) -> str:
        files = {path: self.root / path for path in self.paths}
        return home.key(
            self.borrowed and bool(files),
            {
                path: file.is_file() and (file.stat().st_mode, hashlib.sha256(file.read_bytes()).hexdigest())
                for path, file in files.items()
            },
        )

    def apply(self, checkout: Path) -> None:
        # Deepest first, so that a folder is empty by the time that a file takes its place.
        for target in (checkout / path for path in sorted(self.paths, reverse=True)):
            if target.parent.resolve().is_relative_to(checkout):
                if target.is_dir() and not target.is_symlink():
                    shutil.rmtree(target)
                elif target.parent.is_dir():
                    target.unlink(missing_ok=True)
        for path in self.paths:
            source, target = self.root / path, checkout / path
            if (source.is_file() or source.is_symlink()) and target.resolve().is_relative_to(checkout):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target, follow_symlinks=False)


def newer_benchmarks(repo: Repo, newer: Tree, objects: Path, sha: str) -> Overlay:
    """The benchmark files and scripts of `newer` that a commit lacks. Any other file may be a kernel."""
    named = [str(file.relative_to(newer.root)) for file in newer.benchmarks]
    named += [script for entry in repo.self_timed.values() for script in scripts_of(entry)]
    inside = [path for path in named if (newer.root / path).is_file() and ".." not in Path(path).parts]
    literal = [f":(literal){path}" for path in inside]
    if not literal:
        return Overlay()
    # Git lists neither what a build made and ignores, nor what lies in a submodule.
    listed = Git(newer.root).ls_files("--", *literal, cached=True, others=True, exclude_standard=True, z=True)
    held = Git(objects).ls_tree(sha, "--", *literal, r=True, name_only=True, z=True)
    lacking = set(listed.split("\0")) - {"", *held.split("\0")}
    return Overlay(newer.root, tuple(sorted(lacking)), borrowed=True)


def uncommitted(root: Path) -> Overlay:
    """All in which a working tree differs from its HEAD, but for ignored files."""
    return Overlay(root, tuple(_edited(root)))


def _edited(root: Path) -> list[str]:
    status = Git(root).status(porcelain=True, z=True, no_renames=True, untracked_files="all")
    paths = []
    for path in (entry[3:] for entry in status.split("\0") if entry):
        if (root / path / ".git").exists():  # A submodule, which may also stand at another commit.
            files = Git(root / path).ls_files(cached=True, others=True, exclude_standard=True, z=True)
            paths += [str(Path(path, file)) for file in files.split("\0") if file]
        else:
            paths.append(path)
    return paths


def scripts_of(entry: SelfTimedEntry) -> list[str]:
    if entry.script:
        return [entry.script]
    try:
        words = shlex.split(str(entry.command))
    except ValueError:  # The shell will say what is wrong with it.
        return []
    return [word for word in words if word.endswith((".py", ".sh")) and not word.startswith("/")]
