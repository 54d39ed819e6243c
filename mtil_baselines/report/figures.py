"""What all figures share. They are drawn with no display."""

import io
import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtil_envs.storage import write_atomically

_PANEL_INCHES = (3.5, 2.9)


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    write_atomically(path, render(figure, path.suffix[1:]))


def panels(count: int, columns: int = 4) -> tuple[Figure, list[Axes]]:
    """Rows of equal length where that is possible, with room for a legend on the right."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * columns + 1.9, height * rows + 0.3), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def shared_legend(figure: Figure) -> None:
    handles = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    shown = {label: line for label, line in handles.items() if not label.startswith("_")}
    legend = figure.legend(shown.values(), shown, loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a method's name may hold dollar signs


def short_name(env_id: str) -> str:
    return env_id.removeprefix("mtil/").removesuffix("-v0")
