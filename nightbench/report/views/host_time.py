"""What a call costs a Python loop beside what it costs the device, and both speed-ups."""

from collections.abc import Callable, Sequence

from ...records import Result, Role, Status
from ...words import counted
from ..cells import Column, factor, microseconds
from ..marks import marks_column
from ..notes import row_name
from ..tables import time_kind, titles
from .section import Paragraph, Section

_Clock = Callable[[Result], float | None]


def sections(results: Sequence[Result], standard: str) -> list[Section]:
    impls = titles(results)
    lines = [result for result in results if result.impl in impls]
    theirs = {result.key: result for result in lines if result.impl == standard}
    on_gpu = any(result.device_uuid for result in lines)
    clocks: dict[str, _Clock] = {"host time": lambda r: r.host_us} if on_gpu else {}
    clocks[time_kind(lines)] = lambda r: r.time_us

    def speed_up(result: Result, clock: _Clock) -> float | None:
        sides = (theirs.get(result.key), result)
        before, after = (clock(side) if side and side.status == Status.OK else None for side in sides)
        return before / after if before and after else None

    def tally(impl: str) -> str:
        ours = [result for result in lines if result.impl == impl]
        parts = []
        for kind, clock in clocks.items():
            known = [value for result in ours if (value := speed_up(result, clock))]
            missing = f" ({len(known)} of {counted(len(ours), 'row')})" if len(known) < len(ours) else ""
            parts.append(f"{_span(known)} by {kind}{missing}" if known else f"unknown by {kind}")
        return f"The speed-up of {impls[impl]} over {standard} is {' and '.join(parts)}."

    columns = [
        Column("config", [row_name(result) for result in lines], numeric=False),
        Column("implementation", [impls[result.impl] for result in lines], numeric=False),
        *(Column(kind, [_time(result, clock) for result in lines]) for kind, clock in clocks.items()),
        *(
            Column(f"speed-up by {kind}", [factor(speed_up(result, clock)) for result in lines])
            for kind, clock in clocks.items()
        ),
        *marks_column([result] for result in lines),
    ]
    candidates = dict.fromkeys(r.impl for r in lines if r.role == Role.CANDIDATE and r.impl != standard)
    meaning = (
        "Host time is the wall time per call of back-to-back calls with one final synchronise."
        if on_gpu
        else "On a CPU there is only wall time, so host and device time cannot be told apart."
    )
    caption = (
        f"{meaning} A speed-up is the time of {standard} over the implementation's, so above 1 is faster. "
        "It is a plain quotient, and can differ a little from the paired ratio above."
    )
    paragraphs = [*(Paragraph(tally(impl)) for impl in candidates), Paragraph(caption, columns)]
    return [Section(" and ".join(clocks), paragraphs)]


def _time(result: Result, clock: _Clock) -> str:
    return (microseconds(clock(result)) or "not measured") if result.status == Status.OK else result.status


def _span(speed_ups: Sequence[float]) -> str:
    lowest, highest = factor(min(speed_ups)), factor(max(speed_ups))
    return lowest if lowest == highest else f"{lowest} to {highest}"
