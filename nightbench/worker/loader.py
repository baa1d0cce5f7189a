"""Imports a benchmark file by path, so that its code comes from the tree that was asked for."""

import contextlib
import hashlib
import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ..benchmark import Benchmark
from ..definition import MADE_HERE, Definition


def definitions_in(file: Path, root: Path, pythonpath: list[Path]) -> list[Definition]:
    top = file.parent
    while (top / "__init__.py").exists():
        top = top.parent
    parts = file.relative_to(top).with_suffix("").parts
    # Bytecode is judged fresh by the second and the size, which a quick edit can leave unchanged.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if top != file.parent and top in pythonpath and all(part.isidentifier() for part in parts):
            module = importlib.import_module(".".join(parts))  # Its package must not be loaded twice.
        else:
            module = _import_under_private_name(file, root)
    finally:
        sys.dont_write_bytecode = writes_bytecode
    imported = (value.definition for value in vars(module).values() if type(value) is Benchmark)
    found = list({id(each): each for each in (*vars(module).get(MADE_HERE, ()), *imported)}.values())
    for definition in found:
        definition.validate()
    return found


def add_siblings(file: Path, pythonpath: list[Path]) -> None:
    """Let a script import its neighbours, as `python file.py` would, after the repos' own paths."""
    if not (file.parent / "__init__.py").exists() and str(file.parent) not in sys.path:
        sys.path.insert(len(pythonpath), str(file.parent))


@contextlib.contextmanager
def siblings_forgotten(file: Path) -> Iterator[None]:
    """Two folders may each have a `common.py`, and one must not stand in for the other."""
    path = list(sys.path)
    try:
        yield
    finally:
        if str(file.parent) not in path:
            for sibling in file.parent.glob("*.py"):
                if getattr(sys.modules.get(sibling.stem), "__file__", None) == str(sibling):
                    del sys.modules[sibling.stem]
        sys.path[:] = path


def _import_under_private_name(file: Path, root: Path) -> ModuleType:
    """Import the tree as a package of its own, so that relative imports stay inside it."""
    package = f"_nightbench_{hashlib.sha256(bytes(root)).hexdigest()[:8]}"
    if package not in sys.modules:
        if (root / "__init__.py").exists():
            _execute(package, root / "__init__.py")
        else:
            tree = importlib.machinery.ModuleSpec(package, None, is_package=True)
            tree.submodule_search_locations = [str(root)]
            sys.modules[package] = importlib.util.module_from_spec(tree)
    parts = [part.replace(".", "_") for part in file.relative_to(root).with_suffix("").parts]
    name = ".".join([package, *parts])
    return sys.modules.get(name) or _execute(name, file)


def _execute(name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
