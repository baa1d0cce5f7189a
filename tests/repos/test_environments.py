"""Each build installs into an environment of its own, with the real pip and uv."""

import inspect
import subprocess
import sys
import venv
import zipfile

import pytest
from projects import Repo
from wheels import wheel

from nightbench.errors import UsageError
from nightbench.method import Method
from nightbench.repos.checkout import check_out
from nightbench.repos.ends import ends_of, trees_of
from nightbench.repos.requirements import parse
from nightbench.repos.versions import held_pins, trees_at
from nightbench.runner.workspace import Workspace

SHARED = 'python = "shared/bin/python"'
REQUIREMENTS = 'build = "pip install -r requirements.txt"'
SAYS_VERSION = "def main(): print(__version__)"
# It makes an editable wheel, and is installed by pip into an isolated environment.
BACKEND = """
import importlib.util, pathlib
from wheels import wheel
def build_editable(folder, *_, **__):
    assert not importlib.util.find_spec("big"), "the shared packages are seen in an isolated build"
    file = wheel(pathlib.Path(folder), "mine", "7", requires=["big", "dep==2"])
    return file.name
build_wheel = build_editable
"""


@pytest.fixture
def site(project, wheels):
    """A shared interpreter without pip. It has `dep` 1, and `big`, which cannot be fetched."""
    venv.create(project.folder / "shared", symlinks=True)
    site = next(project.folder.glob("shared/lib/*/site-packages"))
    zipfile.ZipFile(wheel(project.folder, "big", "1")).extractall(site)
    zipfile.ZipFile(wheel(wheels, "dep", "1", SAYS_VERSION, command="dep")).extractall(site)
    for version in "23":
        wheel(wheels, "dep", version, SAYS_VERSION, requires=["big"], command="dep")
    return site


def configured(project, repo=REQUIREMENTS, rest=""):
    return project.configure(rest, repo=repo, measure=SHARED, benchmarks="[]")


def printed(config, trees, command="python -c 'import dep, big; print(dep.__version__)'"):
    env = Workspace(config, trees, Method()).environment()
    return subprocess.check_output(["sh", "-c", command], env=env, text=True, cwd="/").strip()


def contents(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file() and f.suffix != ".pyc"}


def test_each_commit_has_its_own_packages_and_the_shared_ones_stay(project, site):
    config, before = configured(project), contents(project.folder / "shared")
    commits = [project.repo.commit({"requirements.txt": f"dep=={version}"}) for version in "231"]
    trees = [check_out(config, "mine", commit, []) for commit in commits]
    assert [printed(config, [tree]) for tree in trees] == ["2", "3", "1"]
    assert [tree.source.packages for tree in trees] == [["dep==2"], ["dep==3"], []]
    assert printed(config, trees[:1], "dep") == "2"
    assert Workspace(config, trees[2:], Method()).python == str(project.folder / "shared/bin/python")
    assert contents(project.folder / "shared") == before


def test_a_commit_is_built_again_when_a_shared_package_that_it_relied_on_changes(project, site, wheels):
    project.repo.commit({"requirements.txt": "dep==1"})
    config = configured(project)
    check_out(config, "mine", None, [])
    (site / "dep-1.dist-info").rename(site / "old")
    zipfile.ZipFile(wheels / "dep-2-py3-none-any.whl").extractall(site)
    assert printed(config, [check_out(config, "mine", None, [])]) == "1"


def test_an_editable_install_is_built_in_isolation_and_has_metadata(project, site, wheels):
    wheel(wheels, "wheels", "1", inspect.getsource(inspect.getmodule(wheel)))
    wheel(wheels, "backend", "1", BACKEND, requires=["wheels"])
    project.repo.commit(
        {"pyproject.toml": '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"'}
    )
    config = configured(project, 'build = "python -m pip install -e ."')
    tree = check_out(config, "mine", None, [])
    assert tree.source.packages == ["dep==2", "mine==7"] and not tree.source.dirty
    assert (
        printed(config, [tree], "python -c 'import importlib.metadata as m; print(m.version(\"mine\"))'")
        == "7"
    )


def test_uv_too_installs_privately_whatever_the_users_variables_say(project, site, wheels, monkeypatch):
    monkeypatch.setenv("UV_SYSTEM_PYTHON", "1")
    monkeypatch.setenv("VIRTUAL_ENV", str(project.folder / "shared"))
    project.repo.commit({})
    uv = f"{sys.executable} -m uv pip install --no-cache --no-deps --offline {wheels}/dep-3-py3-none-any.whl"
    before = contents(project.folder / "shared")
    assert check_out(configured(project, f'build = "{uv}"'), "mine", None, []).source.packages == ["dep==3"]
    assert contents(project.folder / "shared") == before


@pytest.mark.parametrize(("version", "installed"), [("1", []), ("2", ["dep==2"])])
def test_uv_fetches_no_shared_package_unless_another_version_is_asked_for(
    project, site, wheels, version, installed
):
    wheel(wheels, "extra", "1", requires=["big", f"dep=={version}"])
    project.repo.commit({})
    uv = f"{sys.executable} -m uv pip install --no-cache --no-config --no-index --find-links {wheels} extra"
    config, before = configured(project, f'build = "{uv}"'), contents(project.folder / "shared")
    tree = check_out(config, "mine", None, [])
    assert tree.source.packages == [*installed, "extra==1"]
    assert printed(config, [tree]) == printed(config, [tree], "dep") == version
    assert contents(project.folder / "shared") == before


def test_a_build_and_its_workers_see_what_the_repos_above_installed(project, site, wheels, tmp_path):
    Repo(tmp_path / "later").commit({})
    project.repo.commit({"requirements.txt": "dep==2"})
    wheel(wheels, "extra", "1", requires=["dep"])
    config = configured(
        project, f'{REQUIREMENTS}\n[repos.later]\nurl = "../later"\nbuild = "dep > seen; pip install extra"'
    )
    trees = trees_at(config, held_pins(config))
    assert (trees[1].root / "seen").read_text() == "2\n" and trees[1].source.packages == ["extra==1"]
    assert printed(config, trees, "python -c 'import dep, extra; print(dep.__version__)'") == "2"


def test_the_working_tree_is_compared_with_the_packages_that_it_asks_for(project, site):
    project.repo.commit({"requirements.txt": "dep==1", "gone.py": ""})
    project.repo.write({"requirements.txt": "dep==3", "new/file.py": "new"})
    (project.repo.path / "gone.py").unlink()
    config, status = configured(project), project.repo.git("status", "--porcelain", "--ignored")
    old, new = trees_of(config, ends_of(config, None, "main", None), [])
    assert (printed(config, old), printed(config, new)) == ("1", "3")
    assert new[0].source.dirty and [file.name for file in new[0].root.rglob("*.py")] == ["file.py"]
    assert project.repo.git("status", "--porcelain", "--ignored") == status


def test_a_requirement_for_b_is_there_for_its_build_and_prevails_over_it(project, site):
    project.repo.commit({})
    config = configured(project, 'build = "dep > seen; pip install dep==2 # a comment"')
    old, new = trees_of(config, ends_of(config, None, "HEAD", "HEAD"), ["dep>=3"])
    assert (printed(config, old), printed(config, new)) == ("2", "3")
    assert (new[0].root / "seen").read_text() == "3\n"


def rehearsed(config, *requirements):
    """What `dep` says of itself, on each side."""
    sides = trees_of(config, ends_of(config, None, "HEAD", "HEAD"), requirements)
    return [printed(config, trees, "python -c 'import dep; print(dep.__version__)'") for trees in sides]


@pytest.mark.parametrize("build", ["", 'build = "pip install dep==2"'])
def test_a_patched_wheel_replaces_the_same_version(project, site, tmp_path, monkeypatch, build):
    project.repo.commit({})
    config, version = configured(project, build), "2" if build else "1"
    monkeypatch.chdir(tmp_path)
    for patch in ("patched", "again"):
        file = wheel(tmp_path, "dep", version, f"__version__ = {patch!r}")
        assert rehearsed(config, f"{file.name}[fast]") == [version, patch]


def test_a_url_a_range_and_a_folder_are_installed_anew_each_time(
    project, site, wheels, tmp_path, monkeypatch
):
    project.repo.commit({})
    config = configured(project, "")
    for patch in ("first", "second"):
        file = wheel(tmp_path, "dep", "1", f"__version__ = {patch!r}")
        assert rehearsed(config, f"dep @ {file.as_uri()}") == ["1", patch]
    monkeypatch.chdir(tmp_path)
    assert parse(".").text == str(tmp_path)
    for moving in (".", "dep>=2", "dep==2.*", "git+https://example.invalid/dep@main"):
        assert parse(moving) != parse(moving)
    for fixed in (file.name, "dep==2", f"git+https://example.invalid/dep@{'a' * 40}#subdirectory=python"):
        assert parse(fixed) == parse(fixed)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_package_that_a_repo_would_hide_is_refused(project, site, tmp_path, as_file):
    project.repo.commit({"dep.py": ""})
    config = configured(project, "")
    with pytest.raises(UsageError, match=r"installs dep 2, but both sides would import dep from .*/dep.py"):
        rehearsed(config, str(wheel(tmp_path, "dep", "2")) if as_file else "DEP==2")


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("dep", "A has dep already"),
        ("--user", "is refused"),
        ("dep=2", "--with dep=2 is no requirement"),
        ("../nope", "no such file or folder"),
    ],
)
def test_a_requirement_that_changes_nothing_or_is_mistyped_is_refused(project, site, requirement, message):
    project.repo.commit({})
    with pytest.raises(UsageError, match=message):
        rehearsed(configured(project, ""), requirement)
