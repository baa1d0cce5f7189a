"""What `nightbench doctor` needs to know from inside the worker's interpreter."""

import importlib.metadata
import os
import re
from typing import Any

import torch

from ...timing import time_pair
from ..failures import reason_for
from ..process import interpreting
from ..timing.harness import gpu_uuid
from ..timing.monitor import gpu_monitor


def probe() -> dict[str, Any]:
    wanted = re.search(
        r"^triton *([=~]=[^;\s]+)", "\n".join(importlib.metadata.requires("torch") or ()), re.M
    )
    found: dict[str, Any] = {
        "torch": str(torch.__version__),
        "torch_cuda": torch.version.cuda,
        "triton_wanted": wanted and wanted[1],
        "interpreter": interpreting(),
        "launch_blocking": os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
    }
    try:
        import triton

        found["triton"] = triton.__version__
    except Exception as error:
        found["triton_error"] = reason_for(error)
    return found


def probe_gpu() -> dict[str, Any]:
    card = gpu_monitor(gpu_uuid())
    timing = time_pair(torch.neg, torch.neg, (torch.ones(1024, device="cuda"),), repeat=2)
    found: dict[str, Any] = {"nvml": card.available, "neighbours": card.read().neighbours}
    found["cupti_error"] = None if timing.timer == "cupti" else "; ".join(timing.notes)
    try:
        import triton

        triton.runtime.driver.active.get_current_target()  # builds Triton's launcher with the C compiler
    except ImportError:
        pass
    except Exception as error:
        found["triton_error"] = reason_for(error)
    return found
