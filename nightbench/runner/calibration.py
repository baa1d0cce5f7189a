"""Runs the experiments of `nightbench calibrate`, each kind in the processes that it needs."""

import logging
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from .. import __version__
from ..config import Config
from ..devices import leases
from ..errors import NightbenchError
from ..method import TIMERS, Method
from ..records import METHOD_VERSION, Machine
from .worker import Worker, WorkerFailure
from .workspace import Workspace

log = logging.getLogger(__name__)

_WORKLOADS = (*(("gemm", 1024 << step) for step in range(5)), ("cumsum", 8192), ("attention", 4096))
_SPINS_US = [5, 100, 1000]
_EXPERIMENT_S = 1800.0


def run_calibration(config: Config, trials: int, processes: int) -> dict[str, Any]:
    workspace, started_at = Workspace(config, [], Method()), datetime.now(UTC)
    workloads: list[dict[str, Any]] = [{"kind": kind, "size": size, "pairs": []} for kind, size in _WORKLOADS]
    with leases.lease(config.measure.wait_s) as machine:
        if not machine.device_uuid:
            raise NightbenchError(
                "calibrate measures the GPU timers, and there is no GPU; see `nightbench doctor`"
            )
        for index in range(processes):
            log.info("real pairs in fresh processes", extra={"step": (index + 1, processes)})
            with Worker(workspace, machine).opened() as worker:
                for workload in workloads:
                    workload["pairs"].append(_ask(worker, "real_pair", workload))
        with Worker(workspace, machine).opened() as worker:
            log.info("kernels of known length")
            # Proton first: it cannot start in a process that has used torch's profiler.
            names = sorted([*TIMERS, "do_bench"], key=lambda name: name != "proton")
            timers = {name: _ask(worker, "known_lengths", timer=name, lengths_us=_SPINS_US) for name in names}
        with Worker(workspace, machine).opened() as worker:
            ceilings = worker.ask("ceilings", _EXPERIMENT_S)
            for index, workload in enumerate(workloads, 1):
                log.info("%s %d", workload["kind"], workload["size"], extra={"step": (index, len(workloads))})
                for experiment in ("same_twice", "planted", "same_twice_by_do_bench"):
                    workload[experiment] = _ask(worker, experiment, workload, trials=trials)
            measured_on: Machine = worker.machine
    return {
        "started_at": started_at.isoformat(),
        "version": __version__,
        "method_version": METHOD_VERSION,
        "machine": asdict(measured_on),
        "ceilings": ceilings,
        "timers": {name: timers[name] for name in (*TIMERS, "do_bench")},
        "workloads": workloads,
    }


def _ask(worker: Worker, experiment: str, workload: dict[str, Any] | None = None, **arguments: Any) -> Any:
    subject = {key: workload[key] for key in ("kind", "size")} if workload else {}
    try:
        return worker.ask("calibrate", _EXPERIMENT_S, experiment=experiment, **subject, **arguments)
    except WorkerFailure as failure:
        raise NightbenchError(
            f"{experiment} {subject or arguments} failed: {failure.reason}\n{failure.log}"
        ) from None
