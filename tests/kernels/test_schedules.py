"""What the cost models choose, on the families' own draws. Nothing is compiled."""

from random import Random

import pytest
import torch
from cards import AMPERE, HOPPER

from nightbench.kernels import _draws
from nightbench.kernels._gemm import cost, persistent
from nightbench.kernels.cumsum._rows import row_settings
from nightbench.kernels.flash_attention4 import _schedule as attention
from nightbench.kernels.flash_attention4 import bench as attention_bench
from nightbench.kernels.flash_attention4._choose import choose_schedule as choose_attention
from nightbench.kernels.flash_attention4._plan import plan_schedule as plan_attention
from nightbench.kernels.fp8_blockwise_gemm import _tiles as fp8
from nightbench.kernels.nvfp4_gemm import _tiles as nvfp4

WITH_GLUON = HOPPER._replace(has_gluon=True)


@pytest.mark.parametrize("menu", [persistent.MENU, fp8.MENU, nvfp4.MENU], ids=["16 bits", "fp8", "nvfp4"])
def test_every_split_has_steps_and_is_its_programs_last_job(menu):
    rng, split = Random(0), 0
    for _ in range(100):
        for schedule in cost.schedules(WITH_GLUON, menu, **_draws.product(rng)):
            assert 0 < schedule.programs <= HOPPER.multiprocessors
            assert schedule.splits <= schedule.steps
            if schedule.splits > 1:
                split += 1
                assert 0 < schedule.split_tiles * schedule.splits <= schedule.programs
                assert (schedule.tiles - schedule.split_tiles) % schedule.programs == 0
    assert split > 100


@pytest.mark.parametrize(
    ("sides", "swapped", "split"),
    [((4096, 4096, 4096), False, False), ((2, 8192, 4096), True, False), ((128, 2048, 28672), True, True)],
    ids=["whole waves", "few rows", "few tiles over a long sum"],
)
def test_a_product_is_cut_to_fill_the_card(sides, swapped, split):
    schedule = persistent.choose_product(WITH_GLUON, *sides)
    assert (schedule.tile.swapped, schedule.splits > 1) == (swapped, split)
    assert schedule.programs > 0.7 * HOPPER.multiprocessors


def test_a_last_wave_of_few_tiles_is_split():
    schedule = persistent.choose_product(WITH_GLUON, 4821, 3584, 9472)
    assert 0 < schedule.split_tiles < schedule.tiles


@pytest.mark.parametrize("sides", [(1024, 3584, 3584), (128, 5120, 5120), (512, 2560, 8192)], ids=str)
def test_one_wave_gets_a_width_that_fills_the_card(sides):
    schedule = persistent.choose_product(WITH_GLUON._replace(bandwidth=4.8e6), *sides)  # an H200
    assert (schedule.tiles, schedule.splits) == (128, 1)


def test_the_inverse_finds_the_same_tiles_as_the_bands():
    rng, plain = Random(0), 0
    for _ in range(50):
        for schedule in cost.schedules(WITH_GLUON, persistent.MENU, **_draws.product(rng)):
            (down, across), band = schedule.grid, schedule.band
            for tile in range(schedule.tiles if schedule.inverse else 0):
                top, place = tile // (band * across) * band, tile % (band * across)
                column, row = divmod(place, min(down - top, band))
                assert tile * schedule.inverse >> 16 == column
                assert tile - column * down == top + row
                plain += 1
    assert plain > 1000


def test_only_long_products_keep_pace():
    paced = [persistent.choose_product(WITH_GLUON, side, side, side).keeps_pace for side in (4096, 16384)]
    assert paced == [False, True]
    assert not fp8.choose_product(WITH_GLUON, 16384, 16384, 16384).keeps_pace


def test_causal_heads_go_in_sections_where_their_keys_outgrow_the_cache():
    problems = [attention.Problem(1, 8192, 8192, kv_heads, 32 // kv_heads, 128, True) for kv_heads in (4, 32)]
    assert [choose_attention(WITH_GLUON, problem).sections for problem in problems] == [1, 8]


@pytest.mark.parametrize(("head_dim", "rows"), [(64, 192), (128, 128)])
def test_seven_heads_share_a_tile_which_is_taller_if_they_are_narrow(head_dim, rows):
    schedule = choose_attention(WITH_GLUON, attention.Problem(4, 418, 7615, 2, 7, head_dim, True))
    assert (schedule.tile.rows, schedule.pack) == (rows, 7)


@pytest.mark.parametrize("tile", [1024, 16384])
def test_the_scans_remainders_by_multiplication_are_exact(tile):
    rng = Random(0)
    for length in (1, 3, tile - 1, tile + 2, 2**31 - 8, *(_draws.size(rng, 1, 2**36) for _ in range(40))):
        first = -rng.randrange(tile)
        _, stride, phase, period, inverse = row_settings(length, tile, first)
        for number in (0, 1, 2**36 // tile, rng.randrange(2**36 // tile)):
            assert (number * stride + phase) % 2**64 * length >> 64 == (first + number * tile) % length
        for place in (0, period - 1, period, (tile + period) // period * period - 1, tile + period):
            assert place * inverse % 2**32 * period >> 32 == place % period


@pytest.mark.parametrize("gpu", [WITH_GLUON, HOPPER, AMPERE], ids=["gluon", "sm_90", "sm_80"])
def test_no_split_of_attentions_keys_is_empty(gpu):
    rng = Random(0)
    for config in (attention_bench.draw(rng) for _ in range(200)):
        batch, s, t, heads, kv_heads, head_dim, causal = (
            config[key] for key in ("batch", "s", "t", "heads", "kv_heads", "head_dim", "causal")
        )
        problem = attention.Problem(batch, s, t, kv_heads, heads // kv_heads, head_dim, causal)
        tile, splits, _, in_pairs, *_ = choose_attention(gpu, problem)
        fewest_keys = t - (s - 1) * (causal and tile.in_gluon)
        assert splits <= -(-fewest_keys // tile.keys)
        assert splits == 1 or not in_pairs


@pytest.mark.parametrize("queries", [1, 4, 100])
def test_no_split_is_empty_at_any_length_of_a_short_cache(queries):
    for keys in range(queries, 1500):
        problem = attention.Problem(1, queries, keys, 1, 8, 128, queries > 1)
        tile, splits, *_ = choose_attention(WITH_GLUON, problem)
        assert splits <= -(-(keys - (queries - 1) * tile.in_gluon) // tile.keys)


@pytest.mark.parametrize("queries", [1, 4])
def test_decoding_is_planned_once_in_64_tokens(queries):
    def plan(keys):
        problem = attention.Problem(1, queries, keys, 8, 4, 128, queries > 1)
        schedule = choose_attention(WITH_GLUON, problem)
        return plan_attention(WITH_GLUON, torch.device("meta"), torch.float16, problem, schedule)

    assert len({plan(keys) for keys in range(4097, 4097 + 3 * 64)}) == 3


@pytest.mark.parametrize("gpu", [WITH_GLUON, AMPERE], ids=["gluon", "sm_80"])
def test_one_long_sequence_is_decoded_by_the_whole_card(gpu):
    problem = attention.Problem(1, 1, 32768, 8, 4, 128, False)
    schedule = choose_attention(gpu, problem)
    assert schedule.tile.packed
    assert attention.count_lots(problem, schedule) >= 0.9 * gpu.multiprocessors


def test_a_few_more_heads_than_multiprocessors_are_split_too():
    assert choose_attention(WITH_GLUON, attention.Problem(7, 1, 32768, 20, 1, 64, False)).splits > 2


def test_decoding_takes_a_tile_that_fits_a_small_shared_memory():
    small = AMPERE._replace(arch=89, shared_bytes=99 * 1024)
    assert choose_attention(small, attention.Problem(1, 1, 4096, 8, 4, 128, False)).tile.keys == 64


def test_attention_splits_only_a_last_wave_that_is_nearly_empty():
    problem = attention.Problem(3, 266, 8458, 8, 5, 128, True)
    schedule = choose_attention(WITH_GLUON, problem)
    assert schedule.unsplit == 2 * WITH_GLUON.multiprocessors
    assert 2.9 < attention.count_lots(problem, schedule) / WITH_GLUON.multiprocessors <= 3


def test_tiles_that_read_the_same_long_cache_go_together():
    problem = attention.Problem(4, 204, 16588, 32, 1, 128, True)
    assert attention.count_section(problem, choose_attention(WITH_GLUON, problem)) <= 2
