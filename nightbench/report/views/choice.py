"""The views that each kernel has chosen."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ...records import Result, Status
from . import cpu_vs_gpu, host_time, sweep
from .cpu_vs_gpu import CpuVsGpu
from .section import Section

_SECTIONS = {"sweep": sweep.sections, "host_time": host_time.sections}


@dataclass(frozen=True)
class KernelViews:
    name: str
    results: list[Result]

    @property
    def views(self) -> dict[str, str]:
        """As its latest run chose them: a page can hold rows of several."""
        views: dict[str, str] = json.loads(max(self.results, key=lambda result: result.started_at).views)
        return views

    def sections(self) -> list[Section]:
        chosen = ((make, self.views[view]) for view, make in _SECTIONS.items() if view in self.views)
        return [section for make, argument in chosen for section in make(self.results, argument)]

    def comparison(self) -> CpuVsGpu | None:
        parameter = self.views.get("cpu_vs_gpu")
        return None if parameter is None else cpu_vs_gpu.comparison(self.results, parameter)


def kernels(results: Iterable[Result]) -> list[KernelViews]:
    """Those of which anything ran."""
    by_name = defaultdict(list)
    for result in results:
        by_name[result.kernel].append(result)
    return [
        KernelViews(name, own)
        for name, own in by_name.items()
        if any(r.status != Status.SKIPPED for r in own)
    ]
