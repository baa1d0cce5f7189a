"""The product as a new user gets it: from a wheel or a git URL, in an empty folder."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from projects import Repo, benchmark, cli

from nightbench import load_results

ROOT = Path(__file__).parents[2]
SITE = Path(importlib.metadata.distribution("torch").locate_file(""))


def environment(folder):
    """A bare environment's python, and its site-packages."""
    venv.create(folder, symlinks=True)
    return folder / "bin/python", next(folder.glob("lib/*/site-packages"))


def installed(folder, source):
    """nightbench from `source`. Its dependencies are borrowed from this environment, to save gigabytes."""
    python, site = environment(folder)
    (site / "borrowed.pth").write_text(str(SITE))
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", *options, source], check=True, cwd=folder)
    where = cli(folder, "-c", "import nightbench; print(nightbench.__file__)", program=[python]).stdout
    assert where.startswith(str(site))
    return [folder / "bin/nightbench"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("source"))
    for name in ("nightbench", "flows", "tasks", "kernels", "templates"):
        shutil.copytree(
            ROOT / name, repo.path / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    repo.commit({name: (ROOT / name).read_text() for name in ("pyproject.toml", "README.md", "LICENSE")})
    return repo.path


@pytest.fixture(scope="module")
def wheel(source):
    """Built from the source distribution, so that it lacks whatever that lacks."""
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    held = zipfile.ZipFile(wheel).namelist()
    walk = os.walk(source / "nightbench", followlinks=True)
    files = {str(Path(folder, name).relative_to(source)) for folder, _, names in walk for name in names}
    assert "nightbench/templates/dashboard/page.js" in files and files <= set(held)


def test_from_a_wheel_run_measures_the_bundled_kernels_with_no_server_started(wheel, tmp_path):
    program = installed(tmp_path / "env", wheel)
    (empty := tmp_path / "empty").mkdir()
    shown = cli(
        empty, "run", "--suite", "smoke", "--kernel", "chain", "--kernel", "cumsum", program=program
    ).stdout
    candidates = load_results(empty / "results").query("role == 'candidate'")
    assert set(candidates.query("status == 'ok'").kernel) == {"chain"}
    assert set(candidates.query("impl == 'triton'").status) == {"skipped"}
    assert "content hash" in shown and str(empty / "baselines.git") in shown
    assert (empty / "results/pages/dashboard/index.html").exists()


@pytest.mark.usefixtures("prefect")
def test_from_a_git_url_init_gives_a_project_that_runs_as_it_is(source, tmp_path):
    program = installed(tmp_path / "env", f"git+file://{source}")
    (empty := tmp_path / "my project").mkdir()
    cli(empty, "init", program=program)
    cli(empty, "run", program=program)
    assert set(load_results(empty / "results").status) == {"ok"}
    assert "softmax" in Repo(empty).git("grep", "softmax", "baselines")


def test_init_refuses_to_run_twice(tmp_path):
    cli(tmp_path, "init")
    assert "exists already" in cli(tmp_path, "init", code=2).stderr


def test_init_leaves_an_existing_repos_head_and_index_alone(project):
    head = project.repo.commit({"a": ""})
    assert "git add nightbench.toml bench/softmax.py" in cli(project.repo.path, "init", "perf").stdout
    assert (project.repo.git("rev-parse", "HEAD"), project.repo.git("status", "--short")) == (
        head,
        "?? perf/",
    )
    assert project.repo.git("check-ignore", "perf/results/runs")
    assert "n4096" in cli(project.repo.path / "perf", "list").stdout


def test_init_does_not_adopt_the_scripts_that_were_there(project):
    project.repo.commit({"bench/old.py": "raise SystemExit"})
    cli(project.repo.path, "init")
    assert "n4096" in cli(project.repo.path, "list").stdout


def link_with_dependencies(name, site):
    distribution = importlib.metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (site / top).exists():
            (site / top).symlink_to(SITE / top)
    for needed in map(Requirement, distribution.requires or ()):
        if needed.name != "triton" and (not needed.marker or needed.marker.evaluate({"extra": ""})):
            link_with_dependencies(needed.name, site)


def test_the_worker_runs_in_an_environment_that_holds_only_torch(project):
    _, site = environment(project.folder / "env")
    link_with_dependencies("torch", site)
    absent = """
from importlib.util import find_spec
assert not any(map(find_spec, ["pandas", "numpy", "pynvml", "triton"]))
"""
    project.repo.commit({"bench/b.py": benchmark(head=absent)})
    project.configure(measure='python = "env/bin/python"')
    assert project.bench()["n1", "ours"]["status"] == "ok"
    assert "Triton kernels are skipped" in project.cli("doctor").stdout


def test_doctor_names_each_problem_with_its_cure(project):
    environment(project.folder / "env")
    project.repo.commit({})
    project.configure('[publish]\nurl = "../absent.git"', measure='python = "env/bin/python"', ref="mian")
    shown = project.cli("doctor", code=3).stdout
    assert shown.count("problem ") == 3
    for part in ("did you mean 'main'", "absent.git", "No module named 'torch'", "cure: install torch there"):
        assert part in shown


def test_calibrate_says_that_it_needs_a_gpu(project):
    project.repo.commit({})
    assert "there is no GPU" in project.cli("calibrate", code=3).stderr
