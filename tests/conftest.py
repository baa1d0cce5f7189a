import gc
import os

import pytest
from forking import fork_servers
from projects import Inbox, Project, Ssh

from nightbench.flows.runtime.server import embedded_server


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no core idles at the end. One process starts Prefect."""
    items.sort(key=lambda item: item.path.name not in ("test_team.py", "test_interpreter.py"))
    for item in items:
        if "prefect_url" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("prefect"))
    gc.freeze()  # Each collection would walk through all that was imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch  # Here, since many tests need none.

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def shared_environment():
    """A git with no user name, none of the user's services, and commands and workers that are forked."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("OMP_NUM_THREADS", "1")
        for name in ("PREFECT_API_URL", "NIGHTBENCH_CONFIG", "NIGHTBENCH_NOTIFY"):
            patch.delenv(name, raising=False)
        with fork_servers() as variables:
            for name, value in variables.items():
                patch.setenv(name, value)
            yield


@pytest.fixture(autouse=True)
def isolated(request, tmp_path_factory, monkeypatch):
    """A cache of its own, and no GPU unless the test asks for one."""
    monkeypatch.setenv("NIGHTBENCH_HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("PREFECT_API_URL", "NIGHTBENCH_CONFIG"):  # A command run in this process sets them.
        monkeypatch.delenv(name, raising=False)
    on_gpu = request.node.get_closest_marker("gpu")
    if not on_gpu:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if on_gpu or request.node.get_closest_marker("fresh"):
        monkeypatch.delenv("FORKED_PREFIX")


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
