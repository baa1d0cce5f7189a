"""The scan's gradient. These run on a GPU, and again in the interpreter from test_interpreter.py."""

import pytest
import torch
from cards import DEVICE, HALVES, ON_A_CARD_OR_INTERPRETED

from nightbench.kernels import row_cumsum

pytestmark = ON_A_CARD_OR_INTERPRETED


def integers(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact."""
    return torch.randint(-2, 3, shape, device=DEVICE).to(dtype)


def scan_matrix(columns, reverse):
    ones = torch.ones(columns, columns, dtype=torch.float64, device=DEVICE)
    return ones.tril() if reverse else ones.triu()


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dtype", [*HALVES, torch.float32], ids=str)
@pytest.mark.parametrize("shape", [(1,), (2, 3, 37), (4, 1024), (0, 8), (8, 0)], ids=str)
def test_the_gradient_is_the_transposed_scan(shape, dtype, reverse):
    x, d_out = integers(*shape, dtype=dtype).requires_grad_(), integers(*shape, dtype=dtype)
    out, matrix = row_cumsum(x, reverse=reverse), scan_matrix(shape[-1], reverse)
    out.backward(d_out)
    assert torch.equal(out, (x.double() @ matrix).to(dtype))
    assert torch.equal(x.grad, (d_out.double() @ matrix.T).to(dtype))


def test_a_gradient_need_not_be_contiguous():
    x = integers(2, 5).requires_grad_()
    row_cumsum(x).sum().backward()
    assert x.grad.tolist() == [[5, 4, 3, 2, 1]] * 2


def test_the_gradient_has_a_gradient():
    x, direction, matrix = integers(2, 5).requires_grad_(), integers(2, 5), scan_matrix(5, False)
    (first,) = torch.autograd.grad(row_cumsum(x).square().sum() / 2, x, create_graph=True)
    (second,) = torch.autograd.grad(first, x, direction)
    assert torch.equal(second.double(), direction.double() @ matrix @ matrix.T)


def test_a_result_that_ends_within_a_vector_may_be_changed_in_place():
    x = integers(3, 5).requires_grad_()
    row_cumsum(x).mul_(2).sum().backward()
    assert x.grad.tolist() == [[10, 8, 6, 4, 2]] * 3


def test_no_graph_is_built_while_gradients_are_off():
    with torch.no_grad():
        assert row_cumsum(integers(2, 5).requires_grad_()).grad_fn is None
