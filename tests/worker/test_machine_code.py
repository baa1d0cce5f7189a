"""What is read of kernels that Triton really compiles for sm_90."""

import runpy
from pathlib import Path

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

from nightbench.compare.explain import code
from nightbench.worker import current_impl
from nightbench.worker.launches import inspection, machine_code, triton_kernels

SOURCE = """{comment}
import triton, triton.language as tl

@triton.jit
def add(x, y, n, BLOCK: tl.constexpr):
    {comment}
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n).to(tl.{total}) * 0.3 + tl.load(y + at, at < n), at < n)
"""


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))

    def build(comment="", total="float32", aligned=3):
        file = tmp_path / f"version{len(list(tmp_path.iterdir()))}.py"
        file.write_text(SOURCE.format(comment=comment, total=total))
        signature = {"x": "*fp16", "y": "*fp16", "n": "i32", "BLOCK": "constexpr"}
        attrs = {(place,): [["tt.divisibility", 16]] for place in range(aligned)}
        source = ASTSource(runpy.run_path(str(file))["add"], signature, {"BLOCK": 1024}, attrs)
        return triton.compile(source, target=GPUTarget("cuda", 90, 32))

    return build


def facts(kernel):
    return machine_code.facts(Path(kernel.metadata_group["add.cubin"]))


def written(kernel, folder):
    code_hash = facts(kernel)["code_hash"]
    folder.mkdir()
    inspection.write_code([code_hash], folder)
    return {
        stage: code.without_places((folder / f"{code_hash}.{stage}").read_text(), stage)
        for stage in code.STAGES
    }


def test_comments_and_paths_change_neither_the_hash_nor_any_diff(compiled, tmp_path):
    plain = compiled()
    before = written(plain, tmp_path / "a")
    commented = compiled("# One.\n    # Two.")
    assert plain.kernel != commented.kernel and facts(plain) == facts(commented)
    assert before == written(commented, tmp_path / "b") and "ld.global" in before["ptx"]


def test_lost_vectorisation_shows_in_the_widths_the_hash_and_the_mix(compiled, tmp_path):
    wide, narrow = compiled(), compiled(aligned=2)
    assert [facts(wide)[name] for name in ("load_bits", "store_bits")] == [[128], [128]]
    assert facts(narrow)["load_bits"] == [16] and facts(narrow)["code_hash"] != facts(wide)["code_hash"]
    assert code.instruction_mix(written(wide, tmp_path / "a")["sass"])["LDG.128"] == 2
    assert code.instruction_mix(written(narrow, tmp_path / "b")["sass"])["LDG.U16"] == 16


def test_a_narrower_sum_shows(compiled):
    assert [facts(compiled(total=total))["sum_types"] for total in ("float32", "float16")] == [
        ["f32"],
        ["f16"],
    ]


def test_watching_notes_the_kernel_and_the_autotuners_choice_and_leaves_no_trace(compiled, monkeypatch):
    kernel, usual = compiled(), CompiledKernel.launch_metadata
    kernel.module, kernel.n_spills = object(), 6  # as if the driver had loaded it
    configs = [triton.Config({"BLOCK": size}) for size in (512, 1024)]
    tuner = triton.autotune(configs, key=[])(kernel.src.fn)
    tuner.cache[()] = configs[1]
    monkeypatch.setattr(kernel.src.fn, "run", lambda **_: kernel.launch_metadata((1,), 0))
    with triton_kernels.watching() as seen:
        tuner.run()
        assert triton.knobs.runtime.launch_enter_hook.calls
    (noted,) = seen[current_impl.name()]
    assert (noted.name, noted.spill_bytes, noted.settings["BLOCK"], noted.configs_tried) == (
        "add",
        24,
        "1024",
        2,
    )
    assert {"BLOCK", "num_warps", "num_stages"} <= set(noted.tuned)
    assert CompiledKernel.launch_metadata is usual and not triton.knobs.runtime.launch_enter_hook.calls
