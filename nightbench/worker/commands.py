"""What the host can ask of a worker. Arguments and replies are plain JSON."""

import json
import os
import platform
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from ..definition import Definition
from ..errors import NightbenchError
from ..method import Method
from ..protocol import Exploration, RowReply, RowRequest
from ..records import SELF_TIMED
from . import assembler, attempt, extension_lock, loader, origins
from .adapters import command, perf_report
from .adapters.self_timed import Entry, SelfTimedDefinition
from .calibration import experiments, probe
from .calibration.ceilings import measure_ceilings
from .launches import inspection
from .precompile import precompile
from .process import ProcessState, refuse_interpreter
from .timing.harness import gpu_uuid


class Commands:
    def __init__(
        self,
        roots: list[str],
        pythonpath: list[str],
        self_timed: dict[str, Any],
        uuid: str | None,
        method: dict[str, Any],
        exploration: dict[str, Any] | None,
    ) -> None:
        self._roots, self._pythonpath = tuple(map(Path, roots)), list(map(Path, pythonpath))
        self._uuid, self._method = uuid, Method(**method)
        self._device = "cuda" if uuid else "cpu"
        self._self_timed = self_timed
        self._exploration = Exploration(**exploration) if exploration else None
        self._definitions: dict[str, Definition] = {}
        self._command_file: str | None = None  # if what is loaded is a shell command
        self._command_root: Path | None = None
        extension_lock.install()

    def ready(self) -> None:
        """Answers once the imports are done. CUDA is not open, so a waiting worker is nobody's neighbour."""

    def software(self) -> dict[str, Any]:
        """Versions of what runs the kernels. It also proves that torch sees the leased GPU."""
        found = {"python": platform.python_version()}
        if not self._uuid:
            return found
        if not torch.cuda.is_available():
            raise NightbenchError(
                f"there is a GPU, but torch {torch.__version__} cannot use it; run `nightbench doctor`, "
                "or set CUDA_VISIBLE_DEVICES to nothing to measure on the CPU"
            )
        if gpu_uuid() != self._uuid:
            raise NightbenchError(f"the worker opened {gpu_uuid()}, but {self._uuid} was leased")
        arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
        cudnn = torch.backends.cudnn.version()
        return found | {"arch": arch, "cuda": torch.version.cuda, "cudnn": cudnn and str(cudnn)}

    def ceilings(self) -> list[dict[str, Any]]:
        return [asdict(ceiling) for ceiling in measure_ceilings()]

    def describe(self, file: str, root: str) -> list[dict[str, Any]]:
        if file == self._command_file:  # Loading it again would run it again.
            return list(map(_description, self._definitions.values()))
        script = self._self_timed.get(file, {}).get("script")
        with loader.siblings_forgotten(Path(root, script or file)):
            return [_description(definition) for definition in self._load(Path(file), Path(root))]

    def load(self, file: str, root: str) -> None:
        self._definitions = {each.name: each for each in self._load(Path(file), Path(root))}
        is_command = self._self_timed.get(file, {}).get("command")
        self._command_file, self._command_root = (file, Path(root)) if is_command else (None, None)
        if self._uuid and file not in self._self_timed:
            assembler.keep_tritons_own(torch.cuda.get_device_capability())

    def measure(self, row: dict[str, Any]) -> dict[str, Any]:
        request = RowRequest(**row)
        definition = self._definitions[request.kernel]
        refuse_interpreter()
        if isinstance(definition, SelfTimedDefinition):
            attempts = definition.measure(request)
        else:
            attempts = attempt.measure(definition, request, self._method, self._device)
        origins.refuse_shadowed(self._roots, self._pythonpath)
        impls = definition.implementations.values()
        used = {impl.name: origins.origins(impl, self._roots, self._command_root) for impl in impls}
        return asdict(RowReply(attempts, used))

    def precompile(self, row: dict[str, Any]) -> dict[str, float]:
        return precompile(self._definitions[row["kernel"]], RowRequest(**row), self._device)

    def trace(self, row: dict[str, Any], impl: str, file: str) -> list[dict[str, Any]]:
        definition = self._definitions[row["kernel"]]
        return inspection.trace(inspection.warm_call(definition, RowRequest(**row), impl, self._device), file)

    def run_for_counters(self, row: dict[str, Any], impl: str) -> None:
        definition = self._definitions[row["kernel"]]
        inspection.run_for_counters(inspection.warm_call(definition, RowRequest(**row), impl, self._device))

    def write_code(self, code_hashes: list[str], folder: str) -> None:
        inspection.write_code(code_hashes, Path(folder))

    def calibrate(self, experiment: str, **arguments: Any) -> Any:
        return getattr(experiments, experiment)(**arguments)

    def probe(self, gpu: bool) -> dict[str, Any]:
        return probe.probe_gpu() if gpu else probe.probe()

    def _load(self, file: Path, root: Path) -> list[Definition]:
        os.chdir(root)
        try:
            if entry := self._self_timed.get(str(file)):
                return [*self._self_timed_in(root, Entry(**entry))]
            loader.add_siblings(file, self._pythonpath)
            before = ProcessState()
            definitions = loader.definitions_in(file, root, self._pythonpath)
            before.refuse_replaced_functions()
            return list(map(self._explored, definitions))
        finally:
            # Also after a failed import, which another version of a package may well have caused.
            origins.refuse_shadowed(self._roots, self._pythonpath)

    def _explored(self, definition: Definition) -> Definition:
        asked = self._exploration
        wanted = (
            asked and "draw" in definition.hooks and definition.name in (asked.kernels or [definition.name])
        )
        return definition.drawn(asked.count, asked.seed) if asked and wanted else definition

    def _self_timed_in(self, root: Path, entry: Entry) -> list[SelfTimedDefinition]:
        with mock.patch.dict(os.environ, entry.env):
            refuse_interpreter()
            if entry.script is None:
                return [command.definition_of(entry)]
            sys.path.insert(len(self._pythonpath), str((root / entry.script).parent))
            return perf_report.definitions_in(root / entry.script, entry)


def _description(definition: Definition) -> dict[str, Any]:
    blanks = {name: asdict(result) for name, result in definition.blank_results({}).items()}

    def impls(label: str, mode: str) -> list[dict[str, Any]]:
        names = (
            definition.rows.get((label, mode), ()) if isinstance(definition, SelfTimedDefinition) else blanks
        )
        return [blanks[name] for name in names]

    return {
        "name": definition.name,
        "note": definition.note,
        "formerly": definition.formerly,
        "views": json.dumps(definition.views, sort_keys=True),
        "timer": SELF_TIMED if isinstance(definition, SelfTimedDefinition) else None,
        "modes": definition.modes,
        "draws": "draw" in definition.hooks,
        "rated": bool({"flops", "bytes"} & definition.hooks.keys()),
        "configs": [
            {
                "label": label,
                "params": _params_json(params),
                "suites": definition.suites_of(params),
                "impls": {mode: impls(label, mode) for mode in definition.modes},
            }
            for label, params in definition.configs.items()
        ],
    }


def _params_json(params: dict[str, Any]) -> str:
    """The same text in every process, since history is matched on it."""

    def spelled(value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", str(value))

    return json.dumps(params, sort_keys=True, default=spelled)
