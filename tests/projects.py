"""Real repos, configs and command lines for tests."""

import json
import subprocess
import sys
import textwrap
import time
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

    def bench(self, *arguments, code=0):
        lines = json.loads(self.cli("bench", "--json", *arguments, code=code).stdout)
        return {(line["config"], line["impl"]): line for line in lines}

    def results(self):
        return load_results(self.folder / "results")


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
