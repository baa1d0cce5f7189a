"""The sentences on what differs between two versions."""

from dataclasses import replace

import pytest

from nightbench.analysis.why import short_name, why
from nightbench.records import Launch, Outcome

GEMM = Launch(
    name="gemm",
    time_us=412,
    grid=[16, 16, 1],
    block=[128, 1, 1],
    registers=168,
    shared_bytes=1024,
    spill_bytes=0,
    code_hash="aa",
    instructions=500,
    settings={"BM": "128", "num_stages": "4"},
    tuned=["num_stages"],
    load_bits=[128],
    sum_types=["f32"],
)
COPY = Launch(name="Memcpy DtoD (Device -> Device)", time_us=21)


def said(before, after, moved=()):
    return why(*(Outcome(impl="ours", role="candidate", launch_details=x) for x in (before, after)), moved)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"registers": 255, "spill_bytes": 96, "shared_bytes": 8},
            "168 to 255 registers, and now spills 96 bytes",
        ),
        ({"settings": {"BM": "128", "num_stages": "2"}}, "the autotuner chose num_stages=2, and 4 before"),
        ({"settings": {"BM": "64"}, "grid": [32, 16, 1]}, "BM 128 to 64; grid 16x16 to 32x16"),
        ({"load_bits": [16, 128]}, "loads of 128 bits became 16 and 128"),
        ({"sum_types": ["f16"]}, "it adds in f16, and in f32 before"),
        ({"instructions": 9000}, "500 to 9000 instructions"),
        ({}, "other machine code"),
        ({"code_hash": "aa", "grid": [8, 1, 1]}, "same machine code; grid 16x16 to 8"),
    ],
)
def test_a_changed_kernel(change, words):
    after = replace(GEMM, **{"time_us": 498, "code_hash": "bb"} | change)
    assert said([GEMM], [after]) == f"gemm: {words}; 412 to 498 us."


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ([COPY, GEMM], "1 launch became 2: a copy (21.0 us) now runs before gemm."),
        ([GEMM, replace(COPY, count=2)], "1 launch became 3: 2 copies (21.0 us) now run after gemm."),
        ([replace(GEMM, count=2)], "1 launch became 2: gemm runs 2 times, not once."),
        ([Launch(name="nvjet", time_us=300)], "nvjet (300 us) now runs; gemm (412 us) no longer runs."),
    ],
)
def test_other_launches(after, words):
    assert said([GEMM], after) == words


def test_it_says_when_nothing_differs_and_claims_no_more_than_was_recorded():
    renamed, bare = replace(GEMM, name="gemm_1"), Launch(name="gemm", time_us=412)
    assert said([GEMM], [renamed], ["host time"]) == (
        "the same launches and machine code; gemm_1 412 to 412 us; host time."
    )
    assert said([bare], [GEMM]).startswith("the same launches, as far as they were recorded")
    assert said([], [GEMM]).startswith("no launches were recorded before")


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>(int)",
            "vectorized_elementwise_kernel<CUDAFunctor_add>",
        ),
        ("void at::native::elementwise_kernel<128, at::native::direct_copy_kernel_cuda(It&)>(int)", "a copy"),
        ("void (anonymous namespace)::softmax_warp_forward<float, 10>(float*)", "softmax_warp_forward"),
        ("<unnamed>", "<unnamed>"),
    ],
)
def test_short_names(name, short):
    assert short_name(name) == short
