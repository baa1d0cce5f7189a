"""`bench` and `list`, and through them the worker's supervision."""

import json
import sys

import pytest
from projects import Repo, benchmark, cli, eventually

from nightbench import load_results

FIVE = "grid(n=range(1, 6))"


def statuses(lines, impl):
    return [line["status"] for (_, name), line in lines.items() if name == impl]


def test_a_crash_a_hang_and_an_exhausted_memory_each_cost_one_row(project):
    ours = """
if n == 2: print("last words"); os.abort()
if n == 3: time.sleep(600)
if n == 4: torch.empty(1 << 60, dtype=torch.uint8)
"""
    project.repo.commit({"bench/b.py": benchmark(configs=FIVE, ours=ours)})
    project.configure(measure="timeout_s = 5")
    lines = project.bench(code=3)
    assert statuses(lines, "ours") == ["ok", "error", "timeout", "oom", "ok"]
    assert statuses(lines, "theirs") == ["ok"] * 5
    crashed, hung = lines["n2", "ours"], lines["n3", "ours"]
    assert (crashed["reason"], crashed["time_us"]) == ("the worker was killed by SIGABRT", None)
    assert "last words" in crashed["log"] and '"<mine>/bench/b.py", line' in hung["log"]


def test_a_baseline_that_kills_the_process_is_only_a_note(project):
    killer = """
calls = []
@bench.baseline("killer")
def killer(x, n):
    calls.append(n)
    if n == 1: sys.exit(0)
    if n == 2 and len(calls) > 4: os._exit(7)  # past the gate, while it is timed
    if n == 3: os.kill(os.getpid(), 9)  # as the OOM killer would, on the second try too
    return x * 2
"""
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2, 3, 4])", tail=killer)})
    lines = project.bench()
    assert statuses(lines, "killer") == ["error", "error", "error", "ok"]
    assert statuses(lines, "ours") == statuses(lines, "theirs") == ["ok"] * 4


def test_printing_and_reading_input_harm_nothing_and_json_has_the_stored_columns(project, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_0123456789")
    ours = """
os.write(1, b"{noise \\xff\\n")
print(repr(sys.stdin.read()), os.environ.get("GITHUB_TOKEN"), __file__)
"""
    project.repo.commit({"bench/b.py": benchmark(ours=ours, head="print('at import')")})
    project.repo.write({"notes.txt": ""})
    line = project.bench("--warmup", "3", "--repeat", "7", "--timer", "proton")["n1", "ours"]
    assert "{noise" in line["log"] and "'' None <mine>/bench/b.py" in line["log"]
    assert (line["timer"], line["warmup"], line["samples"], line["verdict"]) == ("wall", 3, 7, "new")
    (empty := project.folder / "empty").mkdir()
    assert set(line) == set(load_results(empty))
    assert [(source["name"], source["dirty"]) for source in line["sources"]] == [
        ("mine", True),
        ("torch", False),
    ]
    assert not (project.folder / "results").exists()


def test_a_wrong_candidate_wins_over_a_file_that_does_not_load(project):
    files = {
        "bench/a.py": "import os; os.abort()",
        "bench/b.py": benchmark(ours="x = x + 1"),
        "bench/c.py": "1 / 0",
    }
    project.repo.commit(files)
    shown = project.cli("bench", code=1).stdout
    assert "bench/a.py did not load: the worker was killed by SIGABRT" in shown
    assert 'ZeroDivisionError: division by zero (File "<mine>/bench/c.py", line 1' in shown
    assert "double ours on n1: wrong: the output has 16 of 16" in shown


@pytest.mark.parametrize(("pythonpath", "code"), [('["."]', 3), ('["src"]', 0)])
def test_an_installed_copy_never_stands_in_for_the_repos_package(
    project, tmp_path, monkeypatch, pythonpath, code
):
    (tmp_path / "installed/mypkg").mkdir(parents=True)
    (tmp_path / "installed/mypkg/__init__.py").write_text("WHO = 'installed'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"), prepend=":")
    bench = benchmark(head="import mypkg", ours="assert mypkg.WHO == 'pinned'")
    project.repo.commit({"src/mypkg/__init__.py": "WHO = 'pinned'", "bench/b.py": bench})
    project.configure(repo=f"pythonpath = {pythonpath}")
    errors = project.cli("bench", code=code).stderr
    assert ("installed/mypkg/__init__.py" in errors and "src/mypkg/__init__.py" in errors) == bool(code)


def test_a_submodule_that_the_repo_lacks_is_not_taken_from_elsewhere(project, tmp_path):
    (tmp_path / "built.py").write_text("")
    package = f"__path__.append('{tmp_path}')"
    project.repo.commit({"mypkg/__init__.py": package, "bench/b.py": benchmark(head="import mypkg.built")})
    assert "mypkg.built was imported from" in project.cli("bench", code=3).stderr


def test_two_repos_with_one_package_name_each_measure_their_own(project, tmp_path):
    for repo, n in ((project.repo, 1), (Repo(tmp_path / "other"), 2)):
        bench = benchmark(f"k{n}", configs="grid(n=[ops.N])", head="import ops", ours=f"assert ops.N == {n}")
        repo.commit({"ops/__init__.py": f"N = {n}", "bench/b.py": bench})
    project.configure('[repos.other]\nurl = "../other"\nbenchmarks = "bench"')
    assert list(project.bench()) == [("n1", "ours"), ("n1", "theirs"), ("n2", "ours"), ("n2", "theirs")]


def test_the_deadline_is_charged_to_whoever_spent_it(project):
    theirs = "if not hasattr(theirs, 'compiled'): theirs.compiled = time.sleep(5)"
    ours = "ours.calls = getattr(ours, 'calls', 0) + 1\nif ours.calls == 2: time.sleep(2)"
    project.repo.commit({"bench/b.py": benchmark(ours=ours, theirs=theirs)})
    project.configure(measure="timeout_s = 6.5")
    assert [line["status"] for line in project.bench(code=3).values()] == ["ok", "timeout"]


def test_a_precision_switch_cannot_leak_to_the_other_side(project):
    ours, theirs = (
        "torch.set_float32_matmul_precision('high')",
        "assert not torch.backends.cuda.matmul.allow_tf32",
    )
    project.repo.commit({"bench/b.py": benchmark(ours=ours, theirs=theirs)})
    lines = project.bench(code=3)
    assert "matmul precision" in lines["n1", "ours"]["reason"] and lines["n1", "theirs"]["status"] == "ok"


def test_benchmarks_made_in_a_loop_are_all_found(project):
    loop = "for name in 'ab':\n    b = Benchmark(name); b.inputs(tuple); b.candidate('ours')(int)"
    project.repo.commit({"bench/b.py": benchmark(tail=loop)})
    assert [row["kernel"] for row in json.loads(project.cli("list", "--json").stdout)] == ["double", "a", "b"]


def test_a_lone_file_imports_its_neighbours_and_its_table_ends_with_provenance(tmp_path):
    (tmp_path / "my-bench.v2.py").write_text(benchmark("[red]k", configs=FIVE, head="import neighbour"))
    (tmp_path / "neighbour.py").write_text("")
    shown = cli(tmp_path, "bench", "my-bench.v2.py", "--only", "n[24]", "--repeat", "2").stdout
    assert [line.split()[0] for line in shown.splitlines() if "us " in line] == ["n2", "n4"]
    assert shown.index("[red]k fwd") < shown.index("baseline/ours") < shown.index("torch: version 2.")


def test_list_shows_rows_by_suite_and_keeps_neighbours_of_one_name_apart(project):
    def file(name):
        text = benchmark(name, configs="grid(n=common.SIZES)", head="import common")
        return text.replace("label=", "suites={'smoke': lambda n: n % 2}, label=")

    project.repo.commit(
        {
            "a/b.py": file("a"),
            "a/common.py": "SIZES = [1, 2]",
            "z/b.py": file("z"),
            "z/common.py": "SIZES = [3]",
        }
    )
    project.configure(benchmarks='["*/b.py"]')
    rows = json.loads(project.cli("list", "--suite", "smoke", "--json").stdout)
    assert [(row["kernel"], row["config"], row["params"]) for row in rows] == [
        ("a", "n1", {"n": 1}),
        ("z", "n3", {"n": 3}),
    ]


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"bench/c.py": benchmark()}, [], "two benchmarks are named 'double', in bench/b.py and bench/c.py"),
        (
            {"bench/b.py": benchmark(configs="grid(n=[1, 1])")},
            [],
            "bench/b.py: double: 2 configs have the label",
        ),
        ({}, ["--kernel", "duble"], "did you mean 'double'"),
        ({}, ["--only", "x*"], "labels such as n1"),
        ({}, ["--repeat", "1000000"], "repeat must be from 1 to 100000"),
        ({}, ["absent.py"], "absent.py is not a Python file"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(project, files, arguments, message):
    project.repo.commit({"bench/b.py": benchmark()} | files)
    assert message in project.cli("bench", *arguments, code=2).stderr


def test_the_interpreter_is_never_timed(project, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    project.repo.commit({"bench/b.py": benchmark(head="import triton")})
    assert all("TRITON_INTERPRET" in line["reason"] for line in project.bench(code=3).values())


def test_help_imports_neither_torch_nor_prefect(tmp_path):
    done = cli(tmp_path, "--help", program=[sys.executable, "-X", "importtime", "-m", "nightbench"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "prefect", "pandas"}


@pytest.mark.gpu
def test_an_illegal_access_costs_one_row(project):
    ours = "if n == 2: x[torch.tensor([1 << 40], device='cuda')]"
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2, 3])", ours=ours)})
    lines = project.bench(code=3)
    assert (statuses(lines, "ours"), statuses(lines, "theirs")) == (["ok", "error", "ok"], ["ok"] * 3)


@pytest.mark.parametrize(("ours", "code"), [("pass", 3), ("x = x + 1", 1)])
def test_a_bench_that_is_stopped_prints_what_it_has(project, tmp_path, ours, code):
    held = tmp_path / "held"
    hold = f"if n == 2: open('{held}', 'w').close(); time.sleep(600)"
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2])", ours=f"{hold}\n{ours}")})
    project.configure()
    with project.start("bench") as benching:
        eventually(lambda: held.exists() or benching.poll() is not None)
        benching.terminate()
        said = benching.communicate(timeout=120)[0]
    assert benching.returncode == code and "It was stopped" in said and "Traceback" not in said
    table = said[said.index("config") :]
    assert "n1" in table and "n2" not in table
