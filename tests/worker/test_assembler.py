import os

from nightbench.worker import assembler


def test_triton_keeps_its_own_assembler_unless_the_user_chose_one(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assembler.keep_tritons_own((10, 0))
    assert not os.environ
    assembler.keep_tritons_own((9, 0))
    assert os.environ["TRITON_PTXAS_PATH"].endswith("triton/backends/nvidia/bin/ptxas")
    os.environ["TRITON_PTXAS_PATH"] = "mine"
    assembler.keep_tritons_own((9, 0))
    assert os.environ["TRITON_PTXAS_PATH"] == "mine"
