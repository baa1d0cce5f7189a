"""Sampling, tracing and watching, on a fake GPU and a fake NVML."""

import itertools
import random
import sys
from collections import Counter, deque
from functools import partial
from types import SimpleNamespace

import pytest
from fakes import QUERIES_OF_STATE, Card, FakeGpu, install_nvml

from nightbench.method import Method
from nightbench.worker.launches import chrome_trace
from nightbench.worker.timing import busy_loop, cooldown, graphs
from nightbench.worker.timing.harness import Call
from nightbench.worker.timing.interleaved import interleaved
from nightbench.worker.timing.monitor import DeviceState, summarise
from nightbench.worker.timing.sampler import ImplCalls, order, tiers
from nightbench.worker.timing.timers.base import Timer, Untimeable
from nightbench.worker.timing.timers.cupti import Cupti
from nightbench.worker.timing.timers.events import Events

POWER_CAP, THERMAL = 0x4, 0x20


@pytest.fixture
def card(monkeypatch):
    card = Card("GPU-0", pids=[4_000_000])  # ourselves, under the host's PID
    install_nvml(monkeypatch, [card])
    monkeypatch.setattr(cooldown, "_LONGEST_WAIT_S", 0.01)
    monkeypatch.setattr(Cupti, "record", lambda timer, work: timer.harness.record(work))
    monkeypatch.setattr(Events, "__init__", Timer.__init__)
    monkeypatch.setattr(Events, "_time", lambda timer, call: timer.harness.between_events(call))
    return card


@pytest.fixture
def flat_out(monkeypatch):
    """Busy loops on a clock that each reading moves by 5 ms, with graphs that run their work again."""
    monkeypatch.setattr(busy_loop, "time", SimpleNamespace(perf_counter=itertools.count(0, 0.005).__next__))
    monkeypatch.setattr(graphs, "capture", lambda work: SimpleNamespace(replay=work))


def time_both(ours, theirs=lambda gpu: gpu.launch("theirs", 10), setup=None, **settings):
    gpu = FakeGpu(Method(**settings), "GPU-0")
    impls = {
        "ours": ImplCalls("candidate", [Call("ours", lambda: ours(gpu), setup and (lambda: setup(gpu)))]),
        "theirs": ImplCalls("baseline", [Call("theirs", lambda: theirs(gpu))]),
    }
    return interleaved(impls, gpu)


def ten(gpu):
    gpu.launch("ours", 10)


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_three_kernels_a_copy_and_a_second_stream_are_counted_without_gaps_or_setup(card, cache):
    def ours(gpu):
        gpu.launch("first", 4)
        gpu.launch("beside", 6, stream=1)
        gpu.now += 200  # the host is slow
        gpu.launch("third", 3)
        gpu.launch("Memcpy DtoD", 2)

    (sampled,) = time_both(ours, setup=lambda gpu: gpu.launch("forward", 500), repeat=5, cache=cache)
    assert sampled.samples == {"ours": [11] * 5, "theirs": [10] * 5}
    assert sampled.launches["ours"] == ["first", "beside", "third", "Memcpy DtoD"]


def launches_of_ours(ours):
    gpu = FakeGpu(Method(repeat=5), "GPU-0")
    interleaved({"ours": ImplCalls("candidate", [Call("ours", lambda: ours(gpu))])}, gpu)
    return gpu.launches.of("ours")


def test_each_launch_has_its_own_time_and_what_the_profiler_exports(card, monkeypatch):
    def ours(gpu):
        for name, length_us in (("step", 4), ("Memcpy DtoD", 2), ("step", 5), ("step", 30)):
            gpu.launch(name, length_us)

    def exported(timer, activities):
        figures = {"block": [128, 1, 1], "registers per thread": 54, "shared memory": 0}
        events = [
            {
                "cat": "kernel",
                "name": a.name,
                "ts": 7e12 + a.start_us,
                "args": figures | {"grid": [size, 1, 1]},
            }
            for a in reversed(activities)
            if a.name != "Memcpy DtoD" and (size := 1 + 63 * (a.end_us - a.start_us > 9))
        ]
        return chrome_trace.matched(events, activities)

    monkeypatch.setattr(Cupti, "details", exported)
    found = [(x.name, x.count, x.time_us, x.grid[:1], x.registers) for x in launches_of_ours(ours)]
    assert found == [("step", 2, 9, [1], 54), ("Memcpy DtoD", 1, 2, [], None), ("step", 1, 30, [64], 54)]


def test_a_row_goes_on_without_the_details_that_cannot_be_had(card, monkeypatch, capsys):
    monkeypatch.setattr(Cupti, "details", lambda *_: 1 / 0)
    assert [(launch.name, launch.time_us) for launch in launches_of_ours(ten)] == [("ours", 10)]
    assert capsys.readouterr().out.count("were not recorded: ZeroDivisionError") == 1


@pytest.mark.parametrize("profiler", [True, False])
def test_launching_nothing_is_an_error_and_never_zero(card, monkeypatch, profiler):
    if not profiler:
        monkeypatch.setattr(Cupti, "record", lambda timer, work: [])
    with pytest.raises(Untimeable, match="launched nothing") as raised:
        time_both(lambda gpu: None, repeat=2)
    assert raised.value.name == "ours"


def test_events_refuse_work_on_a_stream_that_they_cannot_see(card):
    with pytest.raises(Untimeable, match="a stream that it does not join"):
        time_both(lambda gpu: gpu.launch("aside", 50, stream=1), timer="events", repeat=2)


@pytest.mark.parametrize(
    "trace", [lambda found: [], lambda found: found[:-2]], ids=["no start", "lost records"]
)
def test_when_the_profiler_fails_both_sides_use_events_and_the_samples_say_so(card, monkeypatch, trace):
    monkeypatch.setattr(Cupti, "record", lambda timer, work: trace(timer.harness.record(work)))
    (sampled,) = time_both(ten, repeat=2)
    assert sampled.timer == "events" and sampled.samples == {"ours": [11.25] * 2, "theirs": [11.25] * 2}
    assert sampled.notes[0].startswith("timed with events, because cupti failed")


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_every_implementation_takes_every_place_equally_often(count):
    names = list("abcde"[:count])
    rounds = [order(names, index) for index in range(2 * count)]
    assert set(Counter((name, place) for turn in rounds for place, name in enumerate(turn)).values()) == {2}
    assert rounds[1] == rounds[0][::-1]


def test_warmup_and_repeat_count_calls(card):
    def calls(**settings):
        made = []
        time_both(lambda gpu: made.append(ten(gpu)), **settings)
        return len(made)

    assert calls(warmup=100, repeat=30) - calls(warmup=0, repeat=1) == 100 + 29


def test_sampling_stops_when_tight_or_when_the_budget_is_spent_and_says_which(card):
    rng = random.Random(0)

    def noisy(gpu):
        gpu.launch("ours", rng.uniform(8, 12))

    assert time_both(ten)[-1].stopped["ours"] == "precise"
    assert time_both(noisy, budget_s=0.01)[-1].stopped["ours"] == "budget"
    loose, tight = (time_both(noisy, budget_s=60, precision=precision)[-1] for precision in (0.05, 0.01))
    assert loose.stopped["ours"] == tight.stopped["ours"] == "precise"
    assert len(loose.samples["ours"]) < len(tight.samples["ours"]) == len(tight.samples["theirs"])


@pytest.mark.parametrize(("outlier_us", "rounds"), [(50_000, 4), (60_000, 6)])
def test_a_long_call_gets_four_rounds_or_enough_to_trim_an_outlier(card, outlier_us, rounds):
    lengths = iter([50_000, outlier_us])
    (sampled,) = time_both(
        lambda gpu: gpu.launch("ours", next(lengths, 50_000)),
        lambda gpu: gpu.launch("theirs", 50_000),
        budget_s=0.001,
    )
    assert min(len(sampled.samples["ours"]), 6) == rounds


def test_a_far_slower_baseline_is_sampled_afterwards_and_less(card):
    made = []
    (sampled,) = time_both(
        lambda gpu: made.append("ours") or ten(gpu),
        lambda gpu: made.append("slow") or gpu.launch("slow", 5000),
    )
    assert [name for name, _ in itertools.groupby(made)] == [
        "ours",
        "slow",
        "ours",
        "slow",
    ]  # pilot, then samples
    assert sampled.tiers == {"ours": 0, "theirs": 1} and len(sampled.samples["theirs"]) < len(
        sampled.samples["ours"]
    )


@pytest.mark.parametrize(
    ("times_us", "expected"),
    [
        ({"slow": 900, "ours": 1, "copy": 8}, [["ours", "copy"], ["slow"]]),
        ({"ours": 10, "slow": 16, "close": 14, "fast": 10}, [["ours", "close", "fast"], ["slow"]]),
        ({"ours": 10, "cpu": 11}, [["ours"], ["cpu"]]),
    ],
)
def test_only_like_calls_that_can_be_in_a_ratio_take_turns(times_us, expected):
    roles = {"ours": "candidate", "copy": "yardstick"}
    impls = {
        name: ImplCalls(roles.get(name, "baseline"), [Call(name, list, on_cpu=name == "cpu")])
        for name in times_us
    }
    assert tiers(impls, times_us) == expected


def test_a_baseline_that_another_outclasses_is_sampled_briefly_unless_repeat_is_set(card):
    def sampled(**settings):
        gpu, lengths = FakeGpu(Method(**settings), "GPU-0"), {"ours": 10, "fast": 11, "slow": 5000}
        impls = {
            name: ImplCalls(
                "candidate" if name == "ours" else "baseline", [Call(name, partial(gpu.launch, name, us))]
            )
            for name, us in lengths.items()
        }
        return interleaved(impls, gpu)[-1]

    assert (sampled().stopped["slow"], sampled().samples["slow"]) == ("outclassed", [5000] * 3)
    assert len(sampled(repeat=7).samples["slow"]) == 7


@pytest.mark.parametrize(
    ("disturbance", "label"),
    [
        ({"pids": [4_000_000, 77]}, "another process was on the GPU"),
        ({"clock": 1200}, "the clock fell to 1200 MHz"),
        ({"clock": 1400, "reasons": POWER_CAP}, "the clock fell to 1400 MHz (power_cap)"),
    ],
)
@pytest.mark.parametrize("passes", [True, False])
def test_a_disturbed_sample_set_is_replaced_whole_a_bounded_number_of_times(
    card, monkeypatch, disturbance, label, passes
):
    undisturbed, made = dict(vars(card)), []
    monkeypatch.setattr(cooldown, "_READ_EVERY_S", 0)

    def ours(gpu):
        made.append(ten(gpu))
        vars(card).update(disturbance if len(made) >= 3 and not (passes and len(made) > 8) else undisturbed)

    sets = time_both(ours, warmup=0, repeat=8)
    assert [sampled.conditions.disturbed for sampled in sets] == ([label, None] if passes else [label] * 3)
    assert all(len(samples) == 8 for sampled in sets for samples in sampled.samples.values())


def test_a_power_cap_that_holds_all_night_labels_a_burst_but_is_what_sustained_asks_for(card, flat_out):
    card.clock, card.reasons = 1400, POWER_CAP
    assert "power_cap" in time_both(ten, repeat=2)[-1].conditions.disturbed
    (sampled,) = time_both(ten, repeat=2, regime="sustained")
    assert sampled.samples["ours"] == [10, 10] and sampled.notes == []
    assert vars(sampled.conditions) == {
        "clock_mhz": 1400,
        "min_clock_mhz": 1400,
        "power_w": 300,
        "temperature_c": 40,
        "throttle_reasons": ["power_cap"],
        "disturbed": None,
    }
    card.reasons = THERMAL
    assert "sw_thermal" in time_both(ten, repeat=2, regime="sustained")[-1].conditions.disturbed


def test_sustained_times_each_side_at_the_clock_that_its_own_power_leaves(card, flat_out):
    recent = deque([False], maxlen=500)

    def call(hungry, gpu):
        gpu.launch("kernel", 10 + (recent.count(True) > 400))
        recent.append(hungry)

    (sampled,) = time_both(partial(call, True), partial(call, False), repeat=4, regime="sustained")
    assert sampled.samples == {"ours": [11] * 4, "theirs": [10] * 4}


def test_heating_outlasts_the_first_dip_and_its_length_ignores_the_inputs_seed(card, flat_out, monkeypatch):
    ran_s = []
    one = busy_loop.BusyLoop(Call("ours", lambda: None), 10, FakeGpu(Method(regime="sustained"), "GPU-0"))
    monkeypatch.setattr(one, "run", ran_s.append)
    for _ in range(20):
        random.seed(0)
        one.heat()
    assert min(ran_s) > 1 and len(set(ran_s)) == 20


@pytest.mark.parametrize(("length_us", "noted"), [(10, ["ours", "theirs"]), (2000, [])])
def test_sustained_says_when_a_short_call_cannot_be_replayed(card, flat_out, monkeypatch, length_us, noted):
    def refuse(work):
        raise graphs.NotCapturable

    def call(gpu):
        gpu.launch("kernel", length_us)

    monkeypatch.setattr(graphs, "capture", refuse)
    (sampled,) = time_both(call, call, repeat=2, regime="sustained")
    assert sampled.samples == {"ours": [length_us] * 2, "theirs": [length_us] * 2}
    assert [note.partition(",")[0] for note in sampled.notes] == [
        f"the card may idle between calls of {name}" for name in noted
    ]


def test_a_locked_clock_is_no_disturbance(card):
    card.clock, card.reasons = 1200, 0x2
    assert [sampled.conditions.disturbed for sampled in time_both(ten, repeat=2)] == [None]


def test_rests_follow_the_work_and_lengthen_when_the_clock_sags(card, monkeypatch):
    rests, gpu = [], FakeGpu(Method(), "GPU-0")
    monkeypatch.setattr(cooldown.time, "sleep", rests.append)
    for now, clock in ((10.0, 1980), (11.0, 1500)):
        monkeypatch.setattr(cooldown.time, "perf_counter", lambda now=now: now)
        card.clock = clock
        for length_s in (0.01, 0.00005):
            gpu.cooldown.worked(now - length_s)
            gpu.cooldown.rest()
    assert rests == pytest.approx([0.01, 0.02], rel=0.02)


@pytest.mark.parametrize("installed", [True, False])
def test_without_answers_from_nvml_the_fields_are_null(card, monkeypatch, installed):
    install_nvml(monkeypatch, [card], unsupported=QUERIES_OF_STATE)
    if not installed:
        monkeypatch.setitem(sys.modules, "pynvml", None)
    (sampled,) = time_both(ten, repeat=2)
    assert not any(vars(sampled.conditions).values())


def test_waiting_for_a_core_disturbs_a_cpu_measurement():
    def disturbed(waited_s):
        return summarise(
            [DeviceState(0, waited_s={"1": 5}), DeviceState(1, waited_s={"1": 5 + waited_s})], "burst"
        ).disturbed

    assert (disturbed(0.01), disturbed(0.5)) == (None, "other processes competed for the CPU")
