"""The whole flow, on real repos and a real Prefect server."""

import subprocess
import sys
from types import SimpleNamespace

import httpx
import pyarrow.parquet as pq
import pytest
from projects import Repo, benchmark, eventually

from nightbench import load_attempts

pytestmark = pytest.mark.usefixtures("prefect")

NO_RERUNS = "[rerun]\ntimes = 0"


@pytest.fixture(scope="class")
def night(shared, prefect_url):
    """One run of two repos, whose row n2 is slower than its baseline."""
    shared.setenv("PREFECT_API_URL", prefect_url)
    shared.setenv("PREFECT_RESULTS_PERSIST_BY_DEFAULT", "true")
    project, pids = shared.project, shared.folder / "pids"
    remote, peer = Repo(shared.folder / "docs.git", "--bare"), Repo(shared.folder / "peer")
    peer_sha = peer.commit({"peerlib.py": "import time\ndef work(): time.sleep(0.02)"})
    # The branch moves while the run is under way, to a commit that cannot be measured.
    move = f"os.system('git -C {project.repo.path} update-ref refs/heads/main refs/heads/later')"
    ours = f"time.sleep(0.06 if n == 2 else 0.005); print(n, os.getpid(), file=open('{pids}', 'a'))"
    file = benchmark(
        configs="grid(n=[1, 2])", head=f"import peerlib; {move}", ours=ours, theirs="peerlib.work()"
    )
    shas = {"mine": project.repo.commit({"bench/b.py": file}, "Tune <b>|</b>"), "peer": peer_sha}
    project.repo.git("checkout", "-b", "later")
    project.repo.commit({"bench/b.py": "1 / 0"})
    project.configure('[repos.peer]\nurl = "../peer"\n[publish]\nurl = "../docs.git"')
    shown = project.cli("run").stdout
    files = remote.git("ls-tree", "-r", "--name-only", "baselines").split()
    (page,) = (remote.git("show", f"baselines:{name}") for name in files if name.endswith(".md"))
    return SimpleNamespace(
        **vars(shared), shas=shas, pids=pids, remote=remote, shown=shown, files=files, page=page
    )


class TestANight:
    def test_a_low_row_is_measured_in_three_processes(self, night):
        ours = night.project.results().query("impl == 'ours'").set_index("config")
        assert ours.runs.to_dict() == {"n1": 1, "n2": 3} and ours.rerun_reason["n2"] == "below 0.95"
        assert len({line for line in night.pids.read_text().splitlines() if line.startswith("2 ")}) == 3
        attempts = load_attempts(night.project.folder / "results")
        assert len(attempts.query("impl == 'ours' and not replaced")) == 4

    def test_results_name_the_commits_that_were_pinned_at_the_start(self, night):
        sources = night.project.results().query("impl == 'theirs'").sources.iloc[0]
        assert night.shas.items() <= {source["name"]: source["sha"] for source in sources}.items()

    def test_the_page_and_the_dashboard_are_pushed(self, night):
        assert "baselines/dashboard/index.html" in night.files
        assert all(sha in night.page for sha in night.shas.values())
        assert "No GPU was used" in night.page and str(night.folder) not in night.page

    def test_the_terminal_shows_the_table_and_the_branch(self, night):
        assert "baseline/ours" in night.shown and f"on branch baselines of {night.remote.path}" in night.shown

    def test_nobody_is_notified(self, night):
        assert not night.inbox.read()

    def test_report_makes_the_same_page_again(self, night):
        night.project.cli("report", "--out", "again")
        assert next(night.project.folder.glob("again/*.md")).read_text().strip() == night.page

    def test_publish_finds_nothing_to_commit(self, night):
        assert "Nothing to commit" in night.project.cli("publish").stdout

    def test_prefect_records_the_tasks(self, night, prefect):
        def completed():
            tasks = httpx.post(f"{prefect}/task_runs/filter", json={"sort": "END_TIME_DESC"}, trust_env=False)
            return {task["name"] for task in tasks.json() if task["state_type"] == "COMPLETED"}

        eventually(lambda: {"benchmark double", "rerun double, round 2"} <= completed())


def test_a_trial_is_neither_published_nor_notified(project, inbox):
    project.repo.commit({"bench/b.py": benchmark(ours="x = x + 1")})
    project.repo.git("tag", "wrong")
    project.repo.commit({"bench/b.py": benchmark()})
    project.configure(NO_RERUNS)
    assert "This was a trial" in project.cli("run", "--pin", "mine=wrong", code=1).stdout
    assert not (project.folder / "baselines.git").exists() and not inbox.read()
    assert "holds no finished run" in project.cli("publish", code=3).stderr


@pytest.fixture(scope="class")
def trials(shared, prefect_url):
    """A project after a trial, a pinned run with --publish, and a run of one kernel with --no-publish."""
    shared.setenv("PREFECT_API_URL", prefect_url)
    project = shared.project
    project.repo.commit({"bench/b.py": benchmark(ours="x = x + 1")})
    project.repo.git("tag", "wrong")
    project.repo.commit({"bench/b.py": benchmark()})
    project.repo.git("tag", "old")
    project.repo.commit({"bench/b.py": benchmark() + "# an edited comment", "bench/c.py": benchmark("other")})
    project.configure(NO_RERUNS)
    project.cli("run", "--pin", "mine=wrong", code=1)
    project.cli("run", "--pin", "mine=old", "--publish")
    project.cli("run", "--kernel", "double", "--no-publish")
    return project


class TestTrials:
    def test_a_pinned_run_joins_the_history_only_with_publish(self, trials):
        ours = trials.results().query("impl == 'ours'")
        assert ours.trial.tolist() == [True, False, False]
        assert (ours.verdict == "new").tolist() == [False, True, False]

    def test_only_the_run_with_publish_is_committed(self, trials):
        assert trials.published_commits() == 1

    def test_report_gives_a_trial_its_own_page(self, trials):
        page = trials.cli("report", "--run", trials.results().run_id.iloc[0]).stdout.strip()
        assert (trials.folder / page).read_text().startswith("# Trial")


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


def bad_night(project, inbox, code):
    """The errors that the run printed, its one notification, and its page."""
    done = project.cli("run", code=code)
    (message,), (page,) = inbox.read(), project.folder.glob("results/pages/*.md")
    assert inbox.SECRET not in done.stdout + done.stderr
    return done.stderr, message, page.read_text()


def test_a_wrong_candidate_is_published_and_notified(project, tmp_path, inbox):
    head = f"open('{tmp_path}/env', 'w').write(str(os.environ))"
    project.repo.commit({"bench/b.py": benchmark(ours="x = x + 1", head=head)})
    _, message, page = bad_night(project, inbox, code=1)
    assert project.results().set_index("impl").status.to_dict() == {"ours": "wrong", "theirs": "ok"}
    assert "wrong: the output has" in page and "wrong: double n1 ours: the output has" in message
    assert inbox.SECRET not in (tmp_path / "env").read_text()
    assert project.published_commits() == 1


def test_a_typo_in_the_config_is_notified_unless_the_run_is_a_trial(project, inbox):
    project.repo.commit({"bench/b.py": benchmark()})
    (project.folder / "nightbench.toml").write_text("[rerun]\ntimse = 1")
    project.cli("run", "--pin", "mine=main", code=2)
    assert not inbox.read()
    project.cli("run", "--suite", "core", code=2)
    assert ["timse" in message for message in inbox.read()] == [True]


def test_a_committed_file_that_does_not_load_is_published_and_notified(project, inbox):
    project.repo.commit({"bench/b.py": "def ("})
    project.repo.write({"bench/b.py": benchmark()})
    errors, message, page = bad_night(project, inbox, code=3)
    assert "uncommitted changes, which are not measured" in errors
    assert all("bench/b.py did not load: SyntaxError" in text for text in (message, page))
    assert project.published_commits() == 1


def test_a_failed_build_is_published_and_notified_without_secrets_or_paths(project, tmp_path, inbox):
    project.repo.commit({"bench/b.py": benchmark()})
    project.configure(NO_RERUNS)
    project.cli("run")
    sha = project.repo.commit({"leak": inbox.url})
    project.configure(repo='build = "cat leak; echo no rule; exit 2"')
    _, message, page = bad_night(project, inbox, code=3)
    assert "no rule" in message and "no rule" in page and sha in page and "`n1`" in page
    stored = "".join(str(pq.read_table(file).to_pylist()) for file in project.folder.rglob("*.parquet"))
    assert inbox.SECRET not in message + page + stored and str(tmp_path) not in page + stored
    assert project.published_commits() == 2


@pytest.mark.parametrize(
    ("pin", "code", "message"),
    [
        ("mine=mian", 2, "no branch, tag or commit 'mian'"),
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
