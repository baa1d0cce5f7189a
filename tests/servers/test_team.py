"""A Prefect server on PostgreSQL, two hosts and the fleet's worker, around an S3 store."""

import io
import json
from collections import Counter
from types import SimpleNamespace

import httpx
import pyarrow.parquet as pq
import pytest
from projects import alive, benchmark
from servers.api import until
from servers.team import Team

from nightbench import load_results

STORE = "s3://team/results"
REGISTERED = "Registered. Start one nightbench-worker@QUEUE service for each queue: a, b, fleet"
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


@pytest.fixture(scope="class")
def team(shared, s3):
    project, config = shared.project, shared.project.folder / "nightbench.toml"
    project.repo.commit(kernels(hang=shared.folder / "pids"))
    project.repo.git("tag", "hangs")
    project.repo.commit({})  # The hosts build each commit only once.
    project.repo.git("tag", "hangs-too")
    project.repo.commit(kernels())
    project.configure(CONFIG + 'queues = [["a", "b"]]', repo=BUILD)
    with Team(shared.folder) as team:
        team.start_server()
        assert team.register(config).splitlines() == [REGISTERED]
        team.api.post("/work_pools/nightbench/queues", json={"name": "a2"}).raise_for_status()
        for queues in (["a", "a2"], ["b"], ["fleet"]):
            team.start_worker(config, *queues)
        yield team


@pytest.fixture(scope="class", autouse=True)
def first_runs(team):
    """A run by hand, and the first cron tick. The schedule is paused once a tick has got to its shards."""
    api = team.api
    manual = api.trigger("nightly/manual", kernels=["double"])
    shard = until(lambda: api.runs_of("shard"))[0]
    api.post(f"/deployments/{api.deployment('fleet/fleet')['id']}/pause_deployment")
    tick = api.get(f"/task_runs/{shard['parent_task_run_id']}").json()["flow_run_id"]
    for flow_run in (manual, tick):
        api.ending(flow_run)
    return SimpleNamespace(manual=manual, tick=tick, commits=team.commits(), notified=[*team.notifications])


@pytest.fixture(autouse=True)
def logs_shown_on_failure(team):
    yield
    for log in team.folder.glob("*.log"):
        print(f"--- {log.name}\n{log.read_text()[-6000:]}")


@pytest.fixture(scope="class")
def bad_night(team):
    """A fleet's run in which a's build fails, b is killed in its second row, and one queue has no worker."""
    config, pids = team.home("fleet") / "nightbench.toml", team.folder / "pids"
    config.write_text(config.read_text().replace('"a", "b"', '"a", "a2", "b", "nobody"'))
    (team.home("a") / "broken").touch()
    flow_run = team.api.trigger("fleet/fleet", pins={"mine": "hangs"}, publish=True)
    until(pids.exists)
    team.workers["b"].close()
    pids.unlink()
    return team.api.ending(flow_run)


@pytest.mark.fresh
class TestATeam:
    def test_the_api_needs_the_password(self, team):
        assert httpx.post(f"{team.url}/flow_runs/filter", trust_env=False).status_code == 401

    @pytest.mark.parametrize(
        "variables", [{"command": "true"}, {"env": {"A": "b"}}, {"env.A": "b"}, {"working_dir": "."}], ids=str
    )
    def test_a_trigger_cannot_change_the_command_or_its_environment(self, team, variables):
        assert team.api.offer("nightly/manual", job_variables=variables).status_code == 422

    @pytest.mark.parametrize("name", ["nightly/manual", "fleet/fleet", "shard/shard"])
    def test_no_deployment_takes_a_url_or_a_command(self, team, name):
        deployment = team.api.deployment(name)
        parameters = {"pins", "kernels", "suite", "publish", "resume", "run_id", "index", "count", "commits"}
        assert deployment["parameter_openapi_schema"]["properties"].keys() <= parameters
        assert not deployment["pull_steps"]

    def test_a_parameter_of_the_wrong_type_is_refused(self, team):
        assert team.api.offer("nightly/manual", parameters={"kernels": "double"}).status_code == 409

    def test_the_schedule_starts_the_fleet_and_not_a_single_host(self, team, first_runs):
        assert team.api.get(f"/flow_runs/{first_runs.tick}").json()["auto_scheduled"]
        (schedule,) = team.api.deployment("nightly/nightly")["schedules"]
        assert not schedule["active"] and schedule["schedule"]["day_or"] is False

    def test_a_run_by_hand_shows_its_tasks_progress_and_page(self, team, first_runs):
        flow_run, names = first_runs.manual, {"checkout mine", "benchmark double", "publish"}
        assert team.api.ending(flow_run).startswith("Completed")
        until(lambda: names <= {task["name"] for task in team.api.find("task_runs", flow_run)})
        artifacts = {artifact["type"]: artifact["data"] for artifact in team.api.find("artifacts", flow_run)}
        assert artifacts["progress"] == 100 and "baseline/ours" in artifacts["markdown"]

    def test_the_fleet_gathers_both_hosts_into_one_commit(self, team, first_runs):
        assert team.api.ending(first_runs.tick).startswith("Completed")
        assert first_runs.commits == 2 and not first_runs.notified
        first, second = ours(0), ours(1)  # The tick may have come before the run by hand.
        hosts = [[log.split()[-1] for log in rows.log] for rows in (first, second)]
        assert sorted(hosts) == [list("aaaaaaaa"), list("aaaabbbb")]
        assert {*first.status, *second.status} == {"ok"}

    def test_a_cancelled_run_leaves_no_process_commit_or_notification(self, team):
        pids, before = team.folder / "pids", (team.commits(), len(team.notifications))
        flow_run = team.api.trigger("nightly/manual", queue="a", pins={"mine": "hangs-too"})
        started = until(lambda: pids.exists() and pids.read_text().split())
        pids.unlink()
        team.api.cancel(flow_run)
        assert team.api.ending(flow_run).startswith("Cancelled")
        until(lambda: not any(map(alive, started)))
        assert (team.commits(), len(team.notifications)) == before

    def test_a_bad_night_publishes_the_rows_that_were_measured(self, team, bad_night):
        assert bad_night.startswith("Failed")
        rows = ours(-1)
        assert len(rows) == 8 and list(rows.query("status == 'ok'").index) == ["n3", "n4", "n5"]
        assert "the disk is on fire" in rows.reason["n1"]
        assert team.commits() == 3 and str(team.folder) not in team.page()

    def test_a_bad_night_names_the_failed_killed_and_absent_hosts(self, team, bad_night):
        ((notification,), page) = team.notifications, team.page()
        for problem in ("queue a ended as Failed", "queue b had no worker", "queue nobody had no worker"):
            assert problem in notification["message"] and problem in page
        assert "Traceback" not in team.workers["fleet"].log.read_text()

    def test_a_shard_that_nobody_took_is_cancelled(self, team, bad_night):
        unclaimed = team.api.runs_of("shard")[-1]
        assert (unclaimed["work_queue_name"], unclaimed["state_name"]) == ("nobody", "Cancelled")

    def test_no_secret_gets_out(self, team, s3, bad_night):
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

    def test_a_workers_error_is_stored_without_a_secret_that_it_quotes(self, team):
        flow_run = team.api.trigger("nightly/manual", queue="a", pins={"mine": team.secrets["hook"]})
        assert "no branch, tag or commit '<NIGHTBENCH_NOTIFY>'" in team.api.ending(flow_run)
        assert team.secrets["hook"] not in str(team.api.find("logs", flow_run))
        team.api.delete(f"/flow_runs/{flow_run}")  # Its parameters hold the secret.

    def test_a_restarted_worker_takes_up_its_share_and_a_killed_fleet_is_resumed(
        self, team, shared, bad_night
    ):
        config, calls = shared.project.folder / "nightbench.toml", team.folder / "calls"
        stuck = {n: team.folder / f"stuck{n}" for n in (6, 7)}
        ours_once = f"""
print(n, os.getpid(), file=open("{calls}", "a"), flush=True)
if n in (6, 7) and not os.path.exists(f"{team.folder}/stuck{{n}}"):
    open(f"{team.folder}/stuck{{n}}", "w"); time.sleep(600)
"""
        sha = shared.project.repo.commit(
            {"bench/b.py": benchmark(configs="grid(n=range(1, 9))", ours=ours_once)}
        )

        def restart(*queues):
            for queue in queues:
                team.workers[queue].close()
            for queue in queues:
                team.start_worker(config, queue)

        restart("b", "fleet")
        commits = team.commits()
        team.api.trigger("fleet/fleet")
        until(stuck[6].exists)
        restart("b")
        until(stuck[7].exists)
        shared.project.repo.commit({"bench/b.py": "1 / 0"})
        restart("fleet", "b")
        assert team.api.ending(team.api.trigger("fleet/fleet", resume=True)).startswith("Completed")

        rows = ours(-1)
        assert list(rows.status) == ["ok"] * 8 and {sources[0]["sha"] for sources in rows.sources} == {sha}
        measured = Counter(line.split()[0] for line in set(calls.read_text().splitlines()))
        assert measured == dict.fromkeys("123458", 1) | {"6": 2, "7": 2} and team.commits() == commits + 1
