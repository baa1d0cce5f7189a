"""Device code: a program keeps a few queries, with all their heads, and streams the keys past them."""

import triton
import triton.language as tl

# One binary serves every value of these arguments.
SIZES = ("m", "n", "width", "compressed", "parts")


@triton.jit
def first_query(parts: tl.tensor, QUERIES: tl.constexpr) -> tl.tensor:
    # Under a causal mask the last queries have the most keys, and long programs should start first.
    return (tl.num_programs(0) - 1 - tl.program_id(0)) // parts * QUERIES


@triton.jit
def head_rows(
    column: tl.tensor,
    first: tl.tensor,
    m: tl.tensor,
    heads: tl.constexpr,
    QUERIES: tl.constexpr,
    RUN: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """For each column of the product, its row in q seen as [m * heads, depth], and whether there is one."""
    query = first + column // RUN % QUERIES
    head = column // (RUN * QUERIES) * RUN + column % RUN
    return query.to(tl.int64) * heads + head, (query < m) & (head < heads)


@triton.jit
def key_ranges(
    starts: tl.tensor,
    ends: tl.tensor,
    query: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    compressed: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Each query's range, cut to keys that exist and fit its row, and where in the output key 0 would lie."""
    start = tl.load(starts + query, query < m, other=0)
    end = tl.load(ends + query, query < m, other=0)
    leftmost = (start * compressed).to(tl.int64)
    high = tl.minimum(tl.minimum(end, n), leftmost + width).to(tl.int32)
    return tl.maximum(start, 0), high, query.to(tl.int64) * width - leftmost


@triton.jit
def own_keys(
    low: tl.tensor, high: tl.tensor, parts: tl.tensor, KEYS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's part of the span that covers the queries' ranges."""
    end = tl.max(tl.where(low < high, high, 0))
    begin = tl.min(tl.where(low < high, low, end))
    share = tl.cdiv(end - begin, parts * KEYS) * KEYS
    begin += tl.program_id(0) % parts * share
    return begin, tl.minimum(begin + share, end)


@triton.jit
def write_logits(
    q: tl.tensor,
    weights: tl.tensor,
    k: tl.tensor,
    k_scale: "tl.tensor | None",
    out: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    KEYS: tl.constexpr,
    RUN: tl.constexpr,
    STAGES: tl.constexpr = None,
) -> None:
    """`q` and `weights` are values, in the order of `head_rows`. `out` points to each query's key 0.

    `STAGES` replaces those of the launch. It would prefetch `k_scale` too, which is slower than a plain load.
    """
    QUERIES: tl.constexpr = out.shape[0]
    HALF: tl.constexpr = q.shape[0] // 2
    DEPTH: tl.constexpr = q.shape[1]
    # Half the heads at a time leaves registers for twice the keys, over which a step's fixed cost is spread.
    # They are transposed here: from the loop, Triton 3.9 would store them to shared memory in every step.
    q_first, q_second = q.reshape(2, HALF, DEPTH).permute(2, 1, 0).split()
    weights_first, weights_second = weights.reshape(2, HALF).T.split()
    lane = tl.arange(0, KEYS)[:, None]
    places = lane * DEPTH + tl.arange(0, DEPTH)[None, :]
    for step in tl.range(begin, end, KEYS, num_stages=STAGES):
        key = step + lane
        scale = 1.0 if k_scale is None else tl.load(k_scale + key, key < end)
        block = tl.load(k + tl.cast(step, tl.int64) * DEPTH + places, lane < end - step)
        logits = weighted_sums(tl.dot(block, q_first), weights_first, QUERIES, RUN)
        logits += weighted_sums(tl.dot(block, q_second), weights_second, QUERIES, RUN)
        tl.store(out[None, :] + key, logits * scale, (low[None, :] <= key) & (key < high[None, :]))


@triton.jit
def weighted_sums(
    scores: tl.tensor, weights: tl.tensor, QUERIES: tl.constexpr, RUN: tl.constexpr
) -> tl.tensor:
    """The weighted sums of relu(scores) over the heads, as [keys, queries]."""
    terms = tl.maximum(scores, 0.0, propagate_nan=tl.PropagateNan.ALL)
    terms, factors = tl.broadcast(terms, weights[None, :])
    total = _add_products(None, terms, factors, QUERIES * RUN)
    return tl.sum(total.reshape(scores.shape[0], QUERIES, RUN), 2)


@triton.jit
def _add_products(
    total: "tl.tensor | None", terms: tl.tensor, factors: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """One chain of fused multiply-adds. Triton 3.9's `sum` is a tree, and fuses only half of them."""
    if terms.shape[1] > WIDTH:
        left, right = terms.reshape(terms.shape[0], 2, terms.shape[1] // 2).permute(0, 2, 1).split()
        first, second = factors.reshape(terms.shape[0], 2, terms.shape[1] // 2).permute(0, 2, 1).split()
        result = _add_products(_add_products(total, left, first, WIDTH), right, second, WIDTH)
    elif total is None:
        result = terms * factors
    else:
        result = total + terms * factors
    return result
