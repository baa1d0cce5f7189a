"""Real servers on loopback, which cannot outlive the tests."""

import contextlib
import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import pyarrow.fs
import pytest
from servers.api import until

from nightbench.local.processes import guarded


def program(name):
    """CI sets REQUIRE_SERVERS, so that it cannot pass by skipping."""
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1])]
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        give_up = pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip
        give_up(f"needs {name}, which .ci/run installs")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


def descendants(pid):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    family = [pid]
    for member in family:
        family += children.get(member, [])
    return family[1:]


class Service(contextlib.ExitStack):
    """Closing it kills it and all that it started, as a power cut would."""

    def __init__(self, command, log, env=None, cwd=None):
        super().__init__()
        self.log, output = log, self.enter_context(log.open("ab"))
        env = {**os.environ, **(env or {})}
        self.process = self.enter_context(guarded(command, env=env, cwd=cwd or log.parent, log=output))

    def wait_until(self, condition):
        until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.log.read_text()


class S3:
    """MinIO, with the bucket `team`."""

    def __init__(self, folder):
        self._minio, self._folder, self.port = program("minio"), folder, free_port()
        self._address = f"127.0.0.1:{self.port}"
        self.secret = secrets.token_hex(12)
        self.env = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://{self._address}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "benchmarker",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        (folder / "data/team").mkdir(parents=True)

    def start(self):
        settings = {
            "MINIO_ROOT_USER": "benchmarker",
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_DOMAIN": "localhost",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [self._minio, "server", "data", "--address", self._address, "--certs-dir", "certs"]
        self._service = Service(command, self._folder / "minio.log", settings)
        self._service.wait_until(lambda: answers(f"http://{self._address}/minio/health/cluster"))

    def stop(self):
        self._service.close()

    def files(self):
        s3 = pyarrow.fs.S3FileSystem(endpoint_override=self.env["AWS_ENDPOINT_URL"], region="us-east-1")
        found = s3.get_file_info(pyarrow.fs.FileSelector("team", recursive=True))
        return {info.path: s3.open_input_stream(info.path).read() for info in found if info.is_file}


@contextlib.contextmanager
def postgres(log, password):
    """Gives the URL of an empty database, whose owner is no superuser."""
    binaries, port = Path(program("initdb")).resolve().parent, free_port()
    as_user = []
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            as_user = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]
        run = functools.partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL, text=True)
        options = ["--auth-host=scram-sha-256", "--auth-local=reject", "--encoding=UTF8", "--no-locale"]
        run([*as_user, binaries / "initdb", *options, "--no-sync", "data"])
        sql = f"CREATE USER prefect PASSWORD '{password}'\nCREATE DATABASE prefect OWNER prefect\n"
        run([*as_user, binaries / "postgres", "--single", "-F", "-D", "data", "postgres"], input=sql)
        command = [*as_user, binaries / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port)]
        with Service([*command, "-F", "-k", ""], log, cwd=folder) as database:
            database.wait_until(lambda: "ready to accept connections" in log.read_text())
            try:
                yield f"postgresql+asyncpg://prefect:{password}@127.0.0.1:{port}/prefect"
            finally:
                database.process.terminate()  # Killed, it would leave its shared memory behind.
                database.process.wait(60)
