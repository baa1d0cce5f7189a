"""How a night's suspects share the budget for rematches."""

from nights import attempt, new_run, store_night, thrice

from nightbench.analysis.night import judge_stored
from nightbench.compare.rematch import rematch
from nightbench.metrics import MIB
from nightbench.records import Source
from nightbench.repos.checkout import check_out
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.workspace import Workspace
from nightbench.store.store import Store


def test_rematches_of_time_leave_the_other_metrics_a_share_and_get_the_rest_back(project, tmp_path):
    build = f"test -e {tmp_path}/tried && exit 1; touch {tmp_path}/tried; sleep 60"
    gone, hangs = "1" * 40, project.repo.commit({"build.sh": build})
    tonight = project.repo.commit({"build.sh": ""})
    config = project.configure("[rematch]\nbudget_s = 16", repo='build = "sh build.sh"', benchmarks="[]")
    store = Store(tmp_path / "results")
    for sha, row in [
        (gone, attempt("large", outcomes={"ours": {"peak_bytes": MIB}})),
        (hangs, attempt("slow")),
    ]:
        store_night(store, [row], sources=[Source(name="mine", sha=sha)])
    attempts = [
        *thrice(config="large", outcomes={"ours": {"peak_bytes": 9 * MIB}}),
        *thrice(config="slow", times={"theirs": 100, "ours": 200}),
    ]
    night = judge_stored(
        store, new_run(attempts, day=2, sources=[Source(name="mine", sha=tonight)]), attempts
    )

    workspace = Workspace(config, [check_out(config, "mine", None, [])], config.measure.method())
    with LeasedDevices(workspace) as devices:
        obstacles = {found.metric: found.obstacle for found in rematch(devices, [], night.suspects)}

    assert list(obstacles) == ["memory", "time"]
    assert "the build exited" in obstacles["time"] and gone[:12] in obstacles["memory"]
