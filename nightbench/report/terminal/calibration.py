"""What `nightbench calibrate` found, as tables."""

import statistics
from collections.abc import Sequence
from typing import Any

from rich.console import Console

from ...analysis.rates import describe_rate
from ..cells import Column, microseconds
from .grid import grid

_Trials = Sequence[dict[str, Any]]


def show_calibration(console: Console, found: dict[str, Any]) -> None:
    machine, workloads = found["machine"], found["workloads"]
    console.print(f"{machine['device']}, driver {machine['driver']}, CUDA {machine['cuda']}\n", style="bold")
    sections = {
        "Ceilings": [_ceiling(ceiling) for ceiling in found["ceilings"]],
        "Error on kernels that spin for a known time; a kernel's own start and end take about 1us": [
            _timer(name, spins) for name, spins in found["timers"].items()
        ],
        "One kernel as both sides: the ratio's worst distance from 1, and the mean time for a pair": [
            _name(w) | _same("nightbench", w["same_twice"]) | _same("do_bench", w["same_twice_by_do_bench"])
            for w in workloads
        ],
        "A real pair in fresh processes: distance from their median, and 95% intervals that cover it": [
            _name(workload) | _spread(workload["pairs"]) for workload in workloads
        ],
        "A planted 2% slowdown, as measured": [_name(w) | _planted(w["planted"]) for w in workloads],
    }
    for title, rows in sections.items():
        console.print(title, style="bold")
        columns = [
            Column(key, [row[key] for row in rows], numeric=index > 0) for index, key in enumerate(rows[0])
        ]
        console.print(grid(columns), "")
    disturbed = [
        note for w in workloads for trial in (*w["same_twice"], *w["pairs"]) for note in trial["notes"]
    ]
    for note in dict.fromkeys(disturbed):
        console.print(f"{disturbed.count(note)} trials: {note}", style="yellow")


def _name(workload: dict[str, Any]) -> dict[str, str]:
    length_us = statistics.median(trial["candidate_us"] for trial in workload["same_twice"])
    return {"workload": f"{workload['kind']} {workload['size']}", "length": microseconds(length_us)}


def _ceiling(ceiling: dict[str, Any]) -> dict[str, str]:
    rates = {
        key: describe_rate(ceiling[key], ceiling["name"]) if ceiling[key] else "unknown"
        for key in ("measured", "physical")
    }
    return {"ceiling": ceiling["name"]} | rates


def _timer(name: str, spins: _Trials) -> dict[str, str]:
    def error(read_us: float | None, length_us: float) -> str:
        return "unavailable" if read_us is None else f"{read_us - length_us:+.2f}us"

    shortest = spins[0]
    moved = shortest["prompt_us"] and f"{shortest['delayed_us'] / shortest['prompt_us'] - 1:+.1%}"
    return {
        "timer": name if shortest["used"] == name else f"{name} (fell back to {shortest['used']})",
        **{f"{spin['length_us']}us": error(spin["prompt_us"], spin["length_us"]) for spin in spins},
        f"{shortest['length_us']}us after a 200us host delay": moved or "unavailable",
    }


def _same(who: str, trials: _Trials) -> dict[str, str]:
    if not trials:
        return {who: "unavailable", f"{who} time": ""}
    worst = max(abs(trial["ratio"] - 1) for trial in trials)
    return {
        who: f"{worst:.2%}",
        f"{who} time": f"{statistics.fmean(trial['seconds'] for trial in trials):.3f}s",
    }


def _spread(pairs: _Trials) -> dict[str, str]:
    median = statistics.median(pair["ratio"] for pair in pairs)
    bounded = [pair for pair in pairs if pair["ratio_low"]]
    covered = sum(pair["ratio_low"] <= median <= pair["ratio_high"] for pair in bounded)
    return {
        "ratio": f"{median:.4f}",
        "worst": f"{max(abs(pair['ratio'] / median - 1) for pair in pairs):.2%}",
        "interval": f"+/-{statistics.median(pair['ratio_high'] / pair['ratio'] - 1 for pair in bounded):.2%}",
        "covered": f"{covered} of {len(pairs)}",
    }


def _planted(planted: dict[str, Any]) -> dict[str, str]:
    slowdowns = planted["slowdowns"]
    return {
        "planted in": "a spin of its length" if planted["stand_in"] else "the workload",
        "lowest": f"{min(slowdowns):.2%}",
        "median": f"{statistics.median(slowdowns):.2%}",
        "highest": f"{max(slowdowns):.2%}",
    }
