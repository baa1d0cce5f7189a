"""Several cards in one host."""

import json
import os
import signal
import threading
from types import SimpleNamespace

import pytest
from fakes import Card, install_nvml, run_workers_on_the_cpu
from projects import alive, benchmark, eventually

from nightbench.config import Schedule
from nightbench.errors import NightbenchError
from nightbench.history import night
from nightbench.history.store import Store
from nightbench.host import gpus, journal
from nightbench.host.plan import Selection, make_plan
from nightbench.host.station import Stations
from nightbench.host.supervise import measure_rows
from nightbench.host.workspace import Workspace, working_trees
from nightbench.records import Machine, Request
from nightbench.report.pages import latest_pages


@pytest.fixture
def cards(monkeypatch, tmp_path):
    cards = [Card("GPU-a"), Card("GPU-b")]
    install_nvml(monkeypatch, cards)
    run_workers_on_the_cpu(monkeypatch)
    monkeypatch.setattr(gpus, "LEASE_FOLDER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if gpus.cores_of(Machine(device="", device_uuid="GPU-a")) == gpus.cores_of(Machine(device="")):
        pytest.skip("needs two physical cores")
    return cards


def workspace_of(project, **settings):
    config = project.configure(**settings)
    return Workspace(config, working_trees(config), config.measure.method())


def test_kernels_run_side_by_side_each_on_one_card_and_its_cores_and_outlast_a_killed_worker(
    cards, project, tmp_path
):
    where = "print([os.getpid(), sorted(os.sched_getaffinity(0))])"
    # Neither can finish alone.
    meet = f"open('{tmp_path}/{{}}', 'w')\nwhile not os.path.exists('{tmp_path}/{{}}'): time.sleep(0.01)\n"
    die_once = (
        f"if not os.path.exists('{tmp_path}/died'): open('{tmp_path}/died', 'w'); os.kill(os.getpid(), 9)\n"
    )
    project.repo.commit(
        {
            "bench/a.py": benchmark("a", ours=meet.format("a", "b") + where, theirs=where),
            "bench/b.py": benchmark("b", ours=meet.format("b", "a") + die_once + where, theirs=where),
        }
    )
    attempts = []
    with Stations(workspace_of(project, measure="timeout_s = 60")) as stations:
        kernels = make_plan(stations.held[0], Selection(), measuring=True).kernels
        stations.grow_to(5)
        stations.side_by_side(
            kernels, lambda station, kernel: attempts.extend(row[-1] for row in measure_rows(station, kernel))
        )
    cores = {}
    for attempt in attempts:
        assert [line.status for line in attempt.measurements] == ["ok", "ok"]
        (place,) = {text for line in attempt.measurements for text in line.log.splitlines()}
        cores[attempt.device_uuid] = set(json.loads(place)[1])
    assert cores.keys() == {"GPU-a", "GPU-b"} and cores["GPU-a"].isdisjoint(cores["GPU-b"])


def test_no_card_is_added_that_is_busy_leased_or_would_have_to_share_cores(cards, project):
    def held():
        with Stations(workspace_of(project, benchmarks="[]")) as stations:
            stations.grow_to(2)
            return [station.machine.device_uuid for station in stations.held]

    with gpus.lease(0):
        assert held() == ["GPU-b"]
    cards[0].pids = [5]
    assert held() == ["GPU-b"]
    cards += [Card(f"GPU-{index}") for index in range(os.cpu_count())]
    assert held() == ["GPU-b"]


@pytest.mark.parametrize("cause", [NightbenchError, KeyboardInterrupt])
def test_one_stations_failure_or_a_signal_stops_the_others_and_frees_the_cards(cards, project, cause):
    python, pid, begun = project.folder / "python", project.folder / "python.pid", []
    python.write_text('#!/bin/sh\necho $$ > "$0.pid"; exec sleep 600')
    python.chmod(0o755)

    def work(station, job):
        begun.append(job.name)
        if job.name == "hangs":
            station.worker(project.repo.path)
        eventually(lambda: pid.exists() and pid.read_text())
        if cause is NightbenchError:
            raise NightbenchError("the disk is full")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        station.stop.wait(60)

    workspace = workspace_of(project, benchmarks="[]", measure='python = "./python"')
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(cause, match=r"disk is full|^$"), Stations(workspace) as stations:
            stations.grow_to(2)
            stations.side_by_side(
                [SimpleNamespace(name=name, file=None) for name in ("hangs", "fails", "waits")], work
            )
    finally:
        signal.signal(signal.SIGINT, handler)
    assert sorted(begun) == ["fails", "hangs"] and not alive(pid.read_text().strip())
    with gpus.lease(0), gpus.lease(0):
        pass


def test_a_night_that_never_got_a_card_is_not_shown_as_measured_on_the_cpu(cards, tmp_path):
    store, run = Store(tmp_path / "results"), journal.new_intent(Request()).run
    run.problems = ["the build failed"]
    night.finish(store, run, [], Schedule())
    page = latest_pages(store)["nvidia-h100.md"]
    assert "the build failed" in page and "No GPU was used" not in page
