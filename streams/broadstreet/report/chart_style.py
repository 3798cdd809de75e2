"""The style of all charts, and their rendering as inline SVG."""

import io
import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

INK, MUTED, RULE = "#1c2730", "#5f6b75", "#e9e6df"
BLUE, ORANGE, GREEN = "#1f5c8b", "#e4572e", "#1d7a4d"

type Draw = Callable[[Axes], None]

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, in the page's own font
    "font.size": 11,
    "text.color": MUTED,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b9bdbf",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "xtick.color": "#b9bdbf",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.2,
}
_POINTS_PER_INCH = 72
_MARGINS = (46, 12, 10, 42)  # left, right, top and bottom, in points


def render_svg(name: str, draw: Draw, width: int, height: int) -> Markup:
    """Return the SVG that `draw` makes. `name` is unique in the page. Draw no user's text."""
    left, right, top, bottom = _MARGINS
    with rc_context({**_STYLE, "svg.hashsalt": name}):
        figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
        figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)
        draw(figure.add_subplot())
        text = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    drawing = text.getvalue()
    # Every chart numbers its groups from 1, and ids must not repeat within a page.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :]))


def format_as_percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))


def set_log_ticks(axis: Axis, low: float, high: float) -> None:
    """Label 1, 2 and 5 of each decade from `low` to `high`, or fewer over a wide range."""
    steps = (1, 2, 5) if high / low < 400 else (1, 3) if high / low < 1e4 else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=12))
    axis.set_minor_locator(NullLocator())
