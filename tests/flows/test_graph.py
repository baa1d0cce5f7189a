"""What a real Prefect server records of a night."""

import httpx
from projects import benchmark, eventually

EDGES = {
    ("pin mine", "checkout mine"),
    ("checkout mine", "lease a device"),
    ("lease a device", "plan"),
    ("plan", "compile ahead"),
    ("compile ahead", "benchmark fast"),
    ("compile ahead", "benchmark slow"),
    ("benchmark fast", "choose reruns"),
    ("benchmark slow", "choose reruns"),
    ("choose reruns", "rerun slow, round 1"),
    ("rerun slow, round 1", "judge"),
    ("judge", "store"),
    ("store", "notify"),
    ("store", "report"),
    ("report", "publish"),
    ("publish", "clean up"),
}


def tasks_of(prefect, suite):
    """Those of the flow run that asked for this suite, once the last has been recorded."""

    def find(kind, **filters):
        return httpx.post(f"{prefect}/{kind}/filter", json=filters, trust_env=False).json()

    (flow_run,) = (run for run in find("flow_runs") if run["parameters"].get("suite") == suite)

    def recorded():
        tasks = find("task_runs", flow_runs={"id": {"any_": [flow_run["id"]]}})
        done = {task["name"]: task for task in tasks if task["state_type"] == "COMPLETED"}
        return "clean up" in done and len(done) == len(tasks) and done

    return eventually(recorded)


def in_suite(suite, name, **statements):
    return benchmark(name, **statements).replace('label="n{n}"', f'label="n{{n}}", suites=["{suite}"]')


def test_each_step_is_a_task_with_edges_from_those_that_it_needs(project, prefect):
    project.repo.commit(
        {
            "bench/a.py": in_suite("graph", "fast", theirs="time.sleep(0.01)"),
            "bench/b.py": in_suite("graph", "slow", ours="time.sleep(0.01)"),
        }
    )
    project.configure("[rerun]\ntimes = 1")
    project.cli("run", "--suite", "graph")

    tasks = tasks_of(prefect, "graph")
    names = {task["id"]: name for name, task in tasks.items()}
    edges = {
        (names[source["id"]], name)
        for name, task in tasks.items()
        for sources in task["task_inputs"].values()
        for source in sources
    }
    assert edges >= EDGES
    assert tasks["benchmark fast"]["task_key"] == tasks["benchmark slow"]["task_key"]
    assert len({task["task_key"] for task in tasks.values()}) == len(tasks) - 1


def test_prefect_tries_a_failed_fetch_again(project, prefect, ssh):
    project.repo.commit({"bench/b.py": in_suite("retry", "double")})
    ssh.behave('[ "$n" = 1 ] && exit 255')
    config = f'[repos.mine]\nurl = "{ssh.url(project.repo)}"\nbenchmarks = "bench"\n[rerun]\ntimes = 0'
    (project.folder / "nightbench.toml").write_text(config)
    project.cli("run", "--suite", "retry")
    assert tasks_of(prefect, "retry")["pin mine"]["run_count"] == 2
