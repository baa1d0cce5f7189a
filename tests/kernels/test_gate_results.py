"""The gate passes the 16-bit products, the chain and the scan, and fails each once a fault is planted.

These run on a GPU, and again in the interpreter from test_interpreter.py.
"""

import pytest
import torch
from cards import DEVICE, HALVES, ON_A_CARD_OR_INTERPRETED
from gating import broken, gated

pytestmark = ON_A_CARD_OR_INTERPRETED

PRODUCT = {"dtype": "fp16", "m": 64, "n": 64, "k": 1024}
SCAN = {"dtype": HALVES[-1], "rows": 2, "n": 4096, "reverse": False}
# (family, mode, parameters, file, right, wrong)
FAULTS = {
    "a product sums in fp16": (
        "fp16_bf16_gemm",
        "fwd",
        PRODUCT | {"m": 32, "n": 32, "k": 8192},
        "_gemm/mainloop.py",
        "total = tl.dot(left, right, total)",
        "total = tl.dot(left, right, total).to(tl.float16).to(tl.float32)",
    ),
    "addmm is half a percent off": (
        "addmm",
        "fwd",
        PRODUCT,
        "addmm/_kernel.py",
        "+ alpha * product",
        "+ 1.005 * alpha * product",
    ),
    "the chain rounds its bias": (
        "chain",
        "fwd",
        {"n": 1000},
        "chain/_kernel.py",
        "tl.load(bias + index, inside)",
        "tl.load(bias + index, inside).to(tl.float16)",
    ),
    "the scan loses an element of each block": (
        "cumsum",
        "fwd",
        SCAN,
        "cumsum/_vectors.py",
        "total = elements[COUNT - 1]",
        "total = tl.where(tl.arange(0, 32)[None, :] < 31, elements[COUNT - 1], 0.0)",
    ),
    "the scan's gradient runs the same way": (
        "cumsum",
        "bwd",
        SCAN,
        "cumsum/_kernel.py",
        "reverse=not ctx.reverse",
        "reverse=ctx.reverse",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("each_language", ["portable"], indirect=True)
def test_the_gate_tells_the_kernel_from_a_broken_one(fault, each_language, tmp_path, monkeypatch):
    family, mode, params, file, right, wrong = FAULTS[fault]
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)  # Without a GPU, addmm has other tolerances.
        benches = [
            broken(family, file, right, text, tmp_path / folder)
            for folder, text in (("sound", right), ("faulty", wrong))
        ]
    sound, faulty = (gated(bench, DEVICE, "triton", mode=mode, **params)["triton"] for bench in benches)
    assert (sound.status, sound.checked_against) == ("ok", "reference"), sound.reason
    assert faulty.status == "wrong"
    assert ("gradient" in faulty.reason) == (mode == "bwd")
