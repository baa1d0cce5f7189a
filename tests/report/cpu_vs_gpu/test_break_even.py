import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightbench.report.cpu_vs_gpu.break_even import SpeedUp, describe, winner

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
OUTCOMES = st.sampled_from(["CPU", "GPU", "too close", "not compared"])
SERIES = st.dictionaries(st.integers(1, 10**7), OUTCOMES, min_size=1, max_size=7)


def said(outcomes):
    return describe(list(outcomes.items()), "n")


@seeded
@given(SERIES)
def test_only_measured_sizes_are_named_whatever_their_order(outcomes):
    text = said(outcomes)
    assert {int(size) for size in re.findall(r"\d+\b(?! times)", text)} <= outcomes.keys()
    assert text == said(dict(sorted(outcomes.items())))
    for outcome, words in (("too close", "the two are too close"), ("not compared", "they were not")):
        listed = re.search(rf"At n = ([\d, ]+) {words}", text)
        sizes = [int(size) for size in listed[1].split(",")] if listed else []
        assert sizes == sorted(size for size in outcomes if outcomes[size] == outcome)


@seeded
@given(SERIES)
def test_there_is_a_break_even_only_where_one_size_parts_the_winners(outcomes):
    text = said(outcomes)
    won = {device: [size for size in outcomes if outcomes[size] == device] for device in ("CPU", "GPU")}
    expected = [
        f"between n = {max(won[small])}, where the {small} is faster, and n = {min(won[large])}, "
        for small, large in (("CPU", "GPU"), ("GPU", "CPU"))
        if all(won.values()) and max(won[small]) < min(won[large])
    ]
    assert re.findall(r"break-even lies (.*?, and .*?, )", text) == expected
    assert ("order flips" in text) == (all(won.values()) and not expected)
    assert ("every measured size" in text) == (1 < len(outcomes) == max(map(len, won.values())))


@seeded
@given(st.floats(0.01, 100), st.floats(1, 3))
def test_no_device_wins_while_the_interval_includes_one(value, spread):
    low, high = value / spread, value * spread
    expected = "too close" if low <= 1 <= high else "GPU" if value > 1 else "CPU"
    assert winner(SpeedUp(value, low, high)) == expected


@pytest.mark.parametrize(("value", "expected"), [(1.4, "too close"), (1.6, "GPU"), (0.6, "CPU")])
def test_without_an_interval_only_a_clear_lead_wins(value, expected):
    assert winner(SpeedUp(value)) == expected


def test_each_flip_is_named():
    assert "flips 2 times in n, between 1 and 2, between 2 and 4." in said({1: "CPU", 2: "GPU", 4: "CPU"})
