"""From a slow row to its commit, unattended. A self-timed command gives times that no load can move."""

import json
import sys

import pytest
from projects import Repo, benchmark, cli

pytestmark = pytest.mark.usefixtures("prefect")

ENTRY = '[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"\ncandidate = "ours"\n'


def configure(project, rest="", **settings):
    project.configure(f"[rerun]\ntimes = 1\n{rest}\n{ENTRY}", benchmarks="[]", **settings)


def at(project, subject, files=(), **rows):
    """Each row is the candidate's time, and the baseline's if it has one."""
    lines = (
        json.dumps({"config": config, "impl": impl, "time_us": time_us})
        for config, times in rows.items()
        for impl, time_us in zip(("ours", "lib"), times, strict=False)
    )
    return project.repo.commit(
        {"bench.sh": "\n".join(f"echo '{line}'" for line in lines), **dict(files)}, subject
    )


def section(project, title):
    pages = Repo(project.folder / "baselines.git", "--bare")
    (name,) = (name for name in pages.git("ls-tree", "-r", "--name-only", "HEAD").split() if ".md" in name)
    return pages.git("show", f"HEAD:{name}").partition(f"## {title}")[2].partition("\n## ")[0]


def latest(project):
    ours = project.results().query("impl == 'ours'")
    return ours[ours.run_id == ours.run_id.iloc[-1]].set_index("config")


def test_rows_that_one_commit_slowed_are_proven_bisected_and_told_together_once(project, inbox):
    configure(project)
    at(project, "Start", alone=[100], shared=[100, 120], steady=[100, 120])
    project.cli("run")
    slow = {"alone": [150], "shared": [200, 240], "steady": [100, 120]}
    guilty = at(project, "Simplify | the loop", **slow)
    at(project, "Edit a comment", **slow)

    project.cli("run", code=1)

    (message,) = inbox.read()
    blame, worst, other = message.splitlines()[2:5]
    assert f"First bad commit: mine {guilty[:12]}" in blame and "Simplify | the loop" in blame
    assert "gemm shared ours: 100.0% slower (cause: commit)" in worst and "gemm alone ours: 50.0%" in other
    assert section(project, "What changed").count(guilty[:12]) == 1
    project.cli("run")
    assert not inbox.read() and guilty[:12] in section(project, "Still open")
    assert latest(project).first_bad.dropna().to_dict() == {"alone": guilty, "shared": guilty}


@pytest.mark.parametrize(
    "obstacle", ["budget of 0 s was spent", "is on no branch or tag", "the build exited"]
)
def test_without_a_rematch_the_times_decide_and_say_so(project, inbox, obstacle):
    configure(project)
    at(project, "Start", n1=[100])
    project.cli("run")
    at(project, "Slow down", {"Makefile": ""}, n1=[1000])
    if "branch" in obstacle:
        project.repo.git("reset", "--hard", project.repo.git("commit-tree", "HEAD^{tree}", "-m", "Squash"))
    configure(project, "[rematch]\nbudget_s = 0" * ("budget" in obstacle), repo='build = "test -e Makefile"')

    project.cli("run", code=1)

    (message,) = inbox.read()
    assert "900.0% slower" in message and "judged by its times" in message and obstacle in message
    if "budget" in obstacle:
        configure(project, "[bisect]\nbudget_s = 0")
        project.cli("run")
        assert not inbox.read() and latest(project).cause["n1"] == "commit"


def test_a_benchmark_is_rematched_under_its_former_name(project, inbox):
    project.configure("[rerun]\ntimes = 1\n[bisect]\nbudget_s = 0")
    project.repo.commit({"bench/b.py": benchmark("old", ours="time.sleep(0.004)", theirs="time.sleep(0.02)")})
    project.cli("run")
    renamed = benchmark("new", ours="time.sleep(0.1)", theirs="time.sleep(0.02)")
    project.repo.commit({"bench/b.py": renamed.replace("'new',", "'new', formerly='old',")})
    project.cli("run", code=1)
    assert latest(project).cause["n1"] == "commit" and "gone" not in inbox.read()[0]


def test_other_input_values_restart_history_and_are_not_comparable(project, inbox):
    project.configure("[rerun]\ntimes = 1")
    file = benchmark(ours="time.sleep(0.05 * bool(x.any()))", theirs="time.sleep(0.06)")
    project.repo.commit({"bench/b.py": file})
    project.cli("run")
    project.repo.commit({"bench/b.py": file.replace("torch.randn", "torch.zeros")})
    project.cli("run")
    assert tuple(latest(project).loc["n1", ["verdict", "verdict_reason"]]) == (
        "new",
        "its inputs hold other values",
    )
    compared = json.loads(project.cli("compare", "main~1", "main", "--json").stdout)
    assert {line["verdict"] for line in compared} == {"not_comparable"}
    (message,) = inbox.read()
    assert "history restarts: double n1 ours: its inputs hold other values" in message


def test_zeros_beside_a_broken_baseline_make_the_run_incomplete(project, inbox):
    project.configure("[rerun]\ntimes = 0")
    project.repo.commit({"bench/b.py": benchmark(ours="x = x * 0", theirs="1 / 0")})
    assert "unchecked: double n1 ours: theirs ended in error" in project.cli("run", code=3).stdout
    assert ["unchecked: double n1 ours" in message for message in inbox.read()] == [True]


SHARES = """
import sys
from datetime import UTC, datetime
from uuid import uuid4
from nightbench import config
from nightbench.analysis.night import judge_stored
from nightbench.flows.fleet import shard
from nightbench.store.gathering import Shard, gathered
from nightbench.store.store import Store, new_run_id

settings, now = config.load(), datetime.now(UTC)
store, run_id = Store(settings.store_location), new_run_id(now)
for index in range(2):
    shard(run_id, index, 2, {"mine": sys.argv[1]})
((run, attempts),) = gathered(store, [Shard("queue", run_id, index, uuid4()) for index in range(2)], now)
judge_stored(store, run, attempts).finish(store, settings.schedule)
"""


def test_a_fleets_hosts_rematch_and_bisect_their_own_rows(project):
    configure(project)
    at(project, "Start", n1=[100], n2=[100])
    project.cli("run")
    first, second = at(project, "Slow n1", n1=[150], n2=[100]), at(project, "Slow n2", n1=[150], n2=[200])
    cli(
        project.folder, second, program=[sys.executable, "-c", f"import logging; logging.disable()\n{SHARES}"]
    )
    assert latest(project).first_bad.to_dict() == {"n1": first, "n2": second}
    assert set(latest(project).cause) == {"commit"}
