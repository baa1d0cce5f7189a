import gc
import os
from types import SimpleNamespace

import pytest
from forking import fork_servers
from projects import Inbox, Project, Ssh

from nightbench.flows.runtime.server import embedded_server
from nightbench.local import variables

LONGEST_FILES = ("test_team.py", "test_stopped.py", "test_serve.py", "test_install.py", "test_interpreter.py")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no core idles at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)
    gc.freeze()  # Each collection would walk through all that was imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch  # Here, since many tests need none.

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def environment():
    """A git with no user name, none of the user's services, and commands and workers that are forked."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("OMP_NUM_THREADS", "1")
        for name in ("PREFECT_API_URL", "NIGHTBENCH_CONFIG", "NIGHTBENCH_NOTIFY"):
            patch.delenv(name, raising=False)
        with fork_servers() as forking:
            for name, value in forking.items():
                patch.setenv(name, value)
            yield


def isolate(node, patch, home):
    """A cache of its own, and no GPU unless the test asks for one."""
    patch.setenv("NIGHTBENCH_HOME", str(home))
    patch.setattr(variables, "PASSED", set())
    for name in ("PREFECT_API_URL", "NIGHTBENCH_CONFIG"):  # A command run in this process sets them.
        patch.delenv(name, raising=False)
    on_gpu = node.get_closest_marker("gpu")
    if not on_gpu:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
    if on_gpu or node.get_closest_marker("fresh"):
        patch.delenv("FORKED_PREFIX")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path_factory, monkeypatch):
    if "shared" not in request.fixturenames:
        isolate(request.node, monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="class")
def shared(request, tmp_path_factory):
    """One folder, project, inbox, cache and environment for a slow set-up and the tests of a class."""
    folder = tmp_path_factory.mktemp("shared")
    with pytest.MonkeyPatch.context() as patch, Inbox() as inbox:
        isolate(request.node, patch, tmp_path_factory.mktemp("home"))
        patch.setenv("NIGHTBENCH_NOTIFY", inbox.url)
        yield SimpleNamespace(folder=folder, project=Project(folder), inbox=inbox, setenv=patch.setenv)


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    with embedded_server(tmp_path_factory.mktemp("prefect")) as url:
        yield url


@pytest.fixture
def prefect(prefect_url, monkeypatch):
    """One real server for all flows, since it takes many seconds to start."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    return prefect_url


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """The only folder that pip installs from."""
    (folder := tmp_path / "wheels").mkdir()
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(folder)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return folder


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as inbox:
        monkeypatch.setenv("NIGHTBENCH_NOTIFY", inbox.url)
        yield inbox


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    ssh = Ssh(tmp_path / "ssh")
    monkeypatch.setenv("GIT_SSH_COMMAND", str(ssh.program))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    return ssh
