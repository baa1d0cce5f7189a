"""What is made of Nsight Compute's output, which has the form that 2025.3 prints."""

import pytest

from nightbench.compare.explain.counters import moved_most, parsed
from nightbench.errors import NightbenchError

HEAD = (
    '==WARNING== Note: Running with unmodified GPU clocks.\n"ID","Kernel Name","Metric Name","Metric Value"\n'
)


def output(read, spilled, occupancy):
    values = {
        "dram__bytes_read.sum": read,
        "l1tex__t_requests_pipe_lsu_mem_local_op_ld.sum": spilled,
        "sm__warps_active.avg.pct_of_peak_sustained_active": occupancy,
        "lts__t_sectors.sum": "n/a",
    }
    return HEAD + "".join(f'"0","rows","{name}","{value}"\n' for name, value in values.items())


def test_the_counters_that_moved_most_come_first_and_small_moves_are_left_out():
    moved = moved_most(
        parsed(output("68,000,000", "0", "44.1")), parsed(output("68,293,632", "641,024", "11"))
    )
    assert [(each.counter, each.b) for each in moved] == [
        ("local load requests", 641024),
        ("occupancy, %", 11),
    ]


def test_a_refusal_is_passed_on():
    with pytest.raises(NightbenchError, match="ncu says: ERR_NVGPUCTRPERM"):
        parsed(f"{HEAD}==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n")
