"""Nights for the dashboard's tests, put through the product's own judge, and ways to read its page."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from nights import attempt, new_run

from nightbench.analysis.night import judge_stored
from nightbench.config.tables import Schedule
from nightbench.records import TIME, Rematch, Row, Source, part

H100, B200 = "NVIDIA H100", "NVIDIA B200"
WHY = "gemm: other machine code."
REPO_URL = "https://example.com/team/kernels"


def started_at(day):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)


def sha(day):
    return f"{day + 0xA00:04x}" * 10


def row(config="n1", ours=100, theirs=110, *, kernel="gemm", **fields):
    """A side is a time, a list of samples or a status. With `theirs` None there is no baseline."""
    times = {"ours": ours} | ({"theirs": theirs} if theirs else {}) | fields.pop("others", {})
    return attempt(config, kernel, times=times, **fields)


def night(store, day, *rows, device=H100, proven=None, blamed=None, metrics=None, **fields):
    """A run at a commit of its own.

    `proven` gives the factor in time that each config's rematch finds, and `metrics` the fields of the
    rematches in other metrics.
    """
    source = Source(name="kernels", sha=sha(day), subject=f"Commit of day {day}", url=REPO_URL)
    rows = [replace(each, device=device) for each in rows]
    run = new_run(rows or [row(device=device)], day, **{"sources": [source]} | fields)
    attempts = [replace(each, round=round, run_id=run.run_id) for each in rows for round in range(3)]
    for suspect in judge_stored(store, run, attempts).suspects:
        track, factor = suspect.track, (proven or {}).get(suspect.track.config, 1)
        found = Rematch(**part(track, Row), impl=track.impl, reference_run=track.reference_run, pairs=2)
        found.slowdown, found.moved = math.log(factor), factor != 1
        found.why = WHY if found.moved else None
        if suspect.metric != TIME:
            found = replace(
                found, metric=suspect.metric, slowdown=None, moved=True, **metrics[suspect.metric]
            )
        if blamed and factor > 1:
            found.first_bad, found.first_bad_repo, found.bisect_note = blamed, "kernels", '"Unroll less"'
        store.add_rematch(run.run_id, found)
    return judge_stored(store, run, attempts).finish(store, Schedule())


def row_options(config="n1", **others):
    return {"gpu": H100, "kernel": "gemm", "config": config, "mode": "fwd", "impl": "ours"} | others


def go(page, /, **options):
    page.goto(f"{page.url.partition('#')[0]}#{urlencode(options)}")
    return settled(page)


def settled(page):
    """Once the view that the address names is on screen, with its charts drawn."""
    page.wait_for_function("() => routedTo === location.hash")
    page.wait_for_selector("main[aria-busy=false]")
    page.wait_for_function("() => !document.querySelector('.area > svg:empty')")
    return page


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def tips(page, chart):
    """Each point's tip from left to right, as the keyboard reaches them."""
    page.focus(f"#{chart} .area")
    page.keyboard.press("Home")
    found = []
    while (tip := texts(page, f"#{chart} .tip")[0]) not in found[-1:]:
        found.append(tip)
        page.keyboard.press("ArrowRight")
    return found


def lines(page, chart, name):
    """The pixels of each unbroken line that a series draws."""
    paths = page.locator(f"#{chart} [data-name='{name}'] .line").evaluate_all(
        "paths => paths.map(path => path.getAttribute('d'))"
    )
    return [[tuple(map(float, corner.split(","))) for corner in path[1:].split("L")] for path in paths]
