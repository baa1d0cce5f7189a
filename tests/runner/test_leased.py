"""Several cards in one host."""

import json
import os
import signal
import threading

import pytest
from fakes import Card, install_nvml, run_workers_on_the_cpu
from projects import alive, benchmark, eventually

from nightbench.analysis import night
from nightbench.config.tables import Schedule
from nightbench.devices import cores, leases
from nightbench.errors import NightbenchError
from nightbench.records import Machine, Request
from nightbench.report.pages import latest_pages
from nightbench.runner import leased, manifests
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.plan import Selection, make_plan
from nightbench.runner.supervise import measure_rows
from nightbench.runner.workspace import Workspace, working_trees
from nightbench.store.store import Store


@pytest.fixture
def cards(monkeypatch, tmp_path):
    cards = [Card("GPU-a"), Card("GPU-b")]
    install_nvml(monkeypatch, cards)
    run_workers_on_the_cpu(monkeypatch)
    monkeypatch.setattr(leases, "LEASE_FOLDER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if cores.cores_of(Machine(device="", device_uuid="GPU-a")) == cores.cores_of(Machine(device="")):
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
    with LeasedDevices(workspace_of(project, measure="timeout_s = 60")) as devices:
        kernels = make_plan(devices.held[0], Selection(), measuring=True).kernels
        devices.grow_to(5)
        devices.distribute(
            kernels, lambda device, kernel: attempts.extend(row[-1] for row in measure_rows(device, kernel))
        )
    cores = {}
    for attempt in attempts:
        assert [line.status for line in attempt.measurements] == ["ok", "ok"]
        (place,) = {text for line in attempt.measurements for text in line.log.splitlines()}
        cores[attempt.device_uuid] = set(json.loads(place)[1])
    assert cores.keys() == {"GPU-a", "GPU-b"} and cores["GPU-a"].isdisjoint(cores["GPU-b"])


def test_no_card_is_added_that_is_busy_leased_or_would_have_to_share_cores(cards, project):
    def held():
        with LeasedDevices(workspace_of(project, benchmarks="[]")) as devices:
            devices.grow_to(2)
            return [device.machine.device_uuid for device in devices.held]

    with leases.lease(0):
        assert held() == ["GPU-b"]
    cards[0].pids = [5]
    assert held() == ["GPU-b"]
    cards += [Card(f"GPU-{index}") for index in range(os.cpu_count())]
    assert held() == ["GPU-b"]


@pytest.mark.parametrize("cause", [NightbenchError, KeyboardInterrupt])
def test_one_devices_failure_or_a_signal_stops_the_others_and_frees_the_cards(cards, project, cause):
    python, pid, begun = project.folder / "python", project.folder / "python.pid", []
    python.write_text('#!/bin/sh\necho $$ > "$0.pid"; exec sleep 600')
    python.chmod(0o755)

    def work(device, job):
        begun.append(job)
        if job == "hangs":
            device.worker(project.repo.path)
        eventually(lambda: pid.exists() and pid.read_text())
        if cause is NightbenchError:
            raise NightbenchError("the disk is full")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        device.stop.wait(60)

    workspace = workspace_of(project, benchmarks="[]", measure='python = "./python"')
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(cause, match=r"disk is full|^$"), LeasedDevices(workspace) as devices:
            devices.grow_to(2)
            devices.distribute(["hangs", "fails", "waits"], work)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert sorted(begun) == ["fails", "hangs"] and not alive(pid.read_text().strip())
    with leases.lease(0), leases.lease(0):
        pass


def test_a_night_that_never_got_a_card_is_not_shown_as_measured_on_the_cpu(cards, tmp_path):
    store, run = Store(tmp_path / "results"), manifests.new_manifest(Request()).run
    run.problems = ["the build failed"]
    night.judge_stored(store, run, []).finish(store, Schedule())
    page = latest_pages(store)["nvidia-h100.md"]
    assert "the build failed" in page and "No GPU was used" not in page


def test_the_expected_workers_start_together_and_none_is_used_while_another_imports(
    cards, project, monkeypatch
):
    importing = []

    class Watched(leased.Worker):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            importing.append(True)
            self.index = len(importing) - 1

        def wait_for_imports(self):
            super().wait_for_imports()
            importing[self.index] = False

    monkeypatch.setattr(leased, "Worker", Watched)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a")
    with LeasedDevices(workspace_of(project, benchmarks="[]")) as devices:
        (device,) = devices.held
        device.cores, device.expected = sorted(os.sched_getaffinity(0)), 2
        for _ in range(2):
            device.worker(project.repo.path).close()
            assert importing == [False, False]
