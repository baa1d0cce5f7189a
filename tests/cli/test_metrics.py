"""`compare`, `bisect` and `explain` on metrics other than time, through real repos and workers."""

import json
from pathlib import Path

import pytest
from projects import benchmark

# Like a JIT, it is slow only while its cache is empty.
JIT = """
def jit(seconds):
    mark = os.path.join(os.environ["TRITON_CACHE_DIR"], "built")
    if not os.path.exists(mark):
        time.sleep(seconds)
        os.makedirs(mark)
"""
NO_TIME = "[rerun]\ntimes = 1\n[metrics]\ntime = false\n"  # A loaded machine moves it.
SELF_TIMED = '[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"\n'


def commit(project, subject, ours="pass"):
    return project.repo.commit({"bench/b.py": benchmark(head=JIT, ours=ours)}, subject)


def commit_memory(project, subject, mib):
    figures = ({"time_us": 100}, {"value": mib, "unit": "MiB"})
    lines = (json.dumps({"config": "n1", "impl": "ours", **figure}) for figure in figures)
    return project.repo.commit({"bench.sh": "\n".join(f"echo '{line}'" for line in lines)}, subject)


def compared(project, *refs, code):
    lines = json.loads(project.cli("compare", *refs, "--json", code=code).stdout)
    return next(line for line in lines if line["impl"] == "ours")


def test_a_larger_error_within_tolerance_is_a_regression_unless_the_config_allows_it(project):
    project.configure(NO_TIME)
    good, bad = commit(project, "Start"), commit(project, "Approximate", "x = x * 1.000008")
    ours = compared(project, good, bad, code=1)
    assert (ours["verdict"], ours["regressed_metrics"]) == ("regressed", ["accuracy"])
    assert ours["metrics"]["accuracy"]["a"] == 0 and "error 0.0e+00 to " in ours["why"]
    assert compared(project, bad, good, code=0)["verdict"] == "improved"
    project.configure(f"{NO_TIME}accuracy = {{amount = 1e-4}}")
    assert compared(project, good, bad, code=0)["verdict"] == "same"


def test_a_slower_compile_is_confirmed_from_empty_caches_even_when_both_sides_are_warm(project):
    project.configure(f"{NO_TIME}compile_time = {{amount = 0.7}}")
    good, bad = commit(project, "Start", "jit(0)"), commit(project, "Unroll", "jit(1.5)")
    ours = compared(project, good, bad, code=1)
    assert ours["regressed_metrics"] == ["compile_time"] and ours["metrics"]["compile_time"]["runs"] == 2
    markdown = project.cli("compare", good, bad, "--markdown", code=1).stdout
    assert "regressed (compile_time)" in markdown and "why: " in markdown


def test_a_first_call_that_was_slow_only_once_is_no_regression(project, tmp_path):
    project.configure(f"{NO_TIME}compile_time = {{amount = 0.7}}")
    mark = repr(str(tmp_path / "once"))
    once = f"if not os.path.exists({mark}): os.mkdir({mark}); time.sleep(1.5)"
    ours = compared(project, commit(project, "Start"), commit(project, "Edit", once), code=0)
    assert ours["verdict"] == "same" and ours["metrics"]["compile_time"]["b"] < 0.7


def test_bisect_follows_memory(project):
    project.configure(f"[rerun]\ntimes = 1\n{SELF_TIMED}", benchmarks="[]")
    commits = [commit_memory(project, f"Step {n}", mib) for n, mib in enumerate([100, 101, 101, 150, 150])]
    found = json.loads(project.cli("bisect", commits[0], "main", "--kernel", "gemm", "--json", code=1).stdout)
    assert (found["first_bad"], found["metric"]) == (commits[3], "memory")
    assert "peak memory 101.0 MiB to 150.0 MiB" in found["note"]


@pytest.mark.usefixtures("prefect")
def test_a_night_proves_bisects_and_tells_once_a_loss_in_memory(project, inbox):
    project.configure(f"[rerun]\ntimes = 1\n{SELF_TIMED}", benchmarks="[]")
    commit_memory(project, "Start", 100)
    project.cli("run")
    guilty = commit_memory(project, "Keep a workspace", 164)
    commit_memory(project, "Edit a comment", 164)
    project.cli("run", code=1)
    (message,) = inbox.read()
    assert guilty[:12] in message and "Peak memory 100.0 MiB to 164.0 MiB (cause: commit)" in message
    project.cli("run")
    last = project.results().iloc[-1]
    assert not inbox.read() and (last.verdict, list(last.regressed_metrics)) == ("regressed", ["memory"])
    assert last.first_bad == guilty and "memory" in project.cli("export", "--format", "csv").stdout


@pytest.mark.usefixtures("prefect")
def test_a_night_sees_the_compile_time_that_warm_caches_hide(project, inbox):
    project.configure(f"{NO_TIME}compile_time = {{amount = 0.7}}")
    commit(project, "Start", "jit(0)")
    project.cli("run")
    guilty = commit(project, "Unroll", "jit(1.5)")
    project.cli("run", "--pin", f"mine={guilty}", code=1)  # A trial fills the caches.
    inbox.read()
    project.cli("run", code=1)
    (message,) = inbox.read()
    assert guilty[:12] in message and "in 2 pairs of processes with empty caches" in message


def test_explain_compares_operators_on_a_cpu_and_writes_traces(project, tmp_path):
    project.configure(NO_TIME)
    good, bad = commit(project, "Start"), commit(project, "Copy", "x = x.clone()")
    arguments = ("--kernel", "double", "--out", tmp_path / "out")
    found = json.loads(project.cli("explain", good, bad, *arguments, "--json").stdout)
    before, after = ({each["name"] for each in found[side]["operators"]} for side in "ab")
    assert "aten::clone" in after - before and "aten::add" in before
    assert "aten::clone" in str(json.loads(Path(found["b"]["files"]["trace"]).read_text())["traceEvents"])
    assert "aten::mul" in project.cli("explain", good, *arguments, "--impl", "theirs").stdout
    assert "the modes are fwd" in project.cli("explain", good, *arguments, "--mode", "bwd", code=2).stderr
