"""The JSON of Google Benchmark, nvbench and pytest-benchmark."""

import contextlib
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..records import Status
from .figures import Figure

# Google Benchmark appends to a name how it was run.
_HOW_RUN = re.compile(r"(min_time|min_warmup_time|iterations|repeats):.*|(process|manual|real)_time")
_NVBENCH_TIMES = ("nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean")


def figures_of(document: Any, line: int) -> list[Figure] | None:
    """None if it is from none of them. A `ValueError` says what it lacks."""
    readers = {
        "context": ("Google Benchmark", _google_benchmark),
        "devices": ("nvbench", _nvbench),
        "commit_info": ("pytest-benchmark", _pytest_benchmark),
        "machine_info": ("pytest-benchmark", _pytest_benchmark),
    }
    for key, (tool, read) in readers.items():
        if isinstance(document, dict) and {key, "benchmarks"} <= document.keys():
            try:
                return list(read(document, line))
            except (LookupError, TypeError, AttributeError) as error:
                raise ValueError(f"this is not as {tool} writes it: {error!r}") from None
    return None


def _google_benchmark(document: dict[str, Any], line: int) -> Iterator[Figure]:
    by_name: dict[str, list[dict[str, Any]]] = {}
    for run in document["benchmarks"]:
        if not {"big_o", "rms"} & run.keys():
            by_name.setdefault(run.get("run_name") or run["name"], []).append(run)
    for name, runs in by_name.items():
        kernel, params = _split_name(name)
        figure = Figure(line=line, kernel=kernel, params=params, date=document["context"].get("date"))
        if failed := [run for run in runs if run.get("error_occurred")]:
            figure.status, figure.reason = Status.ERROR, failed[0].get("error_message")
        elif runs[0].get("skipped"):
            figure.status, figure.reason = Status.SKIPPED, runs[0].get("skip_message")
        else:
            # Each repetition, or else their aggregate. With manual timing, real_time is the manual time.
            kinds = (
                [r for r in runs if r.get("aggregate_name") == kind] for kind in (None, "median", "mean")
            )
            timed = next(filter(None, kinds), [])
            figure.value = statistics.median(run["real_time"] for run in timed)
            figure.unit = timed[0]["time_unit"]
        yield figure


def _split_name(name: str) -> tuple[str, dict[str, Any]]:
    """As in "BM_gemm<float, Ours>/1024/k:64/manual_time"."""
    function, *arguments = name.split("/")
    function, _, types = function.removesuffix(">").partition("<")
    listed = [part.strip() for part in re.split(r",(?![^<>]*>)", types) if part]
    params: dict[str, Any] = {f"type{place}": part for place, part in enumerate(listed, 1)}
    for place, argument in enumerate((a for a in arguments if not _HOW_RUN.fullmatch(a)), 1):
        named = re.fullmatch(r"([^:]+):(-?\d+)", argument)
        params[named[1] if named else f"arg{place}"] = _number_or_text(named[2] if named else argument)
    return function, params


def _nvbench(document: dict[str, Any], line: int) -> Iterator[Figure]:
    devices = {device["id"]: device["name"] for device in document["devices"] or ()}
    for bench in document["benchmarks"] or ():
        used = Counter(devices.get(index) for index in {state["device"] for state in bench["states"] or ()})
        for state in bench["states"] or ():
            figure = Figure(line=line, kernel=bench["name"], device=devices.get(state["device"]), unit="s")
            for axis in state["axis_values"] or ():  # Numbers are written as strings.
                is_text = axis["type"] == "string"
                figure.params[axis["name"]] = axis["value"] if is_text else _number_or_text(axis["value"])
            if used[figure.device] > 1:
                figure.params["Device"] = state["device"]
            summaries = {summary["tag"]: summary for summary in state["summaries"] or ()}
            if state["is_skipped"]:
                figure.status, figure.reason = Status.SKIPPED, state.get("skip_reason")
                if str(figure.reason).startswith("Unexpected error"):  # the benchmark threw
                    figure.status = Status.ERROR
            elif tags := [tag for tag in _NVBENCH_TIMES if tag in summaries]:
                data = {item["name"]: item["value"] for item in summaries[tags[0]]["data"]}
                figure.value = float(data["value"])
            else:
                figure.status, figure.reason = Status.SKIPPED, "nvbench gives no time for it"
            yield figure


def _pytest_benchmark(document: dict[str, Any], line: int) -> Iterator[Figure]:
    tests = {bench["fullname"].partition("[")[0] for bench in document["benchmarks"]}
    names = Counter(test.rpartition("::")[2] for test in tests)
    for bench in document["benchmarks"]:
        name, params = bench["name"].partition("[")[0], dict(bench["params"] or {})
        if "UNSERIALIZABLE[" in str(params):  # It holds an address. The test's id has the names.
            parts = enumerate(bench["param"].split("-"), 1)
            params = {f"arg{place}": _number_or_text(part) for place, part in parts}
        yield Figure(
            line=line,
            kernel=name if names[name] == 1 else bench["fullname"].partition("[")[0],
            params=params,
            value=bench["stats"]["median"],
            unit="s",
            date=document.get("datetime"),
        )


def _number_or_text(text: str) -> int | float | str:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text) if text[-1:].isdigit() and "_" not in text else text
    return text
