"""Kills nightly runs with -9 at seeded random moments, resumes them, and checks what is left each time.

    python tests/soak.py --kills 50 --seed 1

The flow leases two cards of the fake NVML, with real locks, and its workers measure on the CPU. The
benchmarks keep a ledger of their own, against which the store is checked. One row regresses every night, and
its message must arrive although the receiver is down for a third of the launches.
"""

import argparse
import contextlib
import ctypes
import json
import multiprocessing
import os
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

sys.path.append(str(Path(__file__).with_name("support")))

import pyarrow.parquet as pq
from fake_nvml import Card, install_nvml, run_workers_on_the_cpu
from filelock import FileLock, Timeout
from projects import Inbox, Project, Repo, alive, benchmark, eventually

from nightbench import cli, load_attempts
from nightbench.devices import leases
from nightbench.flows.runtime.server import QUIET, embedded_server
from nightbench.store.store import RUN_ID

# Each phase, and the first word of the line in the file `steps` that opens it.
PHASES = {
    "start": "start",
    "checkout": "pin",
    "build": "build",
    "plan": "plan",
    "before rows": "benchmark",
    "rows": "measuring",
    "before reruns": "choose",
    "reruns": "remeasuring",
    "rematch": "rematch",
    "storing": "store",
    "notifying": "notify",
    "publishing": "report",
}
TARGETS = [
    *((phase, "flow") for phase in (*PHASES, "checkout", "rows", "rows", "publishing")),
    *((phase, "worker") for phase in ("plan", "before rows", "rows", "reruns", "rematch")),
]
CARDS, KERNELS, SIZES = ("GPU-a", "GPU-b"), ("a", "b"), (1, 2, 3)
PR_SET_CHILD_SUBREAPER = 36

# The first call of an attempt notes it in the ledger, and in the log that is stored with the attempt.
NOTE = """
if vars(ours).get("row") != n and "rematch" not in open("{folder}/steps").read():
    ours.row, entry = n, f"{night} {{bench.name}} {{n}} {{os.getpid()}}"
    print(entry, file=open("{folder}/ledger", "a"), flush=True)
    print(entry)
    step = "remeasuring" if "choose" in open("{folder}/steps").read() else "measuring"
    print(step, file=open("{folder}/steps", "a"), flush=True)
    time.sleep(0.2)
time.sleep(0.03 if (bench.name, n) == ("a", 2) else 0.002)
"""


def run_nightbench(folder, arguments):
    """The real command line, with the fake NVML and a note of each task that starts."""
    from prefect import Task

    call = Task.__call__

    def noted(task, *arguments, **options):
        with (folder / "steps").open("a") as steps:
            print(task.task_run_name, file=steps)
        return call(task, *arguments, **options)

    Task.__call__, leases.LEASE_FOLDER, patch = noted, folder, SimpleNamespace(setattr=setattr)
    install_nvml(patch, [Card(uuid) for uuid in CARDS])
    run_workers_on_the_cpu(patch)
    with (folder / "flow.log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.argv = ["nightbench", "run", "--config", str(folder / "nightly/nightbench.toml"), *arguments]
    cli.main()


def children(parent):
    return [
        int(pid)
        for file in Path(f"/proc/{parent}/task").glob("*/children")
        for pid in read(file).split()
        if alive(pid)
    ]


def read(file):
    try:
        return file.read_text()
    except OSError:
        return ""


class Soak:
    def __init__(self, folder, seed, inbox):
        self.inbox, self.published = inbox, []
        self.folder, self.random = folder, random.Random(seed)
        self.project, self.remote = Project(folder), Repo(folder / "docs.git", "--bare")
        self.store, self.bystanders = self.project.folder / "results", None
        # Each flow is forked with Prefect imported, which would otherwise take most of the soak's time.
        self.forks = multiprocessing.get_context("forkserver")
        self.forks.set_forkserver_preload(["nightbench.flows.nightly", "prefect.flow_engine", "pandas"])
        self.project.configure(
            '[rerun]\ntimes = 1\n[publish]\nurl = "../docs.git"\n[cache]\nlimit_gb = 0.0002\n'
            "[bisect]\nbudget_s = 0\n"
            '[repos.mine.self_timed.slower]\ncommand = "sh slower.sh"\ncandidate = "ours"',
            repo=f'build = "echo build >> {folder}/steps; setsid sleep 600 & sleep 0.5"',
            measure="compile_jobs = 0",
        )
        self.lengths_s = defaultdict(list)  # of each phase, whenever a launch went through it
        self.stored = {}  # each attempt's samples, by its entry in the ledger
        self.cut_short = set()  # workers that were alive at a kill
        self.kills, self.figures = Counter(), Counter()
        self.flow = None

    def night(self, kills):
        """One run, resumed after each kill until it is delivered."""
        night = self.figures["nights"] = self.figures["nights"] + 1
        ours = NOTE.format(night=night, folder=self.folder)
        files = {
            f"bench/{name}.py": benchmark(
                name, configs=f"grid(n={SIZES})", ours=ours, theirs="time.sleep(0.015)"
            )
            for name in KERNELS
        }
        line = json.dumps({"config": "n1", "impl": "ours", "time_us": 100 * 1.2**night})
        files["slower.sh"] = f"echo '{line}'"
        sha, moved = self.project.repo.commit(files), False
        self.launch()
        targets = [(*target, self.random.random()) for target in self.random.sample(TARGETS, kills)]
        targets.sort(key=lambda target: (list(PHASES).index(target[0]), target[2]))
        for phase, victim, share in targets:
            delay_s = share * statistics.mean(self.lengths_s[phase] or [0.5])
            if self.wait_for(phase, delay_s) and self.kill(victim):
                self.check()
                if self.is_delivered(night):
                    break
                if not moved and list(self.store.glob("open/*/[!.]*")):
                    moved = self.project.repo.commit(dict.fromkeys(files, "1 / 0"))
                self.launch("--resume")
        else:
            self.wait_for(None, 0)
            said = read(self.folder / "flow.log")
            # Wall times on shared cores can give a regression, and that is no concern here.
            assert self.flow.exitcode in (0, 1) and "Traceback" not in said, said
            self.check()
        self.check_delivery(night, sha)

    def launch(self, *arguments):
        (self.folder / "steps").write_text("start\n")
        self.inbox.down = self.random.random() < 1 / 3
        self.flow = self.forks.Process(target=run_nightbench, args=(self.folder, arguments))
        self.flow.start()
        self.entered, self.lost_a_worker = ("start", time.monotonic()), False
        self.bystanders = self.bystanders or children(os.getpid())  # Prefect's server and the fork server

    def phase(self):
        words = {line.split()[0] for line in read(self.folder / "steps").splitlines()}
        now = [phase for phase, word in PHASES.items() if word in words][-1]
        if now != self.entered[0]:
            self.lengths_s[self.entered[0]].append(time.monotonic() - self.entered[1])
            self.entered = now, time.monotonic()
        return now

    def wait_for(self, phase, delay_s):
        """Wait until `delay_s` into that phase, or until it is over. False if the flow ended first."""
        order, deadline = [*PHASES, None], time.monotonic() + 600
        while self.flow.is_alive():
            ahead = order.index(self.phase()) - order.index(phase)
            if ahead > 0 or (ahead == 0 and time.monotonic() - self.entered[1] >= delay_s):
                return True
            assert time.monotonic() < deadline, "the flow hangs"
            time.sleep(0.01)
        self.lengths_s[self.entered[0]].append(time.monotonic() - self.entered[1])
        return False

    def workers(self):
        guards = [pid for pid in children(self.flow.pid) if "boot.py" in read(Path(f"/proc/{pid}/cmdline"))]
        return [pid for guard in guards for pid in children(guard)]

    def kill(self, victim):
        """Whether the flow is now dead. One whose worker is killed must carry on by itself."""
        phase = self.phase()
        if victim == "flow":
            os.kill(self.flow.pid, signal.SIGSTOP)  # So that what is counted here is what the kill meets.
            self.cut_short.update(self.workers())
            self.figures["flow kills with a card leased"] += not self.leases_are_free()
            self.flow.kill()
            self.flow.join()
            killed = self.flow.exitcode == -signal.SIGKILL
        # A row whose worker is killed twice is rightly an error, so each launch loses one at most.
        elif killed := not self.lost_a_worker and bool(workers := self.workers()):
            self.lost_a_worker = True
            self.cut_short.add(worker := self.random.choice(workers))
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
            self.check_files()
        if killed:
            self.kills[phase, victim] += 1
            print(f"kill {self.kills.total()}: the {victim}, in {phase}", file=sys.stderr)
        return killed and victim == "flow"

    def leases_are_free(self):
        try:
            for uuid in CARDS:
                with FileLock(self.folder / f"nightbench-{uuid}.lock", blocking=False):
                    pass
        except Timeout:
            return False
        return True

    def check(self):
        # This process adopts every orphan, so whatever is left is among its children.
        eventually(lambda: children(os.getpid()) == self.bystanders, seconds=30)
        assert self.leases_are_free(), "a lease is stuck"
        self.check_files()
        self.check_rows()
        self.remote.git("fsck", "--strict")
        assert not list(self.remote.path.rglob("*.lock")), "a lock is left in the published repo"
        self.check_branch()
        self.figures["full checks"] += 1

    def check_branch(self):
        """No commit is lost, and the dashboard names every run that it has ever named."""
        if self.remote.git("branch", "--list", "baselines"):
            names = set(
                self.remote.git(
                    "grep", "-ohE", RUN_ID.strip("^$").replace(r"\d", "[0-9]"), "baselines"
                ).split()
            )
            commits = set(self.remote.git("rev-list", "baselines").split())
            assert set(self.published) <= names | commits, "the published branch lost a night"
            self.published = [*names, *commits]

    def check_messages(self):
        self.inbox.down = False
        self.project.cli("publish")
        told = self.inbox.read()
        nights = self.project.results().query("kernel == 'slower'").iloc[1:]
        assert (nights.verdict == "regressed").all() and (nights.cause == "commit").all()
        for run_id in nights.run_id:
            assert any(run_id in text and "slower n1 ours" in text for text in told), (
                f"no message of {run_id}"
            )
        assert not list(self.store.glob("outbox/[!.]*")), "a message is stuck"
        self.figures.update({"alerts due": len(nights), "messages": len(told)})

    def check_files(self):
        for file in self.store.rglob("*.parquet"):
            with contextlib.suppress(FileNotFoundError):  # A live flow has finished with it.
                pq.ParquetFile(file, page_checksum_verification=True).read()

    def check_rows(self):
        if not self.store.exists():
            return
        attempts = load_attempts(self.store).query("not replaced")
        assert set(attempts.status) <= {"ok"}, attempts.query("status != 'ok'").reason.tolist()
        assert not attempts.duplicated(["run_id", "kernel", "config", "round", "impl"]).any(), (
            "a row is doubled"
        )
        ours = attempts.query("impl == 'ours' and kernel != 'slower'")
        stored = {log: list(samples) for log, samples in zip(ours.log, ours.samples_us, strict=True)}
        assert self.stored.items() <= stored.items(), "a row that was stored is gone or changed"
        self.stored, ledger = stored, read(self.folder / "ledger").splitlines()
        assert len(stored) == len(ours) and stored.keys() <= set(ledger), "a stored row was never measured"
        by_worker = defaultdict(list)
        for entry in ledger:
            by_worker[int(entry.split()[-1])].append(entry)
        for pid, entries in by_worker.items():
            # A worker that went on to another row, or was not killed, had finished the one before.
            finished = entries[:-1] if pid in self.cut_short else entries
            assert set(finished) <= stored.keys(), f"finished rows are lost: {set(finished) - stored.keys()}"
        self.figures["attempts stored"] = len(stored)
        self.figures["attempts cut short"] = len(ledger) - len(stored)

    def is_delivered(self, night):
        return len(list(self.store.glob("runs/[!.]*"))) == night and not list(self.store.glob("open/*/[!.]*"))

    def check_delivery(self, night, sha):
        results = self.project.results()
        assert self.is_delivered(night) and results.run_id.nunique() == night, "the night is not one run"
        ours = results[results.run_id == results.run_id.iloc[-1]].query(
            "impl == 'ours' and kernel != 'slower'"
        )
        assert len(ours) == len(KERNELS) * len(SIZES) and set(ours.runs) <= {1, 2}
        assert {sources[0]["sha"] for sources in ours.sources} == {sha}, "another commit was measured"
        assert ours.run_id.iloc[0] in self.remote.git("show", "baselines:baselines/nvidia-h100.md")
        assert self.remote.git("rev-list", "--count", "baselines") == str(night), "not one commit a night"

    def report(self):
        print(f"{'phase':<14}{'flow':>6}{'worker':>8}")
        for phase in PHASES:
            print(f"{phase:<14}{self.kills[phase, 'flow']:>6}{self.kills[phase, 'worker']:>8}")
        for name, count in {"kills": self.kills.total(), **self.figures}.items():
            print(f"{name}: {count}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments, began = parser.parse_args(), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="nightbench-soak-"))
    print(f"working in {folder}, which is kept if a check fails", file=sys.stderr)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name in ("CUDA_VISIBLE_DEVICES", "NIGHTBENCH_CONFIG", "NIGHTBENCH_NOTIFY"):
        os.environ.pop(name, None)
    with embedded_server(Path(tempfile.mkdtemp(dir=folder))) as url, Inbox() as inbox:
        os.environ.update(
            QUIET,
            PREFECT_HOME=str(folder / "prefect"),
            PREFECT_API_URL=url,
            NIGHTBENCH_HOME=str(folder / "home"),
            NIGHTBENCH_NOTIFY=inbox.url,
            TMPDIR=str(folder),
            GIT_CONFIG_GLOBAL=os.devnull,
            PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
            OMP_NUM_THREADS="1",
        )
        soak = Soak(folder, arguments.seed, inbox)
        try:
            while left := arguments.kills - soak.kills.total():
                soak.night(min(left, len(TARGETS)))
            soak.check_messages()
        finally:
            soak.flow.kill()
    soak.report()
    print(f"every check passed, in {time.monotonic() - began:.0f} s")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
