"""How the dashboard grows with history. Run by hand: python benchmarks/dashboard.py [NIGHTS ...]"""

import argparse
import hashlib
import multiprocessing
import os
import resource
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nightbench.records import Result, Row, Run, Source
from nightbench.report import dashboard
from nightbench.store.schema import schema_of
from nightbench.store.store import Store

DEVICE = "NVIDIA H100 80GB HBM3"
ROWS = [Row(kernel=f"kernel{k}", config=f"n{256 * n}", mode="fwd") for k in range(10) for n in range(1, 21)]
ROLES = {"triton": "candidate", "cublas": "baseline", "compiled": "baseline"}
FIRST_NIGHT = datetime(2016, 1, 1, 2, tzinfo=UTC)
OPENINGS = 3


def make_store(folder: Path, nights: int) -> None:
    """Writes the store's files from Arrow columns, since building records would take most of an hour."""
    random = np.random.default_rng(0)
    rows, runs = _table(Result, _first_results()), _table(Run, [_run(0)])
    levels = np.outer(random.uniform(10, 900, len(ROWS)), [1, 1.05, 1.3])
    peers = np.tile([role != "candidate" for role in ROLES.values()], len(ROWS))
    for night in range(nights):
        run = _run(night)
        times = levels * random.normal(1, 0.003, levels.shape)
        ratios = np.repeat(times[:, 1] / times[:, 0], len(ROLES))
        tables = {
            "rows": _with(
                rows,
                run_id=[run.run_id] * len(rows),
                started_at=pa.repeat(run.started_at, len(rows)),
                time_us=times.ravel(),
                ratio=pa.array(ratios, mask=peers),
                ratio_low=pa.array(ratios * 0.997, mask=peers),
                ratio_high=pa.array(ratios * 1.003, mask=peers),
            ),
            "runs": _with(
                runs, run_id=[run.run_id], started_at=[run.started_at], sources=[[asdict(run.sources[0])]]
            ),
        }
        for name, table in tables.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            file = folder / name / f"{run.run_id}.parquet"
            pq.write_table(table, file, compression="zstd", write_page_checksum=True)


def _run(night: int) -> Run:
    started_at, sha = FIRST_NIGHT + timedelta(days=night), hashlib.sha1(b"%d" % night).hexdigest()
    source = Source(name="kernels", sha=sha, subject="Retune the tiles", url="https://example.com/kernels")
    run_id = f"{started_at:%Y%m%dT%H%M%SZ}-{sha[:6]}"
    return Run(
        run_id=run_id, started_at=started_at, version="0", device=DEVICE, sources=[source], catalog=ROWS
    )


def _first_results() -> list[Result]:
    run = _run(0)
    shared = {"run_id": run.run_id, "started_at": run.started_at, "device": DEVICE, "sources": run.sources}
    method = {"timer": "cupti", "cache": "cold", "regime": "burst", "checked_against": "reference", "runs": 1}
    judged = {"baseline": "cublas", "verdict": "same", "change": 0.001, "drift": 0.001, "threshold": 0.015}
    return [
        Result(
            **asdict(row) | shared | method | (judged if role == "candidate" else {}),
            impl=impl,
            role=role,
            params=f'{{"n": {row.config[1:]}}}',
            inputs=f"float16[4096, {row.config[1:]}]",
        )
        for row in ROWS
        for impl, role in ROLES.items()
    ]


def _table(kind: type, records: list[Result] | list[Run]) -> pa.Table:
    return pa.Table.from_pylist([asdict(record) for record in records], schema_of(kind))


def _with(table: pa.Table, **columns: object) -> pa.Table:
    for name, values in columns.items():
        field = table.schema.field(name)
        table = table.set_column(table.schema.get_field_index(name), field, pa.array(values, field.type))
    return table


def build(store: Path, site: Path) -> dict[str, str]:
    started, started_cpu = time.perf_counter(), time.process_time()
    files = dashboard.files(Store(store))
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - started_cpu
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text, encoding="utf-8")
    return {
        "build": f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU)",
        "peak memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB",
        "output": f"{sum(map(len, files.values())) / 1e6:.1f} MB in {len(files)} files",
    }


def browse(site: Path) -> dict[str, str]:
    """Medians over fresh tabs, with the bytes that each step loads."""
    from playwright.sync_api import sync_playwright

    drawn = "document.querySelector('#chart .scatterlayer .trace')"
    seconds: dict[str, list[float]] = {"first screen": [], "a row's chart": [], "all of its history": []}
    sizes = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        for _ in range(OPENINGS):
            page, loaded = browser.new_page(), list[str]()
            page.on("request", lambda request, loaded=loaded: loaded.append(request.url))
            steps = (
                (None, "document.querySelector('#rows a')"),
                ("#rows a", drawn),
                ("#history button", f"!document.querySelector('#history button') && {drawn}"),
            )
            for name, (clicked, done) in zip(seconds, steps, strict=True):
                loaded.clear()
                started = time.perf_counter()
                if clicked:
                    page.evaluate("selector => document.querySelector(selector)?.click()", clicked)
                else:
                    page.goto((site / "dashboard/index.html").as_uri())
                while not page.evaluate(f"Boolean({done})"):
                    page.wait_for_timeout(10)
                seconds[name].append(time.perf_counter() - started)
                sizes[name] = sum(Path(url.removeprefix("file://")).stat().st_size for url in loaded)
            page.close()
    return {
        name: f"{statistics.median(own):.2f} s, {sizes[name] / 1e6:.2f} MB" for name, own in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nights", nargs="*", type=int, default=[365, 3650])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the stores here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for nights in options.nights:
            store, site = (options.keep or Path(scratch)) / f"store-{nights}", Path(scratch, f"site-{nights}")
            if not store.exists():
                make_store(store, nights)
            # A process of its own, so that the peak is the build's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures = pool.submit(build, store, site).result()
            figures |= browse(site) | {"load average": f"{os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"}
            print(f"{nights} nights of {len(ROWS)} rows")
            print(*(f"  {name}: {figure}" for name, figure in figures.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
