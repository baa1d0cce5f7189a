"""Fetching and pushing over a network that fails."""

import pytest
from nights import attempt, new_run
from projects import Repo, alive, eventually

from nightbench.errors import NetworkError, NightbenchError
from nightbench.publish.commit import publish
from nightbench.repos import git
from nightbench.repos.repository import Mirror

DROP = "{ echo connection reset >&2; exit 255; }"


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(git, "RETRY_WAITS_S", (0, 0))


@pytest.fixture
def remote(tmp_path):
    return Repo(tmp_path / "docs.git", "--bare")


@pytest.fixture
def push(project, ssh, remote):
    config = project.configure(f'[publish]\nurl = "{ssh.url(remote)}"')
    return lambda: publish(config, lambda: {"h100.md": "page"}, new_run([attempt()]), tuple)


def test_a_fetch_gets_three_tries_and_then_never_falls_back_on_the_cached_commit(project, ssh):
    sha, mirror = project.repo.commit({}), Mirror(ssh.url(project.repo))
    ssh.behave(f"[ $n -ge 3 ] || {DROP}")
    assert git.retried(lambda: mirror.resolve("main")) == sha
    ssh.behave(DROP)
    with pytest.raises(NetworkError, match=r"cannot fetch .* connection reset"):
        git.retried(lambda: mirror.resolve("main"))
    assert ssh.connections("upload-pack") == 3


def test_a_stalled_fetch_is_ended_with_its_ssh_and_not_tried_again(project, ssh, tmp_path, monkeypatch):
    mirror = Mirror(ssh.url(project.repo))
    ssh.behave(f"echo $$ > {tmp_path}/pid; exec sleep 600")
    monkeypatch.setattr(git, "_LONGEST_S", 2)
    with pytest.raises(NightbenchError, match="git fetch was still running"):
        git.retried(lambda: mirror.resolve("main"))
    eventually(lambda: not alive((tmp_path / "pid").read_text().strip()), seconds=20)
    assert ssh.connections("upload-pack") == 1


@pytest.mark.parametrize(
    "fault",
    [f"[ $n -ge 2 ] || {DROP}", f'[ $n -ge 2 ] || {{ sh -c "$2"; {DROP}; }}'],
    ids=["before", "after"],
)
def test_a_connection_that_drops_before_or_after_its_work_gives_one_commit(ssh, remote, push, fault):
    ssh.behave(fault)
    assert push().commit == remote.git("rev-list", "baselines")


def test_a_push_gets_three_tries_and_a_rejected_one_only_one(ssh, remote, push):
    ssh.behave(f'case "$2" in *receive-pack*) {DROP};; esac')
    with pytest.raises(NetworkError, match=r"(?s)connection reset.*`nightbench publish` tries again"):
        push()
    assert ssh.connections("receive-pack") == 3
    ssh.behave("")
    remote.git("config", "receive.hideRefs", "refs/heads/baselines")
    with pytest.raises(NightbenchError, match="remote rejected"):
        push()
    assert ssh.connections("receive-pack") == 1
