"""Which run `--resume` takes up, and when it must refuse."""

from dataclasses import replace

import pytest
from nights import attempt, new_run

from nightbench.devices import gpus
from nightbench.errors import NightbenchError, UsageError
from nightbench.records import Request
from nightbench.repos.checkout import check_out
from nightbench.runner import manifests
from nightbench.runner.plan import Plan
from nightbench.runner.workspace import Workspace
from nightbench.store.store import Store

TRIAL = Request(pins=["mine=topic"])


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def killed_in_its_build(store, request):
    with manifests.claim(store, request, resume=False) as manifest:
        manifests.record_pins(store, manifest, {"mine": "abc"})
    return store.manifests(manifest.run.run_id)[-1]


def resumed(store, request=None):
    with manifests.claim(store, request or Request(), resume=True) as manifest:
        return manifest


def test_the_latest_run_that_fits_is_resumed_as_it_was_asked_for(store):
    night, trial = killed_in_its_build(store, Request(suite="smoke")), killed_in_its_build(store, TRIAL)
    store.begin(replace(manifests.new_manifest(Request()), host="another"))
    store.begin(replace(manifests.new_manifest(Request()), shard=0))
    assert resumed(store, TRIAL) == trial and trial.run.trial
    assert resumed(store) == resumed(store, Request(suite="smoke")) == night and night.refs == {"mine": "abc"}
    assert not resumed(store, Request(suite="full")).refs


def test_a_later_night_makes_a_run_stale_and_a_mistyped_one_hides_none(store):
    night = killed_in_its_build(store, Request())
    with pytest.raises(UsageError), manifests.claim(store, Request(kernels=["duble"]), resume=False) as typo:
        manifests.record_pins(store, typo, {"mine": "def"})
        raise UsageError("no kernel is named 'duble'")
    assert resumed(store) == night
    store.finish(replace(new_run([attempt(device=night.run.device)]), started_at=typo.run.started_at), [])
    assert not resumed(store).refs


def test_a_backfill_makes_no_run_stale(store):
    earlier = new_run([attempt(device=gpus.first_machine().device)])
    store.finish(replace(earlier, sequence=1), [])
    night = killed_in_its_build(store, Request())
    store.finish(replace(earlier, run_id="backfilled", backfilled_at=night.run.started_at), [])
    assert resumed(store) == night


def test_a_live_run_is_not_resumed_by_someone_with_another_cache(store, tmp_path, monkeypatch):
    with manifests.claim(store, Request(), resume=False) as live:
        manifests.record_pins(store, live, {})
        monkeypatch.setenv("NIGHTBENCH_HOME", str(tmp_path / "other"))
        with pytest.raises(NightbenchError, match="still under way"):
            resumed(store)
    assert resumed(store).run.run_id == live.run.run_id


def test_a_changed_config_is_refused_and_the_run_stays_resumable(store, project):
    project.repo.commit({"src/k.py": ""})

    def begin(**settings):
        config = project.configure(benchmarks="[]", **settings)
        workspace = Workspace(config, [check_out(config, "mine", None, [])], config.measure.method())
        with manifests.claim(store, Request(), resume=True) as manifest:
            manifests.begin(store, manifest, workspace, Plan(gpus.first_machine()))
        return manifest.run.run_id

    run_id = begin()
    for change in ({"measure": "seed = 5"}, {"rest": "[rerun]\ntimes = 4"}, {"repo": 'pythonpath = "src"'}):
        with pytest.raises(UsageError, match="cannot be resumed"):
            begin(**change)
    assert begin(measure="timeout_s = 900", rest='[publish]\nbranch = "other"') == run_id
