"""The baseline pages: one for each device model, a pure function of the store."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ..errors import NightbenchError
from ..history.rates import describe_rate
from ..history.store import Store
from ..records import Result, Row, Run
from . import markdown, notes
from .tables import tables

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "text": markdown.text,
    "code": markdown.code,
    "table_code": markdown.table_code,
    "row_name": notes.row_name,
    "describe_change": notes.describe_change,
    "describe_rate": describe_rate,
    "describe_source": notes.describe_source,
}


def page_name(device: str) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", device.lower()))
    return f"{'-'.join(words) or 'device'}.md"


def latest_pages(store: Store) -> dict[str, str]:
    """Each row's latest result, by file name. Trials are left out."""
    by_device = defaultdict(list)
    for run in store.runs():
        if not run.trial:
            by_device[run.device].append(run)
    return {
        page_name(device): _page(runs, *_latest_results(store, runs)) for device, runs in by_device.items()
    }


def write_report(store: Store, run: Run | None, folder: Path | None = None) -> list[Path]:
    """Write the page of one run, trial or not, or else the latest pages."""
    pages = (
        {page_name(run.device): _page([run], store.results(run.run_id), [])} if run else latest_pages(store)
    )
    folder = folder or store.folder / "pages" / (run.run_id if run else "")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, page in pages.items():
            (folder / name).write_text(page, encoding="utf-8")
    except OSError as error:
        raise NightbenchError(f"cannot write pages to {folder}: {error.strerror}") from None
    return [folder / name for name in pages]


def _latest_results(store: Store, runs: Sequence[Run]) -> tuple[list[Result], list[Row]]:
    """The results to show, and the rows that the latest run no longer defines."""
    # A file that failed to load has not removed its rows.
    whole = max((index for index, run in enumerate(runs) if not run.problems), default=0)
    catalog = {row.key: row for run in reversed(runs[whole:]) for row in run.catalog}
    found: dict[tuple[str, str, str], list[Result]] = {}
    for run in reversed(runs):
        rows = defaultdict(list)
        for result in store.results(run.run_id):
            rows[result.key].append(result)
        found = {key: results for key, results in rows.items() if key in catalog} | found
        if len(found) == len(catalog):
            break
    removed = [row for run in runs[-2:-1] for row in run.catalog if row.key not in catalog]
    return [result for key in catalog for result in found.get(key, ())], removed


def _page(runs: Sequence[Run], results: Sequence[Result], removed: Sequence[Row]) -> str:
    run = runs[-1]
    shown = {result.run_id for result in results}
    tonight = [result for result in results if result.run_id == run.run_id]
    measured = [result for result in results if result.status == "ok"]
    judged = [result for result in tonight if result.verdict]
    return _TEMPLATES.get_template("baseline.md.j2").render(
        run=run,
        earlier=[
            (other, list(dict.fromkeys(r.kernel for r in results if r.run_id == other.run_id)))
            for other in runs[:-1]
            if other.run_id in shown
        ],
        judged=judged,
        lost=not tonight and not run.problems,
        news=notes.news(results),
        new=[result for result in judged if result.verdict == "new"],
        removed=removed,
        skipped=notes.skipped_rows(results),
        failures=notes.failures(results),
        notes=notes.caveats(results) + notes.authors_notes(results),
        provenance=notes.provenance(results, run.sources),
        devices=notes.distinct(measured or results, notes.describe_device),
        methods=notes.distinct(measured, notes.describe_method),
        software=notes.distinct(measured, notes.describe_software),
        tables=tables(results),
    )
