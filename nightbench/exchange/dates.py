"""A capture's date, in any spelling that has one meaning."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

_CLOCK = re.compile(
    r"(?:T|\s+at\s+|\s)(\d{1,2}):(\d\d)(?::(\d\d))?(?:\.\d+)?\s*([ap]m)?\s*(?:utc|gmt|z)?([+-]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bof\b|(?<=sep)t\b")
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y%m%d")
_FORMATS = {order.replace("%m", month) for order in _ORDERS for month in ("%m", "%b", "%B")}


def read_date(text: str) -> datetime:
    """In UTC, which is also assumed where no zone is given. A `ValueError` says what is wrong."""
    clock = _CLOCK.search(text)
    words = re.findall(r"[a-z]+|\d+", _FILLER.sub("", text[: clock.start() if clock else None].lower()))
    days = set()
    if any(len(word) in (4, 8) and word.isdigit() for word in words):  # a whole year
        for spelling in _FORMATS:
            with contextlib.suppress(ValueError):
                days.add(datetime.strptime(" ".join(words), spelling).replace(tzinfo=UTC))
    if len(days) > 1:
        raise ValueError(f"{text!r} may be {' or '.join(f'{day:%Y-%m-%d}' for day in sorted(days))}")
    if not days or min(days).year < 2000:
        raise ValueError(f"{text!r} is not a date such as 2026-05-17 or 2026-05-17 14:30 UTC")
    moment = _at(days.pop(), clock) if clock else days.pop()
    # It would stay the latest run, and hide every night until then.
    if moment > datetime.now(UTC) + timedelta(days=1):
        raise ValueError(f"{text!r} is in the future")
    return moment


def _at(day: datetime, clock: re.Match[str]) -> datetime:
    hour, minute, second, half, offset = clock.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    written = f"{day:%Y-%m-%d}T{hours:02}:{minute}:{second or '00'}{offset or 'Z'}"
    return datetime.fromisoformat(written).astimezone(UTC)
