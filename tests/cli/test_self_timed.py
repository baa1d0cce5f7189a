"""Scripts and commands that time themselves, run as they are."""

from types import SimpleNamespace

import pytest

from nightbench import NightbenchError
from nightbench.worker.adapters import json_lines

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

    def test_a_plot_of_neither_time_nor_rate_is_left_out(self, night):
        assert "softmax/memory" not in night.page

    def test_a_commands_lines_become_rows(self, night):
        assert night.lines.ratio["gemm", "small", "ours"] == pytest.approx(1.2)
        assert night.lines.status["gemm", "large"].to_dict() == {"ours": "wrong", "cublas": "skipped"}

    def test_the_pinned_commit_is_named(self, night):
        assert night.sha in str(night.lines.sources["gemm", "small", "ours"]) and night.sha in night.page


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("nothing", "printed no line such as"),
        ('{"config": "a", "impl": "ours"', "line 1 of the command's output: Expecting"),
        ('{"config": "a", "impl": "ours", "value": 1}', "it lacks unit"),
        ('{"config": "a", "impl": "ours", "value": 1, "unit": "MiB"}', "no unit of time or rate"),
        ('{"config": "a", "impl": "mine", "time_us": 1}', "set candidate to .*'mine'"),
        ('{"config": "a", "impl": "ours", "time_us": 1}\n' * 2, "line 2 .* repeats a ours"),
    ],
)
def test_output_that_is_unclear_is_refused_with_its_cause(tmp_path, printed, message):
    (tmp_path / "out").write_text(printed)
    with pytest.raises(NightbenchError, match=message):
        json_lines.definition_of(f"cat {tmp_path / 'out'}", "k", ["ours"], None)


def test_a_failing_command_gives_its_last_words_and_all_of_them_reach_the_log(capsys):
    with pytest.raises(NightbenchError, match=r"exited with code 127: .*absent.* not found$"):
        json_lines.definition_of("echo first >&2; nightbench-absent", "k", ["ours"], None)
    assert capsys.readouterr().err.startswith("first\n")
