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

pytestmark = [pytest.mark.usefixtures("prefect"), pytest.mark.fresh]

# Between the second and the last of the files that finish a run.
KILLED_WHILE_STORING = """
import os, sys, nightbench.cli
def die(event, arguments):
    if event == "os.rename" and "/runs/" in str(arguments[1]): os.kill(os.getpid(), 9)
sys.addaudithook(die)
nightbench.cli.main()
"""


class Trap:
    """A program that holds up its first caller of each given name, with a child in a session of its own."""

    def __init__(self, folder, *names):
        self.program, self._folder = folder / "trap", folder
        self.program.write_text(
            f"#!/bin/sh\ncd {folder}\nrm $1.set 2> /dev/null || exit 0\n"
            "setsid sleep 600 & echo $PPID $$ $! > $1.tmp; mv $1.tmp $1.pids\n"
            "until [ -e $1.free ]; do sleep 0.05; done; kill $!\n"
        )
        self.program.chmod(0o755)
        for name in names:
            (folder / f"{name}.set").touch()

    @contextlib.contextmanager
    def holding(self, flow, name):
        """Wait until `flow` is held. Afterwards it must end, and leave none of the trap's processes."""
        pids = self._folder / f"{name}.pids"
        with flow:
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


def test_a_run_killed_in_every_phase_is_resumed_at_its_commit_and_measures_only_what_is_missing(
    project, tmp_path, inbox
):
    trap, ledger = Trap(tmp_path, "build", "n2-1", "n2-4", "push"), tmp_path / "ledger"
    remote = Repo(tmp_path / "docs.git", "--bare")
    (remote.path / "hooks/pre-receive").write_text(f"#!/bin/sh\n{trap.program} push")
    (remote.path / "hooks/pre-receive").chmod(0o755)
    ours = noting_attempts(ledger, trap) + "time.sleep(0.06 if n == 2 else 0)"
    sha = project.repo.commit(
        {"bench/b.py": benchmark(configs="grid(n=[1, 2])", ours=ours, theirs="time.sleep(0.02)")}
    )
    project.configure('[publish]\nurl = "../docs.git"', repo=f'build = "{trap.program} build"')

    with trap.holding(project.start("run"), "build") as flow:
        flow.kill()
    project.repo.commit({"bench/b.py": "1 / 0"})

    with trap.holding(project.start("run", "--resume"), "n2-1") as flow:
        assert "still under way" in project.cli("run", "--resume", code=2).stderr
        flow.terminate()
    assert flow.returncode == 3 and "the run was stopped" in flow.said
    assert set(load_attempts(project.folder / "results").config) == {"n1"}
    assert ["was stopped" in message for message in inbox.read()] == [True]

    with trap.holding(project.start("run", "--resume"), "n2-4") as flow:  # in the second rerun
        flow.kill()
    program = [sys.executable, "-c", KILLED_WHILE_STORING]
    cli(project.folder, "run", "--resume", code=-signal.SIGKILL, program=program)
    with trap.holding(project.start("run", "--resume"), "push") as flow:
        flow.kill()
        trap.free("push")
    project.cli("run", "--resume")

    assert ledger.read_text().split() == ["1", *"22222"]  # three that count, and two that were cut short
    ours = project.results().query("impl == 'ours'")
    assert ours.runs.tolist() == [1, 3] and [sources[0]["sha"] for sources in ours.sources] == [sha, sha]
    assert len(load_attempts(project.folder / "results").query("not replaced")) == 8
    assert remote.git("rev-list", "--count", "baselines") == "1" and not remote.git("fsck", "--no-dangling")
    assert not list(project.folder.glob("results/open/*")) and not inbox.read()


def test_ctrl_c_ends_a_stalled_fetch_and_its_ssh(project, tmp_path, ssh):
    trap = Trap(tmp_path, "fetch")
    ssh.behave(f"{trap.program} fetch")
    (project.folder / "nightbench.toml").write_text(f'[repos.mine]\nurl = "{ssh.url(project.repo)}"')
    with trap.holding(project.start("run"), "fetch") as flow:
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


def test_neither_a_full_disk_nor_a_dead_prefect_server_loses_a_row(
    project, tmp_path, monkeypatch, prefect, inbox
):
    trap, ledger, line = Trap(tmp_path, "n2-1", "n2-2"), tmp_path / "ledger", Line(prefect)
    ours = noting_attempts(ledger, trap) + "x = x + (n == 3)"
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2, 3])", ours=ours)})
    project.configure("[rerun]\ntimes = 0")
    monkeypatch.setenv("PREFECT_API_URL", line.url)
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")  # They would take a minute for each request.

    with trap.holding(project.start("run"), "n2-1") as flow:
        resource.prlimit(flow.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        trap.free("n2-1")
    assert flow.returncode == 3 and "cannot write" in flow.said
    assert ["cannot write" in message for message in inbox.read()] == [True]

    with trap.holding(project.start("run", "--resume"), "n2-2") as flow:
        line.cut()
        trap.free("n2-2")
    assert flow.returncode == 1 and "did not reach the Prefect server" in flow.said, flow.said
    assert ledger.read_text().split() == ["1", "2", "2", "3"]
    assert project.results().query("impl == 'ours'").status.tolist() == ["ok", "ok", "wrong"]
    assert Repo(project.folder / "baselines.git", "--bare").git("rev-list", "--count", "baselines") == "1"
    assert ["wrong: double n3" in message for message in inbox.read()] == [True]

    assert "cannot reach the Prefect server" in project.cli("run", code=3).stderr
    assert ["cannot reach" in message for message in inbox.read()] == [True]
