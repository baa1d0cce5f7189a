"""Tables of any layout, and other tools' JSON, come to the same rows."""

import json
import re

import pandas as pd
import pytest
import tool_output
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nightbench.errors import UsageError
from nightbench.exchange.formats.files import read_file
from nightbench.exchange.options import ImportOptions
from nightbench.exchange.runs import imported_runs

MIB = 2**20


def markdown(*lines, heading="## scan"):
    header, *rows = (f"| {' | '.join(line.split(';'))} |" for line in lines)
    return "\n".join([heading, "", header, "|---" * len(lines[0].split(";")) + "|", *rows, "", ""])


@pytest.fixture
def read(tmp_path):
    def read(text, name="scan.txt", **flags):
        (tmp_path / name).write_text(text)
        options = {"units": ["us", "MiB"], "candidates": ["ours"], "device": "A100", "date": "2025-03-04"}
        return imported_runs(read_file(tmp_path / name), ImportOptions(**options | flags))

    return read


def rows(found, figure=lambda each: next(iter(each.samples_us), each.status)):
    """A star marks a candidate."""
    return {
        f"{row.kernel} {row.config} {row.mode}": {
            each.impl + "*" * (each.role == "candidate"): figure(each) for each in row.measurements
        }
        for imported in found
        for row in imported.attempts
    }


@pytest.mark.parametrize(
    "titles",
    [
        "ours_us,torch_us,ours_std_us,max_err",
        "ours,torch,torch-min,Max abs diff",
        "ours_us,torch_us,ours_us_std,torch_us_std",
        "ours,torch,std (us),rmse",
        "ours,torch,ours_p20,max_err_vs_torch",
    ],
)
def test_spreads_and_errors_are_no_baselines(read, titles):
    with pytest.warns(UserWarning, match="a spread or an error"):
        found = read(f"M,{titles}\n256,1.5,2.5,0.01,0.001\n", "scan.csv")
    assert rows(found) == {"scan M=256 fwd": {"ours*": 1.5, "torch": 2.5}}


def test_an_operation_named_like_a_spread_is_kept(read):
    found = read("M,ours,torch_max,std::sort\n256,1.5,2.5,3.5\n", "scan.csv")
    assert rows(found) == {"scan M=256 fwd": {"ours*": 1.5, "torch_max": 2.5, "std::sort": 3.5}}
    found = read("M,ours,compile,compile_max\n256,1.5,3.5,2.5\n", "scan.csv")
    assert rows(found) == {"scan M=256 fwd": {"ours*": 1.5, "compile": 3.5, "compile_max": 2.5}}
    found = read("M,ours_mse,torch_mse\n256,1.5,2.5\n", "loss.csv", candidates=["ours*"])
    assert rows(found) == {"loss M=256 fwd": {"ours_mse*": 1.5, "torch_mse": 2.5}}


ALIGNED = "dtype  n   torch  ours\nfp16   8   3.5    2.5\nbf16   16  7.5    4.5\n"
LONG = ["fp16;8;torch;3.5", "fp16;8;ours;2.5", "bf16;16;torch;7.5", "bf16;16;ours;4.5"]


@pytest.mark.parametrize(
    "text",
    [
        markdown("dtype;n;torch (us);ours (us);Speedup", "fp16;8;3.5;2.5;1.4x", "bf16;16;7.5;4.5;1.67x"),
        markdown("dtype;n;torch;ours;torch/ours", "fp16;8;3.5us;2.5us;1.4", "bf16;16;7.5us;4.5us;1.67"),
        markdown("dtype;n;provider;Latency (us)", *LONG),
        markdown("dtype;n;Method;time_us", *LONG),
        markdown("dtype;n;impl;Time", LONG[0], ";;ours;2.5", LONG[2], ";;ours;4.5"),
        markdown("dtype;n;impl;Median (us);Min (us);GB/s;Notes", *(f"{x};1.5;9.5;{x[-3:]}!" for x in LONG)),
        "\n".join(["dtype;n;kernel_provider;value;unit", *(f"{x};us" for x in LONG)]).replace(".", ","),
        "\n".join(
            json.dumps({"dtype": dtype, "n": int(n), "impl": impl, "median_us": float(time)})
            for dtype, n, impl, time in (line.split(";") for line in LONG)
        ),
        json.dumps(
            [
                {"median_us": time, "dtype": dtype, "impl": impl, "n": int(n), "registers": len(impl)}
                for dtype, n, impl, time in (line.split(";") for line in LONG)
            ]
        ),
        "\n".join(["dtype;n;impl;Time", "-;-;;us", *LONG]).replace("torch;7", "Torch;7"),
        ALIGNED,
        ALIGNED.replace(" ", "\N{NO-BREAK SPACE}"),
        "Compiling, please wait.\n"
        + ALIGNED.replace("\n", "\n-----  --  -----  ----\n", 1)
        + "\nDone in 3 s\n",
        "+--+--+\n" + re.sub(r"(?m)^| +|(?<=.)$", "  |  ", ALIGNED.strip()) + "\n+--+--+\n",
        re.sub(r"(?m)^| +|(?<=.)$", " \u2502 ", ALIGNED.strip()),
    ],
)
def test_one_result_reads_the_same_in_every_layout(read, text):
    assert rows(read(text, params=["n"])) == {
        "scan dtype=fp16,n=8 fwd": {"torch": 3.5, "ours*": 2.5},
        "scan dtype=bf16,n=16 fwd": {"torch": 7.5, "ours*": 4.5},
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            markdown("seq;heads;torch (us);ours (us);Speedup", "64;8;80.2;40.1;2.0x"),
            {"scan seq=64,heads=8 fwd": {"torch": 80.2, "ours*": 40.1}},
        ),
        (
            markdown("seq;torch;ours;Speedup", "64;80;40;2x"),
            {"scan 64 fwd": {"torch": 80, "ours*": 40}},
        ),
        (
            "n,peer,ours,peer_bwd,ours_bwd\n1,2.5,1.5,8.5,4.5\n",
            {
                "scan n=1 fwd": {"peer": 2.5, "ours*": 1.5},
                "scan n=1 bwd": {"peer_bwd": 8.5, "ours_bwd*": 4.5},
            },
        ),
        (
            "attn-bwd:\n   n  ours  torch_backward\n0  1   1.5             2.5\n",
            {"attn-bwd n=1 bwd": {"ours*": 1.5, "torch_backward": 2.5}},
        ),
        ("n,peer_bwd,ours_bwd\n1,8.5,4.5\n", {"scan n=1 bwd": {"peer_bwd": 8.5, "ours_bwd*": 4.5}}),
        ("ce-fwd+bwd:\n   n  ours\n0  1   1.5\n", {"ce-fwd+bwd n=1 fwd_bwd": {"ours*": 1.5}}),
        (
            markdown("impl;fwd (us);bwd (us)", "ours;1;3", "eager;2;4"),
            {"scan default fwd": {"ours*": 1, "eager": 2}, "scan default bwd": {"ours*": 3, "eager": 4}},
        ),
        (
            markdown("Implementation;64;128", "ours;1;3", "eager;2;4"),
            {"scan 64 fwd": {"ours*": 1, "eager": 2}, "scan 128 fwd": {"ours*": 3, "eager": 4}},
        ),
        (
            markdown(
                "config;ours impl;ours (us);ref impl;ref (us);ref/ours;other impls",
                "a;mine;50;vendor;60;1.2;x=75.5, y=80",
                "b;mine;100;lib;90;0.9;-",
            ),
            {
                "scan a fwd": {"mine*": 50, "vendor": 60, "x": 75.5, "y": 80},
                "scan b fwd": {"mine*": 100, "lib": 90},
            },
        ),
        (
            "".join(
                markdown(
                    "Implementation;Host Time (us);Device Time (us);Device Speedup",
                    f"eager;9;{time};-",
                    f"ours;8;2;{time / 2}x",
                    heading=f"## {name}\n### Results",
                )
                for name, time in (("small", 4), ("large", 6))
            ),
            {"small default fwd": {"eager": 4, "ours*": 2}, "large default fwd": {"eager": 6, "ours*": 2}},
        ),
        (
            "Softmax\nn  ours\n1  1.5\n\nNorm\nn  ours\n1  2.5\n",
            {"scan (Softmax) n=1 fwd": {"ours*": 1.5}, "scan (Norm) n=1 fwd": {"ours*": 2.5}},
        ),
        (
            "n,ours,torch,dtype\n1,1.5,2.5,a\n1,3.5,4.5,b\n",
            {
                "scan n=1,dtype=a fwd": {"ours*": 1.5, "torch": 2.5},
                "scan n=1,dtype=b fwd": {"ours*": 3.5, "torch": 4.5},
            },
        ),
        (
            'seq,heads,ours \uff08us\uff09\n"1,024",8,1.5\n',
            {"scan seq=1024,heads=8 fwd": {"ours*": 1.5}},
        ),
        (
            markdown("provider;ours (us);torch (us)", "aws;1.5;2.5"),
            {"scan provider=aws fwd": {"ours*": 1.5, "torch": 2.5}},
        ),
    ],
)
def test_each_column_gets_its_role(read, text, expected):
    assert rows(read(text)) == expected


@pytest.mark.parametrize("heading", ["## {}", "=== {} ===", "{}"])
def test_one_plot_name_under_two_headings_is_two_kernels_each_with_its_memory(read, heading):
    text = "".join(
        f"{heading.format(name)}\nk-speed:\n   n  ours\n0  1   1.5\nk-memory:\n   n  ours\n0  1  {memory}\n\n"
        for name, memory in (("causal", 16.0), ("full", 18.0))
    )
    assert rows(read(text.replace("1.5", "2.5", 1)), lambda each: each.peak_bytes / MIB) == {
        "k-speed (causal) n=1 fwd": {"ours*": 16},
        "k-speed (full) n=1 fwd": {"ours*": 18},
    }


def test_memory_under_the_label_of_a_time_is_memory(read):
    table = "{}:\n   n  ours (Time (ms))\n0  1             512.0\n"
    text = table.format("k-speed") + table.format("k-memory")
    assert rows(read(text), lambda each: each.peak_bytes) == {"k-speed n=1 fwd": {"ours*": 512 * MIB}}
    with pytest.raises(UsageError, match="has no unit of memory; give --unit mem=UNIT"):
        read(text, units=["ms"])
    assert rows(read(table.format("memory_efficient"))) == {"memory_efficient n=1 fwd": {"ours*": 512000}}


def test_a_log_of_many_days_and_devices_is_a_run_for_each(read):
    header = "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_value,"
    header += "y_value_50,y_value_20,extra_config,gpu_name,timestamp,ours_version\n"
    lines = [
        f'scan,{impl},full,{metric},N,8,{value},0.1,"{{""N"": null, ""B"": 2}}",{gpu},2025-01-{when},0.1.0\n'
        for gpu, times in (
            ("H100", ("02 23:59", "03 00:01")),
            ("H100", ["09 10:00"] * 2),
            ("L4", ["02 10:00"] * 2),
        )
        for impl, value, when in zip(("ours", "torch"), (0.5, 2), times, strict=True)
        for metric in ("speed,ms", "memory,MiB")
    ]
    found = read(header + "".join(lines), "all.csv", units=[], device=None, date=None)
    assert [(each.run.device, each.run.started_at.day) for each in found] == [
        ("L4", 2),
        ("H100", 2),
        ("H100", 9),
    ]
    for each in found:
        assert rows([each], lambda m: (*m.samples_us, m.peak_bytes / MIB)) == {
            "scan N=8 fwd_bwd": {"ours*": (500, 0.5), "torch": (2000, 2)}
        }
        assert json.loads(each.attempts[0].params) == {"N": 8, "B": 2}


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (tool_output.google_benchmark(), "BM_gemm arg2=64"),
        (tool_output.google_benchmark(["BM_gemm_ours/n:64", "BM_gemm_theirs/n:64"]), "BM_gemm n=64"),
        (
            tool_output.google_benchmark(["gemm<f<a, b>, ours>", "gemm<f<a, b>, theirs>"]),
            "gemm type1=f<a, b>",
        ),
        (tool_output.nvbench(), "gemm Elements=64"),
        (tool_output.pytest_benchmark(), "test_gemm n=64"),
        (tool_output.pytest_benchmark(lambda _: "UNSERIALIZABLE[<function f at 0x1>]"), "test_gemm arg2=64"),
    ],
    ids=range(6),
)
def test_a_benchmark_tools_json_is_read(read, text, row):
    assert rows(read(text, "out.json")) == {f"{row} fwd": {"ours*": 2, "theirs": 3}}


def test_a_tools_json_needs_no_flag_for_what_it_says(read):
    (google,) = read(tool_output.google_benchmark(), "a.json", units=[], candidates=[], date=None)
    (nvidia,) = read(tool_output.nvbench(), "b.json", units=[], candidates=[], device=None)
    assert f"{google.run.started_at:%F %T}" == "2025-05-06 05:08:09" and nvidia.run.device == "H100"
    assert list(rows([nvidia]).values()) == [{"ours*": 2}, {"ours*": 3}]


def test_a_tools_failures_and_skips_are_never_a_time(read):
    more = [("BM_gemm/ours/1", {"error_occurred": True}), ("BM_gemm/theirs/1", {"skipped": True})]
    found = rows(read(tool_output.google_benchmark(more=more), "a.json"))
    assert found["BM_gemm arg2=1 fwd"] == {"ours*": "error", "theirs": "skipped"}
    for reason, status in (("Unexpected error: bad_alloc", "error"), ("too large", "skipped")):
        assert rows(read(tool_output.nvbench(reason), "a.json"))["gemm Elements=64 fwd"]["ours*"] == status


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            markdown("n;ours (us);torch (us);Speedup", "1;80.0;40.0;2.0x"),
            "line 5: the file's ratio is 2.0x, but",
        ),
        ("n,torch,ours,speed-up\n1,2.5,1.5,0.6\n", "line 2: the file's ratio is 0.6"),
        (
            markdown("impl;Time;Speedup", "eager;4;1.00x", "ours;8;2.00x"),
            "the figures of this row contradict",
        ),
        (markdown("seq;width;torch;ours;Speedup", "1;4096;8.5;4.25;2.0x"), "width may be a parameter"),
        (markdown("impl;Time (us);Latency (us)", "ours;1;2"), "either 'Time (us)' or 'Latency (us)' may be"),
        (markdown("impl;Time (us)", "ours;1", "ours;2"), "is also on line 5"),
        (
            ALIGNED.replace("7.5 ", "", 1).replace("4.5", "  4.5"),
            "line 3: the cells of this table do not line up",
        ),
        ('{"benchmarks": [{"name": "a"}], "context": {}}', "not as Google Benchmark writes it"),
        ('{"benchmarks": [', "line 1: the JSON that starts here is broken"),
        ('{"name": "nightbench"}', "holds no rows of a table, and no JSON with results"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(read, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        read(text)


def test_a_speed_up_that_agrees_within_rounding_or_with_a_slower_baseline_passes(read):
    assert read(markdown("n;torch;ours;Speedup", "1;0.02;0.01;1.5x"))
    with pytest.warns(UserWarning, match="give 1.500 against the fastest baseline, which is stored"):
        read(markdown("n;torch;compiled;ours;Speedup", "1;8.0us;3.0us;2.0us;4.0x"))


@pytest.mark.parametrize("prompt", [None, pytest.fail])
def test_no_flag_is_asked_for_a_file_that_no_flag_can_mend(read, prompt):
    with pytest.raises(UsageError, match=r"line 3: '1\.2\.3' is not a number$"):
        text = "n,a,b\n1,1.5,2.5\n2,1.2.3,2.5\n"
        read(text, units=[], candidates=[], device=None, date=None, prompt=prompt)


@settings(
    derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=[*HealthCheck]
)
@given(
    times=st.dictionaries(
        st.tuples(st.integers(1, 10**6), st.sampled_from(["ours", "torch", "cu-BLAS 12"])),
        st.integers(1, 10**7).map(lambda count: count / 16),
    ),
    order=st.permutations(["n", "provider", "time_us"]),
)
def test_any_long_frame_comes_back_from_its_csv_and_its_json(read, times, order):
    times |= {(1, "ours"): 1.5, (2, "ours"): 2.5}
    frame = pd.DataFrame([(*key, time) for key, time in times.items()], columns=["n", "provider", "time_us"])
    for name, text in {
        "k.csv": frame[order].to_csv(),
        "k.json": frame[order].to_json(orient="records"),
    }.items():
        found = rows(read(text, name))
        assert {(row, impl.rstrip("*")): time for row in found for impl, time in found[row].items()} == {
            (f"k n={n} fwd", impl): time for (n, impl), time in times.items()
        }


def test_a_files_mb_is_binary_with_a_warning_unless_a_flag_settles_it(read):
    text = "n,impl,time (ms),memory (MB)\n8,ours,1.5,3\n"

    def size(*units):
        return read(text, units=units)[0].attempts[0].measurements[0].peak_bytes

    with pytest.warns(UserWarning, match="MB is read as MiB.*if it is 1,000,000 bytes here, give --unit MB"):
        assert size() == 3 * MIB
    assert (size("MiB"), size("MB")) == (3 * MIB, 3_000_000)
