"""Line plots on logarithmic axes, as SVG text that depends only on the data and matplotlib's version."""

import io
import itertools
import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text, not outlines: a third of the size
    "svg.hashsalt": "nightbench",  # otherwise the ids are random
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # of about one width, and the layout assumes the first's
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Finding room for a title takes as long as drawing the panel.
    "axes.grid": True,
    "xtick.bottom": False,
    "ytick.left": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e3e3e3",
    "figure.facecolor": "white",  # opaque, so that it reads the same on a dark page
}
_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_LINE = 4.4, 2.7, 0.22  # inches
_MOST_TICKS = 7


@dataclass(frozen=True)
class Curve:
    label: str
    values: tuple[float | None, ...]  # one for each size; None leaves a gap


@dataclass(frozen=True)
class Panel:
    title: str
    quantity: str  # with its unit
    sizes: tuple[float, ...]
    curves: tuple[Curve, ...]

    @property
    def values(self) -> list[float]:
        return [value for curve in self.curves for value in curve.values if value]

    @property
    def shows_a_trend(self) -> bool:
        return any(sum(map(bool, curve.values)) > 1 for curve in self.curves)


@dataclass(frozen=True)
class Plot:
    name: str  # the end of its file's name
    parameter: str
    panels: tuple[Panel, ...]


def svg(plot: Plot) -> str:
    import matplotlib

    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's browser supplies the glyphs.
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        return _drawn(plot)


def _drawn(plot: Plot) -> str:
    from matplotlib.figure import Figure

    labels = list(dict.fromkeys(curve.label for panel in plot.panels for curve in panel.curves))
    columns = min(2, len(plot.panels))
    rows, width = math.ceil(len(plot.panels) / columns), columns * _PANEL_WIDTH
    entries = [_fitted(label) for label in labels]
    across = max(1, int(width / (0.6 + 0.07 * max(map(len, entries)))))
    height = rows * _PANEL_HEIGHT + _LEGEND_LINE * math.ceil(len(labels) / across) + 0.1
    figure = Figure(figsize=(width, height))
    handles = {}
    for index, panel in enumerate(plot.panels):
        row, column = divmod(index, columns)
        # Fixed margins: a layout engine would draw everything twice more.
        left, bottom = column * _PANEL_WIDTH + 0.85, (rows - 1 - row) * _PANEL_HEIGHT + 0.55
        size = (_PANEL_WIDTH - 1.15) / width, (_PANEL_HEIGHT - 0.9) / height
        axes = figure.add_axes((left / width, bottom / height, *size))
        _frame(axes, panel, plot.parameter)
        for curve in panel.curves:
            style = labels.index(curve.label)
            (handles[curve.label],) = axes.plot(
                panel.sizes,
                [value or math.nan for value in curve.values],
                color=_COLOURS[style % len(_COLOURS)],
                marker=_MARKERS[style % len(_MARKERS)],
                markerfacecolor="none",  # Lines that coincide still show each marker.
                zorder=len(labels) + 2 - style,  # the first on top
            )
    figure.legend(
        [handles[label] for label in labels], entries, loc="upper center", ncols=across, frameon=False
    )
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()


def _frame(axes: "Axes", panel: Panel, parameter: str) -> None:
    axes.set(xscale="log", yscale="log", title=_fitted(panel.title))
    axes.set(xlabel=_fitted(parameter), ylabel=panel.quantity)
    axes.xaxis.set_label_coords(0.5, -0.14)
    axes.yaxis.set_label_coords(-0.19, 0.5)
    axes.minorticks_off()
    sizes, levels = _spread_out(panel.sizes), _round_levels(min(panel.values), max(panel.values))
    axes.set_xticks(sizes, [f"{size:.10g}" for size in sizes])
    axes.set_yticks(levels, [f"{level:.7g}" for level in levels])
    axes.set_ylim(levels[0] / 1.1, levels[-1] * 1.1)


def _spread_out(sizes: tuple[float, ...]) -> list[float]:
    """As many of the sizes as have room for their labels."""
    widest = max(len(f"{size:.10g}") for size in sizes)
    least_gap = (sizes[-1] / sizes[0]) ** ((widest + 1) / 38)  # An axis is 38 digits wide.
    kept = [sizes[0]]
    for size in sizes[1:]:
        if size >= kept[-1] * least_gap:
            kept.append(size)
    return kept


def _round_levels(lowest: float, highest: float) -> list[float]:
    """Round numbers from at most `lowest` to at least `highest`."""
    powers = range(math.floor(math.log10(lowest)) - 1, math.ceil(math.log10(highest)) + 2)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        levels = [step * 10.0**power for power, step in itertools.product(powers, steps)]
        first = max(level for level in levels if level <= lowest)
        last = min(level for level in levels if level >= highest)
        levels = [level for level in levels if first <= level <= last]
        if len(levels) <= _MOST_TICKS:
            break
    return levels


def _fitted(text: str, width: int = 44) -> str:
    """One line without control characters, which XML forbids."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return printable if len(printable) <= width else f"{printable[: width - 13]}…{printable[-12:]}"
