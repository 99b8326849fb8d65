"""Colours, axes and image files, shared by all pictures."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, SKY, PINK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PINK, "#000000")
SIGNED, MAGNITUDE = "RdBu_r", "viridis"


def axes(ax: Axes | None, **labels: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # only here, since it opens windows

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(**labels)
    return ax


def dots(ax: Axes, places: np.ndarray, **style: Any) -> Any:
    return ax.scatter(places[:, 0], places[:, 1], **style)


def colour_bar(ax: Axes, shown: Any, label: str) -> None:
    ax.figure.colorbar(shown, ax=ax, label=label)


def png(plot: Callable[..., Any], *arguments: Any, **keywords: Any) -> bytes:
    figure = Figure((6.4, 4.8), layout="constrained")
    plot(*arguments, ax=figure.subplots(), **keywords)
    return encoded(figure)


def encoded(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def gif(figures: Iterable[Figure], milliseconds: int = 80) -> bytes:
    first, *rest = (Image.open(io.BytesIO(encoded(figure))).convert("RGB") for figure in figures)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return file.getvalue()
