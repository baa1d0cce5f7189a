"""The whole flow, on real repos and a real Prefect server."""

import subprocess
import sys

import httpx
import pyarrow.parquet as pq
import pytest
from projects import Repo, benchmark, eventually

from nightbench import load_attempts

pytestmark = pytest.mark.usefixtures("prefect")

NO_RERUNS = "[rerun]\ntimes = 0"


def test_a_pinned_commit_becomes_a_pushed_page_with_its_low_row_measured_three_times(
    project, tmp_path, monkeypatch, prefect, inbox
):
    monkeypatch.setenv("PREFECT_RESULTS_PERSIST_BY_DEFAULT", "true")
    remote, peer, pids = Repo(tmp_path / "docs.git", "--bare"), Repo(tmp_path / "peer"), tmp_path / "pids"
    peer_sha = peer.commit({"peerlib.py": "import time\ndef work(): time.sleep(0.02)"})
    # The branch moves while the run is under way, to a commit that cannot be measured.
    move = f"os.system('git -C {project.repo.path} update-ref refs/heads/main refs/heads/later')"
    ours = f"time.sleep(0.06 if n == 2 else 0.005); print(n, os.getpid(), file=open('{pids}', 'a'))"
    sha = project.repo.commit(
        {
            "bench/b.py": benchmark(
                configs="grid(n=[1, 2])", head=f"import peerlib; {move}", ours=ours, theirs="peerlib.work()"
            )
        },
        "Tune <b>|</b>",
    )
    project.repo.git("checkout", "-b", "later")
    project.repo.commit({"bench/b.py": "1 / 0"})
    project.configure('[repos.peer]\nurl = "../peer"\n[publish]\nurl = "../docs.git"')

    done = project.cli("run")

    ours = project.results().query("impl == 'ours'").set_index("config")
    assert ours.runs.to_dict() == {"n1": 1, "n2": 3} and ours.rerun_reason["n2"] == "below 0.95"
    assert len({line for line in pids.read_text().splitlines() if line.startswith("2 ")}) == 3
    assert load_attempts(project.folder / "results").query("impl == 'ours' and not replaced").shape[0] == 4
    theirs = project.results().query("impl == 'theirs'").sources.iloc[0]
    assert {"mine": sha, "peer": peer_sha}.items() <= {
        source["name"]: source["sha"] for source in theirs
    }.items()
    files = remote.git("ls-tree", "-r", "--name-only", "baselines").split()
    (file,) = (file for file in files if file.endswith(".md"))
    assert "baselines/dashboard/index.html" in files
    page = remote.git("show", f"baselines:{file}")
    assert sha in page and peer_sha in page and "No GPU was used" in page and str(tmp_path) not in page
    assert "baseline/ours" in done.stdout and f"on branch baselines of {remote.path}" in done.stdout
    assert not inbox.read()

    project.cli("report", "--out", "again")
    assert next(project.folder.glob("again/*.md")).read_text().strip() == page
    assert "Nothing to commit" in project.cli("publish").stdout

    def recorded():
        tasks = httpx.post(f"{prefect}/task_runs/filter", json={}, trust_env=False).json()
        return {"benchmark double", "rerun double, round 2"} <= {
            t["name"] for t in tasks if t["state_type"] == "COMPLETED"
        }

    eventually(recorded)


def test_a_trial_is_stored_but_joins_the_page_only_with_publish(project, inbox):
    project.repo.commit({"bench/b.py": benchmark(ours="x = x + 1")})
    project.repo.git("tag", "wrong")
    project.repo.commit({"bench/b.py": benchmark()})
    project.repo.git("tag", "old")
    project.repo.commit({"bench/b.py": benchmark() + "# an edited comment", "bench/c.py": benchmark("other")})
    project.configure(NO_RERUNS)
    assert "This was a trial" in project.cli("run", "--pin", "mine=wrong", code=1).stdout
    assert not (project.folder / "baselines.git").exists() and not inbox.read()
    assert "holds no finished run" in project.cli("publish", code=3).stderr
    project.cli("run", "--pin", "mine=old", "--publish")
    project.cli("run", "--kernel", "double", "--no-publish")
    ours = project.results().query("impl == 'ours'")
    assert ours.trial.tolist() == [True, False, False]
    assert (ours.verdict == "new").tolist() == [False, True, False]
    assert Repo(project.folder / "baselines.git", "--bare").git("rev-list", "--count", "baselines") == "1"
    trial_page = project.cli("report", "--run", ours.run_id.iloc[0]).stdout.strip()
    assert (project.folder / trial_page).read_text().startswith("# Trial")


def test_a_rejected_push_exits_3_and_publish_retries_without_measuring(project, tmp_path, inbox):
    remote = Repo(tmp_path / "docs.git", "--bare")
    hook = remote.path / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho the branch is frozen; exit 1")
    hook.chmod(0o755)
    project.repo.commit({"bench/b.py": benchmark()})
    project.configure(f'{NO_RERUNS}\n[publish]\nurl = "../docs.git"')
    done = project.cli("run", code=3)
    assert "the branch is frozen" in done.stderr and "baseline/ours" in done.stdout
    assert ["the branch is frozen" in message for message in inbox.read()] == [True]
    hook.unlink()
    project.cli("publish")
    assert remote.git("rev-list", "--count", "baselines") == "1" and project.results().run_id.nunique() == 1


def test_a_wrong_candidate_a_file_that_does_not_load_and_a_failed_build_are_each_published_and_told(
    project, tmp_path, inbox
):
    def night(code):
        done = project.cli("run", code=code)
        (message,), (page,) = inbox.read(), project.folder.glob("results/pages/*.md")
        assert inbox.SECRET not in done.stdout + done.stderr
        return done.stderr, message, page.read_text()

    project.repo.commit(
        {
            "bench/b.py": benchmark(
                ours="x = x + 1", head=f"open('{tmp_path}/env', 'w').write(str(os.environ))"
            )
        }
    )
    _, message, page = night(1)
    assert project.results().set_index("impl").status.to_dict() == {"ours": "wrong", "theirs": "ok"}
    assert "wrong: the output has" in page and "wrong: double n1 ours: the output has" in message
    assert inbox.SECRET not in (tmp_path / "env").read_text()

    project.repo.commit({"bench/b.py": "def ("})
    project.repo.write({"bench/b.py": benchmark()})
    errors, message, page = night(3)
    assert "uncommitted changes, which are not measured" in errors
    assert all("bench/b.py did not load: SyntaxError" in text for text in (message, page))

    sha = project.repo.commit({"leak": inbox.url})
    project.configure(repo='build = "cat leak; echo no rule; exit 2"')
    _, message, page = night(3)
    assert "no rule" in message and "no rule" in page and sha in page and "`n1`" in page
    stored = "".join(str(pq.read_table(file).to_pylist()) for file in project.folder.rglob("*.parquet"))
    assert inbox.SECRET not in message + page + stored and str(tmp_path) not in page + stored
    assert Repo(project.folder / "baselines.git", "--bare").git("rev-list", "--count", "baselines") == "3"


@pytest.mark.parametrize(
    ("pin", "code", "message"),
    [
        ("mine=mian", 3, "no branch, tag or commit 'mian'"),
        ("mine=--upload-pack=x", 2, "is refused"),
        ("mien=main", 2, "did you mean 'mine'"),
        ("main", 2, "REPO=REF"),
    ],
)
def test_a_bad_pin_is_named_and_nothing_is_measured(project, inbox, pin, code, message):
    project.repo.commit({"bench/b.py": benchmark()})
    assert message in project.cli("run", "--pin", pin, code=code).stderr
    assert not list(project.folder.rglob("*.parquet")) and not inbox.read()


def test_the_host_imports_neither_torch_nor_triton():
    script = (
        "import sys, nightbench.cli, nightbench.flows.nightly; print({'torch', 'triton'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
