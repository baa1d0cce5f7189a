import pytest
import torch
from nights import attempt, store_night

from nightbench.kernels.cpu_vs_gpu import bench as family
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

PAGE = "nvidia-h100.race.cpu-vs-gpu.md"


def row(n, cpu, gpu, *, theirs=(), ours=(), **fields):
    checked = {"max_abs_error": n * 1e-6, "leaked_bytes": 0}
    return attempt(
        f"n{n}",
        "race",
        times={"theirs": cpu, "ours": gpu},
        outcomes={
            "theirs": {**checked, "on_cpu": True, "tier": 1, **dict(theirs)},
            "ours": checked | dict(ours),
        },
        **{"params": {"n": n}, "views": {"cpu_vs_gpu": "n"}, "timer": "wall"} | fields,
    )


def files(folder, rows):
    store_night(Store(folder), rows)
    return latest_pages(Store(folder))


def test_the_page_gives_the_break_even_the_advice_and_the_checks(tmp_path):
    found = files(tmp_path, [row(8, 2, 10), row(16, 5, 10), row(32, 11.5, 11), row(64, 48, 12), attempt()])
    for part in (
        "| `race` | n8 to n16 | n64 | n32 |",
        "between n = 16, where the CPU is faster, and n = 64, where the GPU is. At n = 32 the two are too",
        "is about 10.00us or less",
        "| `n64` | 48.00us | 12.00us | 4.00x | 3.77-4.24 | GPU | 6.4e-05 | 6.4e-05 | 0 B | 0 B |",
        "`ours`: within tolerance on 4 of 4 rows, where the largest difference from the reference is 6.4e-05",
        "`ours`: no growth on 4 of 4 rows.",
    ):
        assert part in found[PAGE]
    baseline = found["nvidia-h100.md"]
    assert (
        f"]({PAGE})" in baseline and "| `double` | fwd |" in baseline and "| `race` | fwd |" not in baseline
    )
    assert "and on rows of `double` with `timer=cupti" in baseline


def test_what_failed_or_was_not_checked_never_counts_as_passing(tmp_path):
    unknown = {"leaked_bytes": None, "max_abs_error": None, "checked_against": None}
    rows = [
        row(8, 2, "wrong", ours={"leaked_bytes": None}),
        row(16, "timeout", 10, theirs=unknown, ours=unknown),
        row(32, 40, 11, ours={"leaked_bytes": 51200}, theirs={"checked_against": "theirs"}),
        row(64, 80, 1, timer="cupti"),
    ]
    found = files(tmp_path, rows)
    for part in (
        "No break-even was found: the GPU is faster at n = 32. At n = 8, 16, 64 they were not compared.",
        "is about 10.00us or less",
        "`ours`: wrong on 1 of 4 rows; within tolerance on 2 of 4 rows,",
        "on n64; no difference is known on 2 of 4 rows.",
        "grew on 1 of 4 rows, by up to 50.0 KiB on n32; no growth on 1 of 4 rows; not checked on 2 of 4 rows",
        "| `n8` | 2.00us | wrong |  |  | not compared | 8e-06 | wrong | 0 B | not checked |",
        "| timeout | not checked | not checked | not checked | unchecked |",
    ):
        assert part in found[PAGE]
    assert "`ours` on `n32`: allocated memory grew over 100 cycles" in found["nvidia-h100.md"]


def test_the_speed_up_is_the_gpus_even_when_the_candidate_is_on_the_cpu(tmp_path):
    swapped = row(8, 10, 40, theirs={"on_cpu": False}, ours={"on_cpu": True})
    assert "| 40.00us | 10.00us | 4.00x | 3.77-4.24 | GPU |" in files(tmp_path, [swapped])[PAGE]


def test_of_several_implementations_each_devices_fastest_is_named(tmp_path):
    crowded = row(8, 40, 20)
    crowded.measurements += attempt(times={"library": 10}).measurements
    text = files(tmp_path, [crowded])[PAGE]
    assert "| 40.00us (theirs) | 10.00us (library) | 4.00x |  | GPU |" in text and "no interval" in text


@pytest.mark.parametrize("time", [5, "skipped"])
def test_without_a_gpu_nothing_is_said_of_one(tmp_path, time):
    found = files(tmp_path, [row(8, time, time, device="Xeon", device_uuid=None)])
    assert list(found) == ["xeon.md"]
    assert ("1 row skipped" if time == "skipped" else "nothing to compare") in found["xeon.md"]


def test_the_bundled_rows_pass_in_fp32_and_would_fail_in_tf32():
    bench = family.bench
    bench.definition.validate()
    assert len(bench.definition.configs) == 29 and "decode_1x512x512" in bench.definition.configs
    assert (
        sum("smoke" in bench.definition.suites_of(params) for params in bench.definition.configs.values())
        == 2
    )
    torch.manual_seed(0)
    for params in (params for params in bench.definition.configs.values() if params["n"] <= 512):
        operands = family.inputs(**params, device="cpu")
        expected = family.reference(*operands, op=params["op"])
        allowed = bench.definition.rtol * (expected.abs() + expected.square().mean().sqrt())
        ten_bits = [operand.half().float() for operand in operands]
        for given, passes in ((operands, True), (ten_bits, False)):
            assert ((family.run(*given, op=params["op"]) - expected).abs() <= allowed).all() == passes
        assert expected.dtype == torch.float64
        assert "threads=" in bench.definition.implementations["torch-cpu"].path(*operands)
