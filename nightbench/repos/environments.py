"""Private Python environments. Each lies over the shared interpreter's packages, and never changes them.

pip counts a package of a lower layer as installed, and refuses to remove it. It installs any other version
into the top layer, which comes first on the path.
"""

import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import uv
from filelock import FileLock

from ..errors import NightbenchError
from ..local import caches, home

_ASK_SITES = """
import json, site, sys
print(json.dumps([p for p in sys.path if p in (*site.getsitepackages(), site.getusersitepackages())]))
"""
_LAYERS_FILE = "zz_nightbench.pth"  # Python reads these in order, so the top layer's editables come first.
_METADATA_FILES = ("METADATA", "WHEEL", "entry_points.txt", "direct_url.json")
_INSTALLER = "nightbench"


def create(folder: Path, shared_python: str, below: Sequence[Path]) -> None:
    """An empty environment over those `below`, topmost first, and then over the shared interpreter."""
    shutil.rmtree(folder, ignore_errors=True)
    options = ("--quiet", "--no-config", "--no-project", "--offline", "--no-cache")
    _output_of([uv.find_uv_bin(), "venv", *options, "--python", shared_python, str(folder)])
    pip = importlib.util.find_spec("pip")  # Ours, for a shared interpreter that has none.
    assert pip and pip.origin
    (spare := folder / "spare").mkdir()
    (spare / "pip").symlink_to(Path(pip.origin).parent)
    layers = [*_sites(shared_python, below), spare]
    # A lower layer's own list must stay unread. With `set()`, pip can hide the layers from an isolated build.
    line = "import site, sys; sys.prefix == {!a} and site.addsitedir({!a}, set())\n"
    (_site(folder) / _LAYERS_FILE).write_text("".join(line.format(str(folder), str(each)) for each in layers))
    _write_commands(folder, layers)
    for program in (program for each in below for program in (each / "bin").iterdir()):  # such as ninja
        if not (folder / "bin" / program.name).exists():
            (folder / "bin" / program.name).symlink_to(program)


@contextlib.contextmanager
def shown_to_uv(folder: Path, shared_python: str, below: Sequence[Path]) -> Iterator[None]:
    """uv looks only at the top layer, so each lower package is listed there for a while, with no files."""
    lower = [info for site in reversed(_sites(shared_python, below)) for info in site.glob("*.dist-info")]
    topmost = {re.sub(r"[._]+", "_", info.name.partition("-")[0]).lower(): info for info in lower}
    for info in topmost.values():
        (listed := _site(folder) / info.name).mkdir()
        for file in (file for file in info.iterdir() if file.name in _METADATA_FILES):
            shutil.copyfile(file, listed / file.name)
        (listed / "INSTALLER").write_text(_INSTALLER)
        names = ["RECORD", *(file.name for file in listed.iterdir())]  # Another version replaces only these.
        (listed / "RECORD").write_text("".join(f"{info.name}/{name},,\n" for name in names))
    try:
        yield
    finally:
        for installer in list(_site(folder).glob("*.dist-info/INSTALLER")):
            if installer.read_text() == _INSTALLER:
                shutil.rmtree(installer.parent)


def python_over(shared_python: str, layers: Sequence[Path]) -> str:
    """An interpreter that sees these environments' packages, topmost first."""
    if not layers:
        return shared_python
    folder = caches.entry("checkouts", home.key(shared_python, layers, list(map(packages, layers))))
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".ready").exists() or not folder.exists():
            create(folder, shared_python, layers)
            folder.with_suffix(".ready").touch()
    return str(folder / "bin/python")


def activation(python: str) -> dict[str, str]:
    """The variables that send pip and uv to an environment, wherever the user's own would send them."""
    folder = str(Path(python).parents[1])
    return {
        "VIRTUAL_ENV": folder,
        "PIP_USER": "0",
        "UV_PROJECT_ENVIRONMENT": folder,
        "UV_PYTHON": python,
        "UV_SYSTEM_PYTHON": "0",
    }


def distributions(folder: Path) -> list[importlib.metadata.Distribution]:
    """What was installed into this layer."""
    return list(importlib.metadata.distributions(path=[str(_site(folder))]))


def packages(folder: Path) -> list[str]:
    return sorted((f"{each.name}=={each.version}" for each in distributions(folder)), key=str.lower)


def is_empty(folder: Path) -> bool:
    ours = {_LAYERS_FILE, "_virtualenv.pth", "_virtualenv.py", "__pycache__"}
    return all(entry.name in ours for entry in _site(folder).iterdir())


def shared_key(shared_python: str) -> str:
    """It changes with the shared packages, any of which may have met a build's requirement."""
    return home.key([sorted(e.name for e in site.glob("*-info")) for site in _shared_sites(shared_python)])


def _site(folder: Path) -> Path:
    return next(folder.glob("lib/python*/site-packages"))


def _sites(shared_python: str, below: Sequence[Path]) -> list[Path]:
    return [*map(_site, below), *_shared_sites(shared_python)]


@functools.cache
def _shared_sites(python: str) -> list[Path]:
    return list(map(Path, json.loads(_output_of([python, "-E", "-c", _ASK_SITES]).splitlines()[-1])))


def _write_commands(folder: Path, layers: Sequence[Path]) -> None:
    """A lower layer's commands, such as pip and torchrun, would start that layer's interpreter."""
    found = reversed(list(importlib.metadata.distributions(path=list(map(str, layers)))))
    targets = {
        point.name: (point.module, point.attr)
        for each in found
        for point in each.entry_points.select(group="console_scripts")
    }
    pips = ("pip", "pip3", _site(folder).parent.name.replace("python", "pip"))
    for name, (module, function) in (
        targets | dict.fromkeys(pips, ("pip._internal.cli.main", "main"))
    ).items():
        if function and not (file := folder / "bin" / name).exists():
            # To the shell the second line starts Python, and to Python it is a string. No path is too long.
            start = f"'''exec' {shlex.quote(str(folder / 'bin/python'))} \"$0\" \"$@\"\n'''"
            call = f"from {module} import {function.partition('.')[0]}\nraise SystemExit({function}())"
            file.write_text(f"#!/bin/sh\n{start}\n{call}\n")
            file.chmod(0o755)


def _output_of(command: Sequence[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, cwd="/")
    if done.returncode:
        raise NightbenchError(f"no private environment could be made: {done.stderr.strip()}")
    return done.stdout
