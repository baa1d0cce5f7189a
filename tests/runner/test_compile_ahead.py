"""Compiling ahead, with a JIT of the test's own that caches in files and logs what it does."""

import logging

import pytest
from projects import alive, benchmark

from nightbench.repos.checkout import check_out
from nightbench.runner.compile_ahead import compile_ahead
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.plan import Selection, make_plan
from nightbench.runner.supervise import measure_rows
from nightbench.runner.workspace import Workspace

JIT = """
from pathlib import Path
def jit(name, first=lambda: None):
    binary = Path(os.environ["TRITON_CACHE_DIR"], name)
    if not binary.exists():
        first()
        binary.parent.mkdir(parents=True, exist_ok=True)
        binary.write_text(str(os.getpid()))
def tune():
    try:
        with torch.autograd.profiler.profile():
            pass
    except Exception:
        pass
"""
AUTOTUNED = """
import torch, triton, triton.language as tl
from nightbench import Benchmark, grid

bench = Benchmark("autotuned", grid(n=[4096 << step for step in range(4)]), modes=("fwd", "bwd"))
bench.inputs(lambda n, device: (torch.randn(64, n, device=device),))

@triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 512, 1024)], ["n"], cache_results=True)
@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, 2 * tl.load(x + places))

@bench.candidate("ours")
def ours(x):
    double[lambda meta: (x.numel() // meta["BLOCK"],)](x, torch.empty_like(x), x.numel())
    return x.sin()

bench.baseline("compiled")(torch.compile(lambda x: x.sin(), dynamic=False))
"""


def pinned(project, file):
    project.repo.commit({"bench/b.py": file})
    config = project.configure(measure="compile_jobs = 2")
    return Workspace(config, [check_out(config, "mine", None, [])], config.measure.method())


@pytest.mark.fresh
def test_other_processes_compile_first_and_neither_a_crash_nor_a_tuner_leaves_a_mark(project, caplog):
    ours = "if n == 3: os.abort()\njit(f'ours{n}')"
    file = benchmark(configs="grid(n=range(8))", head=JIT, ours=ours, theirs="jit(f'tuned{n}', tune)")
    workspace = pinned(project, file)
    cache = workspace.jit_folder / "triton_cache_dir"
    with LeasedDevices(workspace) as devices:
        (kernel,) = make_plan(devices.held[0], Selection(), measuring=True).kernels
        compile_ahead(devices, [kernel])
        compiled = {binary.name: binary.read_text() for binary in cache.iterdir()}
        assert set(compiled) == {f"ours{n}" for n in range(8) if n != 3}
        assert not any(map(alive, compiled.values()))

        statuses = [
            [line.status for line in row[-1].measurements] for row in measure_rows(devices.held[0], kernel)
        ]
        assert statuses == [["error" if n == 3 else "ok", "ok"] for n in range(8)]
        assert {name: (cache / name).read_text() for name in compiled} == compiled
        assert len(list(cache.glob("tuned*"))) == 8

        with caplog.at_level(logging.INFO, "nightbench"):
            caplog.clear()
            compile_ahead(devices, [kernel])
        assert not caplog.records


@pytest.mark.gpu
def test_triton_and_inductor_compile_every_config_but_choose_none(project):
    workspace = pinned(project, AUTOTUNED)

    def count(pattern):
        return len(list(workspace.jit_folder.rglob(pattern)))

    with LeasedDevices(workspace) as devices:
        (kernel,) = make_plan(devices.held[0], Selection(), measuring=False).kernels
        compile_ahead(devices, [kernel])
        binaries = count("*.cubin")
        assert (count("double.cubin"), count("*.autotune.json"), count("*.best_config")) == (3, 0, 0)
        first_row = next(measure_rows(devices.held[0], kernel))
    assert {line.status for line in first_row[-1].measurements} == {"ok"}
    assert (count("*.cubin"), count("*.autotune.json")) == (binaries, 1)
