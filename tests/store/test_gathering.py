"""Putting a fleet's shards together, from what its hosts left in a store."""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nights import attempt, new_run, store_night

from nightbench.errors import NightbenchError, UsageError
from nightbench.records import Request, RunManifest, Source
from nightbench.store.gathering import Shard, gathered, slice_of
from nightbench.store.store import Store

NOW = datetime(2026, 6, 1, tzinfo=UTC)
PLANNED = [attempt(f"n{n}", times={"theirs": [], "ours": []}) for n in range(1, 5)]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def host(store, index, measured, *, failure=None, group="h100", planned=PLANNED, **run_fields):
    """A shard that began, and stored an attempt at each of the configs in `measured`."""
    run = replace(new_run(PLANNED), run_id=group, **run_fields)
    store.begin(RunManifest(run=run, request=Request(), host=f"node{index}", shard=index, planned=planned))
    for config in measured.split():
        store.add_attempts(group, [attempt(config, run_id=group, device=run.device)])
    return Shard(f"{group}-{index}", group, index, uuid4(), failure)


def absent(index, group="h100", failure="had no worker"):
    return Shard(f"{group}-{index}", group, index, uuid4(), failure)


def statuses(attempts):
    return {each.config: each.measurements[-1].status for each in attempts}


@given(st.integers(0, 40), st.integers(1, 9))
def test_every_row_goes_to_one_shard_and_the_shares_are_even(rows, count):
    shares = [slice_of(range(rows), index, count) for index in range(count)]
    assert [row for share in shares for row in share] == list(range(rows))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_shards_become_one_run(store):
    ((run, attempts),) = gathered(store, [host(store, 0, "n1 n2"), host(store, 1, "n3 n4")], NOW)
    assert (run.problems, run.queues, run.started_at) == ([], ["h100-0", "h100-1"], NOW)
    assert statuses(attempts) == dict.fromkeys(["n1", "n2", "n3", "n4"], "ok")


def test_a_dead_host_keeps_its_finished_rows_and_is_named_for_the_rest(store):
    ((run, attempts),) = gathered(store, [absent(0), host(store, 1, "n3", failure="died")], NOW)
    assert run.problems == ["queue h100-0 had no worker", "host node1 of queue h100-1 died"]
    assert statuses(attempts) == {"n1": "error", "n2": "error", "n3": "ok", "n4": "error"}
    assert attempts[-1].measurements[-1].reason == run.problems[1]


@pytest.mark.parametrize(
    ("unlike", "named"),
    [
        ({"device": "NVIDIA A100"}, "another GPU model"),
        ({"sources": [Source(name="mine", sha="other")]}, "other code"),
        ({"planned": PLANNED[1:]}, "other rows"),
    ],
)
def test_the_rows_of_an_unlike_host_are_left_out(store, unlike, named):
    ((run, attempts),) = gathered(store, [host(store, 0, "n1 n2"), host(store, 1, "n3 n4", **unlike)], NOW)
    assert named in run.problems[0] and {each.device for each in attempts} == {"NVIDIA H100"}
    assert statuses(attempts) == {"n1": "ok", "n2": "ok", "n3": "error", "n4": "error"}


def test_a_host_that_claims_success_without_its_rows_is_a_problem(store):
    ((run, _),) = gathered(store, [host(store, 0, "n1"), absent(1, failure=None)], NOW)
    assert "without storing all of its rows" in run.problems[0] and "same store.path?" in run.problems[1]


def test_a_model_with_no_host_is_named_on_the_others_page_and_on_its_own_if_it_has_one(store):
    shards = [host(store, 0, "n1 n2 n3 n4"), absent(0, "a100")]
    assert [run.problems for run, _ in gathered(store, shards, NOW)] == [["queue a100-0 had no worker"]]
    store_night(store, [attempt(device="NVIDIA A100")], queues=["a100-0"])
    _, (run, attempts) = gathered(store, shards, NOW)
    assert (run.device, run.problems, attempts) == ("NVIDIA A100", ["queue a100-0 had no worker"], [])


def test_a_first_night_with_no_host_at_all_is_an_error(store):
    with pytest.raises(NightbenchError, match="no host measured anything:\nqueue h100-0 had no worker"):
        gathered(store, [absent(0)], NOW)


def test_a_request_that_the_hosts_refuse_is_no_failed_night(store):
    store_night(store, [attempt()], queues=["h100-0", "h100-1"])
    with pytest.raises(UsageError, match="no kernel is named"):
        gathered(store, [replace(absent(0, failure="no kernel is named 'x'"), refused=True), absent(1)], NOW)
