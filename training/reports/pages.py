"""Self-contained HTML pages. Templates escape all that they are given, and plots are embedded as images."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


def percent(value: float | None, interval: list[float] | None = None) -> str:
    if value is None:
        return "\u2013"
    return f"{value:.1%}" + (f" ({100 * interval[0]:.0f}\u2013{100 * interval[1]:.0f})" if interval else "")


def render(template: str, **values: Any) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters["percent"] = percent
    pages.filters["ranged"] = lambda row, name: percent(row[name], row[f"{name}_interval"]) if row else percent(None)
    pages.filters["number"] = lambda value, digits=0: "\u2013" if value is None else f"{value:.{digits}f}"
    return pages.get_template(template).render(values)


@contextmanager
def plot(images: dict[str, str], name: str, panels: int) -> Iterator[Any]:
    """Yield a row of axes, and then keep their picture under `name` as a data URL."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((min(4.4 * panels + 2, 11), 3.4), layout="constrained")
        yield figure.subplots(1, panels, squeeze=False)[0]
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=130)
    images[name] = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
