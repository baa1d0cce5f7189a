"""pin -> check out -> check and measure -> rerun -> judge and store -> render -> commit"""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from prefect import flow

from .. import config as configuration
from ..history.store import Store, new_run_id
from ..host.plan import Selection, describe_run
from ..host.publish import Publication
from ..host.tree import Tree
from ..host.workspace import Workspace, bundled_tree
from ..tasks.benchmark import benchmark, plan, rerun
from ..tasks.checkout import checkout
from ..tasks.publish import publish as publish_pages
from ..tasks.publish import report
from ..tasks.store import choose_reruns, store_results

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Delivered:
    pages: list[Path]
    publication: Publication | None


@flow(name="nightbench-nightly", persist_result=False)
def nightly(
    config_file: Path | None = None,
    suite: str | None = None,
    kernels: list[str] | None = None,
    pins: dict[str, str] | None = None,
    publish: bool | None = None,
    run_id: str | None = None,
) -> Delivered:
    config, started_at, pins = configuration.load(config_file), datetime.now(UTC), pins or {}
    config.check_pins(pins)
    store = Store(config.store_folder)
    store.require_writable()

    trees: list[Tree] = []
    for name in config.repos:
        trees.append(checkout(config, name, pins.get(name), trees))
    workspace = Workspace(config, trees or [bundled_tree()], config.measure.method())
    planned = plan(workspace, Selection(kernels or (), suite))
    run = describe_run(workspace, planned, run_id or new_run_id(started_at), started_at)
    run.trial = bool(pins) and not publish

    for kernel in planned.kernels:
        benchmark(workspace, kernel, store, run.run_id)
    reasons = choose_reruns(store, run)
    for round_index in range(1, config.rerun.times + 1):
        for kernel in planned.kernels:
            if any(row.key in reasons for row in kernel.rows):
                log.info("rerun %d of %d: %s", round_index, config.rerun.times, kernel.name)
                rerun(workspace, kernel, store, run.run_id, reasons, round_index)

    store_results(store, run)
    pages = report(store, run)
    return Delivered(pages, None if run.trial or publish is False else publish_pages(config, store, run))
