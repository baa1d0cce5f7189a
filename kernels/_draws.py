"""Sizes that real models run, for the families' draws."""

import math
from random import Random

VOCABULARIES = (32000, 50257, 128256, 151936)
# The hidden size, the feed-forward size, and the query and KV heads of some open models.
_MODELS = (
    *((768, 3072, 12, 12), (1024, 4096, 16, 16), (2048, 8192, 32, 8), (2560, 10240, 32, 32)),
    *((3072, 8192, 24, 8), (3584, 18944, 28, 4), (4096, 11008, 32, 32), (4096, 14336, 32, 8)),
    *((5120, 13824, 40, 40), (5120, 27648, 40, 8), (7168, 18432, 56, 8), (8192, 28672, 64, 8)),
)


def size(rng: Random, least: int, most: int) -> int:
    """Every doubling is as likely. Half are powers of two, as padded batches are, and the rest are ragged."""
    exponent = rng.uniform(math.log2(least), math.log2(most))
    drawn = 2 ** round(exponent) if rng.random() < 0.5 else round(2**exponent)
    return int(min(max(drawn, least), most))


def product(rng: Random, multiples: tuple[int, int, int] = (1, 1, 1)) -> dict[str, int]:
    """A linear layer's M, N and K, from decoding one token to training, rounded up to `multiples`."""
    hidden, inner, heads, kv_heads = rng.choice(_MODELS)
    cards = rng.choice((1, 1, 2, 4))  # of tensor parallelism
    qkv = hidden // heads * (heads + 2 * kv_heads)
    layers = [
        (qkv // cards, hidden),
        (hidden, hidden // cards),
        (2 * inner // cards, hidden),
        (hidden, inner // cards),
    ]
    is_head = rng.random() < 0.1
    n, k = (rng.choice(VOCABULARIES), hidden) if is_head else rng.choice(layers)
    sides = (size(rng, 1, 4096 if is_head else 16384), n, k)
    return {name: -(-side // by) * by for name, side, by in zip("mnk", sides, multiples, strict=True)}


def heads(rng: Random) -> tuple[int, int]:
    """Query heads and KV heads, on one card of one, two or four."""
    *_, query_heads, kv_heads = rng.choice(_MODELS)
    cards = rng.choice((1, 1, 2, 4))
    return query_heads // cards, kv_heads // cards
