"""Triton's Proton profiler. It records kernels, and neither copies nor fills."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from .base import ProfilerUnavailable
from .traced import Activity, TracedTimer


class Proton(TracedTimer):
    name = "proton"

    def record(self, work: Callable[[], None]) -> list[Activity]:
        self.harness.synchronise()
        with tempfile.TemporaryDirectory() as folder:
            try:
                import triton.profiler as proton

                session = proton.start(f"{folder}/calls", data="trace")
            except (ImportError, RuntimeError, ValueError) as error:
                raise ProfilerUnavailable(str(error)) from None
            try:
                work()
            finally:
                proton.finalize(session)
            # One JSON document for each stream, a line each.
            lines = [line for file in Path(folder).iterdir() for line in file.read_text().splitlines()]
        events = (event for line in lines if line for event in json.loads(line)["traceEvents"])
        return [
            Activity(e["ts"], e["ts"] + e["dur"], e["name"], e.get("tid"))
            for e in events
            if e.get("cat") == "kernel"
        ]
