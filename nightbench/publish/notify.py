"""Sends notifications through Apprise. The URLs hold secrets, so only the environment has them."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..local import home
from ..local.secrets import without_credentials
from ..local.variables import NOTIFY_VARIABLE

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)

_LONGEST_LINE, _LONGEST_BODY = 500, 1800  # for a reader's sake, where the service would take more
_MENTION = re.compile(r"@(?=\S)|<(?=[!#])")


def check_urls() -> int:
    """Validate the URLs, and count them. Nothing is sent."""
    if None in (services := _services()):
        place = services.index(None) + 1
        raise UsageError(f"URL {place} of {NOTIFY_VARIABLE} is not one that Apprise can use")
    return len(services)


def recipients() -> list[str]:
    """A key for each URL, which is safe to store."""
    return [home.key(url) for url in _urls()]


def send(title: str, lines: Sequence[str], skip: Collection[str] = (), link: str | None = None) -> set[str]:
    """Send to every recipient that is not in `skip`, and give those that took it. A failure is logged."""
    delivered, lines = set(), [_one_line(line) for line in lines]
    for place, (key, service) in enumerate(zip(recipients(), _services(), strict=True), 1):
        if key in skip:
            continue
        if service and service.notify(
            title=title, body=_body(service, title, lines, link), body_format="text"
        ):
            delivered.add(key)
        else:
            log.warning("the notification to URL %d of %s was not delivered", place, NOTIFY_VARIABLE)
    return delivered


def _body(service: "Apprise", title: str, lines: Sequence[str], link: str | None) -> str:
    """As many lines as the service takes, a count of the rest, and the link."""
    limit = min(_LONGEST_BODY, *(server.body_maxlen - len(f"{title}\r\n") for server in service))
    ending = [link] if link else []
    room = limit - len("\n".join(["", f"and {len(lines)} more", *ending]))
    shown: list[str] = []
    for line in lines:
        line = _shortened(line, min(_LONGEST_LINE, max(room, 20)))
        if shown and len("\n".join([*shown, line])) > room:
            return "\n".join([*shown, f"and {len(lines) - len(shown)} more", *ending])
        shown.append(line)
    return "\n".join([*shown, *ending])


def _one_line(text: str) -> str:
    """A zero-width space disarms mentions."""
    return _MENTION.sub("\\g<0>\u200b", " ".join(without_credentials(text).split()))


def _shortened(line: str, length: int) -> str:
    """In the middle, since a build's error is last."""
    half = (length - len(" ... ")) // 2
    return line if len(line) <= length else f"{line[:half]} ... {line[-half:]}"


def _urls() -> list[str]:
    return os.environ.get(NOTIFY_VARIABLE, "").split()


def _services() -> list["Apprise | None"]:
    """None stands for a URL that cannot be used."""
    if not _urls():
        return []
    from apprise import Apprise, OverflowMode  # It takes most of a second.

    logging.getLogger("apprise").disabled = True  # Its messages quote the URLs.
    services = [service if (service := Apprise()).add(url) else None for url in _urls()]
    for server in (server for service in services for server in service or ()):
        if server.overflow_mode == OverflowMode.UPSTREAM:  # Escaping for HTML or markdown can add to a body.
            server.overflow_mode = OverflowMode.TRUNCATE
    return services
