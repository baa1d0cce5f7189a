"""What can be checked of the files in deploy/ without systemd, Docker or GitHub running."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from projects import cli
from servers.programs import program
from servers.team import DEPLOY, unit

UNITS = sorted((DEPLOY / "systemd").iterdir())
WORKFLOW = DEPLOY / "github-actions.yaml"


def test_systemd_accepts_the_units(tmp_path):
    for file in UNITS:
        (tmp_path / file.name).write_text(file.read_text().replace("/opt/nightbench/.venv", sys.prefix))
    names = [f"./{file.name.replace('@', '@h100')}" for file in UNITS]
    done = subprocess.run([program("systemd-analyze"), "verify", *names], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"nightbench" not in done.stderr, done.stderr


@pytest.mark.parametrize("password", ["", "team:password"])
def test_the_server_unit_starts_only_with_a_password(password):
    line = re.search(r"ExecStartPre=(.*)", (DEPLOY / "systemd/nightbench-server.service").read_text())[1]
    env = {"PREFECT_SERVER_API_AUTH_STRING": password, "PREFECT_SERVER_DATABASE_CONNECTION_URL": "set"}
    check = subprocess.run(shlex.split(line.replace("$$", "$")), env=env, capture_output=True)
    assert (check.returncode == 0) == bool(password)


def test_compose_needs_passwords_publishes_only_on_loopback_and_starts_the_units_worker(tmp_path):
    command = [program("docker-compose"), "--profile=gpu", f"--env-file={DEPLOY}/server.env.example"]
    command += ["config", "--format=json"]
    assert b"set it in server.env" in subprocess.run(command, cwd=DEPLOY, capture_output=True).stderr
    env = os.environ | {"POSTGRES_PASSWORD": "a", "PREFECT_SERVER_API_AUTH_STRING": "b:c"}
    services = json.loads(subprocess.check_output(command, cwd=DEPLOY, env=env))["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert services["worker"]["command"][1:] == unit("nightbench-worker@.service", tmp_path, "default")[0][1:]


def test_the_image_gets_every_folder_that_the_package_links_to():
    package = DEPLOY.parent / "nightbench"
    linked = {path.name for path in package.iterdir() if path.is_symlink()}
    admitted = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert linked <= set(admitted) and all((DEPLOY.parent / name).exists() for name in admitted)


def test_actionlint_accepts_the_workflow(tmp_path):
    (labels := tmp_path / "actionlint.yaml").write_text("self-hosted-runner: {labels: [nightbench]}")
    subprocess.run([program("actionlint"), "-config-file", labels, WORKFLOW], check=True)


@pytest.mark.parametrize(
    ("inputs", "arguments"),
    [
        ({"PINS": "", "KERNELS": "", "SUITE": ""}, []),
        (
            {"PINS": "a=$(id) b=;", "KERNELS": "* --config", "SUITE": '"; id'},
            ["--pin=a=$(id)", "--pin=b=;", "--kernel=*", "--kernel=--config", '--suite="; id'],
        ),
    ],
)
def test_the_workflows_inputs_stay_text(inputs, arguments):
    (step,) = yaml.safe_load(WORKFLOW.read_text())["jobs"]["measure"]["steps"]
    assert "${{" not in step["run"]
    script = step["run"].replace("/opt/nightbench/.venv/bin/nightbench", r"printf '%s\n'")
    shown = subprocess.check_output(["bash", "-e", "-c", script], env=os.environ | inputs, text=True)
    assert shown.splitlines() == ["run", *arguments]


def test_register_says_what_it_lacks(project):
    assert (
        "PREFECT_API_URL"
        in cli(project.folder, code=2, program=[sys.executable, DEPLOY / "register.py"]).stderr
    )
