"""A Prefect server on PostgreSQL, two hosts and the fleet's worker, around an S3 store.

It is one test, so that one process starts the servers once. Runs overlap while the cron tick is awaited.
"""

import io
import json

import httpx
import pyarrow.parquet as pq
import pytest
from projects import alive, benchmark
from servers.api import until
from servers.team import Team

from nightbench import load_results

STORE = "s3://team/results"
CONFIG = f"""
[rerun]
times = 0
[store]
path = "{STORE}"
[publish]
url = "../docs.git"
[schedule]
cron = "* * * * *"
timezone = "Asia/Kolkata"
[fleet]
offline_s = 12
"""
# It fails once on a host whose home holds `broken`, and tries to show the host's secrets.
SECRETS = "$AWS_SECRET_ACCESS_KEY $PREFECT_API_AUTH_STRING $NIGHTBENCH_NOTIFY"
BUILD = f"""build = '! rm "$HOME/broken" || {{ echo {SECRETS}; echo the disk is on fire; exit 1; }}'"""


def kernels(hang=""):
    """Eight rows, each of which logs its host. With `hang`, the sixth never ends."""
    linger = f"if n == 6: os.system('setsid sleep 600 & echo $PPID $$ $! > {hang}; wait')" * bool(hang)
    ours = f"print('on', os.environ['HOST'])\n{linger}"
    return {"bench/b.py": benchmark(configs="grid(n=range(1, 9))", ours=ours)}


def ours(run):
    lines = load_results(STORE).query("impl == 'ours'")
    return lines[lines.run_id == lines.run_id.unique()[run]].set_index("config")


@pytest.fixture
def team(tmp_path, s3):
    with Team(tmp_path) as team:
        yield team
    for log in tmp_path.glob("*.log"):  # shown if the test fails
        print(f"--- {log.name}\n{log.read_text()[-6000:]}")


@pytest.mark.fresh
def test_a_team_runs_by_schedule_by_hand_and_as_a_fleet(team, project, s3, tmp_path):
    config, pids = project.folder / "nightbench.toml", tmp_path / "pids"
    project.repo.commit(kernels(hang=pids))
    project.repo.git("tag", "hangs")
    project.repo.commit(kernels())
    project.configure(CONFIG + 'queues = [["a", "b"]]', repo=BUILD)
    team.start_server()
    team.register(config)
    team.api.post("/work_pools/nightbench/queues", json={"name": "a2"}).raise_for_status()
    homes = {queues[0]: team.start_worker(config, *queues) for queues in (["a", "a2"], ["b"], ["fleet"])}

    manual = team.api.trigger("nightly/manual", kernels=["double"])
    doomed = team.api.trigger("nightly/manual", queue="b", pins={"mine": "hangs"})
    no_trigger_names_a_url_or_a_command(team, tmp_path)
    a_cancelled_run_leaves_no_process(team, doomed, pids)
    tick = the_first_cron_tick(team)
    a_manual_run_shows_its_tasks_progress_and_page(team, manual)
    the_fleet_gathers_both_hosts_into_one_commit(team, tick)

    fleet_config = homes["fleet"] / "nightbench.toml"
    fleet_config.write_text(fleet_config.read_text().replace('"a", "b"', '"a", "a2", "b", "nobody"'))
    failed_killed_and_absent_hosts_are_named_and_the_rest_is_published(team, homes, pids)
    no_secret_got_out(team, s3)


def no_trigger_names_a_url_or_a_command(team, tmp_path):
    assert httpx.post(f"{team.url}/flow_runs/filter", trust_env=False).status_code == 401
    touch = f"touch {tmp_path}/touched"
    for variables in (
        {"command": touch},
        {"env": {"A": "b"}},
        {"env.A": "b"},
        {"working_dir": str(tmp_path)},
    ):
        assert team.api.offer("nightly/manual", job_variables=variables).status_code == 422
    for name in ("nightly/manual", "fleet/fleet", "shard/shard"):
        deployment = team.api.deployment(name)
        parameters = {"pins", "kernels", "suite", "publish", "resume", "run_id", "index", "count", "commits"}
        assert deployment["parameter_openapi_schema"]["properties"].keys() <= parameters
        assert not deployment["pull_steps"]
    assert not team.api.deployment("nightly/nightly")["schedules"][0]["active"]
    assert team.api.offer("nightly/manual", parameters={"kernels": "double"}).status_code == 409


def a_cancelled_run_leaves_no_process(team, flow_run, pids):
    started = until(lambda: pids.exists() and pids.read_text().split())
    team.api.cancel(flow_run)
    assert team.api.ending(flow_run).startswith("Cancelled")
    until(lambda: not any(map(alive, started)))
    pids.unlink()


def the_first_cron_tick(team):
    """The schedule is paused once a tick has got as far as its shards."""
    shard = until(lambda: team.api.runs_of("shard"))[0]
    team.api.post(f"/deployments/{team.api.deployment('fleet/fleet')['id']}/pause_deployment")
    tick = team.api.get(f"/task_runs/{shard['parent_task_run_id']}").json()["flow_run_id"]
    assert team.api.get(f"/flow_runs/{tick}").json()["auto_scheduled"]
    return tick


def a_manual_run_shows_its_tasks_progress_and_page(team, flow_run):
    assert team.api.ending(flow_run).startswith("Completed")
    assert team.commits() >= 1
    names = {"checkout mine", "benchmark double", "publish"}
    until(lambda: names <= {task["name"] for task in team.api.find("task_runs", flow_run)})
    artifacts = {artifact["type"]: artifact["data"] for artifact in team.api.find("artifacts", flow_run)}
    assert artifacts["progress"] == 100 and "baseline/ours" in artifacts["markdown"]


def the_fleet_gathers_both_hosts_into_one_commit(team, flow_run):
    assert team.api.ending(flow_run).startswith("Completed")
    assert team.commits() == 2 and not team.notifications
    first, second = ours(0), ours(1)  # The tick may have come before the manual run.
    hosts = [[log.split()[-1] for log in rows.log] for rows in (first, second)]
    assert sorted(hosts) == [list("aaaaaaaa"), list("aaaabbbb")]
    assert {*first.status, *second.status} == {"ok"}


def failed_killed_and_absent_hosts_are_named_and_the_rest_is_published(team, homes, pids):
    (homes["a"] / "broken").touch()
    flow_run = team.api.trigger("fleet/fleet", pins={"mine": "hangs"}, publish=True)
    until(pids.exists)
    team.workers["b"].close()
    assert team.api.ending(flow_run).startswith("Failed")
    rows = ours(-1)
    assert len(rows) == 8 and list(rows.query("status == 'ok'").index) == ["n3", "n4", "n5"]
    assert "the disk is on fire" in rows.reason["n1"]
    ((notification,), page) = team.notifications, team.page()
    for problem in ("queue a ended as Failed", "queue b had no worker", "queue nobody had no worker"):
        assert problem in notification["message"] and problem in page
    assert team.commits() == 3 and str(team.folder) not in page
    assert "Traceback" not in team.workers["fleet"].log.read_text()
    unclaimed = team.api.runs_of("shard")[-1]
    assert (unclaimed["work_queue_name"], unclaimed["state_name"]) == ("nobody", "Cancelled")


def no_secret_got_out(team, s3):
    files = s3.files()
    assert any("/runs/" in name for name in files)
    texts = [
        *(str(pq.read_table(io.BytesIO(data)).to_pylist()) for data in files.values()),
        *(json.dumps(team.api.find(kind)) for kind in ("logs", "artifacts", "flow_runs", "task_runs")),
        *(log.read_text() for log in team.folder.glob("*.log")),
        team.pages.git("log", "--patch", "--all"),
        json.dumps(team.notifications),
    ]
    for secret in (*team.secrets.values(), s3.secret):
        assert not any(secret in text for text in texts)
