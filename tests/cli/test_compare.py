"""`compare` and `bisect`, with real workers."""

import json
import re
import sys
from types import SimpleNamespace

import httpx
import pytest
from projects import benchmark, cli, eventually

from nightbench.compare import side_by_side
from nightbench.compare.compare import compare
from nightbench.runner.plan import Selection

ONE_RERUN = "[rerun]\ntimes = 1"
SELF_TIMED = f'{ONE_RERUN}\n[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"'


@pytest.fixture(scope="class")
def compared(shared):
    """A commit, A, compared with a working tree, B, in which each row has changed in another way."""
    project, calls = shared.project, shared.folder / "calls"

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
    return SimpleNamespace(**vars(shared), done=done, calls=calls.read_text(), status_before=status)


class TestComparingTheWorkingTree:
    def test_each_row_gets_its_verdict(self, compared):
        rows = [line.split(" | ") for line in compared.done.stdout.splitlines() if "| `ours` |" in line]
        assert {row[1]: row[-1].removesuffix(" |") for row in rows} == {
            "`n1`": "regressed",
            "`n2`": "wrong",
            "`n3`": "not_comparable",
            "`n4`": "removed",
            "`n5`": "new",
        }

    def test_the_sides_are_measured_in_turns(self, compared):
        turns = list(dict.fromkeys(compared.calls.splitlines()))
        assert [turn[0] for turn in turns] == list("AB" * max(2, len(turns) // 2))  # pairs of processes
        assert f"{turns[1]}\n{turns[0]}\n" in compared.calls  # A again, after B

    def test_progress_says_what_a_rerun_is_for(self, compared):
        assert re.search(
            r"rerun 1: double; \d open, the lowest being n1 fwd ours at 0\.[01]", compared.done.stderr
        )

    def test_the_page_names_the_uncommitted_changes_and_no_path(self, compared):
        done = compared.done
        assert '"Tune <script>|`x`", dirty (uncommitted changes)``' in done.stdout
        assert str(compared.folder) not in done.stdout and "not measured" not in done.stderr

    def test_the_tree_and_the_store_are_left_alone(self, compared):
        assert compared.project.repo.git("status", "--porcelain", "--ignored") == compared.status_before
        assert not (compared.project.folder / "results").exists()


@pytest.mark.parametrize("baseline", ["broken", "deleted"])
def test_a_candidate_that_loses_its_check_is_no_improvement(project, baseline):
    project.repo.commit({"bench/b.py": benchmark(ours="time.sleep(0.02)")})
    wrong = benchmark(ours="x = x + 1", theirs="1 / 0")
    deleted = wrong.replace("@bench.baseline", "# ")
    project.repo.write({"bench/b.py": wrong if baseline == "broken" else deleted})
    project.configure(ONE_RERUN)
    printed = project.cli("compare", "main", "--markdown", code=3).stdout
    assert "1 unsure. Could not be checked in B: 1." in printed and "improved" not in printed


@pytest.mark.parametrize(("ours", "code", "told"), [("pass", 3, "n1"), ("x = x + 1", 1, '"wrong"')])
def test_a_comparison_that_is_stopped_prints_what_it_has(project, tmp_path, ours, code, told):
    held = tmp_path / "held"
    hold = f"if n == 2: open('{held}', 'w').close(); time.sleep(600)"
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2])")})
    project.repo.write({"bench/b.py": benchmark(configs="grid(n=[1, 2])", ours=f"{hold}\n{ours}")})
    project.configure()
    with project.start("compare", "main", "--json") as comparing:
        eventually(lambda: held.exists() or comparing.poll() is not None)
        comparing.terminate()
        said = comparing.communicate(timeout=120)[0]
    assert comparing.returncode == code and "It was stopped" in said and "Traceback" not in said
    table = said[said.index('"kernel"') :]
    assert told in table and "n2" not in table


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


def final_state(project, flow, *arguments):
    script = f"""
import logging; logging.disable()
from nightbench.flows.{flow} import {flow}
state = {flow}(*{arguments}, return_state=True)
print(state.type.value, state.message)
"""
    return cli(project.folder, program=[sys.executable, "-c", script]).stdout


def test_the_compare_flow_fails_with_its_page_as_an_artifact_when_a_side_does_not_load(project, prefect):
    project.repo.commit({"bench/b.py": benchmark()})
    project.repo.commit({"bench/b.py": "1 / 0"})
    state = final_state(project, "compare", "main~1", "main")
    assert state.startswith("FAILED") and "1 failed. A benchmark file did not load" in state
    artifact = httpx.get(f"{prefect}/artifacts/compare/latest", trust_env=False).json()
    assert "ZeroDivisionError" in artifact["data"]


def test_the_bisect_flow_refuses_an_option_for_a_ref(project, prefect):
    project.repo.commit({"bench/b.py": benchmark()})
    state = final_state(project, "bisect", "main", "-x", "k")
    assert state.startswith("FAILED") and "'-x' is refused" in state


def commits_that_print(project, *times_us):
    lines = (json.dumps({"config": "n1", "impl": "ours", "time_us": time_us}) for time_us in times_us)
    return [project.repo.commit({"bench.sh": f"echo '{line}'"}) for line in lines]


def test_when_time_is_up_only_a_loss_gets_more_pairs(project, monkeypatch):
    monkeypatch.setattr(side_by_side, "_MORE_PAIRS_WITHIN_S", 0)
    config = project.configure(SELF_TIMED, benchmarks="[]")
    first, *later = commits_that_print(project, 100, 100, 110)
    equal, slower = (compare(config, None, first, ref, Selection()).changes[0] for ref in later)
    assert (equal.verdict, equal.runs, slower.verdict) == ("unsure", 1, "regressed") and slower.runs > 2


def test_pairs_are_taken_until_five_percent_is_proved_or_ruled_out(project):
    def found(*refs, code):
        (line,) = json.loads(project.cli("compare", *refs, "--json", code=code).stdout)
        return line["verdict"], line["runs"]

    project.configure(SELF_TIMED, benchmarks="[]")
    first, equal, slower = commits_that_print(project, 100, 100, 105)
    assert found(first, equal, code=0) == ("same", 2)
    verdict, runs = found(first, slower, code=1)
    assert verdict == "regressed" and runs > 3
