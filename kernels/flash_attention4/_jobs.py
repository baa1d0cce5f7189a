"""Gluon device code: which tiles a persistent program takes, and in what order.

A sequence is the heads of one batch that share a tile. A job is one of its tiles, over all its keys or
one split of them. The tiles that are split come last.
"""

from dataclasses import dataclass
from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

BLOCK = gl.constexpr(128)  # keys in a step


@dataclass(frozen=True)
class Form:
    """What a binary is compiled for."""

    groups: gl.constexpr  # of warps, with 64 rows each
    pack: gl.constexpr  # heads in a tile
    height: gl.constexpr  # a warp group's queries, which may leave a few of its rows idle
    causal: gl.constexpr
    in_pairs: gl.constexpr
    straddles: gl.constexpr  # whether a tile's diagonal may cross several blocks of keys
    split: gl.constexpr


@gluon.constexpr_function
def form_of(groups: int, pack: int, causal: bool, in_pairs: bool, straddles: bool, split: bool) -> Form:
    return Form(*map(gl.constexpr, (groups, pack, 64 // pack, causal, in_pairs, straddles, split)))


class Sizes(NamedTuple):
    batches: gl.tensor
    queries: gl.tensor
    keys: gl.tensor
    kv_heads: gl.tensor
    group: gl.tensor
    splits: gl.tensor
    unsplit: gl.tensor  # tiles
    section: gl.tensor | None  # sequences that are worked on together


class Job(NamedTuple):
    split_tile: gl.tensor  # its tile's number among those that are split, or a negative one
    split: gl.tensor
    batch: gl.tensor
    kv_head: gl.tensor
    head: gl.tensor  # the first, within the group
    top: gl.tensor  # the first query
    last: gl.tensor  # where the last block of keys starts
    steps: gl.tensor  # It may be 0.


@gluon.jit
def _count_sequences(sizes: Sizes, PACK: gl.constexpr) -> gl.tensor:
    return sizes.batches * sizes.kv_heads * gl.cdiv(sizes.group, PACK)


@gluon.jit
def count_split_tiles(sizes: Sizes, FORM: gl.constexpr) -> gl.tensor:
    tiles = gl.cdiv(sizes.queries, FORM.groups * FORM.height)
    return tiles * _count_sequences(sizes, FORM.pack) - sizes.unsplit


@gluon.jit
def count_own_jobs(sizes: Sizes, FORM: gl.constexpr) -> gl.tensor:
    TOGETHER: gl.constexpr = 2 if FORM.in_pairs else 1
    if FORM.split:
        lots = sizes.unsplit + count_split_tiles(sizes, FORM) * sizes.splits
    else:
        lots = gl.cdiv(sizes.queries, TOGETHER * FORM.groups * FORM.height) * _count_sequences(
            sizes, FORM.pack
        )
    rounds = lots // gl.num_programs(0)
    return TOGETHER * (rounds + (_lot(rounds) < lots).to(gl.int32))


@gluon.jit
def _lot(number: gl.tensor) -> gl.tensor:
    """Lots are dealt out there and back again, which evens out the work where they get ever shorter."""
    programs = gl.num_programs(0)
    return number * programs + gl.where(number % 2 == 0, gl.program_id(0), programs - 1 - gl.program_id(0))


@gluon.jit
def own_job(number: gl.tensor, sizes: Sizes, FORM: gl.constexpr) -> Job:
    QUERIES: gl.constexpr = FORM.groups * FORM.height
    tiles, sequences = gl.cdiv(sizes.queries, QUERIES), _count_sequences(sizes, FORM.pack)
    lot, split_tile, split, splits = _lot(number // 2 if FORM.in_pairs else number), -1, 0, 1
    if FORM.split and lot >= sizes.unsplit:
        splits = sizes.splits
        split_tile, split = (lot - sizes.unsplit) // splits, (lot - sizes.unsplit) % splits
        lot = sizes.unsplit + split_tile
    if FORM.in_pairs:
        # A long tile goes with a short one, so all pairs cost alike. An odd tile's mate is tile -1.
        pairs = gl.cdiv(tiles, 2)
        sequence, pair = lot // pairs, lot % pairs
        tile = gl.where(number % 2 == 0, tiles - 1 - pair, pair - tiles % 2)
    elif FORM.causal and sizes.section is None:
        sequence, tile = lot % sequences, tiles - 1 - lot // sequences
    elif FORM.causal:
        # In a section, tiles go by length: down in the last, up in the one before it, and so on.
        # Lengths then never jump, which would undo the evening out.
        first = lot // (sizes.section * tiles) * sizes.section
        place, left = lot - first * tiles, sequences - first
        alike = gl.minimum(left, sizes.section)
        sequence, rank = first + place % alike, place // alike
        tile = gl.where((left - 1) // sizes.section % 2 == 0, tiles - 1 - rank, rank)
    else:
        sequence, tile = lot // tiles, lot % tiles
    unseen = gl.maximum(sizes.queries - (tile + 1) * QUERIES, 0) if FORM.causal else 0
    begin, end = 0, gl.where(tile < 0, 0, gl.cdiv(sizes.keys - unseen, BLOCK))
    if FORM.split:
        begin, end = split * end // splits, (split + 1) * end // splits
    packs = gl.cdiv(sizes.group, FORM.pack)
    kv_head, head = sequence // packs, sequence % packs * FORM.pack
    batch, kv_head = kv_head // sizes.kv_heads, kv_head % sizes.kv_heads
    return Job(split_tile, split, batch, kv_head, head, tile * QUERIES, (end - 1) * BLOCK, end - begin)
