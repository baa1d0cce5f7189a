"""The statistics of a row's inputs from which `inputs_hash` is made."""

import math
from typing import Any

import torch

from ..inputs_hash import Values
from . import tensors

_MOST_INPUTS, _MOST_SAMPLED = 12, 4096
_ADDRESSES_FROM = 1 << 36  # Larger integers are pointers or hashes, and may differ in every process.


def summarise(inputs: tuple[Any, ...]) -> list[Values]:
    numbers = [torch.tensor(float(x), dtype=torch.float64) for x in inputs if isinstance(x, int | float)]
    return [_values(each) for each in (*tensors.tensors(inputs), *numbers)[:_MOST_INPUTS]]


def _values(tensor: torch.Tensor) -> Values:
    flat = tensor.detach().reshape(-1)
    step = max(1, len(flat) // _MOST_SAMPLED)
    while math.gcd(step, len(flat)) > 1 and len(flat):  # Otherwise it would sample only a few columns.
        step += 1
    sample = (flat.view(torch.uint8) if tensors.is_coded(flat.dtype) else flat)[::step].cpu().real.double()
    sample = sample[sample.isfinite()]  # Memory that was never written reads as NaN.
    if not len(sample) or (sample.abs().min() > _ADDRESSES_FROM and bool((sample % 1 == 0).all())):
        return Values(0)
    mean = sample.mean()
    zeros, rising = (int(found.sum()) / len(sample) for found in (sample == 0, sample.diff() > 0))
    return Values(len(sample), zeros, rising, mean.item(), (sample - mean).abs().mean().item())
