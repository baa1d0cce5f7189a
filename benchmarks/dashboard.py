"""The dashboard's speed with a long history. Run by hand: python benchmarks/dashboard.py [NIGHTS ...]"""

import argparse
import hashlib
import os
import shutil
import statistics
import tempfile
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import Page, sync_playwright

from nightbench.analysis.history import ledger_of, save_ledger
from nightbench.records import Ceiling, Result, Row, Run, Source
from nightbench.report import dashboard
from nightbench.store.schema import schema_of
from nightbench.store.store import Store

DEVICE = "NVIDIA H100 80GB HBM3"
ROWS = [Row(kernel=f"kernel{k}", config=f"n{256 * n}", mode="fwd") for k in range(40) for n in range(1, 51)]
ROLES = {"triton": "candidate", "cublas": "baseline", "compiled": "baseline"}
# The dearest night: its quarter is nearly full, and its last 90 days still reach into the one before.
LAST_NIGHT = datetime(2026, 12, 28, 2, tzinfo=UTC)
OPENINGS = 5

ROW = f"#gpu={DEVICE}&kernel=kernel7&config=n256&mode=fwd&impl=triton"
# What is done, one after another in one tab: an address to open, or something to click.
STEPS = {
    "first screen": "#",
    "a row, with its charts": ROW,
    "a year of that row": "click #days-365",
    "a family": f"#gpu={DEVICE}&kernel=kernel8",
    "the table": "#view=table",
    "sorting it by name": "click #sort-row",
    "sorting it by ratio": "click #sort-ratio",
    "two nights": "#view=compare",
}
# Milliseconds from the step, or from the start of navigation, until its view has been painted.
TIMED_STEP = """async (step) => {
    const started = step === "#" ? 0 : performance.now();
    const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    if (step !== "#") {
        const routed = new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
        if (step.startsWith("click ")) document.querySelector(step.slice(6)).click();
        else location.hash = step;
        await routed;
    }
    do await frame();
    while (document.querySelector("main[aria-busy=true], .area > svg:empty, .trend div:empty"));
    if (document.querySelector(".notice")) throw new Error(document.querySelector(".notice").textContent);
    return performance.now() - started;
}"""


class Nights:
    """Writes runs from Arrow columns, since building and judging their records would take most of an hour."""

    def __init__(self, store: Store) -> None:
        self._store, self._random = store, np.random.default_rng(0)
        self._rows, self._run = _table(Result, _results()), _table(Run, [_run(0)])
        self._times = np.outer(self._random.uniform(10, 900, len(ROWS)), [1, 1.05, 1.3])

    def write(self, nights_ago: int) -> None:
        run, times = _run(nights_ago), self._times * self._random.normal(1, 0.003, self._times.shape)
        ratios = np.repeat(times[:, 1] / times[:, 0], len(ROLES))
        peers = np.tile([role != "candidate" for role in ROLES.values()], len(ROWS))
        rows = _with(
            self._rows,
            run_id=[run.run_id] * times.size,
            started_at=pa.repeat(run.started_at, times.size),
            time_us=times.ravel(),
            host_us=times.ravel() + self._random.uniform(10, 20, times.size),
            timed_error=self._random.uniform(1e-4, 1e-2, times.size),
            ratio=pa.array(ratios, mask=peers),
            ratio_low=pa.array(ratios * 0.997, mask=peers),
            ratio_high=pa.array(ratios * 1.003, mask=peers),
        )
        sources = [list(map(asdict, run.sources))]
        runs = _with(self._run, run_id=[run.run_id], started_at=[run.started_at], sources=sources)
        for name, table in (("rows", rows), ("runs", runs)):
            file = self._store.folder / name / f"{run.run_id}.parquet"
            file.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table, file, compression="zstd", write_page_checksum=True)

    def write_all_but_the_last(self, nights: int) -> None:
        """The ledger takes in one of them, and is told that it has seen the rest."""
        self.write(1)
        ledger = ledger_of(self._store)
        for nights_ago in range(2, nights):
            self.write(nights_ago)
        self._store.add_ledger(replace(ledger, covers=list(self._store.state())))


def _run(nights_ago: int) -> Run:
    started_at, sha = LAST_NIGHT - timedelta(days=nights_ago), hashlib.sha1(b"%d" % nights_ago).hexdigest()
    return Run(
        run_id=f"{started_at:%Y%m%dT%H%M%SZ}-{sha[:6]}",
        started_at=started_at,
        version="0",
        device=DEVICE,
        sources=[Source(name="kernels", sha=sha, subject="Retune", url="https://example.com/kernels")],
        ceilings=[Ceiling(name="memory", measured=3e12), Ceiling(name="fp16", measured=8e14)],
        catalog=ROWS,
    )


def _results() -> list[Result]:
    shared = {"run_id": "", "started_at": LAST_NIGHT, "device": DEVICE, "sources": _run(0).sources}
    shared |= {
        "timer": "cupti",
        "cache": "cold",
        "regime": "burst",
        "checked_against": "reference",
        "runs": 1,
    }
    shared |= {"flops": 1e9, "bytes": 1e7, "flops_dtype": "fp16", "peak_bytes": 10**8, "launches": ["gemm"]}
    judged = {"baseline": "cublas", "verdict": "same", "threshold": 0.015, "tflops": 612.0, "gbps": 905.0}
    return [
        Result(
            **asdict(row) | shared | (judged if role == "candidate" else {}),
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


def build(store: Store, site: Path) -> str:
    started, started_cpu = time.perf_counter(), time.process_time()
    files = dashboard.files(store)
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text, encoding="utf-8")
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - started_cpu
    size = sum(map(len, files.values())) / 1e6
    return f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU), {size:.1f} MB in {len(files)} files"


def browse(site: Path) -> dict[str, str]:
    """Medians over fresh tabs, with the bytes that each step loads."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu"],
            chromium_sandbox=os.geteuid() != 0,
        )
        visits = [_visit(browser.new_page(), site) for _ in range(OPENINGS)]
    seconds = {name: statistics.median(visit[name][0] for visit in visits) for name in STEPS}
    return {name: f"{seconds[name]:.2f} s, {visits[0][name][1] / 1e6:.2f} MB" for name in STEPS}


def _visit(page: Page, site: Path) -> dict[str, tuple[float, int]]:
    figures, loaded = {}, list[Path]()
    page.on("request", lambda request: loaded.append(Path(request.url.removeprefix("file://"))))
    page.goto((site / "dashboard/index.html").as_uri())
    for name, step in STEPS.items():
        figures[name] = page.evaluate(TIMED_STEP, step) / 1000, sum(file.stat().st_size for file in loaded)
        loaded.clear()
    page.close()
    return figures


def measure(nights: int, folder: Path) -> dict[str, str]:
    os.environ["NIGHTBENCH_HOME"] = str(folder / "cache")
    store, site = Store(folder / "store"), folder / "site"
    history = Nights(store)
    history.write_all_but_the_last(nights)
    figures = {"a build with an empty cache": build(store, site)}
    history.write(0)
    save_ledger(store)
    return figures | {"a night's build": build(store, site)} | browse(site)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nights", nargs="*", type=int, default=[91, 365])
    for nights in parser.parse_args().nights:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(nights, Path(folder))
        load = f"a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
        print(f"{nights} nights of {len(ROWS)} rows, at {load}")
        print(*(f"  {name}: {figure}" for name, figure in figures.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
