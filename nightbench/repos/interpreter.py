"""The Python that builds and workers run in, and the toolchain that comes with it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..config import Config
from ..errors import UsageError
from ..local import home
from ..local.variables import child_environment
from .environments import activation

_ASK_VERSIONS = """
import sys, importlib.metadata as m
print(sys.version, sorted((d.name, d.version) for n in ("torch", "triton") for d in m.distributions(name=n)))
"""
_BUILD_ENV = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "NVCC_APPEND_FLAGS", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST")


def python_of(config: Config) -> str:
    wanted = config.measure.python
    if wanted is None:
        return sys.executable
    # Not resolved: a virtual environment's python is a link, and following it leaves the environment.
    found = shutil.which(config.folder / Path(wanted).expanduser() if os.sep in wanted else wanted)
    if found is None:
        raise UsageError(f"measure.python: {wanted!r} is not a program that can be run")
    return str(Path(found).absolute())


def environment(config: Config, pythonpath: Sequence[Path], python: str) -> dict[str, str]:
    """The variables of a build or a worker. `python` is the shared interpreter, or a private one over it."""
    env, shared = child_environment(config.measure.pass_env), python_of(config)
    inherited = [
        str(Path(entry).absolute()) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry
    ]
    env["PYTHONPATH"] = os.pathsep.join([*map(str, pythonpath), *inherited])
    programs = dict.fromkeys(str(Path(each).parent) for each in (python, shared))
    env["PATH"] = os.pathsep.join([*programs, env.get("PATH", os.defpath)])
    return env if python == shared else env | activation(python)


def toolchain(python: str) -> str:
    """A key that changes with whatever a build or a JIT compiles with."""
    nvcc = Path(os.environ["CUDA_HOME"], "bin/nvcc") if "CUDA_HOME" in os.environ else "nvcc"
    commands = [[python, "-c", _ASK_VERSIONS], ["c++", "--version"], [str(nvcc), "--version"]]
    versions = [
        subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, cwd="/").stdout
        for command in commands
        if shutil.which(command[0])
    ]
    return home.key(python, versions, [os.environ.get(name) for name in _BUILD_ENV])
