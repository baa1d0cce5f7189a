"""The statistics of a row's inputs from which `inputs_hash` is made."""

import math
from typing import Any

import torch

from ...inputs_hash import Values
from .. import tensors

_MOST_INPUTS, _MOST_SAMPLED = 12, 4096
_ADDRESSES_FROM = 1 << 36  # Larger integers are pointers or hashes, and may differ in every process.


def summarise(inputs: tuple[Any, ...]) -> list[Values]:
    numbers = [torch.tensor(float(x), dtype=torch.float64) for x in inputs if isinstance(x, int | float)]
    return [_values(each) for each in (*tensors.tensors(inputs), *numbers)[:_MOST_INPUTS]]


def _values(tensor: torch.Tensor) -> Values:
    tensor = tensors.readable(tensor)
    tensor = tensor.view(torch.uint8) if tensors.is_coded(tensor.dtype) else tensor
    sample = tensors.sampled(tensor, _MOST_SAMPLED).cpu().real.double()
    # Unwritten memory reads as NaN. Indexing by a mask would wake torch's threads, which takes milliseconds.
    sample = sample.new_tensor(list(filter(math.isfinite, sample.tolist())))
    if not len(sample) or (sample.abs().min() > _ADDRESSES_FROM and bool((sample % 1 == 0).all())):
        return Values(0)
    mean = sample.mean()
    zeros, rising = (int(found.sum()) / len(sample) for found in (sample == 0, sample.diff() > 0))
    return Values(len(sample), zeros, rising, mean.item(), (sample - mean).abs().mean().item())
