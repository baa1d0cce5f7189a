"""Masks, paths, skips, views and implementations on the CPU."""

import pytest
import torch
from measuring import DEVICES, attempts, doubling, lines

from nightbench import Benchmark, NightbenchError, Skip, grid


def triangular(mask=lambda x: torch.ones_like(x, dtype=torch.bool).tril()):
    bench = doubling()
    bench.mask(mask)
    return bench


def lower_half(x):
    out = torch.empty_like(x)
    where = torch.ones_like(x, dtype=torch.bool).tril()
    out[where] = 2 * x[where]
    return out


@pytest.mark.parametrize("device", DEVICES)
def test_only_what_the_mask_specifies_is_checked(device):
    bench = triangular()
    bench.candidate("unwritten above")(lower_half)
    bench.candidate("no diagonal")(lambda x: (2 * x).tril(-1))
    bench.candidate("other shape")(lambda x: 2 * x[1:])
    found = lines(bench, device)
    assert (found["unwritten above"].status, found["unwritten above"].max_error) == ("ok", 0)
    assert "has 64 of 2080" in found["no diagonal"].reason
    assert (found["other shape"].status, "[63, 256]" in found["other shape"].reason) == ("wrong", True)


@pytest.mark.parametrize(
    ("mask", "message"), [(lambda x: x > 100, "false everywhere"), (lambda x: x, "a bool tensor")]
)
def test_a_mask_that_could_check_nothing_is_refused(mask, message):
    bench = triangular(mask)
    bench.candidate("ours")(lower_half)
    with pytest.raises(NightbenchError, match=message):
        lines(bench)


def test_the_path_is_recorded_from_the_arguments_of_the_timed_call():
    bench = doubling()
    bench.candidate("fixed", path="native")(lambda x: x + x)
    bench.candidate("asked", prepare=lambda x: x.T, path=lambda x: f"{len(x)} rows")(lambda x: (x + x).T)
    assert {name: line.path for name, line in lines(bench).items()} == {
        "torch": None,
        "fixed": "native",
        "asked": "256 rows",
    }


@pytest.mark.parametrize("mode", ["fwd", "bwd"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_row_across_devices_is_timed_by_wall_time_and_checked_for_leaks(device, mode):
    bench = Benchmark("square", grid(n=[8]), views={"cpu_vs_gpu": "n"})
    bench.inputs(lambda n, device: (torch.randn(n, 128, device=device),))
    seen, hoard = set(), []
    bench.candidate("ours")(lambda x: x * x)
    bench.candidate("leaky")(lambda x: hoard.append(x.detach().clone()) or x * x)
    bench.baseline("cpu", on_cpu=True)(lambda x: seen.add(x.device.type) or x * x)
    attempt = attempts(bench, device, mode)[-1]
    assert (attempt.timer, attempt.cache, seen) == ("wall", "warm", {"cpu"})
    assert {line.impl: (line.status, line.leaked_bytes) for line in attempt.measurements} == {
        "ours": ("ok", 0),
        "leaky": ("ok", 100 * 8 * 128 * 4),
        "cpu": ("ok", 0),
    }


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ({"swep": "n"}, "the views are sweep"),
        ({"sweep": "dtype"}, "a positive number in each config: n"),
        ({"host_time": "native"}, "an implementation: torch, ours"),
        ({"cpu_vs_gpu": "n"}, "on_cpu=True"),
        (["sweep"], "takes a dict"),
    ],
)
def test_a_view_that_cannot_be_drawn_is_refused(views, message):
    with pytest.raises(NightbenchError, match=message):
        bench = doubling(configs=grid(n=[1, 2], dtype=["fp16"]), views=views)
        bench.candidate("ours")(lambda x: x + x)
        bench.definition.validate()


def unsupported(*_):
    raise Skip("n must be even")


@pytest.mark.parametrize("options", [{}, {"prepare": unsupported}])
def test_an_implementation_that_raises_skip_is_skipped_and_with_it_a_row_without_candidates(options):
    bench = doubling()
    bench.candidate("picky", **options)(torch.neg if options else unsupported)
    assert [(line.status, line.reason) for line in lines(bench).values()] == [
        ("skipped", "no candidate can run here"),
        ("skipped", "n must be even"),
    ]
    bench.candidate("ours")(lambda x: x + x)
    assert [line.status for line in lines(bench).values()] == ["ok", "skipped", "ok"]


def test_a_reference_that_raises_skip_skips_the_row():
    bench = doubling()
    bench.reference(unsupported)
    bench.candidate("ours")(lambda x: x + x)
    assert {(line.status, line.reason) for line in lines(bench).values()} == {("skipped", "n must be even")}
