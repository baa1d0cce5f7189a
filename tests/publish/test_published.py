"""A store never replaces published history that it does not hold."""

import shutil

import pytest
from nights import attempt, store_night
from projects import Repo, benchmark

from nightbench.store.store import Store

MARKERS = "<!-- nightbench:begin -->\n<!-- nightbench:end -->\n"


@pytest.fixture
def remote(tmp_path):
    return Repo(tmp_path / "docs.git", "--bare")


def publish_from(project, store, settings="", code=0):
    project.configure(f'[store]\npath = "{store}"\n[publish]\nurl = "../docs.git"\n{settings}')
    return project.cli("publish", code=code)


def night_in(project, store, **fields):
    return store_night(Store(project.folder / store), [attempt(**fields)])[0]


@pytest.mark.usefixtures("prefect")
def test_a_night_without_its_store_is_refused_before_it_measures(project, remote, inbox):
    project.repo.commit({"bench/b.py": benchmark()})
    project.configure('[rerun]\ntimes = 0\n[publish]\nurl = "../docs.git"')
    project.cli("run")
    tip, store = remote.git("rev-parse", "baselines"), project.folder / "results"
    store.rename(store.with_name("away"))

    refusal = project.cli("run", code=3).stderr

    assert (
        "which this store does not hold" in refusal and "Mount or restore" in refusal and "afresh" in refusal
    )
    assert not store.exists() and remote.git("rev-parse", "baselines") == tip and len(inbox.read()) == 1
    assert "does not hold" in project.cli("doctor", code=3).stdout
    store.with_name("away").rename(store)
    project.cli("run")


@pytest.mark.parametrize("settings", ["", "dashboard = false", 'section_of = "README.md"'])
def test_an_old_backup_is_refused(project, remote, tmp_path, settings):
    docs = Repo(tmp_path / "docs")
    docs.commit({"README.md": MARKERS})
    docs.git("push", remote.path, "main:baselines")
    night_in(project, "results")
    shutil.copytree(project.folder / "results", project.folder / "backup")
    latest = night_in(project, "results")
    publish_from(project, "results", settings)
    tip = remote.git("rev-parse", "baselines")
    assert f"shows run {latest.run_id}" in publish_from(project, "backup", settings, code=3).stderr
    assert remote.git("rev-parse", "baselines") == tip


def test_another_store_may_add_its_page_or_start_elsewhere_but_not_replace_the_dashboard(project, remote):
    night_in(project, "first"), night_in(project, "second", device="NVIDIA A100")
    publish_from(project, "first")
    assert "dashboard/latest.js" in publish_from(project, "second", code=3).stderr
    for settings in ("dashboard = false", 'path = "afresh"'):
        publish_from(project, "second", settings)
    assert remote.git("rev-list", "--count", "baselines") == "3"


def test_a_forgotten_run_is_still_the_stores_own(project, remote):
    _, run = night_in(project, "results"), night_in(project, "results")
    publish_from(project, "results")
    project.cli("forget", run.run_id, "--reason", "a broken card")
    publish_from(project, "results")
    assert run.run_id not in remote.git("show", "baselines:baselines/nvidia-h100.md")


@pytest.mark.parametrize("settings", ["", 'section_of = "README.md"'])
def test_a_device_loses_its_page_when_its_only_run_is_forgotten(project, remote, tmp_path, settings):
    docs = Repo(tmp_path / "docs")
    docs.commit({"README.md": MARKERS})
    docs.git("push", remote.path, "main:baselines")
    _, run = night_in(project, "results"), night_in(project, "results", device="Mistyped")
    publish_from(project, "results", settings), project.cli("report")
    assert "Mistyped" in remote.git("grep", "# Baseline", "baselines", "--", "*.md")
    project.cli("forget", run.run_id, "--reason", "no such card")
    for _ in range(2):
        publish_from(project, "results", settings)
    assert "mistyped" not in project.cli("report").stdout
    assert [page.name for page in project.folder.glob("results/pages/*.md")] == ["nvidia-h100.md"]
    titles = remote.git("grep", "# Baseline", "baselines", "--", "*.md")
    assert "H100" in titles and "Mistyped" not in titles
    assert "mistyped.md" not in remote.git("ls-tree", "-r", "baselines")


def test_forgetting_every_run_takes_the_pages_down(project, remote):
    run = night_in(project, "results")
    publish_from(project, "results"), project.cli("report")
    assert remote.git("ls-tree", "-r", "baselines").count("/nvidia-h100") > 2
    theirs = project.folder / "results/pages/dashboard/history/notes.js"
    theirs.write_text("")
    project.cli("forget", run.run_id, "--reason", "a bad first night")
    project.cli("publish"), project.cli("report")
    assert "nvidia-h100" not in remote.git("ls-tree", "-r", "baselines")
    assert run.run_id not in remote.git("show", "baselines:baselines/dashboard/latest.js")
    assert not list(project.folder.glob("results/pages/**/nvidia-h100*"))
    assert theirs.exists()
