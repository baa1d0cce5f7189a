"""Each kernel's grid, block, registers and shared memory, which torch's profiler tells only in its export."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .log import Span

_FIELDS = {
    "grid": "grid",
    "block": "block",
    "registers per thread": "registers",
    "shared memory": "shared_bytes",
}
_MOST_SPANS = 5000  # More would take a noticeable time to export.


def details(profiler: Any, spans: Sequence[Span]) -> dict[Span, dict[str, Any]]:
    if len(spans) > _MOST_SPANS:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        return matched(json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"], spans)


def matched(events: Sequence[dict[str, Any]], spans: Sequence[Span]) -> dict[Span, dict[str, Any]]:
    """The export has a clock of its own, so kernels are matched by their name and their order."""
    exported, traced = defaultdict(list), defaultdict(list)
    for event in sorted((e for e in events if e.get("cat") == "kernel"), key=lambda event: event["ts"]):
        exported[event["name"]].append({ours: event["args"][theirs] for theirs, ours in _FIELDS.items()})
    for span in sorted(spans, key=lambda span: span.start_us):
        traced[span.name].append(span)
    complete = (name for name in exported if len(exported[name]) == len(traced[name]))
    return {
        span: found for name in complete for span, found in zip(traced[name], exported[name], strict=True)
    }
