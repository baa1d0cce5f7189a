"""Which run `--resume` takes up, and when it must refuse."""

from dataclasses import replace

import pytest
from nights import attempt, new_run

from nightbench.errors import NightbenchError, UsageError
from nightbench.history.store import Store
from nightbench.host import gpus, journal
from nightbench.host.checkout import check_out
from nightbench.host.plan import Plan
from nightbench.host.workspace import Workspace
from nightbench.records import Request

TRIAL = Request(pins=["mine=topic"])


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def killed_in_its_build(store, request):
    with journal.claim(store, request, resume=False) as intent:
        journal.pin(store, intent, {"mine": "abc"})
    return intent


def resumed(store, request=None):
    with journal.claim(store, request or Request(), resume=True) as intent:
        return intent


def test_the_latest_run_that_fits_is_resumed_as_it_was_asked_for(store):
    night, trial = killed_in_its_build(store, Request(suite="smoke")), killed_in_its_build(store, TRIAL)
    store.begin(replace(journal.new_intent(Request()), host="another"))
    store.begin(replace(journal.new_intent(Request()), shard=0))
    assert resumed(store, TRIAL) == trial and trial.run.trial
    assert resumed(store) == resumed(store, Request(suite="smoke")) == night and night.refs == {"mine": "abc"}
    assert not resumed(store, Request(suite="full")).refs


def test_a_later_night_makes_a_run_stale_and_a_mistyped_one_hides_none(store):
    night = killed_in_its_build(store, Request())
    with pytest.raises(UsageError), journal.claim(store, Request(kernels=["duble"]), resume=False) as typo:
        journal.pin(store, typo, {"mine": "def"})
        raise UsageError("no kernel is named 'duble'")
    assert resumed(store) == night
    store.finish(replace(new_run([attempt(device=night.run.device)]), started_at=typo.run.started_at), [])
    assert not resumed(store).refs


def test_a_live_run_is_not_resumed_by_someone_with_another_cache(store, tmp_path, monkeypatch):
    with journal.claim(store, Request(), resume=False) as live:
        journal.pin(store, live, {})
        monkeypatch.setenv("NIGHTBENCH_HOME", str(tmp_path / "other"))
        with pytest.raises(NightbenchError, match="still under way"):
            resumed(store)
    assert resumed(store) == live


def test_a_changed_config_is_refused_and_the_run_stays_resumable(store, project):
    project.repo.commit({"src/k.py": ""})

    def begin(**settings):
        config = project.configure(benchmarks="[]", **settings)
        workspace = Workspace(config, [check_out(config, "mine", None, [])], config.measure.method())
        with journal.claim(store, Request(), resume=True) as intent:
            journal.begin(store, intent, workspace, Plan(gpus.first_machine()))
        return intent.run.run_id

    run_id = begin()
    for change in ({"measure": "seed = 5"}, {"rest": "[rerun]\ntimes = 4"}, {"repo": 'pythonpath = "src"'}):
        with pytest.raises(UsageError, match="cannot be resumed"):
            begin(**change)
    assert begin(measure="timeout_s = 900", rest='[publish]\nbranch = "other"') == run_id
