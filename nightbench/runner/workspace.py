"""The code under test, and the interpreter and method that it is measured with."""

import contextlib
import functools
import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ..config import Config
from ..config.tables import SelfTimedEntry
from ..errors import UsageError
from ..local import caches, home, secrets
from ..method import COMPANIONS_VARIABLE, Method
from ..protocol import Exploration
from ..repos import environments, interpreter, lfs, provenance
from ..repos.checkout import check_out, working_tree
from ..repos.git import GitError, work_tree_of
from ..repos.overlays import scripts_of
from ..repos.tree import Tree, stand_in

log = logging.getLogger(__name__)

# A JIT's own key misses some of what a kernel includes, so each set of pins gets caches of its own.
_JIT_CACHES = (
    "CUPY_CACHE_DIR",
    "CUTE_DSL_CACHE_DIR",
    "DG_JIT_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "TILELANG_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
)
_toolchain = functools.cache(interpreter.toolchain)  # It is asked for every worker, and runs three programs.


@dataclass(frozen=True)
class Workspace:
    config: Config
    trees: Sequence[Tree]
    method: Method
    companions: int = 0  # other workers of ours that wait on the card, and are no neighbours
    exploration: Exploration | None = None
    empty_caches: Path | None = None  # a new folder, in the place of the usual JIT caches

    @functools.cached_property
    def python(self) -> str:
        """The shared interpreter or, where builds installed packages, one that sees those first."""
        # A repo with benchmarks was built over those without, and each of these over the ones above it.
        measured = [tree for tree in self.trees if tree.benchmarks]
        trees = [*measured, *(tree for tree in reversed(self.trees) if not tree.benchmarks)]
        layers = [tree.environment for tree in trees if tree.environment]
        return environments.python_over(interpreter.python_of(self.config), layers)

    @property
    def _toolchain(self) -> str:
        return _toolchain(interpreter.python_of(self.config))

    @property
    def pythonpath(self) -> list[Path]:
        return list(dict.fromkeys(path for tree in self.trees for path in tree.pythonpath))

    @property
    def self_timed(self) -> dict[Path, tuple[str, SelfTimedEntry]]:
        """The config's self-timed entries with their names, each under its stand-in path."""
        repos = ((tree, self.config.repos.get(tree.source.name)) for tree in self.trees)
        return {
            stand_in(tree.root, name): (name, entry)
            for tree, repo in repos
            for name, entry in (repo.self_timed.items() if repo else ())
        }

    def entry_of(self, file: Path | None) -> SelfTimedEntry | None:
        return self.self_timed[file][1] if file in self.self_timed else None

    def is_borrowed(self, file: Path) -> bool:
        """Whether a benchmark file, or an entry's script, is newer than the commit that it runs on."""
        entry = self.entry_of(file)
        files = [file.parent / script for script in scripts_of(entry)] if entry else [file]
        return any(tree.is_borrowed(each) for tree in self.trees for each in files)

    def row_timeout_s(self, file: Path) -> float:
        entry = self.entry_of(file)
        return (entry and entry.timeout_s) or self.config.measure.timeout_s

    def load_timeout_s(self, file: Path, usual_s: float) -> float:
        """Loading a self-timed command runs it. Loading a script also takes its imports."""
        if not (entry := self.entry_of(file)):
            return usual_s
        return max(self.row_timeout_s(file), 0 if entry.command or entry.timeout_s else usual_s)

    @property
    def jit_folder(self) -> Path | None:
        """The JIT caches of these pins. None for a working tree, which uses the user's own."""
        keys = [tree.key for tree in self.trees]
        if self.empty_caches:
            return self.empty_caches
        if not (keys and all(keys)):
            return None
        return caches.entry("jit", home.key(sorted(map(str, keys)), self._toolchain))

    @property
    def fingerprint(self) -> str:
        """A hash of the code, the method and the toolchain."""
        return home.key([tree.key for tree in self.trees], asdict(self.method), self._toolchain)

    def seen_from(self, root: Path) -> "Workspace":
        """A copy with this repo first on the path, since two repos may use one package name."""
        return replace(self, trees=sorted(self.trees, key=lambda tree: tree.root != root))

    def environment(self) -> dict[str, str]:
        env, folder = interpreter.environment(self.config, self.pythonpath, self.python), self.jit_folder
        env[COMPANIONS_VARIABLE] = str(self.companions)
        return env | ({name: str(folder / name.lower()) for name in _JIT_CACHES} if folder else {})

    def publishable(self, text: str, *, sure_only: bool = False) -> str:
        return publishable(text, self.config, self.trees, sure_only=sure_only)


def publishable(text: str, config: Config, trees: Sequence[Tree] = (), *, sure_only: bool = False) -> str:
    places = {
        Path.home(): "home",
        config.folder: "config",
        Path(sys.base_prefix): "python",
        Path(__file__).resolve().parents[1]: "nightbench",
    }
    with contextlib.suppress(UsageError):  # A machine that only gathers or accepts need not have it.
        places = {Path(interpreter.python_of(config)).parents[1]: "python"} | places
    places |= {tree.environment: "python" for tree in trees if tree.environment}
    places |= {tree.root: tree.source.name for tree in trees}
    return secrets.publishable(text, places, sure_only=sure_only)


def bundled_tree() -> Tree:
    log.info("no repo is configured, so the bundled kernels are used")
    root = (Path(__file__).parents[1] / "kernels").resolve()
    source = provenance.of_bundled(root)
    return Tree(root, source, benchmarks=tuple(sorted(root.glob("*/bench.py"))), key=source.content_hash)


def working_trees(config: Config, file: Path | None = None) -> list[Tree]:
    """Local repos as they are now, unbuilt, and remote ones at their pins. `file` replaces the benchmarks."""
    if file and not (file.is_file() and file.suffix == ".py"):
        raise UsageError(f"{file} is not a Python file; to choose a kernel by name, use --kernel")
    trees: list[Tree] = []
    for name in config.repos:
        tree = working_tree(config, name, with_benchmarks=not file)
        trees.append(tree or check_out(config, name, None, trees))
    return _only(file.resolve(), trees) if file else trees or [bundled_tree()]


def _only(file: Path, trees: Sequence[Tree]) -> list[Tree]:
    holder = next((tree for tree in trees if file.is_relative_to(tree.root)), None)
    if holder is None:
        root = Path.cwd() if file.is_relative_to(Path.cwd()) else file.parent
        with contextlib.suppress(GitError):  # A file in another user's repo can still be measured.
            root = work_tree_of(file.parent) or root
        source = provenance.of_repo(root.name, root, untracked_is_dirty=True)
        holder = Tree(root, source, (root,), lfs_missing=tuple(lfs.missing_files(root)))
    others = [replace(tree, benchmarks=()) for tree in trees if tree is not holder]
    return [replace(holder, benchmarks=(file,), key=None), *others]
