"""Where the code of an implementation comes from, and whether that is the pinned place."""

import contextlib
import dis
import functools
import importlib.metadata
import inspect
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..definition import Implementation
from ..errors import NightbenchError

_SOURCE_FOLDERS = (".", "src", "python", "lib")


def _file_of(module: object) -> Path | None:
    # Read the dict, since lazy modules import things when they are asked for an attribute.
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return _absolute(file) if isinstance(file, str) else None


@functools.cache  # This and the next are asked thousands of times after each row, of the same few files.
def _absolute(file: str) -> Path | None:
    return Path(file) if Path(file).is_absolute() else None


@functools.cache
def _inside(file: Path, roots: tuple[Path, ...]) -> bool:
    installed = {"site-packages", "dist-packages"}
    return any(
        file.is_relative_to(root) and not installed & set(file.relative_to(root).parts) for root in roots
    )


def refuse_shadowed(roots: tuple[Path, ...], pythonpath: Sequence[Path]) -> None:
    """Fail if a module that the trees hold was imported from anywhere else, such as an installed copy."""
    folders = [*pythonpath, *(root / folder for root in roots for folder in _SOURCE_FOLDERS)]
    held = {entry.stem for folder in folders if folder.is_dir() for entry in folder.iterdir()}
    held -= {"nightbench", "__main__", *sys.stdlib_module_names}
    for name, module in list(sys.modules.items()):
        file = _file_of(module) if name.partition(".")[0] in held else None
        if file is None or _inside(file, roots):
            continue
        package = _file_of(sys.modules.get(name.partition(".")[0]))
        if package and _inside(package, roots) and module.__name__ == name:
            # An editable install fills in from its working tree whatever the checkout lacks.
            raise NightbenchError(
                f"{name} was imported from {file}, because the repo's {package.parent} has none; "
                "commit it, or make it with the repo's build command"
            )
        for folder in folders:
            base = folder.joinpath(*name.split("."))
            for pinned in (base / "__init__.py", base.with_suffix(".py")):
                if pinned.is_file():
                    raise NightbenchError(
                        f"{name} was imported from {file}, not from the repo's {pinned}; "
                        "add its folder to pythonpath in nightbench.toml, or uninstall the other copy"
                    )


def origins(
    impl: Implementation, roots: tuple[Path, ...], runs_in: Path | None = None
) -> list[dict[str, Any]]:
    """The files in the trees, and the packages outside them, that the implementation's code refers to.

    A shell command has no code to follow, so the root of the tree that it `runs_in` stands for it.
    """
    files: dict[str, Path] = {str(runs_in): runs_in} if runs_in else {}
    pending: list[Any] = [impl.function, impl.prepare, *map(sys.modules.get, ("torch", *impl.modules))]
    seen: dict[int, object] = {}
    while pending:
        value = pending.pop()
        if value is None or id(value) in seen:
            continue
        seen[id(value)] = value
        module = _module_of(value)
        file = _file_of(module)
        if module is None or file is None:
            pending += [value.func] if isinstance(value, functools.partial) else []
        elif _inside(file, roots):
            files[str(file)] = file
            pending += _references(value, module)
        elif (top := module.__name__.partition(".")[0]) not in {"nightbench", *sys.stdlib_module_names}:
            files[top] = _file_of(sys.modules.get(top)) or file
        # A compiled or JIT function belongs to its compiler, and also to whoever wrote it.
        pending += [inspect.getattr_static(value, name, None) for name in ("__wrapped__", "fn")]
    return [
        {"path": str(file)} | ({} if name == str(file) else _package(name))
        for name, file in sorted(files.items())
    ]


def _module_of(value: object) -> ModuleType | None:
    if isinstance(value, ModuleType):
        return value
    if isinstance(value, FunctionType):
        return sys.modules.get(value.__globals__.get("__name__", ""))
    owner = value if inspect.isclass(value) or inspect.isbuiltin(value) else type(value)
    return None if isinstance(value, functools.partial) else sys.modules.get(owner.__module__ or "")


def _references(value: object, module: ModuleType) -> Iterator[object]:
    if isinstance(value, type):
        yield from value.__bases__
        for member in list(vars(value).values()):
            yield member
            if isinstance(member, staticmethod | classmethod | property | functools.cached_property):
                yield from (getattr(member, name, None) for name in ("__func__", "fget", "func"))
        return
    if not isinstance(value, FunctionType):
        yield from list(vars(module).values())  # A module, or an object that may hold anything in it.
        return
    codes = list(_with_nested(value.__code__))
    yield from (value.__globals__.get(name) for code in codes for name in code.co_names)
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # never assigned
            yield cell.cell_contents
    package = (module.__package__ or "").split(".")
    for name in (name for code in codes for name in _imported_names(code)):
        # The import may be absolute, or relative to any package above.
        yield from (sys.modules.get(".".join([*package[:depth], name])) for depth in range(len(package) + 1))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


@functools.cache
def _imported_names(code: CodeType) -> list[str]:
    return [
        str(op.argval) for op in dis.get_instructions(code) if op.opname in ("IMPORT_NAME", "IMPORT_FROM")
    ]


@functools.cache
def _package(name: str) -> dict[str, Any]:
    module = sys.modules.get(name)
    version = getattr(module, "__version__", None)
    places = (
        (getattr(module, "version", None), "git_version"),
        (module, "__git_version__"),
        (module, "__commit__"),
    )
    sha = next(filter(None, (getattr(owner, attribute, None) for owner, attribute in places)), None)
    try:
        distribution = importlib.metadata.distribution(name if version else _distribution_name(name))
    except importlib.metadata.PackageNotFoundError:
        pass
    else:
        # A wheel built from a checkout, such as DeepGEMM's, names its commit only here, after a "+".
        if not version or distribution.version.startswith(f"{version}+"):
            version = distribution.version
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        sha = sha or origin.get("vcs_info", {}).get("commit_id")
    return {"name": name, "version": version and str(version), "sha": sha and str(sha)}


def _distribution_name(module: str) -> str:
    """The distribution that installed the module. This reads the metadata of them all, so it is slow."""
    names = set(importlib.metadata.packages_distributions().get(module, ()))
    return names.pop() if len(names) == 1 else module
