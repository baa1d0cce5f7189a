"""Which scheduled nights had no run. Pure functions."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

_MOST_MISSED = 1000
# Prefect starts a run seconds early, and schedulers disagree by an hour on the days when clocks change.
_EARLY = timedelta(minutes=65)


def next_due(cron: str, timezone: str, after: datetime) -> datetime:
    return next(_due_times(cron, timezone, after))


def due_after_run(cron: str, timezone: str, started_at: datetime) -> datetime:
    """The first due time that a run leaves unserved.

    It serves the last one before its start, however late it is, or else the one that it is just ahead of.
    """
    due = next_due(cron, timezone, started_at)
    lead = due - started_at
    in_last_quarter_of_gap = next_due(cron, timezone, due - 4 * lead) == due
    return next_due(cron, timezone, due) if lead <= _EARLY and in_last_quarter_of_gap else due


def missed(cron: str, timezone: str, expected_at: datetime, started_at: datetime) -> list[datetime]:
    """The due times, oldest first, from when a run was expected up to the one that this run serves."""
    end = due_after_run(cron, timezone, started_at)
    since = _due_times(cron, timezone, expected_at - timedelta(seconds=1))
    return list(itertools.islice(itertools.takewhile(lambda due: due < end, since), _MOST_MISSED + 1))[:-1]


def _due_times(cron: str, timezone: str, after: datetime) -> Iterator[datetime]:
    for tick in CronSim(cron, after.astimezone(ZoneInfo(timezone))):
        if (due := tick.astimezone(UTC)) > after:  # In a repeated hour, cronsim can step back.
            yield (after := due)
