"""What all figures share. They are drawn with no display."""

import io
import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mtil_envs.storage import write_atomically

_PANEL_INCHES = (3.5, 2.9)
# Around each panel, in inches. Fixed, since matplotlib's own layout takes longer than the drawing.
_LEFT, _RIGHT, _BELOW, _ABOVE, _SIDE_LABEL = 0.5, 0.1, 0.55, 0.35, 0.3
_KINDS = ("png", "pdf", "svg")


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    if kind == "png":  # with a palette, it has a third of the size
        figure.set_dpi(130)
        (canvas := FigureCanvasAgg(figure)).draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
        image.putpalette([255 if level > 252 else level for level in image.getpalette() or ()])  # white was averaged
        image.save(buffer, kind)
    else:
        figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    if (kind := path.suffix[1:].lower()) not in _KINDS:
        raise ValueError(f"a figure's name must end in .png, .pdf or .svg, got {path}")
    write_atomically(path, render(figure, kind))


def panels(count: int, columns: int = 4) -> tuple[Figure, list[Axes]]:
    """Rows of equal length where that is possible. `lay_out` finishes the figure."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(_PANEL_INCHES[0] * columns + _SIDE_LABEL, _PANEL_INCHES[1] * rows))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def lay_out(figure: Figure, side_label: str) -> None:
    """Widen it for one legend on the right, and space the panels."""
    handles = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    shown = {label: line for label, line in handles.items() if not label.startswith("_")}
    legend = figure.legend(shown.values(), shown, loc="center right", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a method's name may hold dollar signs
    legend_width = legend.get_window_extent(FigureCanvasAgg(figure).get_renderer()).width / figure.dpi + 0.15
    figure.set_figwidth(width := figure.get_figwidth() + legend_width)
    height, across, down = figure.get_figheight(), _LEFT + _RIGHT, _BELOW + _ABOVE
    left, right = (_SIDE_LABEL + _LEFT) / width, 1 - (legend_width + _RIGHT) / width
    gaps = across / (_PANEL_INCHES[0] - across), down / (_PANEL_INCHES[1] - down)
    figure.subplots_adjust(left, _BELOW / height, right, 1 - _ABOVE / height, *gaps)
    figure.supylabel(side_label, fontsize="medium", x=0.08 / width)
    for axes in figure.axes:
        axes.xaxis.set_label_coords(0.5, -0.14)
        axes.yaxis.set_label_coords(0, 0.5)


def short_name(env_id: str) -> str:
    return env_id.removeprefix("mtil/").removesuffix("-v0")
