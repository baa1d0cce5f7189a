"""Device code: a tile of queries walks over its keys, and keeps a running softmax."""

import triton
import triton.language as tl

from ._splits import LOWEST_PEAK, reciprocal


@triton.jit(do_not_specialize=["batches", "queries", "keys", "heads", "group", "section"])
def attend(
    q: tl.tensor_descriptor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    scale: tl.tensor,
    keys: tl.tensor,
    batches: tl.tensor,
    queries: tl.tensor,
    heads: tl.tensor,
    group: tl.tensor,
    section: tl.tensor,
    HEAD_DIM: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
    WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    TMA: tl.constexpr,
) -> None:
    """`scale` gives exponents of 2. Without TMA, the four operands are pointers to contiguous tensors."""
    sequence, tile = _assignment(batches * heads, tl.cdiv(queries, BLOCK_Q), section)
    batch, head, top = sequence // heads, sequence % heads, tile * BLOCK_Q
    kv_head = head // group
    if not TMA:
        q = _one_head(q, batch, head, queries, heads, HEAD_DIM, BLOCK_Q, WIDTH)
        k = _one_head(k, batch, kv_head, keys, heads // group, HEAD_DIM, BLOCK_K, WIDTH)
        v = _one_head(v, batch, kv_head, keys, heads // group, HEAD_DIM, BLOCK_K, WIDTH)
        out = _one_head(out, batch, head, queries, heads, HEAD_DIM, BLOCK_Q, WIDTH)
    if CAUSAL:
        seen_by_all = top + 1 + keys - queries
        seen, seen_by_any = (
            seen_by_all + tl.arange(0, BLOCK_Q)[:, None],
            tl.minimum(seen_by_all - 1 + BLOCK_Q, keys),
        )
    else:
        seen, seen_by_all, seen_by_any = keys, keys, keys
    query = _load_rows(q, batch, head, top)
    result, _ = _walk(query, None, k, v, batch, kv_head, 0, seen_by_any, seen, seen_by_all, scale, BLOCK_K)
    if TMA:
        out.store([batch, head, top, 0], result.to(query.dtype).reshape(1, 1, BLOCK_Q, WIDTH))
    else:
        out.store([top, 0], result.to(query.dtype))


@triton.jit(do_not_specialize=["batches", "queries", "keys", "kv_heads", "group", "splits"])
def attend_packed(
    q: tl.tensor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    out: tl.tensor,
    logarithms: tl.tensor | None,
    scale: tl.tensor,
    keys: tl.tensor,
    batches: tl.tensor,
    queries: tl.tensor,
    kv_heads: tl.tensor,
    group: tl.tensor,
    splits: tl.tensor,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK_K: tl.constexpr,
    WIDTH: tl.constexpr,
    CAUSAL: tl.constexpr,
    TMA: tl.constexpr,
) -> None:
    """For few queries: a tile holds the heads of one KV head, and walks over one split of its keys."""
    tiles = tl.cdiv(queries * group, ROWS)
    tile, sequence = tl.program_id(0) % tiles, tl.program_id(0) // tiles
    kv_head, split, batch = sequence % kv_heads, sequence // kv_heads % splits, sequence // kv_heads // splits
    if not TMA:
        k = _one_head(k, batch, kv_head, keys, kv_heads, HEAD_DIM, BLOCK_K, WIDTH)
        v = _one_head(v, batch, kv_head, keys, kv_heads, HEAD_DIM, BLOCK_K, WIDTH)
    row, column = tile * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    present = row < queries * group
    inside = present[:, None] & (column < HEAD_DIM)
    place = ((batch.to(tl.int64) * queries + row // group) * kv_heads + kv_head) * group + row % group
    source = q + place[:, None] * HEAD_DIM + column
    # Keys are requested just before the loop, so a load before it holds them up. But wgmma, which takes a
    # tile of 64 rows, is slower with queries that were loaded in the loop.
    if ROWS < 64:
        query, pending = tl.zeros((ROWS, WIDTH), q.dtype.element_ty), (source, inside)
    else:
        query, pending = tl.load(source, inside, other=0.0), None
    if CAUSAL:
        seen, seen_by_all = (row // group + 1 + keys - queries)[:, None], 1 + keys - queries
    else:
        seen, seen_by_all = keys, keys
    share, rest = tl.cdiv(keys, BLOCK_K) // splits, tl.cdiv(keys, BLOCK_K) % splits
    begin = (split * share + tl.minimum(split, rest)) * BLOCK_K
    end = begin + (share + (split < rest).to(tl.int32)) * BLOCK_K
    result, logarithm = _walk(
        query, pending, k, v, batch, kv_head, begin, end, seen, seen_by_all, scale, BLOCK_K
    )
    if logarithms is not None:
        place += split.to(tl.int64) * batches * queries * kv_heads * group
        tl.store(logarithms + place, logarithm, present)
    tl.store(out + place[:, None] * HEAD_DIM + column, result, inside)


@triton.jit
def _walk(
    query: tl.tensor,
    pending: tl.tuple | None,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    batch: tl.tensor,
    kv_head: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    seen: tl.tensor,
    seen_by_all: tl.tensor,
    scale: tl.tensor,
    BLOCK_K: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The result in fp32, and the logarithms of its denominators. A row sees the keys before `seen`.

    Queries that are `pending` are loaded in the first step, by those pointers and that mask.
    """
    peak = tl.full((query.shape[0],), LOWEST_PEAK, tl.float32)
    total = tl.zeros((query.shape[0],), tl.float32)
    mixture = tl.zeros(query.shape, tl.float32)
    # If the loop might be skipped, ptxas can fall back to waiting for each wgmma before it issues the next.
    for done in range(0, tl.maximum(end - begin, 1), BLOCK_K):
        if pending is not None and done == 0:
            query = tl.load(pending[0], pending[1], other=0.0)
        start = begin + done
        scores = tl.dot(query, _load_rows(k, batch, kv_head, start).T)
        # A branch costs less than a second loop for the masked steps, whose pipeline would have to fill.
        if start + BLOCK_K > seen_by_all:
            scores = _keep_first(scores, seen - start)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
        mixture = tl.dot(
            weights.to(query.dtype), _load_rows(v, batch, kv_head, start), mixture * decay[:, None]
        )
    return mixture * reciprocal(total)[:, None], peak + tl.log2(total)


@triton.jit
def _assignment(sequences: tl.tensor, tiles: tl.tensor, section: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """This program's sequence, which is one head of one batch, and its tile of queries.

    Sections go one after another. In each, the last tiles start first, since causal ones take longest.
    """
    first = tl.program_id(0) // (section * tiles) * section
    place = tl.program_id(0) % (section * tiles)
    together = tl.minimum(section, sequences - first)
    return first + place % together, tiles - 1 - place // together


@triton.jit
def _keep_first(scores: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Minus infinity from column `count` on."""
    column = tl.arange(0, scores.shape[1])[None, :]
    # Only these two bits of a column differ between threads. The rest are constants, and take no registers.
    by_thread = column & 0b110
    return tl.where((column & ~0b110) < count - by_thread, scores, float("-inf"))


@triton.jit
def _load_rows(x: tl.tensor_descriptor, batch: tl.tensor, head: tl.tensor, top: tl.tensor) -> tl.tensor:
    if len(x.block_shape) == 2:
        rows = x.load([top, 0])
    else:
        rows = x.load([batch, head, top, 0]).reshape(x.block_shape[2], x.block_shape[3])
    return rows


@triton.jit
def _one_head(
    x: tl.tensor,
    batch: tl.tensor,
    head: tl.tensor,
    length: tl.tensor,
    heads: tl.tensor,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor_descriptor:
    """Made here, a descriptor shows the compiler its alignment, so its loads become 16-byte copies."""
    per_row = heads.to(tl.int64) * HEAD_DIM
    first = x + batch * per_row * length + head.to(tl.int64) * HEAD_DIM
    return tl.make_tensor_descriptor(first, [length, HEAD_DIM], [per_row, 1], [ROWS, WIDTH])
