"""Workers that start ahead of need: which are taken, and what they have imported by then."""

import contextlib
import importlib
import os
import sys
from dataclasses import replace

import pytest
from fakes import Card, install_nvml
from projects import benchmark

from nightbench.devices import cores, leases
from nightbench.records import Request
from nightbench.repos.checkout import check_out
from nightbench.runner import leased, preloads
from nightbench.runner.head_start import HeadStart
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.plan import Selection, make_plan
from nightbench.runner.supervise import measure_rows
from nightbench.runner.workspace import Workspace
from nightbench.worker import compilers

INDUCTOR = "torch._inductor.compile_fx"


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The workers, which are only stand-ins, of a host with one card and eight cores."""
    workers = []

    class Worker:
        def __init__(self, *_, preload, **__):
            self.preloaded, self.state = preload, "importing"
            workers.append(self)

        def wait_for_imports(self):
            self.state = "waiting"

        def opened(self):
            assert all(worker.state != "importing" for worker in workers)
            return self

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.state = "closed"

        close = __exit__

    install_nvml(monkeypatch, [Card("GPU-a")])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(leases, "LEASE_FOLDER", tmp_path)
    monkeypatch.setattr(cores, "cores_of", lambda _: list(range(8)))
    monkeypatch.setattr(leased, "Worker", Worker)
    return workers


@contextlib.contextmanager
def begun(config, **request):
    with contextlib.closing(HeadStart()) as head_start:
        head_start.begin(config, Request(**request))
        yield head_start


def pinned(project, **files):
    project.repo.commit({f"bench/{name}.py": text for name, text in files.items()})
    config = project.configure()
    return Workspace(config, [check_out(config, "mine", None, [])], config.measure.method())


def test_the_flow_takes_the_workers_only_at_the_same_commits_and_settings(project, started):
    workspace = pinned(project, a="")
    with begun(workspace.config) as head_start:
        head_start.give_up_unless_at({"mine": workspace.trees[0].source.sha})
        with head_start.devices_for(workspace) as devices:
            assert devices.held[0].worker(workspace.trees[0].root) in started[:2] and len(started) == 2
    with begun(workspace.config) as head_start:
        assert not leases.one_is_free()
        head_start.give_up_unless_at({"mine": "another"})
        assert leases.one_is_free()
    other = replace(workspace, method=replace(workspace.method, repeat=9))
    with begun(workspace.config) as head_start, head_start.devices_for(other) as devices:
        assert devices.workspace == other and [worker.state for worker in started] == ["closed"] * 6


def test_there_is_no_head_start_on_a_held_card_a_bad_pin_or_a_new_commit(project, started):
    config = pinned(project, a="").config
    with leases.lease(0), begun(config):
        pass
    with begun(config, pins=["mine=mian"]):
        pass
    project.repo.commit({})
    with begun(config):
        assert not started


def test_a_benchmark_never_gets_a_compiler_that_it_did_not_import(project, started):
    workspace = pinned(project, a="", b="", c="")
    root, (plain, jit, compiled) = workspace.trees[0].root, workspace.trees[0].benchmarks
    preloads.remember(workspace, jit, ["triton"])
    preloads.remember(workspace, compiled, ["triton", INDUCTOR])
    with LeasedDevices(workspace) as devices:
        devices.held[0].expected = [jit, compiled, plain]
        given = [devices.held[0].worker(root, file).preloaded for file in (jit, plain, plain, compiled)]
    assert given == [{"triton"}, set(), set(), {"triton", INDUCTOR}]
    assert not preloads.recall(pinned(project, d=""), jit)


def test_a_compiler_is_not_preloaded_for_code_that_sets_it_up_or_brings_its_own(monkeypatch):
    importlib.import_module("triton")
    monkeypatch.setattr(os, "environ", dict(os.environ))
    usage = compilers.Usage()
    os.environ.update(TRITON_PTXAS_PATH="ptxas", CUDA_MODULE_LOADING="set by torch")
    assert "triton" in usage.preloadable()
    os.environ["TORCHINDUCTOR_MAX_AUTOTUNE"] = "1"
    assert not usage.preloadable()
    usage = compilers.Usage()
    with usage.loading():
        os.environ["ENABLE_PERSISTENT_TMA_MATMUL"] = "1"
    assert not usage.preloadable()
    monkeypatch.setattr(sys.modules["triton"], "__file__", "/vendored/triton/__init__.py")
    assert "triton" not in compilers.Usage().preloadable()


def test_the_next_worker_has_imported_what_the_last_one_did(project):
    head = "early = 'triton' in sys.modules; import triton"
    with LeasedDevices(pinned(project, b=benchmark(head=head, ours="print(early)"))) as devices:
        (kernel,) = make_plan(devices.held[0], Selection(), measuring=True).kernels
        rows = [list(measure_rows(devices.held[0], kernel)) for _ in range(2)]
    assert [row[0][-1].measurements[0].log.split()[-1] for row in rows] == ["False", "True"]


def test_a_preloaded_inductor_starts_no_pool_beside_the_first_row(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(compilers, "_KEYS", {"os": (), "sys": ()})  # which are quicker to import
    monkeypatch.setattr(compilers, "_INDUCTOR", "sys")
    monkeypatch.setattr(compilers.torch.cuda, "is_initialized", lambda: False)
    compilers.preload(["os"])
    assert not os.environ
    compilers.preload(["sys"])
    assert os.environ == {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


def test_triton_keeps_its_own_assembler_unless_the_user_chose_one(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    compilers.keep_one_assembler((10, 0))
    assert not os.environ
    compilers.keep_one_assembler((9, 0))
    assert os.environ["TRITON_PTXAS_PATH"].endswith("triton/backends/nvidia/bin/ptxas")
    os.environ["TRITON_PTXAS_PATH"] = "mine"
    compilers.keep_one_assembler((9, 0))
    assert os.environ["TRITON_PTXAS_PATH"] == "mine"
