"""Scripts and commands that time themselves, run as they are."""

from types import SimpleNamespace

import pytest

from nightbench.exchange.formats.files import read_file
from nightbench.exchange.options import ImportOptions
from nightbench.exchange.runs import imported_runs

SCRIPT = """
import sys, torch, triton
from triton.testing import Benchmark
from sizes import SIZES

@triton.testing.perf_report([
    Benchmark(["M", "N"], SIZES, "provider", ["tr", "to"], ["Triton", "Torch"], plot_name="rate",
              ylabel="GB/s", args={"scale": 2}),
    Benchmark(["M", "N"], [(1, 2)], "provider", ["tr", "to"], ["Triton", "Torch"], plot_name="time",
              ylabel="Runtime (ms)", args={"scale": 1}),
    Benchmark(["M", "N"], [1], "provider", ["tr"], ["Triton"], "memory", {"scale": 1}, ylabel="MiB"),
])
def report(M, N, provider, scale):
    if (M, provider) == (30, "tr"):
        raise RuntimeError("too large")
    value = scale * N * (3 if provider == "tr" else 2) * FACTOR * (1 + torch.is_grad_enabled())
    return value, value / 2, value * 2

if __name__ == "__main__":
    FACTOR = 1
    with torch.no_grad():
        report.run(show_plots=True, print_data=True, save_path=".")
    FACTOR = 9
    sys.exit(0)
"""
COMMAND = """
echo warming up
echo '{"config": "small", "impl": "ours", "time_us": 10}'
echo '{"Config": "small", "Impl": "cublas", "value": 0.012, "unit": "ms"}'
echo '{"config": "large", "impl": "ours", "time_us": 5, "correct": 0}'
"""
ENTRIES = """
[repos.mine.self_timed.softmax]
script = "perf/softmax.py"
candidate = "tr"
[repos.mine.self_timed.gemm]
command = "sh perf/gemm.sh"
candidate = "ours"
"""


@pytest.fixture(scope="class")
def night(shared, prefect_url):
    shared.setenv("PREFECT_API_URL", prefect_url)
    project = shared.project
    files = {"perf/softmax.py": SCRIPT, "perf/sizes.py": "SIZES = [10, 30]", "perf/gemm.sh": COMMAND}
    sha = project.repo.commit(files)
    project.repo.write({"perf/gemm.sh": "exit 1"})
    project.configure(f"[rerun]\ntimes = 1\n{ENTRIES}", benchmarks="[]")
    shown = project.cli("run", code=1).stdout
    lines = project.results().set_index(["kernel", "config", "impl"]).sort_index()
    page = next(project.folder.glob("results/pages/*.md")).read_text()
    return SimpleNamespace(sha=sha, shown=shown, lines=lines, page=page)


class TestANightOfAScriptAndACommand:
    def test_rows_are_labelled_as_self_timed(self, night):
        assert set(night.lines.timer) == {"self-timed"} and night.lines.checked_against.isna().all()
        assert "self-timed" in night.shown and "timed by their own script" in night.page

    def test_a_rate_stays_a_rate(self, night):
        rate = night.lines.loc["softmax/rate", "M=10_N=10", "Triton"]
        assert (rate.value, rate.unit, rate.ratio) == (60, "GB/s", pytest.approx(1.5))
        assert night.lines.time_us.isna()[rate.name]

    def test_a_time_is_converted_and_a_low_row_is_rerun(self, night):
        time = night.lines.loc["softmax/time", "M=1_N=2", "Triton"]
        assert (time.time_us, time.ratio, time.runs) == (6000, pytest.approx(2 / 3), 2)

    def test_a_point_that_raises_keeps_its_error(self, night):
        assert night.lines.reason["softmax/rate", "M=30_N=30", "Triton"] == "RuntimeError: too large"

    def test_a_plot_of_memory_is_no_kernel(self, night):
        assert "softmax/memory" not in night.page

    def test_a_commands_lines_become_rows(self, night):
        assert night.lines.ratio["gemm", "small", "ours"] == pytest.approx(1.2)
        assert night.lines.status["gemm", "large"].to_dict() == {"ours": "wrong", "cublas": "skipped"}

    def test_the_pinned_commit_is_named(self, night):
        assert night.sha in str(night.lines.sources["gemm", "small", "ours"]) and night.sha in night.page


MIXED = """
import os, sys, triton.testing as tt
MS = {"peer": 2.0, "ours": 1.0, "peer_bwd": 8.0, "ours_bwd": 2.0, "peer_fwdbwd": 9.0, "ours_fwdbwd": 3.0}
sizes = [int(size) for size in sys.argv[1:]]

@tt.perf_report([
    tt.Benchmark(["n"], sizes, "line", [*MS], [*MS], f"k-{kind}", {"kind": kind}, ylabel="Time (ms)")
    for kind in ("speed", "memory")
])
def report(n, line, kind):
    return MS[line] if kind == "speed" else n + int(os.environ["EXTRA"])

report.run()
"""


@pytest.fixture(scope="class")
def mixed(shared, prefect_url):
    shared.setenv("PREFECT_API_URL", prefect_url)
    shared.project.repo.commit({"mixed.py": MIXED})
    entry = 'script = "mixed.py"\nargs = "8 16"\nenv.EXTRA = "100"\nmemory_unit = "MiB"\ncandidate = "ours"'
    shared.project.configure(f"[repos.mine.self_timed.k]\n{entry}", benchmarks="[]")
    shared.project.cli("run")
    (page,) = shared.project.folder.glob("results/pages/*.md")
    return SimpleNamespace(lines=shared.project.results(), page=page)


class TestAScriptWithEverySetting:
    def test_each_mode_is_rated_against_its_own_baseline(self, mixed):
        ours = mixed.lines[(mixed.lines.role == "candidate") & (mixed.lines.config == "n=8")]
        assert dict(zip(ours["mode"], ours.ratio, strict=True)) == pytest.approx(
            {"fwd": 2, "bwd": 4, "fwd_bwd": 3}
        )
        assert len(mixed.lines) == 12 and set(mixed.lines.status) == {"ok"}

    def test_memory_is_stored_and_shown_as_memory(self, mixed):
        assert set(mixed.lines.peak_bytes / 2**20) == {108, 116} and set(mixed.lines.kernel) == {"k/k-speed"}
        assert "Memory in MiB, as reported" in mixed.page.read_text()

    def test_the_page_names_each_mode_and_can_be_read_back(self, mixed):
        assert "### `k/k-speed` forward and backward (baseline=`peer_fwdbwd`)" in mixed.page.read_text()
        (found,) = imported_runs(read_file(mixed.page), ImportOptions())
        assert {row.key for row in found.attempts} == {
            ("k/k-speed", f"n={n}", mode) for n in (8, 16) for mode in ("fwd", "bwd", "fwd_bwd")
        }


def test_memory_without_a_unit_is_left_out_and_the_terminal_says_so(project):
    project.repo.commit({"mixed.py": MIXED})
    project.configure(
        '[repos.mine.self_timed.k]\nscript = "mixed.py"\nargs = "8"\nlines = "ours"', benchmarks="[]"
    )
    assert "set memory_unit" in " ".join(project.cli("bench").stdout.split())


@pytest.mark.fresh
def test_a_scripts_variables_are_set_before_its_process_starts(project):
    at_start = """open("/proc/self/environ").read().count("EXTRA=yes")"""
    project.repo.commit({"mixed.py": MIXED.replace('int(os.environ["EXTRA"])', at_start)})
    entry = 'script = "mixed.py"\nargs = ["8"]\nmemory_unit = "bytes"\nlines = "ours"\nenv.EXTRA = "yes"'
    project.configure(f"[repos.mine.self_timed.k]\n{entry}", benchmarks="[]")
    assert project.bench()["n=8", "ours"]["peak_bytes"] == 8 + 1


@pytest.mark.parametrize(("measure", "own"), [("timeout_s = 1", ""), ("timeout_s = 500", "timeout_s = 1")])
def test_a_command_has_the_time_limit_of_its_entry_or_of_every_row(project, measure, own):
    project.repo.commit({"README": ""})
    project.configure(
        f'[repos.mine.self_timed.k]\ncommand = "sleep 200"\n{own}', measure=measure, benchmarks="[]"
    )
    assert "no result after 1 s" in project.cli("bench", code=3).stdout


@pytest.mark.usefixtures("prefect")
def test_a_script_that_a_commit_lacks_costs_only_its_own_entry(project):
    project.repo.commit({"perf/gemm.sh": COMMAND.replace('"correct": 0', '"correct": 1')})
    project.configure(f"[rerun]\ntimes = 0\n{ENTRIES}", benchmarks="[]")
    assert "perf/softmax.py" in project.cli("run", code=3).stdout
    assert set(project.results().kernel) == {"gemm"}
    assert "there is no script" in project.cli("list", code=2).stderr


def test_the_two_sides_of_a_comparison_never_run_their_command_at_once(project, tmp_path):
    script = f"""mkdir {tmp_path}/running || touch {tmp_path}/overlapped
sleep 0.2; rmdir {tmp_path}/running
echo '{{"config": "n1", "impl": "ours", "time_us": 10}}'
"""
    project.repo.commit({"bench.sh": script})
    project.repo.commit({"note": ""})
    project.configure(
        '[rerun]\ntimes = 0\n[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"', benchmarks="[]"
    )
    assert "1.000" in project.cli("compare", "main~1", "main").stdout
    assert not (tmp_path / "overlapped").exists()


def test_a_night_counts_no_figure_of_a_commands_first_run(project, prefect, tmp_path):
    (count := tmp_path / "count").touch()
    script = f"""echo >> {count}; n=$(wc -l < {count})
echo '{{"config": "n1", "impl": "ours", "time_us": '${{n}}0'}}'
echo '{{"config": "n1", "impl": "lib", "time_us": 1}}'
"""
    project.repo.commit({"bench.sh": script})
    entry = '[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"\ncandidate = "ours"'
    project.configure(f"[rerun]\ntimes = 2\n{entry}", benchmarks="[]")
    project.cli("run")
    (ours,) = project.results().query("impl == 'ours'").itertuples()
    assert (len(count.read_text()), ours.runs, ours.time_us) == (4, 3, 30)


def test_a_command_runs_once_for_each_side_of_a_pair_and_neither_always_goes_first(project, tmp_path):
    for side, time_us in (("A", 10), ("B", 20)):
        line = f'{{"config": "n1", "impl": "ours", "time_us": {time_us}}}'
        project.repo.commit({"bench.sh": f"printf {side} >> {tmp_path}/order; echo '{line}'"})
    project.configure('[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"', benchmarks="[]")
    assert "1 regressed" in project.cli("compare", "main~1", "main", code=1).stdout
    assert (tmp_path / "order").read_text() == "AB" + "BA" + "AB"


def test_a_command_that_is_not_selected_is_not_run_and_not_gone(project, prefect):
    line = """echo '{"config": "n1", "impl": "ours", "time_us": 10}'"""
    entries = (f'[repos.mine.self_timed.{name}]\ncommand = "sh {name}.sh"' for name in ("gemm", "scan"))
    project.configure("\n".join(entries), benchmarks="[]")
    project.repo.commit({"gemm.sh": line, "scan.sh": line})
    project.cli("run")
    project.repo.commit({"scan.sh": "exit 1"})
    assert "gone" not in project.cli("run", "--kernel", "gemm").stdout
    assert "### `scan`" in next(project.folder.glob("results/pages/*.md")).read_text()
    assert "1 the same" in project.cli("compare", "main~1", "main", "--kernel", "gemm").stdout
    assert "'gemm'" in project.cli("bench", "--kernel", "gem", code=2).stderr
