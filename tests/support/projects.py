"""Real repos, configs and command lines for tests."""

import json
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from nightbench import config, load_results

NIGHTBENCH = [sys.executable, "-m", "nightbench"]


def benchmark(name="double", *, configs="[{'n': 1}]", ours="pass", theirs="pass", head="", tail=""):
    """A benchmark file. `ours` and `theirs` are statements that run inside each call."""
    return f"""
import os, sys, time, torch
from nightbench import Benchmark, grid
{head}
bench = Benchmark({name!r}, configs={configs}, label="n{{n}}")

@bench.inputs
def inputs(device):
    return (torch.randn(16, device=device),)

@bench.candidate("ours")
def ours(x, *, n):
{textwrap.indent(ours, "    ")}
    return x + x

@bench.baseline("theirs")
def theirs(x, *, n):
{textwrap.indent(theirs, "    ")}
    return x * 2
{tail}
"""


class Repo:
    def __init__(self, path, *options):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch=main", *options)

    def git(self, *arguments):
        settings = [
            "-c",
            "user.name=Tester",
            "-c",
            "user.email=t@localhost",
            "-c",
            "protocol.file.allow=always",
        ]
        command = ["git", "-C", self.path, *settings, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")


class Project:
    """A kernel repo, and beside it a folder with the config."""

    def __init__(self, path):
        self.repo = Repo(path / "kernels")
        self.folder = path / "nightly"
        self.folder.mkdir()
        self.configure()

    def configure(self, rest="", *, repo="", measure="", ref="main", benchmarks='["bench/*.py"]'):
        (self.folder / "nightbench.toml").write_text(
            f'[repos.mine]\nurl = "../kernels"\nref = "{ref}"\nbenchmarks = {benchmarks}\n{repo}\n'
            f"[measure]\nrepeat = 4\n{measure}\n{rest}\n"
        )
        return config.load(self.folder / "nightbench.toml")

    def cli(self, *arguments, code=0):
        return cli(self.folder, *arguments, code=code)

    def start(self, *arguments):
        """A command to send signals to. Neither it nor its workers are forked."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell's background job ignores Ctrl-C, and so would all that it starts.
        command = ["env", "--default-signal=INT", "--unset=FORKED_PREFIX", *NIGHTBENCH, *arguments]
        return subprocess.Popen(command, cwd=self.folder, **pipes)

    def bench(self, *arguments, code=0):
        lines = json.loads(self.cli("bench", "--json", *arguments, code=code).stdout)
        return {(line["config"], line["impl"]): line for line in lines}

    def results(self):
        return load_results(self.folder / "results")

    def published_commits(self):
        return int(Repo(self.folder / "baselines.git", "--bare").git("rev-list", "--count", "baselines"))


class Loopback(HTTPServer):
    """Serves a subclass's `Handler` on a free port, from a thread."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Inbox(Loopback):
    """A service on loopback that Apprise can notify."""

    SECRET = "h00k-s3cr3t"
    down = False

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = 503 if self.server.down else 200 if self.path == f"/{Inbox.SECRET}" else 403
            self.send_response(status)
            if status == 200:
                self.server.unread.append(f"{message['title']}\n{message['message']}")
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__()
        self.url, self.unread = f"json://127.0.0.1:{self.server_port}/{self.SECRET}", []

    def read(self):
        messages, self.unread = self.unread, []
        return messages


class Ssh:
    """Git's ssh transport, to a "host" that is a local shell."""

    def __init__(self, program):
        self.program, self._log = program, program.with_suffix(".log")
        self.behave("")

    def behave(self, script):
        """`script` runs first on each connection, with the command in $2 and its count so far in $n."""
        self._log.write_text("")
        count = f'echo "$2" >> {self._log}; n=$(grep -cxF "$2" {self._log})'
        self.program.write_text(f'#!/bin/sh\n{count}\n{script}\nexec sh -c "$2"\n')
        self.program.chmod(0o755)

    def url(self, repo):
        return f"localhost:{repo.path}"

    def connections(self, service):
        return self._log.read_text().count(service)


def cli(folder, *arguments, code=0, program=NIGHTBENCH):
    done = subprocess.run([*program, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stdout + done.stderr
    assert not any(line.startswith("Traceback") for line in done.stderr.splitlines()), done.stderr
    return done


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
