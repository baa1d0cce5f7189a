"""Runs that are killed, or lose their disk or their server, and what `--resume` makes of them."""

import asyncio
import contextlib
import resource
import signal
import sys
import threading
from urllib.parse import urlsplit

import pytest
from projects import Repo, alive, benchmark, cli, eventually

from nightbench import load_attempts

pytestmark = pytest.mark.usefixtures("prefect")

# Between the second and the last of the files that finish a run.
KILLED_WHILE_STORING = """
import os, sys, nightbench.cli
def die(event, arguments):
    if event == "os.rename" and "/runs/" in str(arguments[1]): os.kill(os.getpid(), 9)
sys.addaudithook(die)
nightbench.cli.main()
"""


class Trap:
    """A program that holds up its first caller of the awaited name, with a child in a session of its own."""

    def __init__(self, folder):
        self.program, self._folder = folder / "trap", folder
        self.program.write_text(
            f"#!/bin/sh\ncd {folder}\nrm $1.set 2> /dev/null || exit 0\n"
            "setsid sleep 600 & echo $PPID $$ $! > $1.tmp; mv $1.tmp $1.pids\n"
            "until [ -e $1.free ]; do sleep 0.05; done; kill $!\n"
        )
        self.program.chmod(0o755)

    @contextlib.contextmanager
    def holding(self, name, project, *arguments):
        """Start a run and wait until it is held. Then it must end, and leave no process of the trap."""
        (self._folder / f"{name}.set").touch()
        pids = self._folder / f"{name}.pids"
        with project.start("run", *arguments) as flow:
            try:
                eventually(lambda: pids.exists() or flow.poll() is not None)
                assert pids.exists(), flow.communicate()[0]
                yield flow
                flow.said = flow.communicate(timeout=120)[0]
            finally:
                flow.kill()
        assert "Traceback" not in flow.said
        eventually(lambda: not any(map(alive, pids.read_text().split())), seconds=20)

    def free(self, name):
        (self._folder / f"{name}.free").touch()


def noting_attempts(ledger, trap):
    """Statements that note each attempt at row N in `ledger`, and offer the Kth to the trap as nN-K."""
    return f"""
if vars(ours).get("row") != n:
    ours.row = n
    print(n, file=open("{ledger}", "a"), flush=True)
    os.system(f"{trap.program} n{{n}}-{{open('{ledger}').read().count(str(n))}}")
"""


class Night:
    """Two rows, of which n2 is rerun twice. The trap is offered the build, each attempt and the push."""

    def __init__(self, project, folder):
        self.project, self.trap, self._ledger = project, Trap(folder), folder / "ledger"
        self._remote = Repo(folder / "docs.git", "--bare")
        hook = self._remote.path / "hooks/pre-receive"
        hook.write_text(f"#!/bin/sh\n{self.trap.program} push")
        hook.chmod(0o755)
        ours = noting_attempts(self._ledger, self.trap) + "time.sleep(0.06 if n == 2 else 0)"
        self._sha = project.repo.commit(
            {"bench/b.py": benchmark(configs="grid(n=[1, 2])", ours=ours, theirs="time.sleep(0.02)")}
        )
        project.configure('[publish]\nurl = "../docs.git"', repo=f'build = "{self.trap.program} build"')

    def resume_and_check(self, attempts_cut_short):
        """The run ends at its own commit, with each attempt stored once and one page pushed."""
        project = self.project
        project.repo.commit({"bench/b.py": "1 / 0"})
        project.cli("run", "--resume")
        assert self._ledger.read_text().split() == ["1", *"2" * (3 + attempts_cut_short)]
        ours = project.results().query("impl == 'ours'")
        assert ours.runs.tolist() == [1, 3]
        assert [sources[0]["sha"] for sources in ours.sources] == [self._sha, self._sha]
        assert len(load_attempts(project.folder / "results").query("not replaced")) == 8
        assert self._remote.git("rev-list", "--count", "baselines") == "1"
        assert not self._remote.git("fsck", "--no-dangling")
        assert not list(project.folder.glob("results/open/*"))


@pytest.fixture
def night(project, tmp_path, inbox):
    yield Night(project, tmp_path)
    assert not inbox.read()


@pytest.mark.parametrize(
    ("step", "attempts_cut_short"), [("build", 0), ("n2-3", 1), ("push", 0)], ids=["build", "rerun", "push"]
)
def test_a_killed_run_is_resumed_and_measures_only_what_is_missing(project, night, step, attempts_cut_short):
    with night.trap.holding(step, project) as flow:
        flow.kill()
        if step == "push":  # The remote's hook is not ours to end.
            night.trap.free(step)
    night.resume_and_check(attempts_cut_short)


def test_a_run_killed_between_the_files_that_finish_it_is_resumed(project, night):
    cli(project.folder, "run", code=-signal.SIGKILL, program=[sys.executable, "-c", KILLED_WHILE_STORING])
    night.resume_and_check(attempts_cut_short=0)


def test_a_terminated_run_keeps_its_rows_and_notifies(project, night, inbox):
    with night.trap.holding("n2-1", project) as flow:
        flow.terminate()
    assert flow.returncode == 3 and "the run was stopped" in flow.said
    assert set(load_attempts(project.folder / "results").config) == {"n1"}
    assert ["was stopped" in message for message in inbox.read()] == [True]
    night.resume_and_check(attempts_cut_short=1)


def test_a_resumed_run_is_not_resumed_twice_at_once_but_again_after_a_kill(project, night):
    with night.trap.holding("build", project) as flow:
        flow.kill()
    with night.trap.holding("n2-1", project, "--resume") as flow:
        assert "still under way" in project.cli("run", "--resume", code=2).stderr
        flow.kill()
    night.resume_and_check(attempts_cut_short=1)


def test_ctrl_c_ends_a_stalled_fetch_and_its_ssh(project, tmp_path, ssh):
    trap = Trap(tmp_path)
    ssh.behave(f"{trap.program} fetch")
    (project.folder / "nightbench.toml").write_text(f'[repos.mine]\nurl = "{ssh.url(project.repo)}"')
    with trap.holding("fetch", project) as flow:
        flow.send_signal(signal.SIGINT)
    assert flow.returncode == 3 and "the run was stopped" in flow.said


class Line:
    """A way to the shared Prefect server. Once it is cut, that looks dead to whoever came this way."""

    def __init__(self, url):
        self._port, ready = urlsplit(url).port, threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        ready.wait()

    def cut(self):
        self._loop.call_soon_threadsafe(self._cut.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._cut = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1")
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/api"
        ready.set()
        await self._cut.wait()
        server.close()

    async def _connect(self, reader, writer):
        async def copy(source, sink):
            with contextlib.closing(sink), contextlib.suppress(ConnectionError):
                while data := await source.read(1 << 16):
                    sink.write(data)

        with contextlib.suppress(asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@pytest.fixture
def line(prefect, monkeypatch):
    line = Line(prefect)
    monkeypatch.setenv("PREFECT_API_URL", line.url)
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")  # They would take a minute for each request.
    return line


@pytest.fixture
def trap(project, tmp_path):
    """The trap in a project of three rows, of which the last is wrong."""
    trap = Trap(tmp_path)
    ours = noting_attempts(tmp_path / "ledger", trap) + "x = x + (n == 3)"
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2, 3])", ours=ours)})
    project.configure("[rerun]\ntimes = 0")
    return trap


def assert_three_rows_are_delivered(project, inbox):
    assert project.results().query("impl == 'ours'").status.tolist() == ["ok", "ok", "wrong"]
    assert project.published_commits() == 1
    assert ["wrong: double n3" in message for message in inbox.read()] == [True]


def test_a_full_disk_stops_the_run_and_loses_no_stored_row(project, tmp_path, trap, inbox):
    with trap.holding("n2-1", project) as flow:
        resource.prlimit(flow.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        trap.free("n2-1")
    assert flow.returncode == 3 and "cannot write" in flow.said
    assert ["cannot write" in message for message in inbox.read()] == [True]
    project.cli("run", "--resume", code=1)
    assert (tmp_path / "ledger").read_text().split() == ["1", "2", "2", "3"]
    assert_three_rows_are_delivered(project, inbox)


def test_a_run_outlasts_its_prefect_server(project, tmp_path, trap, line, inbox):
    with trap.holding("n2-1", project) as flow:
        line.cut()
        trap.free("n2-1")
    assert flow.returncode == 1 and "did not reach the Prefect server" in flow.said, flow.said
    assert (tmp_path / "ledger").read_text().split() == ["1", "2", "3"]
    assert_three_rows_are_delivered(project, inbox)


def test_a_prefect_server_that_is_down_at_the_start_is_named_and_notified(project, line, inbox):
    project.repo.commit({"bench/b.py": benchmark()})
    line.cut()
    assert "cannot reach the Prefect server" in project.cli("run", code=3).stderr
    assert ["cannot reach" in message for message in inbox.read()] == [True]
