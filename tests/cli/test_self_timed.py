"""Scripts and commands that time themselves, run as they are."""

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


def test_a_perf_report_script_and_a_command_become_labelled_rows_at_the_pinned_commit(project, prefect):
    files = {"perf/softmax.py": SCRIPT, "perf/sizes.py": "SIZES = [10, 30]", "perf/gemm.sh": COMMAND}
    sha = project.repo.commit(files)
    project.repo.write({"perf/gemm.sh": "exit 1"})
    project.configure(f"[rerun]\ntimes = 1\n{ENTRIES}", benchmarks="[]")

    assert "self-timed" in project.cli("run", code=1).stdout

    frame = project.results()
    lines = frame.set_index(["kernel", "config", "impl"]).sort_index()
    assert set(frame.timer) == {"self-timed"} and frame.checked_against.isna().all()
    rate, time = (
        lines.loc["softmax/rate", "M=10_N=10", "Triton"],
        lines.loc["softmax/time", "M=1_N=2", "Triton"],
    )
    assert (rate.value, rate.unit, rate.ratio) == (60, "GB/s", pytest.approx(1.5)) and lines.time_us.isna()[
        rate.name
    ]
    assert (time.time_us, time.ratio, time.runs) == (6000, pytest.approx(2 / 3), 2)
    assert lines.reason["softmax/rate", "M=30_N=30", "Triton"] == "RuntimeError: too large"
    assert lines.ratio["gemm", "small", "ours"] == pytest.approx(1.2)
    assert lines.status["gemm", "large"].to_dict() == {"ours": "wrong", "cublas": "skipped"}
    assert sha in str(lines.sources["gemm", "small", "ours"])
    page = next(project.folder.glob("results/pages/*.md")).read_text()
    assert "timed by their own script" in page and sha in page and "softmax/memory" not in page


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
