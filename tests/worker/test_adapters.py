"""Self-timed scripts and commands, loaded and measured in this process."""

import json
import sys

import pytest
import tool_output

from nightbench import NightbenchError
from nightbench.protocol import RowRequest
from nightbench.worker.adapters import command, perf_report
from nightbench.worker.adapters.self_timed import Entry

MIB = 2**20
SCRIPT = """
import triton.testing as tt
FIGURES = {figures!r}
reports = [
    tt.Benchmark(["n"], [8], "line", [*lines], [*lines], name, {{"name": name}}, ylabel={ylabel!r})
    for name, lines in FIGURES.items()
]
tt.perf_report(reports)(lambda n, line, name: FIGURES[name][line]).run()
"""


def measured(definitions, figure=lambda each: each.samples_us[0] if each.samples_us else each.status):
    """A star marks a candidate."""
    return {
        f"{definition.name} {label} {mode}": {
            each.impl + "*" * (each.role == "candidate"): figure(each)
            for each in definition.measure(RowRequest(kernel="", config=label, mode=mode))[0].measurements
        }
        for definition in definitions
        for label, mode in definition.rows
    }


def memory(each):
    return each.peak_bytes and each.peak_bytes / MIB


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "argv", sys.argv)

    def script(figures, ylabel="Time (us)", **settings):
        (tmp_path / "a.py").write_text(SCRIPT.format(figures=figures, ylabel=ylabel))
        return perf_report.definitions_in(
            tmp_path / "a.py", Entry(name="k", **{"candidate": ["ours"]} | settings)
        )

    return script


@pytest.fixture
def printing(tmp_path):
    def printing(text, **settings):
        (tmp_path / "out").write_text(text)
        settings = {"name": "k", "candidate": ["ours"], "command": f"cat {tmp_path / 'out'}"} | settings
        return [command.definition_of(Entry(**settings))]

    return printing


def test_lines_and_modes_pick_one_operation_out_of_a_report_of_several(script):
    lines = {"naive_ln": 4, "fused_ln": 2, "naive_ln_bwd": 9, "fused_ln_bwd": 3, "naive_gn": 1, "fused_gn": 1}
    settings = {"candidate": ["fused_*"], "lines": ["*_ln", "*_ln_bwd"], "modes": {"fwd_bwd": ["*_bwd"]}}
    assert measured(script({"perf": lines}, **settings)) == {
        "k n=8 fwd": {"naive_ln": 4, "fused_ln*": 2},
        "k n=8 fwd_bwd": {"naive_ln_bwd": 9, "fused_ln_bwd*": 3},
    }


def test_a_whole_report_has_the_mode_in_its_name_unless_the_entry_gives_another(script):
    figures = {name: {"ours": 1} for name in ("a-speed-fwd", "a-speed-bwd", "a-memory-bwd", "a-fwd+bwd")}
    assert list(measured(script(figures, reports=["*-bwd"]))) == ["k/a-speed-bwd n=8 bwd"]
    assert list(measured(script(figures, modes={"fwd": ["*-bwd"]}))) == [
        "k/a-speed-fwd n=8 fwd",
        "k/a-speed-bwd n=8 fwd",
        "k/a-fwd+bwd n=8 fwd_bwd",
    ]
    assert list(measured(script({"a": {"ours_bwd": 1, "peer_bwd": 2}}))) == ["k n=8 bwd"]


@pytest.mark.parametrize(("unit", "size"), [(None, 3 * MIB), ("MB", 3_000_000)])
def test_a_printed_mb_is_binary_unless_the_entry_says_mb(printing, unit, size):
    lines = [{"config": "a", "impl": "ours", "value": 3, "unit": each} for each in ("ms", "MB")]
    printed = printing("\n".join(map(json.dumps, lines)), memory_unit=unit)
    assert measured(printed, lambda each: each.peak_bytes) == {"k a fwd": {"ours*": size}}


def test_memory_under_the_ylabel_of_a_time_is_stored_as_memory_or_left_out_with_the_reason(script):
    figures = {"a-speed": {"ours": 1, "peer": 2}, "a-memory": {"ours": 512, "peer": -1}}
    (unitless,) = script(figures)
    assert measured([unitless], memory) == {"k/a-speed n=8 fwd": {"ours*": None, "peer": None}}
    assert "'a-memory' is left out" in unitless.note and "set memory_unit" in unitless.note
    row = measured(script(figures, memory_unit="MiB"), lambda each: (each.status, memory(each), each.note))
    assert row["k/a-speed n=8 fwd"] == {
        "ours*": ("ok", 512, None),
        "peer": ("ok", None, "no memory figure: ValueError: it reported -1, which is no amount of memory"),
    }


def test_memory_joins_the_report_of_its_own_name_down_to_a_sign(script):
    sizes = {"speed-dim_-1": 1, "speed-dim_1": 1, "memory-dim_-1": 3, "memory-dim_1": 5}
    assert measured(
        script({name: {"ours": size} for name, size in sizes.items()}, memory_unit="MiB"), memory
    ) == {
        "k/speed-dim_-1 n=8 fwd": {"ours*": 3},
        "k/speed-dim_1 n=8 fwd": {"ours*": 5},
    }


def test_the_entry_says_which_reports_are_memory_where_their_names_mislead(script):
    figures = {"a-time": {"ours": 1}, "a-footprint": {"ours": 3}, "mem": {"ours": 5}}
    assert measured(script(figures, memory=["*footprint"], memory_unit="MiB"), memory) == {
        "k/a-time n=8 fwd": {"ours*": 3},
        "k/mem n=8 fwd": {"ours*": None},
    }
    assert "Left out, as memory with no report of speed of that name: 'mem'" in script(figures)[0].note


@pytest.mark.parametrize(
    ("figures", "settings", "message"),
    [
        ({"a": {"ours": 1}}, {"reports": ["b"]}, "reports matches none of 'a'"),
        ({"a": {"ours": 1}}, {"lines": ["b"]}, "lines matches none of 'ours'"),
        ({"a": {"x": 1, "y": 1}}, {"candidate": []}, "set candidate to .*'x', 'y'"),
        ({"a-memory": {"ours": 1}}, {}, "no triton.testing.perf_report of speed: 'a-memory' is memory"),
    ],
)
def test_settings_that_fit_nothing_in_the_script_are_refused(script, figures, settings, message):
    with pytest.raises(NightbenchError, match=message):
        script(figures, **settings)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (tool_output.google_benchmark(), "BM_gemm/arg2=64"),
        (tool_output.nvbench(), "gemm/Elements=64"),
        (f"..  [100%]{tool_output.pytest_benchmark()}\n2 passed\n", "test_gemm/n=64"),
    ],
    ids=["google", "nvbench", "pytest"],
)
def test_a_benchmark_tools_json_is_read_from_a_command(printing, text, label):
    assert measured(printing(text)) == {f"k {label} fwd": pytest.approx({"ours*": 2, "theirs": 3})}


def test_benchmarks_that_have_no_peer_are_candidates_and_can_be_chosen(printing):
    text = tool_output.google_benchmark(["BM_a/1", "BM_b/1"], [("BM_a/2", {"error_occurred": True})])
    assert measured(printing(text, candidate=[], reports=["BM_a"])) == {
        "k BM_a/arg1=1 fwd": {"ours*": 2},
        "k BM_a/arg1=2 fwd": {"ours*": "error"},
    }


def test_a_size_that_only_a_baseline_of_a_tool_has_is_no_row(printing):
    text = tool_output.google_benchmark(more=[("BM_gemm/theirs/1", {"skipped": True})])
    assert list(measured(printing(text))) == ["k BM_gemm/arg2=64 fwd"]


def test_curves_among_other_output_become_rows_with_their_modes_and_memory(printing):
    def curves(metric, unit, modes):
        shared = {"kernel_name": "k", "metric_name": metric, "metric_unit": unit, "x_name": "T"}
        return [
            {
                **shared,
                "kernel_provider": impl,
                "x_values": [1, 2],
                "y_values_50": times,
                "y_values_20": [9, 9],
            }
            | {"kernel_operation_mode": mode, "extra_config_str": '{"B": 4}', "lib_version": "1.2.3"}
            for mode in modes
            for impl, times in (("ours", [1, 2]), ("torch", [3, 4]))
        ]

    parts = (curves("speed", "ms", ["forward", "full"]), curves("memory", "MB", ["full"]))
    text = "".join(f"*** {{'banner'}} ***\n{json.dumps(part, indent=2)}\n" for part in parts)
    (definition,) = printing(text, memory_unit="MiB")
    found = measured([definition], lambda each: (*each.samples_us, memory(each)))
    assert len(found) == 4 and definition.configs["T=2"] == {"T": 2, "B": 4}
    assert found["k T=1 fwd"] == {"ours*": (1000, None), "torch": (3000, None)}
    assert found["k T=2 fwd_bwd"] == {"ours*": (2000, 2), "torch": (4000, 4)}


def test_a_line_with_a_config_keeps_its_row_whatever_else_it_holds(printing):
    line = {"config": "a", "impl": "ours", "time_us": 2, "gpu_time_us": 1, "kernel": "b", "n": 3}
    (definition,) = printing(json.dumps(line))
    (attempt,) = definition.measure(RowRequest(kernel="k", config="a", mode="fwd"))
    assert (definition.configs, attempt.inputs, attempt.measurements[0].samples_us) == ({"a": {}}, None, [2])


def test_arguments_and_variables_reach_a_command_as_they_are_and_restart_its_history():
    shell = """sh -c 'printf "{\\"config\\": \\"%s\\", \\"impl\\": \\"ours\\", \\"time_us\\": $TIME}" "$0"'"""
    entries = [Entry(name="k", command=shell, args=["a $b; c"], env={"TIME": time}) for time in "78"]
    assert measured([command.definition_of(entries[0])]) == {"k a $b; c fwd": {"ours*": 7}}
    assert entries[0].inputs != entries[1].inputs


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("nothing", "printed no line such as"),
        ('{"config": "a", "impl": "ours"', "line 1 of the command's output: the JSON .* is broken"),
        ('\n{"config": "a", "impl": "ours"}', "line 2 .* lacks time_us or value"),
        ('{"config": "a", "impl": "ours", "value": 1}', "it lacks unit"),
        ('{"config": "a", "impl": "ours", "value": 1, "unit": "laps"}', "'laps' is not a unit"),
        ('{"config": "a", "impl": "ours", "value": 1, "unit": "MiB"}', "printed only memory"),
        ('{"config": "a", "impl": "ours", "time_us": 1, "correct": "maybe"}', "correct is true or false"),
        ('{"config": "a", "impl": "mine", "time_us": 1}', "set candidate to .*'mine'"),
        ('{"config": "a", "impl": "ours", "time_us": 1}\n' * 2, "line 2 .* repeats the config 'a' of 'ours'"),
        ("{'config': 'a', 'impl': 'ours', 'time_us': 1}", "line 1 .* a Python dict"),
    ],
)
def test_output_that_is_unclear_is_refused_with_its_cause(printing, printed, message):
    with pytest.raises(NightbenchError, match=message):
        printing(printed)


def test_a_failing_command_gives_its_last_words_and_all_of_them_reach_the_log(printing, capsys):
    with pytest.raises(NightbenchError, match=r"exited with code 127: .*absent.* not found$"):
        printing("", command="echo first >&2; nightbench-absent")
    assert capsys.readouterr().err.startswith("first\n")
