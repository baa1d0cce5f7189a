"""Messages wait in the store until every recipient has taken them, so that no kill or outage loses one."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote, urlsplit

from .. import config as configuration
from ..config import Config
from ..errors import NightbenchError
from ..local.secrets import without_credentials
from ..records import Message
from ..report.names import page_name
from ..repos.provenance import web_page
from ..store.store import Store
from . import notify

log = logging.getLogger(__name__)

INCOMPLETE = "nightbench: the run is incomplete"


def post(store: Store, message: Message) -> None:
    if notify.recipients():
        store.add_message(message)


def flush(store: Store) -> None:
    """Send what waits, oldest first. A recipient that fails is left alone until the next flush."""
    everyone, failed = set(notify.recipients()), set[str]()
    for name, message in store.messages().items() if everyone else ():
        if message.run_ids and not any(map(store.run, message.run_ids)):
            continue  # That run is not stored yet, so its verdicts may still change.
        due = everyone - failed - set(message.delivered)
        took = notify.send(message.title, message.lines, skip=everyone - due, link=message.link)
        failed |= due - took
        message.delivered += took
        if everyone.issubset(message.delivered):
            store.remove_message(name)
        elif took:
            store.add_message(message)
            store.remove_message(name)
    if failed:
        log.warning("what was not delivered stays in the store's outbox, and the next run sends it")


def tell_of_failure(line: str) -> None:
    """Sent at once, since the store may be what failed. It is kept only if somebody did not get it."""
    took = notify.send(INCOMPLETE, [line])
    with contextlib.suppress(NightbenchError, OSError):
        if set(notify.recipients()) - took and (store := Store(configuration.load().store_location)).exists():
            post(store, Message(title=INCOMPLETE, lines=[without_credentials(line)], delivered=[*took]))


@contextlib.contextmanager
def failure_told(*, unless: Callable[[Exception], bool]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not unless(error):
            tell_of_failure(str(error) or type(error).__name__)
        raise


def link_to_pages(config: Config, devices: Sequence[str]) -> str | None:
    """The configured link, or else the page's address on GitHub or GitLab."""
    settings = config.publish
    web = web_page(settings.url or "")
    if settings.link or not (web and {"github", "gitlab"} & set(urlsplit(web).netloc.split("."))):
        return settings.link
    path = settings.section_of or "/".join([settings.path, *([page_name(devices[0])] * (len(devices) == 1))])
    return f"{web}/blob/{quote(settings.branch)}/{quote(path)}"
