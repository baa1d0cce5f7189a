"""The end of a night, on one host or a fleet: notify, render, commit, clean up."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from nightbench.analysis.night import exit_code
from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.flows.runtime import artifacts
from nightbench.publish.commit import Publication
from nightbench.records import Request, Result, Run
from nightbench.report.alerts import alerts
from nightbench.store.store import Store
from nightbench.tasks.publish import clean_up, publish, report, tell


@dataclass
class Delivery:
    nights: list[tuple[Run, list[Result]]]  # one for each GPU model
    pages: list[Path] = field(default_factory=list)
    publication: Publication | None = None
    failure: str | None = None  # to render or to publish

    @property
    def exit_code(self) -> int:
        codes = {exit_code(*night) for night in self.nights} | {3 if self.failure else 0}
        return 1 if 1 in codes else max(codes)

    @property
    def alerts(self) -> list[str]:
        several = len(self.nights) > 1
        lines = [
            f"{run.device}: " * several + line for run, rows in self.nights for line in alerts(run, rows)
        ]
        return [f"incomplete: {self.failure}", *lines] if self.failure else lines


# Prefect gives up a flow's value if its server is gone when the flow ends.
delivered: ContextVar[Delivery | None] = ContextVar("delivered", default=None)


class BadNight(NightbenchError):
    """Ends the flow as Failed, after everything has been delivered."""


def deliver(config: Config, store: Store, run_ids: Sequence[str], request: Request) -> Delivery:
    runs = list(filter(None, map(store.run, run_ids)))
    if len(runs) < len(run_ids):
        raise NightbenchError(f"run {', '.join(run_ids)} was stored in {store}, but cannot be read back")
    delivery = Delivery([(run, store.results(run.run_id)) for run in runs])
    # First, since the store already counts a regression as reported, and what follows may fail.
    if delivery.alerts and not request.trial:
        tell(delivery.exit_code, runs, delivery.alerts)
    try:
        delivery.pages = report(config, store, runs)
        artifacts.show_pages(delivery.pages, runs)
        if not request.trial and request.publish is not False:
            delivery.publication = publish(config, store, runs)
    except (NightbenchError, OSError) as error:
        delivery.failure = str(error)
        if not request.trial:
            tell(NightbenchError.exit_code, runs, delivery.alerts[:1])
    clean_up(config, store, run_ids)
    delivered.set(delivery)
    if delivery.alerts:
        first, *others = delivery.alerts
        raise BadNight(first + f" (and {len(others)} more)" * bool(others))
    return delivery
