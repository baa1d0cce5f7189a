"""What a real Prefect server keeps of a bug on the host that quotes a secret."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from projects import benchmark, eventually
from servers.api import Api

BROKEN = """
import os, nightbench.repos.checkout, nightbench.cli
def resolve_once(*_):
    raise {kind}("refused " + os.environ["{name}"]) from KeyError(os.environ["{name}"])
nightbench.repos.checkout.resolve_once = resolve_once
nightbench.cli.main()
"""


# Prefect words a time-out's message in a place of its own.
@pytest.mark.parametrize(("kind", "name"), [("RuntimeError", "SSHPASS"), ("TimeoutError", "TRITON_UNLOCK")])
def test_no_state_log_or_saved_result_holds_it(project, prefect, inbox, monkeypatch, kind, name):
    monkeypatch.setenv(name, secret := f"sesame-{kind.upper()}")
    project.repo.commit({"bench/b.py": benchmark()})
    project.configure(measure='pass_env = "TRITON_UNLOCK"')
    command = [sys.executable, "-c", BROKEN.format(kind=kind, name=name), "run", "--suite", kind]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 3 and f"refused <{name}>" in done.stderr and secret not in done.stderr
    assert f"refused <{name}>" in inbox.read()[0]

    with Api(prefect) as api:
        (flow,) = (run for run in api.find("flow_runs") if run["parameters"].get("suite") == kind)
        (task,) = eventually(lambda: [t for t in api.find("task_runs", flow["id"]) if t["end_time"]])
        logs = [line["message"] for line in api.find("logs", flow["id"])]
    for text in (flow["state"]["message"], task["state"]["message"], "".join(logs)):
        assert f"refused <{name}>" in text and secret not in text
    assert kind == "TimeoutError" or any("Traceback" in line and "resolve_once" in line for line in logs)
    assert not list(Path(os.environ["NIGHTBENCH_HOME"]).glob("prefect/storage/*"))
