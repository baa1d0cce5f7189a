"""Our reading of a schedule, against the code with which Prefect's server schedules it."""

import asyncio
from datetime import UTC, datetime

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from prefect.server.schemas.schedules import CronSchedule

from nightbench.analysis.calendar import next_due
from nightbench.config import cron
from nightbench.errors import UsageError

FIELDS = (
    ["0", "*/25", "5/20"],
    ["2", "22-23", "*/7"],
    ["*", "*/2", "*/1", "1-31", "1,15", "L", "1,L", "10/7", "30"],
    ["*", "*/5", "jan-mar", "2/4"],
    ["*", "1-5", "*/2", "0-6", "7", "5-7", "sat,sun", "5L", "7L", "1#2", "1#1,5L", "1/2"],
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.tuples(*map(st.sampled_from, FIELDS)).map(" ".join))
@example("0 2 */2 * 1-5")
@example("0 2 * * 5L")
def test_prefect_runs_a_schedule_when_we_expect_it(text):
    try:
        expression, day_or = cron.for_prefect(cron.checked(text))
    except UsageError as refusal:
        assume("Prefect cannot" not in str(refusal) or text.endswith("* * 5L"))
        raise
    ours = [datetime(2027, 1, 27, 0, 0, 30, tzinfo=UTC)]
    for _ in range(30):
        ours.append(next_due(text, "UTC", ours[-1]))
    schedule = CronSchedule(cron=expression, day_or=day_or, timezone="UTC")
    assert asyncio.run(schedule.get_dates(30, start=ours[0])) == ours[1:]


@pytest.mark.parametrize("text", ["0 2 LW * *", "0 2 * * 1,5L", "0 2 1 * 5#2"])
def test_what_prefect_cannot_schedule_is_refused(text):
    with pytest.raises(UsageError, match="Prefect cannot schedule"):
        cron.checked(text)
