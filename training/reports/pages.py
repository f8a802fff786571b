"""Self-contained HTML pages. Templates escape all that they are given, and plots are embedded as images."""

import base64
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
# The colour of text, and those of lines. Each has a contrast of 4.5 or more on the page's background.
_LIGHT = "#1a1d21", ("#1d4ed8", "#b45309", "#166534", "#a21caf", "#565d66", "#b91c1c")
_DARK = "#e9ebee", ("#8ab4ff", "#fbbf24", "#7ddc9a", "#f0abfc", "#aab1bb", "#ff9a93")


class Picture(NamedTuple):
    """Data URLs of one plot, for a light page and for a dark one."""

    light: str
    dark: str


def percent(value: float | None) -> str:
    return "\u2013" if value is None else f"{value:.1%}"


def points(value: float) -> str:
    """A difference of two fractions, `value`, in percentage points and with its sign."""
    return f"{100 * value:+.1f}".replace("-0.0", "+0.0").replace("-", "\u2212")


def threshold(value: float) -> str:
    """A probability, `value`, rounded up to three digits of its distance from 0 or 1, so that no more reach it."""
    digits = 2 - math.floor(math.log10(max(min(value, 1 - value), 1e-9)))
    return f"{min(math.ceil(value * 10**digits) / 10**digits, 1):.{digits}f}".rstrip("0").rstrip(".")


def render(template: str, **values: Any) -> str:
    """The page that a `template` makes of these `values`."""
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"percent": percent, "points": points, "threshold": threshold}
    pages.filters["number"] = lambda value, digits=0: "\u2013" if value is None else f"{value:,.{digits}f}"
    return pages.get_template(template).render(values)


def picture(draw: Callable[[Any], None]) -> Picture:
    """What `draw` puts on a pair of axes, small enough to be read on a phone."""
    return Picture(*(_drawn(draw, *colours) for colours in (_LIGHT, _DARK)))


def _drawn(draw: Callable[[Any], None], ink: str, lines: tuple[str, ...]) -> str:
    style: Any = _STYLE | dict.fromkeys(_INKED, ink) | {"axes.prop_cycle": cycler(color=lines)}
    with matplotlib.rc_context(style):
        figure, image = Figure((4, 3.4), layout="constrained"), io.BytesIO()
        draw(figure.subplots())
        figure.savefig(image, format="png", dpi=200, transparent=True)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
