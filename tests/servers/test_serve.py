"""`nightbench serve`, on its embedded server."""

import contextlib
import signal
import socket
import subprocess
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import pytest
from projects import NIGHTBENCH, alive, benchmark
from servers.api import Api, until
from servers.programs import descendants

ZONE = ZoneInfo("Asia/Kolkata")
HOUR = (datetime.now(ZONE).hour + 12) % 24
SCHEDULED = f'[rerun]\ntimes = 0\n[schedule]\ncron = "5 {HOUR} */2 * 1-5"\ntimezone = "{ZONE}"'


@contextlib.contextmanager
def serving(project):
    command = ["env", "--default-signal=INT", "PREFECT_RUNNER_POLL_FREQUENCY=1"]
    command += [*NIGHTBENCH, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as serve:
        try:
            label, url = serve.stdout.readline().split()
            assert label == "Prefect:" and url.startswith("http://127.0.0.1:")
            file = Path(serve.stdout.readline().strip().removeprefix("Password: in "))
            with Api(f"{url}/api", file.read_text().strip()) as api:
                yield serve, api
        finally:
            serve.kill()


def stop_and_see_nothing_left(serve, how):
    family = descendants(serve.pid)
    serve.send_signal(how)
    code = serve.wait()
    until(lambda: not any(map(alive, family)))
    return code


@pytest.fixture(scope="class")
def served(shared):
    shared.project.repo.commit({"bench/b.py": benchmark()})
    shared.project.configure(SCHEDULED)
    shared.setenv("SSHPASS", "sesame-street")
    with serving(shared.project) as (_, api):
        yield SimpleNamespace(project=shared.project, api=api)


class TestWhileServing:
    def test_a_run_by_hand_publishes_and_runs_no_command_of_the_caller(self, served, tmp_path):
        api, touch = served.api, f"touch {tmp_path}/touched"
        step = {"prefect.deployments.steps.run_shell_script": {"script": touch}}
        manual = f"/deployments/{api.deployment('nightly/manual')['id']}"
        api.patch(manual, json={"pull_steps": [step]}).raise_for_status()
        run = api.offer("nightly/manual", job_variables={"command": touch}).json()["id"]
        assert api.ending(run).startswith("Completed") and not (tmp_path / "touched").exists()
        assert served.project.published_commits() == 1

    def test_a_pin_cannot_be_an_option_of_git(self, served, tmp_path):
        run = served.api.trigger("nightly/manual", pins={"mine": f"--upload-pack=touch {tmp_path}/touched"})
        assert "is refused" in served.api.ending(run) and not (tmp_path / "touched").exists()

    def test_an_error_is_stored_without_a_secret_that_it_quotes(self, served):
        run = served.api.trigger("nightly/manual", pins={"mine": "sesame-street"})
        assert "no branch, tag or commit '<SSHPASS>'" in served.api.ending(run)
        assert "sesame-street" not in str(served.api.find("logs", run))

    def test_without_the_password_nobody_reads_a_log_or_starts_a_run(self, served):
        manual = served.api.deployment("nightly/manual")["id"]
        with Api(served.api.base_url) as stranger:
            for path in ("/logs/filter", f"/deployments/{manual}/create_flow_run"):
                assert stranger.post(path, json={}).status_code == 401

    def test_old_runs_are_pruned(self, served):
        services = served.api.get("/admin/settings").json()["server"]["services"]
        assert "flow_runs" in services["db_vacuum"]["enabled"]

    def test_the_ui_is_served(self, served):
        ui = httpx.get(served.api.base_url.join("/"), follow_redirects=True, trust_env=False)
        assert ui.is_success and "<title>Prefect" in ui.text

    def test_another_sites_page_cannot_call_the_api(self, served):
        foreign = served.api.get("/health", headers={"Origin": "http://example.com"})
        assert "access-control-allow-origin" not in foreign.headers

    def test_the_night_is_scheduled_in_the_configs_time_zone(self, served):
        first = until(lambda: served.api.runs_of("nightly"))[0]["expected_start_time"]
        due = datetime.fromisoformat(first).astimezone(ZONE)
        assert f"{due:%H:%M}" == f"{HOUR:02}:05" and due.day % 2 and due.weekday() < 5

    def test_a_second_serve_of_the_config_is_refused(self, served):
        assert "already serving this config" in served.project.cli("serve", "--port", "0", code=3).stderr


@pytest.mark.fresh
def test_ctrl_c_leaves_no_process_and_no_schedule_for_the_next_serve(project):
    project.repo.commit({"bench/b.py": benchmark()})
    project.configure(SCHEDULED)
    with serving(project) as (serve, api):
        until(lambda: api.runs_of("nightly"))
        assert stop_and_see_nothing_left(serve, signal.SIGINT) == 0
    project.configure()
    with serving(project) as (_, api):
        nightly = api.deployment("nightly/nightly")
        assert (nightly["schedules"], nightly["paused"], api.runs_of("nightly")) == ([], False, [])


@pytest.mark.fresh
def test_a_kill_during_a_run_leaves_no_process(project, tmp_path):
    hanging = tmp_path / "hanging"
    project.repo.commit({"bench/b.py": benchmark(ours=f"os.system('touch {hanging}; setsid sleep 600')")})
    with serving(project) as (serve, api):
        api.trigger("nightly/manual")
        until(hanging.exists)
        assert stop_and_see_nothing_left(serve, signal.SIGKILL) == -signal.SIGKILL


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
