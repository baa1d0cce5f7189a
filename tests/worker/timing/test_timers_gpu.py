"""The timers on a real card. Figures are compared with kernels of known length, never with a speed target."""

import statistics
import subprocess
import sys
import time

import pytest
import torch
from measuring import attempts, doubling, lines

from nightbench import Benchmark, NightbenchError, time_pair
from nightbench.worker.calibration.ceilings import measure_ceilings

pytestmark = pytest.mark.gpu

SPIN = 200_000


def spin():
    torch.cuda._sleep(SPIN)


@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize("timer", ["cupti", "events", "cudagraph"])
def test_device_timers_count_every_kernel_and_no_host_delay(timer, cache):
    def twice_with_a_delay():
        spin()
        time.sleep(0.001)
        spin()

    timing = time_pair(spin, twice_with_a_delay, timer=timer, cache=cache, repeat=6)
    assert timing.timer == timer
    assert timing.ratio == pytest.approx(2, rel=0.05)


def test_cupti_counts_overlap_once_and_sees_a_stream_that_is_never_joined():
    side = torch.cuda.Stream()

    def two_streams():
        torch.cuda._sleep(10 * SPIN)
        with torch.cuda.stream(side):
            torch.cuda._sleep(20 * SPIN)

    assert time_pair(lambda: torch.cuda._sleep(20 * SPIN), two_streams, repeat=6).ratio == pytest.approx(
        1, abs=0.1
    )
    for timer in ("events", "cudagraph"):
        with pytest.raises(NightbenchError, match="cannot see"):
            time_pair(spin, two_streams, timer=timer, repeat=6)


@pytest.mark.parametrize("timer", ["cupti", "events", "cudagraph", "wall"])
def test_a_call_that_launches_nothing_is_an_error(timer):
    bench = doubling()
    bench.candidate("ours")(lambda x: x + x)
    bench.yardstick("view")(lambda x: x.view(-1))
    found = lines(bench, "cuda", timer=timer)
    assert (found["view"].status, found["view"].reason) == ("error", "the call launched nothing on the GPU")
    assert found["ours"].status == "ok"


def test_launches_memory_host_time_and_conditions_are_stored():
    bench = doubling()
    bench.candidate("ours")(lambda x: (x.sin().cos() * 0 + x * 2).clone())
    attempt = attempts(bench, "cuda")[-1]
    ours = attempt.measurements[1]
    assert ours.launch_count == 6 and "Memcpy DtoD" in ours.launches[-1]
    assert sum(launch.count for launch in ours.launch_details) == 6 and ours.launch_details[0].registers
    assert ours.extra_bytes == 3 * 65536 and ours.peak_bytes == 4 * 65536
    assert ours.host_loop_us > 0 and ours.host_bound and ours.host_us > statistics.median(ours.samples_us)
    assert attempt.clock_mhz > 0 and attempt.power_w > 0 and attempt.temperature_c > 0
    assert (attempt.timer, attempt.cache, attempt.regime) == ("cupti", "cold", "burst")


@pytest.mark.parametrize("timer", ["cupti", "events", "cudagraph"])
def test_the_forward_pass_stays_out_of_backward_time(timer):
    bench = Benchmark("square", modes="bwd")
    bench.inputs(lambda: torch.randn(1 << 24, device="cuda"))
    bench.baseline("torch")(lambda x: x.sin())
    bench.candidate("slow forward")(lambda x: torch.cuda._sleep(20 * SPIN) or x.sin())
    theirs, ours = lines(bench, "cuda", mode="bwd", timer=timer).values()
    assert (theirs.status, ours.status) == ("ok", "ok"), ours.reason
    assert statistics.median(ours.samples_us) == pytest.approx(statistics.median(theirs.samples_us), rel=0.2)


def test_a_call_that_synchronises_is_refused_by_the_event_timers_and_the_process_goes_on():
    for timer, reason in (("events", "waits for the GPU"), ("cudagraph", "cannot be captured")):
        bench = doubling()
        bench.candidate("ours")(lambda x: x * 2 + 0 * x.sum().item())
        found = lines(bench, "cuda", timer=timer)
        assert reason in found["ours"].reason and found["torch"].status == "ok"
    assert lines(bench, "cuda")["ours"].status == "ok"


@pytest.mark.parametrize("mode", ["fwd", "bwd", "fwd_bwd"])
def test_sustained_replays_short_calls_in_every_mode(mode):
    bench = Benchmark("sine", configs=[{}], modes=mode)
    bench.inputs(lambda device: (torch.randn(4096, device=device),))
    bench.baseline("torch")(lambda x: x.sin())
    bench.candidate("ours")(lambda x: x.sin())
    row = attempts(bench, "cuda", mode=mode, regime="sustained", repeat=2)[-1]
    assert [result.status for result in row.measurements] == ["ok", "ok"]
    assert "capture" not in (row.method_note or "")


def test_sustained_times_a_call_that_cannot_be_captured_and_leaves_torch_usable():
    bench = doubling()
    bench.candidate("ours")(lambda x: x * 2 + 0 * x.sum().item())
    row = attempts(bench, "cuda", regime="sustained", repeat=2)[-1]
    assert [result.status for result in row.measurements] == ["ok", "ok"]
    assert "may idle between calls of ours" in row.method_note
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    assert torch.randn(2**26, device="cuda").std().item() == pytest.approx(1, rel=0.01)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < before + 2**26


def test_a_callable_that_replays_its_own_graph_is_timed_row_after_row():
    def capture(x):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = x * 2
        return graph, out

    bench = doubling()
    bench.candidate("graph", prepare=capture)(lambda graph, out: graph.replay() or out)
    for _ in range(3):
        ours = lines(bench, "cuda")["graph"]
        assert (ours.status, ours.launch_count) == ("ok", 1), ours.reason


def test_both_sides_fall_back_to_events_when_another_profiler_runs():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        timing = time_pair(spin, spin, repeat=4)
    assert timing.timer == "events" and "torch.profiler is already running" in timing.notes[0]


def test_proton_times_in_a_fresh_process():
    script = """
import torch, nightbench
spin = torch.cuda._sleep
t = nightbench.time_pair(lambda: spin(200_000), lambda: spin(400_000), timer="proton")
print(t.timer, t.ratio)
"""
    timer, ratio = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert timer == "proton" and float(ratio) == pytest.approx(2, rel=0.05)


def test_a_neighbour_is_noticed_and_the_attempt_replaced_then_labelled():
    script = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    bench = doubling()
    bench.candidate("ours")(lambda x: x + x)
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        found = attempts(bench, "cuda")
        other.kill()
    assert [attempt.replaced for attempt in found] == [True, True, False]
    assert found[-1].disturbed == "another process was on the GPU"


def test_measured_ceilings_lie_under_the_physical_ones():
    ceilings = measure_ceilings()
    assert {"memory", "fp16", "fp32"} <= {ceiling.name for ceiling in ceilings}
    assert all(0 < ceiling.measured < (ceiling.physical or float("inf")) for ceiling in ceilings)
