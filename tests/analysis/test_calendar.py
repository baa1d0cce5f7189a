"""Missed nights."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nights import attempt, new_run

from nightbench.analysis import calendar, night
from nightbench.config.tables import Schedule
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

# A few days before each zone's clocks change. Santiago's do so at midnight, and Lord Howe's by half an hour.
EVES = st.sampled_from(
    [
        ("UTC", date(2028, 2, 26)),
        *(("Europe/Berlin", day) for day in (date(2026, 3, 26), date(2026, 10, 22))),
        *(("America/New_York", day) for day in (date(2026, 3, 5), date(2026, 10, 29))),
        *(("America/Santiago", day) for day in (date(2026, 4, 2), date(2026, 9, 3))),
        *(("Australia/Lord_Howe", day) for day in (date(2026, 4, 2), date(2026, 10, 1))),
    ]
)
SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@SEEDED
@given(
    eve=EVES,
    at=st.builds(time, st.sampled_from([0, 1, 2, 3, 23]), st.sampled_from([0, 15, 30])),
    fold=st.integers(0, 1),  # Schedulers differ on which of a repeated or skipped hour's times they take.
    delays_s=st.lists(st.none() | st.integers(-10, 20 * 3600), min_size=7, max_size=7),
)
def test_the_missed_nights_are_those_without_a_run_however_late_the_others_are(eve, at, fold, delays_s):
    (zone, first), cron = eve, f"{at.minute} {at.hour} * * *"
    starts = {
        day: datetime.combine(first + timedelta(day), at.replace(fold=fold), ZoneInfo(zone)).astimezone(UTC)
        + timedelta(seconds=delay_s)
        for day, delay_s in enumerate(delays_s)
        if delay_s is not None
    }
    for before, after in pairwise(starts):
        missed = calendar.missed(
            cron, zone, calendar.due_after_run(cron, zone, starts[before]), starts[after]
        )
        days = [(due.astimezone(ZoneInfo(zone)).date() - first).days for due in missed]
        assert days == list(range(before + 1, after))


@SEEDED
@given(
    eve=EVES,
    cron=st.sampled_from(["30 2 * * *", "0 2,3 * * *", "0 1 * * 1-5", "15 * * * *", "*/20 * * * *"]),
    minutes=st.lists(st.integers(0, 6 * 24 * 60), max_size=5),
)
def test_runs_by_hand_among_the_scheduled_ones_never_make_one_look_missed(eve, cron, minutes):
    zone, first = eve[0], datetime.combine(eve[1], time(), UTC)
    by_hand = [first + timedelta(minutes=minute) for minute in minutes]
    for manual in by_hand:
        scheduled = calendar.next_due(cron, zone, manual)
        assert scheduled > manual
        for before, after in pairwise([manual, scheduled, calendar.next_due(cron, zone, scheduled)]):
            assert not calendar.missed(cron, zone, calendar.due_after_run(cron, zone, before), after)


@pytest.fixture
def page_after(tmp_path):
    def finish(day, cron="0 0 * * *", **fields):
        store, run = Store(tmp_path), new_run([attempt()], day, **fields)
        night.judge_stored(store, run, [attempt()]).finish(store, Schedule(cron=cron))
        return latest_pages(store)["nvidia-h100.md"]

    return finish


def test_the_page_names_missed_nights_once_and_a_trial_serves_none(page_after):
    assert "next is due at 2026-01-02 00:00 UTC" in page_after(-0.0001)  # Prefect starts a run early.
    page_after(1, trial=True)
    missed = (
        "**2 scheduled runs did not happen** before this one: 2026-01-02 00:00 UTC to 2026-01-03 00:00 UTC"
    )
    assert missed in page_after(3.5)
    assert "did not happen" not in page_after(4)


@pytest.mark.parametrize("before", [None, "0 0 * * thu"])
def test_a_new_schedule_does_not_make_the_nights_before_it_missed(page_after, before):
    page_after(0, before)
    assert "did not happen" not in page_after(6)
