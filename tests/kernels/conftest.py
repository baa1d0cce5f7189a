import sys
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
import triton
from cards import INTERPRETED
from triton.backends.compiler import GPUTarget

from nightbench.kernels import _gpu, _releases
from nightbench.kernels._gemm.schedule import Schedule
from nightbench.kernels._launch import Launch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def roomy_card():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of free GPU memory")


def kernel_modules():
    return [module for name, module in list(sys.modules.items()) if name.startswith("nightbench.kernels.")]


def forget_plans():
    for module in kernel_modules():
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()


@pytest.fixture
def force_tile(monkeypatch):
    """Make a family use one tile, whatever the shape. A product's last wave is split if it has room."""

    def force(family, tile, splits=1):
        def schedule(gpu, m, n, k):
            whole = Schedule(gpu, m, n, k, tile)
            rest = whole.tiles % gpu.multiprocessors or gpu.multiprocessors
            return whole._replace(splits=min(splits, whole.steps, gpu.multiprocessors // rest))

        module = import_module(f"nightbench.kernels.{family}._kernel")
        name = next(
            name for name in ("choose_tile", "choose_fused", "choose_product") if name in vars(module)
        )
        monkeypatch.setattr(module, name, (lambda *_: tile) if name == "choose_tile" else schedule)
        forget_plans()

    yield force
    forget_plans()


@pytest.fixture
def gluon():
    if not _gpu.describe("this test", torch.device("cuda", 0)).has_gluon:
        pytest.skip("the Gluon kernels are not chosen on this card, or with this Triton")


@pytest.fixture(params=["portable"] if INTERPRETED else ["portable", "gluon"])
def each_language(request, monkeypatch):
    """Run a test on the portable kernels, and again where the Gluon ones may be chosen."""
    if request.param == "gluon":
        request.getfixturevalue("gluon")
    else:
        monkeypatch.setattr(_releases, "TESTED", ("0.0",))
    forget_plans()
    yield request.param
    forget_plans()


@pytest.fixture
def compile_for(monkeypatch):
    """Call a function on meta tensors, and return the binaries that it would have launched on a card.

    A tuple stands for a bf16 tensor of that shape.
    """

    def compile_call(gpu, function, *arguments, **options):
        binaries = []

        def compile_only(launch, *operands):
            binaries.append(
                launch.kernel.warmup(
                    *launch.wrap(*operands), *launch.bound, grid=launch.grid, **launch.options
                )
            )

        driver = SimpleNamespace(
            get_current_device=lambda: gpu,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget("cuda", gpu.arch, 32),
        )
        monkeypatch.setattr(triton.runtime.driver, "_active", driver)
        monkeypatch.setattr(Launch, "__call__", compile_only)
        for module in kernel_modules():
            if "describe" in vars(module):
                monkeypatch.setattr(module, "describe", lambda *_: gpu)
        forget_plans()
        function(
            *(
                torch.empty(x, dtype=torch.bfloat16, device="meta") if type(x) is tuple else x
                for x in arguments
            ),
            **options,
        )
        assert all(binary.metadata.shared <= gpu.shared_bytes for binary in binaries)
        return binaries

    yield compile_call
    forget_plans()
