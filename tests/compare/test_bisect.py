"""Searches through real repos, checkouts and builds. Times come from the repos' files, with no workers."""

import copy
import time
from pathlib import Path

import pytest
from projects import Repo

from nightbench.compare import side_by_side
from nightbench.compare.bisect import also_blamed, bisect, blame
from nightbench.compare.side import Side
from nightbench.config import load
from nightbench.errors import UsageError
from nightbench.records import Attempt, Measurement
from nightbench.repos.checkout import resolve
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.plan import PlannedBenchmark, Selection
from nightbench.runner.workspace import Workspace

ROW, SISTER, BYSTANDER = (("k", label, "fwd") for label in ("row", "sister", "bystander"))


class Modelled(Side):
    """A call takes 100 us times each NAME.factor. A wrong file makes it wrong, and two halves slow it."""

    def survey(self, wanted):
        line = Measurement(impl="ours", role="candidate")
        rows = [
            Attempt(kernel="k", config=key[1], mode="fwd", device="", measurements=[line])
            for key in (ROW, SISTER, BYSTANDER)
        ]
        self.kernels = {
            "k": PlannedBenchmark("k", Path(), Path(), rows, {row.config: [] for row in rows}, False)
        }

    def look_up(self, name, like):
        self.survey([name])

    def start(self, name, *, fresh):
        pass

    def measure(self, blank):
        attempt = copy.deepcopy(blank)
        files = [file for tree in self.workspace.trees for file in tree.root.iterdir()]
        names = [file.name for file in files] if blank.key != BYSTANDER else []
        us = 100.0 * (2 if names.count("half") == 2 else 1)
        for file in (file for file in files if file.suffix == ".factor" and names):
            us *= float(file.read_text())
        (line,) = attempt.measurements
        line.checked_against = "reference"
        line.status, line.samples_us = ("wrong", []) if "wrong" in names else ("ok", [us] * 4)
        return attempt


@pytest.fixture(autouse=True)
def modelled(monkeypatch):
    monkeypatch.setattr(side_by_side, "Side", Modelled)
    monkeypatch.setattr("nightbench.repos.interpreter.toolchain", lambda python: "toolchain")


@pytest.fixture
def start(project):
    return project.repo.commit({"bench/b.py": "", "build.sh": ""})


def searched(project, good, **settings):
    return bisect(project.configure(**settings), None, good, "main", Selection(["k"], only="row"))


def test_a_branch_that_left_before_good_is_measured_against_its_own_start(project, start):
    repo = project.repo
    repo.git("checkout", "-b", "topic")
    _, culprit, _ = repo.commit({"a": ""}), repo.commit({"slow.factor": "1.03"}), repo.commit({"b": ""})
    repo.git("checkout", "main")
    good = repo.commit({"gain.factor": "0.5"})
    repo.git("merge", "topic", "--message", "Merge")
    repo.commit({})
    assert searched(project, good).blame.sha == culprit
    for arguments, message in (
        ((None, "topic", good), f"they part at {start[:12]}"),
        ((None, "main", good), "give the older commit first"),
        (("mien", good, "main"), "did you mean 'mine'"),
    ):
        with pytest.raises(UsageError, match=message):
            bisect(project.configure(), *arguments, Selection(["k"]))


def test_creep_blames_nobody_and_ends_that_do_not_differ_are_not_searched(project, start):
    for index in range(4):
        project.repo.commit({f"{index}.factor": "1.007"})
    creep, level = searched(project, start), searched(project, "main~1")
    assert (creep.blame.sha, creep.exit_code) == (None, 1) and "crept in" in creep.blame.note
    assert (level.steps, level.exit_code) == ([], 0) and "do not differ" in level.blame.note


def test_commits_that_do_not_build_leave_a_range(project, start):
    hidden = [project.repo.commit({"build.sh": "exit 1"}), project.repo.commit({"build.sh": "", "wrong": ""})]
    project.repo.commit({})
    found = searched(project, start, repo='build = "sh build.sh"')
    assert (found.blame.sha, found.blame.suspects, found.exit_code) == (None, hidden, 1)


@pytest.fixture
def night(project, start, tmp_path):
    """Commits to a compiler and to the kernels, and a lease to search them on."""
    compiler = Repo(tmp_path / "compiler")
    good = {"compiler": compiler.commit({"a": ""}), "mine": start}
    file = project.folder / "nightbench.toml"
    project.configure(repo='build = "sh build.sh"')
    file.write_text(f'[repos.compiler]\nurl = "../compiler"\n{file.read_text()}')
    config = load(file)
    with LeasedDevices(Workspace(config, [], config.measure.method())) as devices:

        def search(seconds=600):
            bad = {name: resolve(config, name, None) for name in config.repos}
            return blame(devices, good, bad, ROW, "ours", time.monotonic() + seconds)

        yield compiler, search, devices


def test_of_two_repos_the_guilty_one_is_searched_and_further_rows_are_tried_at_its_commit(project, night):
    compiler, search, devices = night
    compiler.commit({"b": ""})
    # These kernels build only with the new compiler.
    project.repo.commit({"build.sh": 'test -e "$(echo $PYTHONPATH | cut -d: -f2)/b"'})
    culprit = project.repo.commit({"wrong": ""}, "Break it")
    found = search()
    assert (found.repo, found.sha, found.subject) == ("mine", culprit, "Break it")
    further = also_blamed(devices, found, [(SISTER, "ours"), (BYSTANDER, "ours")], time.monotonic() + 600)
    assert {line: blamed.sha for line, blamed in further.items()} == {(SISTER, "ours"): culprit}


def test_a_combination_of_repos_is_called_one(project, night):
    compiler, search, _ = night
    assert "No repo moved" in search().note
    for repo in (compiler, project.repo):
        repo.commit({"half": ""})
    assert "Only the combination" in search().note


def test_the_deadline_ends_a_build_and_leaves_the_lease_usable(project, night, monkeypatch):
    _, search, devices = night
    left = [project.repo.commit({"build.sh": "sleep 600"})]
    left.append(project.repo.commit({"build.sh": "", "slow.factor": "2"}))
    assert "Time ran out" in search(0).note
    build = side_by_side.trees_at

    def nearly_out_of_time(config, pins, deadline, newer):
        if pins["mine"] == left[0]:
            clock, ahead = time.monotonic, deadline - time.monotonic() - 0.2
            monkeypatch.setattr(time, "monotonic", lambda: clock() + ahead)
        return build(config, pins, deadline, newer)

    monkeypatch.setattr(side_by_side, "trees_at", nearly_out_of_time)
    found = search()
    assert (found.sha, found.suspects) == (None, left) and "Time ran out" in found.note
    assert not devices.held[0].stop.is_set()
