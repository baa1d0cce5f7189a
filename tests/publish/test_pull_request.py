"""The action's script, with the real command, against a stand-in for GitHub's API on loopback."""

import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml
from projects import Loopback, Repo
from servers.programs import program

from nightbench.publish.pull_request import _cut

ROOT = Path(__file__).parents[2]
(STEP,) = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
TOKEN = "ghs_a1b2c3d4e5f6"
CONFIG = """
[repos.mine]
url = "."
build = "sh build.sh"
[repos.mine.self_timed.gemm]
command = "cat figures.json"
candidate = "ours"
[rerun]
times = 1
"""


class GitHub(Loopback):
    """The comments of pull request 7, one to a page."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            comments, (path, _, page) = self.server.comments, self.path.partition("?page=")
            listing, headers, reply = "/repos/team/mine/issues/7/comments", {}, {}
            sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                return self.send_error(403)
            if self.command == "GET" and path.startswith(listing):
                reply = comments[(place := int(page or 0)) : place + 1]
                if comments[place + 1 :]:
                    headers["Link"] = f'<{self.server.url}{listing}?page={place + 1}>; rel="next"'
            elif self.command == "POST" and path == listing:
                self.server.add(sent["body"], "Bot")
            else:
                comments[int(path.removeprefix("/repos/team/mine/issues/comments/")) - 1] |= sent
            self.send_response(200)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PATCH = answer

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__()
        self.url, self.comments = f"http://127.0.0.1:{self.server_port}", []

    def add(self, body, kind):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": {"type": kind}})


def figures(time_us):
    return {"figures.json": json.dumps({"config": "n1", "impl": "ours", "time_us": time_us})}


class Job:
    """A detached checkout of a branch that left main before main got faster."""

    def __init__(self, folder, github):
        origin = Repo(folder / "origin")
        base = origin.commit({"nightbench.toml": CONFIG, "build.sh": "", **figures(100)})
        origin.commit(figures(50))
        origin.git("clone", ".", folder / "checkout")
        self.repo, self.github, self.summary = Repo(folder / "checkout"), github, folder / "summary"
        self.repo.git("switch", "--detach", base)
        self.repo.git("branch", "--delete", "--force", "main")
        (folder / "event").write_text('{"pull_request": {"number": 7}}')
        (folder / "nightbench").write_text(f'#!/bin/sh\nexec {sys.executable} -m nightbench "$@"')
        (folder / "nightbench").chmod(0o755)
        self._env = dict.fromkeys(STEP["env"], "") | {
            "PROGRAM": str(folder / "nightbench"),
            "OURS": "true",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_API_URL": github.url,
            "GITHUB_REPOSITORY": "team/mine",
            "GITHUB_BASE_REF": "main",
            "GITHUB_EVENT_PATH": str(folder / "event"),
            "GITHUB_STEP_SUMMARY": str(self.summary),
        }

    def push(self, files, code=0, **env):
        self.repo.commit(files)
        self.summary.write_text("")
        command, env = ["bash", "-eo", "pipefail", "-c", STEP["run"]], os.environ | self._env | env
        done = subprocess.run(command, cwd=self.repo.path, env=env, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def job(tmp_path):
    with GitHub() as github:
        yield Job(tmp_path, github)


def test_one_comment_appears_when_something_moves_and_follows_each_push(job):
    comments = job.github.comments
    job.push({})
    assert "1 the same" in job.summary.read_text() and not comments

    job.push(figures(200), code=1)
    (ours,) = comments
    assert "1 regressed" in ours["body"] and ours["body"].endswith(job.summary.read_text())

    comments.clear()
    job.github.add(quoted := ours["body"], "User")
    job.github.add(quoted, "Bot")
    job.push({"build.sh": "echo '``` @team'; exit 9"}, code=3)
    assert "````" in comments[1]["body"] and "exited with code 9" in comments[1]["body"]

    job.push({"build.sh": "", **figures(100)})
    assert [quoted, True] == [comments[0]["body"], "1 the same" in comments[1]["body"]] and len(comments) == 2


def test_a_comment_that_is_refused_is_told_with_its_cure_and_the_summary_stays(job):
    shown = job.push(figures(40), code=3, GITHUB_TOKEN="ghs_readonly123")
    assert "pull-requests: write" in shown and "1 improved" in job.summary.read_text()


def test_a_forks_commit_runs_only_when_it_is_asked_for_and_inputs_stay_text(job):
    assert "maintainer adds the label" in job.push({}, code=2, OURS="false")
    shown = job.push({}, OURS="false", ASKED="true", PROGRAM="echo", KERNELS="* $(id)", ONLY='"; id')
    assert shown == 'compare --github origin/main...HEAD --kernel=* --kernel=$(id) --only="; id\n'
    assert "${{" not in STEP["run"]


def test_a_page_that_is_too_long_is_cut_at_a_line():
    assert _cut("| é |\n" * 9, 17) == "| é |\n| é |\n\nThe rest is in the job's log.\n"


def test_actionlint_accepts_the_workflow_with_the_action(tmp_path):
    workflow = (ROOT / "deploy/pull-request.yaml").read_text().replace("OWNER/nightbench@main", "./")
    labels = "self-hosted-runner: {labels: [nightbench]}"
    Repo(tmp_path).write({".github/workflows/w.yaml": workflow, ".github/actionlint.yaml": labels})
    shutil.copy(ROOT / "action.yml", tmp_path)
    subprocess.run([program("actionlint")], cwd=tmp_path, check=True)
