import time

import pytest
import torch

from nightbench import NightbenchError, time_pair


def test_two_callables_are_timed_with_no_config():
    calls = []
    timing = time_pair(
        lambda x: calls.append(x), lambda x: time.sleep(0.002), (torch.ones(1),), warmup=0, repeat=9
    )
    assert (timing.timer, timing.samples, timing.stopped) == ("wall", 9, "repeat")
    assert timing.baseline_us >= 2000 and timing.ratio_low < timing.ratio < timing.ratio_high
    assert f"ratio {timing.ratio:.3f}" in str(timing)
    assert all(x is calls[0] for x in calls)


def test_bad_settings_and_the_interpreter_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="regime is one of burst, sustained"):
        time_pair(int, int, regime="hot")
    with pytest.raises(ValueError, match="repeat takes a whole number"):
        time_pair(int, int, repeat=1e3, precision=None, device=torch.device("cpu"))
    with pytest.raises(ValueError, match="takes two functions"):
        time_pair(0, int)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(NightbenchError, match="interpreter"):
        time_pair(int, int)
