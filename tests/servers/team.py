"""A team's installation, started by the commands and settings of the real systemd units."""

import contextlib
import json
import os
import secrets
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from projects import Repo
from servers.api import Api
from servers.programs import Service, answers, free_port, postgres

DEPLOY = Path(__file__).parents[2] / "deploy"


def unit(name, root, instance=""):
    """A unit's command and environment, moved under `root`."""
    text = (DEPLOY / "systemd" / name).read_text().replace("\\\n", " ").replace("%i", instance)
    text = text.replace("/opt/nightbench/.venv", sys.prefix).replace("/var/lib", str(root))
    lines = [line.partition("=")[::2] for line in text.splitlines()]
    env = dict(value.split("=", 1) for key, value in lines if key == "Environment")
    return shlex.split(dict(lines)["ExecStart"]), env


class Team(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.pages = folder, Repo(folder / "docs.git", "--bare")
        self.secrets = {name: secrets.token_hex(12) for name in ("api", "database", "hook")}
        self.notifications, self.workers = [], {}

    def start_server(self):
        port, password = free_port(), f"team:{self.secrets['api']}"
        command, env = unit("nightbench-server.service", self.folder)
        env |= {
            "PREFECT_SERVER_API_PORT": str(port),
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": self.enter_context(
                postgres(self.folder / "postgres.log", self.secrets["database"])
            ),
            "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
        }
        server = self.enter_context(Service(command, self.folder / "server.log", env))
        self.url = f"http://127.0.0.1:{port}/api"
        self.api = self.enter_context(Api(self.url, password))
        self.host_env = {
            "PREFECT_API_URL": self.url,
            "PREFECT_API_AUTH_STRING": password,
            "NIGHTBENCH_NOTIFY": f"json://{self._listen()}/{self.secrets['hook']}",
        }
        server.wait_until(lambda: answers(f"{self.url}/health"))

    def register(self, config):
        env = self.host_env | {"NIGHTBENCH_CONFIG": str(config), "PREFECT_HOME": str(self.folder / "admin")}
        return subprocess.check_output(
            [sys.executable, DEPLOY / "register.py"], env=os.environ | env, text=True
        )

    def start_worker(self, config, queue, *more_queues):
        """With a home, a cache and a copy of the config of its own, as on another machine."""
        (home := self.home(queue)).mkdir(parents=True, exist_ok=True)
        (home / "nightbench.toml").write_text(config.read_text().replace('"../', f'"{self.folder}/'))
        command, env = unit("nightbench-worker@.service", home.parent, queue)
        command += [f"--work-queue={name}" for name in more_queues]
        env |= self.host_env | {
            "HOME": str(home),
            "HOST": queue,
            "NIGHTBENCH_HOME": str(home / "cache"),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }
        self.workers[queue] = self.enter_context(Service(command, self.folder / f"{queue}.log", env, home))

    def home(self, queue):
        return self.folder / queue / "nightbench"

    def commits(self):
        return int(self.pages.git("rev-list", "--count", "--all"))

    def page(self):
        files = self.pages.git("ls-tree", "-r", "--name-only", "baselines").split()
        (file,) = (file for file in files if file.endswith(".md"))
        return self.pages.git("show", f"baselines:{file}")

    def _listen(self):
        received = self.notifications

        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Hook))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"
