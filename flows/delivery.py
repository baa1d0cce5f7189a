"""The end of a night, on one host or a fleet: notify, render, commit, clean up."""

from collections.abc import Sequence
from pathlib import Path

from nightbench.analysis.night import exit_code, worst
from nightbench.config import Config
from nightbench.errors import NightbenchError
from nightbench.flows.runtime import artifacts
from nightbench.local.secrets import without_credentials
from nightbench.publish import outbox
from nightbench.publish.commit import Publication
from nightbench.records import Request, Result, Run
from nightbench.report.alerts import alerts_of
from nightbench.store.store import Store
from nightbench.tasks.publish import clean_up, notify, publish, report


class Delivery:
    """What became of a night. It is no dataclass, or Prefect would search each result for futures."""

    def __init__(self, nights: list[tuple[Run, list[Result]]]) -> None:
        self.nights = nights  # one for each GPU model
        self.pages: list[Path] = []
        self.publication: Publication | None = None
        self.failure: str | None = None  # to render or to publish

    @property
    def exit_code(self) -> int:
        return worst([*(exit_code(*night) for night in self.nights), 3 if self.failure else 0])

    @property
    def alerts(self) -> list[str]:
        return [*([f"incomplete: {self.failure}"] if self.failure else []), *alerts_of(self.nights)]


class BadNight(NightbenchError):
    """Ends the flow as Failed, after everything has been delivered."""


def deliver(config: Config, store: Store, runs: Sequence[Run], request: Request) -> Delivery:
    delivery = Delivery([(run, store.results(run.run_id)) for run in runs])
    notify(store, after=runs)
    try:
        delivery.pages = report(config, store, runs)
        artifacts.show_pages(delivery.pages, runs)
        if not request.trial and request.publish is not False:
            delivery.publication = publish(config, store, runs, after=delivery.pages)
    except (NightbenchError, OSError) as error:
        delivery.failure = without_credentials(str(error))
        if not request.trial:
            outbox.tell_of_failure(delivery.alerts[0])
    clean_up(config, store, runs, after=delivery.publication or delivery.pages)
    return delivery


def fail_if_bad(delivery: Delivery | None) -> Delivery | None:
    if delivery and delivery.exit_code:
        first, *others = delivery.alerts or ["incomplete: a candidate still cannot be checked"]
        raise BadNight(first + f" (and {len(others)} more)" * bool(others))
    return delivery
