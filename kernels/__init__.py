"""The bundled Triton kernels. Each family's folder holds its kernel and `bench.py`, its benchmark."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

__all__ = ["fused_addmm", "matmul_nt", "row_cumsum", "scale_bias_relu"]

_FAMILIES = {
    "fused_addmm": "addmm",
    "matmul_nt": "fp16_bf16_gemm",
    "row_cumsum": "cumsum",
    "scale_bias_relu": "chain",
}

if TYPE_CHECKING:
    from .addmm._kernel import fused_addmm
    from .chain._kernel import scale_bias_relu
    from .cumsum._kernel import row_cumsum
    from .fp16_bf16_gemm._kernel import matmul_nt
else:

    def __getattr__(name: str) -> object:
        # Imported on first use, so benchmarks load without Triton and a broken family spares the rest.
        if name not in _FAMILIES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        function = getattr(_import_module(f".{_FAMILIES[name]}._kernel", __name__), name)
        globals()[name] = function
        return function

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
