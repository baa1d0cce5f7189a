"""What differs in Gluon between Triton 3.6 and 3.9. From 3.9 on, the old names raise."""

import triton
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, tma

barrier = getattr(gl, "barrier", None) or gl.thread_barrier
tma_load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
tma_store = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
_SHARED = gl.shared_memory_descriptor
reinterpret = getattr(_SHARED, "reinterpret", None) or _SHARED._reinterpret
async_load = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared
# Whether a group's warps always wait for each other before one of them arrives at an mbarrier.
ARRIVES_TOGETHER = gl.constexpr(triton.__version__.startswith("3.9."))
