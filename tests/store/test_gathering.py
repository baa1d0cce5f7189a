"""Putting a fleet's shards together, from what its hosts left in a store."""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nights import attempt, new_run, store_night, thrice

from nightbench import __version__
from nightbench.analysis import decisions
from nightbench.analysis.night import exit_code, judge_stored
from nightbench.config.tables import Schedule
from nightbench.errors import NightbenchError, UsageError
from nightbench.records import Ceiling, Request, RunManifest, Source
from nightbench.store.gathering import Shard, gathered, slice_of
from nightbench.store.store import Store

NOW = datetime(2026, 6, 1, tzinfo=UTC)
PLANNED = [attempt(f"n{n}", times={"theirs": [], "ours": []}) for n in range(1, 5)]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def host(store, index, measured, *, failure=None, group="h100", planned=PLANNED, **run_fields):
    """A shard that began, and stored an attempt at each of the configs in `measured`."""
    run = replace(new_run(PLANNED, version=__version__), run_id=group, **run_fields)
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


@pytest.mark.parametrize("old", [0, 1])
def test_a_host_on_another_release_is_named_wherever_it_stands(store, old):
    versions = ["0.1.0" if index == old else __version__ for index in range(2)]
    shards = [host(store, 0, "n1 n2", version=versions[0]), host(store, 1, "n3 n4", version=versions[1])]
    ((run, attempts),) = gathered(store, shards, NOW)
    (problem,) = run.problems
    assert f"h100-{old} has nightbench 0.1.0 where the fleet has {__version__}" in problem
    assert run.version == __version__ and list(statuses(attempts).values()).count("error") == 2


def test_a_model_in_two_lists_gives_one_run_that_says_so(store):
    shards = [host(store, 0, "n1 n2 n3 n4", group=name) for name in ("first", "second")]
    ((run, _),) = gathered(store, shards, NOW)
    assert run.run_id == "first" and "second-0 has the same GPU model as queue first-0" in run.problems[0]


def fleet_night(store, *hosts):
    """Each host has three rows, and is given as (its slowness, our time or status), or None if it is dead."""
    day = len(store.finished_run_ids())
    planned = [attempt(f"n{n}", times={"theirs": [], "ours": []}) for n in range(3 * len(hosts))]
    run = new_run(planned, day, version=__version__)
    shards = [Shard(f"q{index}", run.run_id, index, uuid4()) for index in range(len(hosts))]
    for shard, (slowness, ours) in ((shard, host) for shard, host in zip(shards, hosts, strict=True) if host):
        own = replace(run, ceilings=[Ceiling(name="memory", measured=3e12 / slowness)])
        store.begin(RunManifest(run=own, request=Request(), host="", shard=shard.index, planned=planned))
        fields = {"run_id": run.run_id, "device_uuid": f"GPU-{shard.index}"}
        for row in slice_of(planned, shard.index, len(hosts)):
            times = {"theirs": 120 * slowness, "ours": ours}
            store.add_attempts(run.run_id, thrice(config=row.config, times=times, **fields))
    ((run, attempts),) = gathered(store, shards, run.started_at)
    run = judge_stored(store, run, attempts).finish(store, Schedule())
    return run, [result for result in store.results(run.run_id) if result.impl == "ours"]


@pytest.mark.parametrize("slow", [0, 2])
def test_one_slow_host_is_the_machines_move_and_excuses_no_other(store, slow):
    usual = (1, 100)
    for _ in range(3):
        fleet_night(store, usual, usual, usual)
    hosts = [usual, (1, 130), usual]
    hosts[slow] = (1.3, 130)
    expected = ["same", "unsure", "same"]
    expected[slow] = "machine_moved"
    assert [result.verdict for result in fleet_night(store, *hosts)[1][::3]] == expected


def test_an_accepted_failure_outlasts_a_night_without_its_host(store):
    hosts = (1, "wrong"), (1, 100)
    decisions.accept(store, fleet_night(store, *hosts)[0], "we know", lambda row: True)
    nights = [fleet_night(store, *each) for each in (hosts, (None, hosts[1]), hosts)]
    assert [exit_code(*night) for night in nights] == [0, 3, 0]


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
