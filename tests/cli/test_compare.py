"""`compare` and `bisect`, with real workers. Each costs seconds, so a test holds several cases."""

import json
import sys

import httpx
from projects import benchmark, cli

ONE_RERUN = "[rerun]\ntimes = 1"


def test_the_working_tree_is_compared_in_turns_and_left_as_it_is(project, tmp_path):
    calls = tmp_path / "calls"

    def files(side, configs, ours):
        note = f"if n == 1: print('{side}', os.getpid(), file=open('{calls}', 'a'))"
        text = benchmark(configs=configs, head="import helper", ours=f"{note}\n{ours}")
        return {"bench/b.py": text, "helper.py": ""}

    a = files("A", "[{'n': 1}, {'n': 2}, {'n': 3, 'tile': 8}, {'n': 4}]", "time.sleep(0.002)")
    b = files("B", "grid(n=[1, 2, 3, 5])", "time.sleep(0.06 * (n == 1)); x = x + (n == 2)")
    project.repo.commit(a, "Tune <script>|`x`")
    project.repo.write(b)
    project.configure(ONE_RERUN)
    status = project.repo.git("status", "--porcelain", "--ignored")

    done = project.cli("compare", "main", "--markdown", code=1)

    rows = [line.split(" | ") for line in done.stdout.splitlines() if "| `ours` |" in line]
    assert {row[1]: row[-1].removesuffix(" |") for row in rows} == {
        "`n1`": "regressed",
        "`n2`": "wrong",
        "`n3`": "not_comparable",
        "`n4`": "removed",
        "`n5`": "new",
    }
    turns = list(dict.fromkeys(calls.read_text().splitlines()))
    assert [turn[0] for turn in turns] == list("ABAB")  # two pairs of processes
    assert f"{turns[1]}\n{turns[0]}\n" in calls.read_text()  # A again, after B
    assert '"Tune <script>|`x`", dirty (uncommitted changes)``' in done.stdout
    assert str(tmp_path) not in done.stdout and "not measured" not in done.stderr
    assert project.repo.git("status", "--porcelain", "--ignored") == status
    assert not (project.folder / "results").exists()


def test_bisect_passes_a_commit_that_does_not_load_and_names_the_slow_one(project):
    def version(seconds):
        return {"bench/b.py": benchmark(ours=f"time.sleep({seconds})")}

    good = project.repo.commit(version(0.002))
    project.repo.commit({"bench/b.py": "1 / 0"})
    project.repo.commit(version(0.002))
    slow = project.repo.commit(version(0.06), "Slow down")
    project.configure(ONE_RERUN)

    found = json.loads(project.cli("bisect", good, "main", "--kernel", "double", "--json", code=1).stdout)

    assert (found["first_bad"], found["subject"]) == (slow, "Slow down")
    assert [step["verdict"] for step in found["steps"]] == ["skipped", "good"]
    assert found["followed"]["speedup"] < 0.5


def test_the_flow_fails_with_its_page_as_an_artifact_when_a_side_does_not_load(project, prefect):
    project.repo.commit({"bench/b.py": benchmark()})
    project.repo.commit({"bench/b.py": "1 / 0"})
    script = """
from nightbench.flows.bisect import bisect
from nightbench.flows.compare import compare
for state in compare("main~1", "main", return_state=True), bisect("main", "-x", "k", return_state=True):
    print(state.type.value, state.message)
"""
    command = [sys.executable, "-c", f"import logging; logging.disable()\n{script}"]
    incomplete, refused = cli(project.folder, program=command).stdout.splitlines()
    assert incomplete.startswith("FAILED") and "1 failed. A benchmark file did not load" in incomplete
    assert refused.startswith("FAILED") and "'-x' is refused" in refused
    artifact = httpx.get(f"{prefect}/artifacts/compare/latest", trust_env=False).json()
    assert "ZeroDivisionError" in artifact["data"]
