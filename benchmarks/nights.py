"""How well the stored nights of one commit agree, and how long they took.

    python benchmarks/nights.py results

It reads the latest runs that have the last one's pins, device and regime, and the rows that all of them have.
"""

import argparse
import itertools
import math
import statistics
from collections import defaultdict
from pathlib import Path

from nightbench.records import Result, Run, Verdict
from nightbench.store.store import Store


def like_nights(store: Store, count: int) -> list[Run]:
    def kind(run: Run) -> object:
        regimes = {result.regime for result in store.results(run.run_id)} - {None}
        return run.device, [source.sha for source in run.sources], regimes

    runs = sorted(store.runs(), key=lambda run: run.started_at)
    kinds = list(map(kind, runs))
    return [run for run, its in zip(runs, kinds, strict=True) if its == kinds[-1]][-count:]


def margin(result: Result) -> float:
    return math.log((result.ratio_high or 1) / (result.ratio_low or 1)) / 2


def agreement(rows: list[list[Result]]) -> str:
    """Two nights agree if their ratios differ by less than their margins added in quadrature."""
    pairs = [pair for nights in rows for pair in itertools.combinations(nights, 2)]
    agreeing = statistics.fmean(
        abs(math.log((a.ratio or 1) / (b.ratio or 1))) <= math.hypot(margin(a), margin(b)) for a, b in pairs
    )
    ratios = ([result.ratio or 1 for result in nights] for nights in rows)
    ranges = [max(three) / min(three) - 1 for each in ratios for three in itertools.combinations(each, 3)]
    widest = statistics.quantiles(ranges, n=20)[-1]
    typical = statistics.median(margin(result) for nights in rows for result in nights)
    return f"{len(rows)} | {agreeing:.1%} | {typical:.2%} | {widest:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--nights", type=int, default=5)
    arguments = parser.parse_args()
    store = Store(arguments.store)
    runs = like_nights(store, arguments.nights)
    if len(runs) < 3:
        parser.error(f"only {len(runs)} of its runs are alike, and a range needs three")
    found = defaultdict(list)
    for run in runs:
        results = store.results(run.run_id)
        for result in (result for result in results if result.ratio):
            found[result.kernel, result.key, result.impl].append(result)
        moved = sum(result.verdict not in (None, Verdict.SAME, Verdict.NEW) for result in results)
        phases = ", ".join(f"{phase.name} {phase.seconds:.1f}" for phase in run.phases)
        print(f"{run.run_id}: {moved} verdicts of a move; seconds: {phases}")
    rows = {key: nights for key, nights in found.items() if len(nights) == len(runs)}
    print("\n| family | rows | pairs that agree | median margin | range of three nights, 95th percentile |")
    print("|---|---:|---:|---:|---:|")
    for kernel in sorted({key[0] for key in rows}):
        print(f"| `{kernel}` | {agreement([nights for key, nights in rows.items() if key[0] == kernel])} |")
    print(f"| all | {agreement(list(rows.values()))} |")


if __name__ == "__main__":
    main()
