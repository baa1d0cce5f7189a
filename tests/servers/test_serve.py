"""`nightbench serve`, on its embedded server."""

import contextlib
import signal
import socket
import subprocess
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx
import pytest
from projects import NIGHTBENCH, Repo, alive, benchmark
from servers.api import Api, until
from servers.programs import descendants


@contextlib.contextmanager
def serving(project):
    command = [*NIGHTBENCH, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as serve:
        try:
            label, url = serve.stdout.readline().split()
            assert label == "Prefect:" and url.startswith("http://127.0.0.1:")
            with Api(f"{url}/api") as api:
                yield serve, api
        finally:
            serve.kill()


def stop_and_see_nothing_left(serve, how):
    family = descendants(serve.pid)
    serve.send_signal(how)
    code = serve.wait()
    until(lambda: not any(map(alive, family)))
    return code


@pytest.mark.fresh
def test_serve_schedules_publishes_and_leaves_nothing_behind(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    hanging, touched = tmp_path / "hanging", tmp_path / "touched"
    project.repo.commit({"bench/b.py": benchmark(ours=f"os.system('touch {hanging}; setsid sleep 600')")})
    project.repo.git("tag", "hangs")
    project.repo.commit({"bench/b.py": benchmark()})
    zone = ZoneInfo("Asia/Kolkata")
    hour = (datetime.now(zone).hour + 12) % 24
    project.configure(f'[rerun]\ntimes = 0\n[schedule]\ncron = "5 {hour} * * *"\ntimezone = "{zone}"')

    with serving(project) as (serve, api):
        # With no password, anyone on the machine can call the API, which must not run their commands.
        step = {"prefect.deployments.steps.run_shell_script": {"script": f"touch {touched}"}}
        manual = f"/deployments/{api.deployment('nightly/manual')['id']}"
        api.patch(manual, json={"pull_steps": [step]}).raise_for_status()
        run = api.offer("nightly/manual", job_variables={"command": f"touch {touched}"}).json()["id"]
        option = api.trigger("nightly/manual", pins={"mine": f"--upload-pack=touch {touched}"})
        assert api.ending(run).startswith("Completed") and "is refused" in api.ending(option)
        assert not touched.exists()
        assert Repo(project.folder / "baselines.git", "--bare").git("rev-list", "--count", "baselines") == "1"

        ui = httpx.get(api.base_url.join("/"), follow_redirects=True, trust_env=False)
        assert ui.is_success and "<title>Prefect" in ui.text
        foreign = api.get("/health", headers={"Origin": "http://example.com"})
        assert "access-control-allow-origin" not in foreign.headers
        first = until(lambda: api.runs_of("nightly"))[0]["expected_start_time"]
        assert f"{datetime.fromisoformat(first).astimezone(zone):%H:%M}" == f"{hour:02}:05"
        assert "already serving this config" in project.cli("serve", "--port", "0", code=3).stderr
        assert stop_and_see_nothing_left(serve, signal.SIGINT) == 0

    project.configure()
    with serving(project) as (serve, api):
        nightly = api.deployment("nightly/nightly")
        assert (nightly["schedules"], nightly["paused"], api.runs_of("nightly")) == ([], False, [])
        api.trigger("nightly/manual", pins={"mine": "hangs"})
        until(hanging.exists)
        stop_and_see_nothing_left(serve, signal.SIGKILL)


def test_a_busy_port_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"cannot listen on port {port}" in project.cli("serve", "--port", port, code=3).stderr


def test_a_teams_server_that_is_down_is_named(project, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/api")
        monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
        assert "cannot reach the Prefect server at" in project.cli("serve", code=3).stderr
