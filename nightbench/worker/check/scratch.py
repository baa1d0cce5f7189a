"""Whether what a call writes among its prepared arguments is only scratch.

If it is data, later calls get other work than the first: a sort in place is timed on sorted values.
"""

import torch

from ...definition import Implementation
from .. import tensors
from ..workload import Workload
from .answer import Answer, Wrong, answer
from .expectation import Expectation
from .guards import on_allocation
from .poison import NAN, poison, poisoned_allocations

_FEWEST_BYTES = 64  # Fewer are counters, which may have to keep up with one on the host.


def check(workload: Workload, impl: Implementation, expectation: Expectation, accepted: Answer) -> None:
    """The bytes that a call has overwritten are zeroed. The next call must not miss them."""
    device = workload.device_of(impl)
    with poisoned_allocations(device), on_allocation("cuda", poison, active=device == "cuda"):
        binding = workload.bind(impl)
    blanks = tensors.clone(binding.prepared)
    binding.call.once()
    zeroed = [x for x, blank in zip(binding.prepared, blanks, strict=True) if _zero_overwritten(x, blank)]
    if not zeroed:
        return
    try:
        expectation.check_again(answer(binding, device, workload.inputs_of(impl)), accepted)
    except Wrong:
        held = (tensors.addresses(tensors.with_arrays(argument)) for argument in binding.arguments)
        at = next(position for position, found in enumerate(held) if found & tensors.addresses(zeroed))
        raise Wrong(
            f"it changes its argument {at}, which the next call reads; if that is meant, declare updates={at}"
        ) from None


def _zero_overwritten(tensor: torch.Tensor, blank: torch.Tensor) -> bool:
    """Memory that began as zeros or unwritten held no data."""
    after, before = (tensors.bytes_of(x.untyped_storage()) for x in (tensor, blank))
    if len(after) != len(before):
        return False
    lost = (after != before) & (before != 0) & (before != NAN)
    if int(lost.count_nonzero()) < _FEWEST_BYTES:
        return False
    after.masked_fill_(lost, 0)
    return True
