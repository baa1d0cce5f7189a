"""Device code: the gate f(x1) * x2 and its derivatives, and both as passes over memory."""

import triton
import triton.language as tl


@triton.jit
def gate(x1: tl.tensor, x2: tl.tensor, ACTIVATION: tl.constexpr) -> tl.tensor:
    active, _ = activate(x1, ACTIVATION)
    return (active * x2.to(tl.float32)).to(x1.dtype)


@triton.jit
def activate(x: tl.tensor, ACTIVATION: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """f(x) and f'(x), in fp32."""
    x = x.to(tl.float32)
    # A reciprocal square root is one instruction, where a division is five.
    root = tl.rsqrt(1 + tl.exp2(x * -1.4426950408889634))
    sigmoid = root * root
    if ACTIVATION == "silu":
        active, slope = x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))
    elif ACTIVATION == "sigmoid":
        active, slope = sigmoid, sigmoid * (1 - sigmoid)
    elif ACTIVATION == "relu":
        active, slope = tl.where(x < 0, 0.0, x), tl.where(x <= 0, 0.0, 1.0)
    else:
        active, slope = x, 1.0
    return active, slope


@triton.jit
def write_gate(
    x1: tl.tensor,
    x2: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    BLOCK: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    # L2 is better spent on the gate, which the product reads next.
    first = tl.load(x1 + index, inside, eviction_policy="evict_first")
    second = tl.load(x2 + index, inside, eviction_policy="evict_first")
    tl.store(out + index, gate(first, second, ACTIVATION), inside)


@triton.jit
def write_gate_gradients(
    x1: tl.tensor,
    x2: tl.tensor,
    d_x1: tl.tensor,
    d_x2: tl.tensor,
    size: tl.tensor,
    BLOCK: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    """`d_x1` arrives holding the gradient of the gate."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    d_gate = tl.load(d_x1 + index, inside).to(tl.float32)
    active, slope = activate(tl.load(x1 + index, inside), ACTIVATION)
    tl.store(d_x1 + index, d_gate * slope * tl.load(x2 + index, inside), inside)
    tl.store(d_x2 + index, d_gate * active, inside)
