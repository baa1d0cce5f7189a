"""Sends notifications through Apprise. The URLs hold secrets, so only the environment has them."""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..local.secrets import NOTIFY_VARIABLE, without_credentials

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)

INCOMPLETE = "nightbench: the run is incomplete"
_LONGEST_LINE, _LONGEST_BODY = 500, 1800  # Discord refuses a message of over 2000 characters.
_MENTION = re.compile(r"@(?=\S)|<(?=[!#])")


def check_urls() -> int:
    """Validate the URLs, and count them. Nothing is sent."""
    if None in (services := _services()):
        place = services.index(None) + 1
        raise UsageError(f"URL {place} of {NOTIFY_VARIABLE} is not one that Apprise can use")
    return len(services)


def notify(title: str, lines: Sequence[str]) -> None:
    """Send to every URL. A failure is logged, and does not fail the run."""
    for place, service in enumerate(_services(), 1):
        if not (service and service.notify(title=title, body=_body(lines), body_format="text")):
            log.warning("the notification to URL %d of %s was not delivered", place, NOTIFY_VARIABLE)


@contextlib.contextmanager
def of_failure(*, unless: Callable[[Exception], bool]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not unless(error):
            notify(INCOMPLETE, [str(error) or type(error).__name__])
        raise


def _body(lines: Sequence[str]) -> str:
    body = ""
    for shown, line in enumerate(map(_one_line, lines)):
        if len(body) + len(line) > _LONGEST_BODY:
            return f"{body}and {len(lines) - shown} more"
        body += f"{line}\n"
    return body.rstrip()


def _one_line(text: str) -> str:
    """Shortened in the middle, since a build's error is last. A zero-width space disarms mentions."""
    line, half = _MENTION.sub("\\g<0>\u200b", " ".join(without_credentials(text).split())), _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} ... {line[-half:]}"


def _services() -> list["Apprise | None"]:
    """None stands for a URL that cannot be used."""
    urls = os.environ.get(NOTIFY_VARIABLE, "").split()
    if not urls:
        return []
    from apprise import Apprise  # It takes most of a second.

    logging.getLogger("apprise").disabled = True  # Its messages quote the URLs.
    return [service if (service := Apprise()).add(url) else None for url in urls]
