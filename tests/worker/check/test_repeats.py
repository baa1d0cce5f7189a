"""Checks between batches, as on a GPU, where several copies of the inputs each keep their last result."""

import itertools

import pytest
import torch
from measuring import lines
from zoo import pair

from nightbench.worker import attempt
from nightbench.worker.check.repeats import Repeats
from nightbench.worker.timing.harness import Harness


@pytest.fixture(autouse=True)
def between_batches(monkeypatch):
    monkeypatch.setattr(Harness, "checks_each_call", False)
    monkeypatch.setattr(attempt, "copies_for", lambda *_: 4)


def test_no_check_comes_between_two_timed_calls(monkeypatch):
    events, compare = [], Repeats.compare
    monkeypatch.setattr(Repeats, "compare", lambda *given: events.append("check") or compare(*given))
    bench = pair(lambda x: events.append("call") or x + x)
    assert lines(bench, repeat=40, warmup=0)["ours"].status == "ok"
    assert events.index("check") > 40 and events.count("check") > 50


def test_a_wrong_result_that_is_not_the_latest_is_found():
    calls = itertools.count(1)
    # Calls 6 to 13 are the timed ones, two on each copy. Ours has the last word on the first and the third.
    found = lines(pair(lambda x: x * (3 if next(calls) == 7 else 2)), repeat=8, warmup=0)
    assert "after repeated calls, in check 1" in found["ours"].reason and found["torch"].status == "ok"


def test_a_result_in_memory_that_later_calls_reuse_is_not_held_against_it():
    arena, turn = torch.empty(2, 64, 256), itertools.cycle([0, 0, 1, 1, 1])

    def ours(x):
        return torch.mul(x, 2, out=arena.zero_()[next(turn)])

    assert lines(pair(ours), repeat=16, warmup=0)["ours"].status == "ok"


def test_inputs_that_a_candidate_damages_are_not_held_against_the_baseline():
    calls = itertools.count(1)
    found = lines(pair(lambda x: (x * 2, next(calls) == 9 and x.zero_())[0]), repeat=16, warmup=0)
    assert "changed input 0" in found["ours"].reason and found["torch"].status == "ok"
