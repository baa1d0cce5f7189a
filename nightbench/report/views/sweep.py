"""Time and memory of every implementation as one parameter grows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...metrics import MIB
from ...records import SELF_TIMED, Result, Status
from ..cells import Column, time_or_rate
from ..marks import external_timer, marks_column
from ..notes import passed
from ..plot import Curve, Panel, Plot
from ..series import Series, series_of
from ..tables import MODES, time_kind, titles
from .section import Paragraph, Section

_MOST_PLOTS = 8  # for one kernel: each takes a fifth of a second


def sections(results: Sequence[Result], parameter: str) -> list[Section]:
    impls = titles(results)
    return [_section(series, impls, number) for number, series in enumerate(series_of(results, parameter), 1)]


def _section(series: Series, impls: dict[str, str], number: int) -> Section:
    measured = passed(result for point in series.points for result in point.results.values())
    time = time_kind(measured)
    units = sorted({result.unit or "" for result in measured if result.value})
    caption = (
        "Rates as reported, where higher is faster:" if units else f"{time.capitalize()} in microseconds:"
    )
    times = Paragraph(caption, _table(series, impls, time_or_rate))
    paragraphs = [times, _memory_paragraph(series, impls, measured)]
    panels = (
        *_panels(series, impls, f"{time} (us)", lambda r: r.time_us),
        *(_panels(series, impls, f"rate ({units[0]})", lambda r: r.value) if len(units) == 1 else ()),
        *_panels(series, impls, "peak memory (MiB)", lambda r: r.peak_bytes and r.peak_bytes / MIB),
    )
    if panels and number > _MOST_PLOTS:
        paragraphs, panels = [Paragraph(f"Only the first {_MOST_PLOTS} series are plotted."), *paragraphs], ()
    title = f"over {series.parameter}" + (f", with {series.name}" if series.name else "")
    plot = Plot(f"sweep-{number}.svg", series.parameter, panels) if panels else None
    return Section(title, paragraphs, plot)


def _memory_paragraph(series: Series, impls: dict[str, str], measured: Sequence[Result]) -> Paragraph:
    if measured and all(map(external_timer, measured)):
        if all(result.peak_bytes is None for result in measured):
            return Paragraph("Memory was not reported.")
        points = [point for point in series.points if any(r.peak_bytes for r in point.results.values())]
        table = _table(replace(series, points=points), impls, _reported_memory)
        return Paragraph("Memory in MiB, as reported:", table)
    if all(result.peak_bytes is None for result in measured):
        on_cpu = measured and not any(result.device_uuid for result in measured)
        return Paragraph("Memory is not measured on a CPU." if on_cpu else "Memory was not measured.")
    backward = " Backward covers the forward pass too." if "bwd" in series.by_mode() else ""
    caption = f"Peak memory in MiB with the inputs, and in brackets without them.{backward}"
    return Paragraph(caption, _table(series, impls, _memory))


def _has_modes(series: Series) -> bool:
    """A script's rows are "fwd" wherever its entry gives no mode, whatever they measure."""
    timers = {result.timer for point in series.points for result in point.results.values()}
    return timers != {SELF_TIMED} or list(series.by_mode()) != ["fwd"]


def _reported_memory(result: Result) -> str:
    return "not reported" if result.peak_bytes is None else _mebibytes(result.peak_bytes)


def _memory(result: Result) -> str:
    if result.peak_bytes is None or result.extra_bytes is None:
        return "not measured"
    return f"{_mebibytes(result.peak_bytes)} ({_mebibytes(result.extra_bytes)})"


def _mebibytes(count: int) -> str:
    return f"{count / MIB:.1f}" if count >= MIB else f"{count / MIB:.2g}"


def _table(series: Series, impls: dict[str, str], show: Callable[[Result], str]) -> list[Column]:
    def cell(result: Result | None) -> str:
        return "" if result is None else show(result) if result.status == Status.OK else result.status

    points = series.points
    return [
        Column("config", [point.config for point in points], numeric=False),
        *([Column("mode", [point.mode for point in points], numeric=False)] if _has_modes(series) else []),
        Column(series.parameter, [str(point.size) for point in points]),
        *(
            Column(title, [cell(point.results.get(impl)) for point in points])
            for impl, title in impls.items()
        ),
        *marks_column(point.results.values() for point in points),
    ]


def _panels(
    series: Series, impls: dict[str, str], quantity: str, read: Callable[[Result], float | None]
) -> list[Panel]:
    def value(result: Result | None) -> float | None:
        return read(result) if result and result.status == Status.OK else None

    panels = []
    for mode, points in series.by_mode().items():
        curves = (Curve(name, tuple(value(p.results.get(i)) for p in points)) for i, name in impls.items())
        title = MODES[mode] if _has_modes(series) else ""
        panels.append(Panel(title, quantity, tuple(point.size for point in points), tuple(curves)))
    return [panel for panel in panels if panel.shows_a_trend]
