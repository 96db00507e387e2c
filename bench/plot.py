# SPDX-License-Identifier: BSD-2-Clause
"""Draws plot.svg: a panel for each series, with the median time over the message size."""

from __future__ import annotations

import io
import math
from typing import TYPE_CHECKING

from samples import OURS, STOCK, Series, format_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = 3
PANEL_INCHES = (3.3, 2.3)
LEGEND_INCHES = 0.4
SIZE_TICKS = [1, 1 << 10, 1 << 20, 1 << 26]
COLOURS = {OURS: "#1f5fa8", STOCK: "#c4262e", "shm": "#1a7f4b", "tcp": "#888888"}
EMPTY_SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"/>\n'

# The SVG keeps text as text, and the same samples give the same bytes.
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "efakit",
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": "#999999",
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "grid.color": "#e4e4e4",
    "xtick.color": "#666666",
    "ytick.color": "#666666",
    "ytick.left": False,
}
NO_METADATA = {"Creator": None, "Date": None, "Format": None, "Type": None}


def _medians(series: Series, contender: str) -> list[float]:
    return [series.values(contender, size).median for size in series.message_sizes]


def _time_ticks(all_series: list[Series]) -> list[float]:
    """Gives every second power of ten, over a range that holds the medians of all panels."""
    times = [
        time for each in all_series for name in each.contenders for time in _medians(each, name)
    ]
    lowest, highest = math.floor(math.log10(min(times))), math.ceil(math.log10(max(times)))
    return [10.0**power for power in range(lowest, highest + 2, 2)]


def _draw_panel(axes: Axes, series: Series, time_ticks: list[float]) -> None:
    # Ours is drawn last, so that it lies on top.
    for contender in reversed(series.contenders):
        axes.loglog(
            series.message_sizes,
            _medians(series, contender),
            color=COLOURS.get(contender),
            label=contender,
        )
    axes.set_title(series.name)
    axes.minorticks_off()
    axes.set_xticks(SIZE_TICKS, [format_size(size) for size in SIZE_TICKS])
    axes.set_yticks(time_ticks, [f"{tick:,g}" for tick in time_ticks])
    axes.set_xlim(SIZE_TICKS[0], SIZE_TICKS[-1])
    axes.set_ylim(time_ticks[0], time_ticks[-1])


def to_svg(all_series: list[Series]) -> str:
    """Raises ImportError if there are times to draw, and matplotlib is not installed."""
    panels = [series for series in all_series if series.message_sizes]
    if not panels:
        return EMPTY_SVG

    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    rows = math.ceil(len(panels) / COLUMNS)
    height = rows * PANEL_INCHES[1] + LEGEND_INCHES
    time_ticks = _time_ticks(panels)
    contenders = [name for name in COLOURS if any(name in each.contenders for each in panels)]
    svg = io.StringIO()
    with style.context(STYLE, after_reset=True):
        figure = Figure(figsize=(COLUMNS * PANEL_INCHES[0], height))
        for index, series in enumerate(panels):
            _draw_panel(figure.add_subplot(rows, COLUMNS, index + 1), series, time_ticks)
        figure.tight_layout(rect=(0, 0, 1, 1 - LEGEND_INCHES / height))
        figure.legend(
            handles=[Line2D([], [], color=COLOURS[name], label=name) for name in contenders],
            loc="upper right",
            ncol=len(contenders),
            frameon=False,
            fontsize=10,
        )
        figure.text(
            0.01,
            1 - LEGEND_INCHES * 0.65 / height,
            "Microseconds per operation, over its size. Lower is better.",
            fontsize=10,
        )
        figure.savefig(svg, format="svg", metadata=NO_METADATA)
    return svg.getvalue()
