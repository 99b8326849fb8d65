"""Pictures of SAPIN's grid."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plasticnets.plots.rendering import BLUE, GREEN, ORANGE, SIGNED, VERMILION, axes, colour_bar, dots, gif

if TYPE_CHECKING:
    from plasticnets.sapin.grid.cells import Grid
    from plasticnets.sapin.grid.wave import Wave

_SIDES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])


def _board(network: Grid, ax: Axes | None, title: str, sources: str = "input") -> tuple[Axes, float]:
    """The empty places, and a frame around each input and output. Also returns the area of a cell's marker."""
    width, height = network.size
    ax = axes(
        ax, title=title, xlabel="x", ylabel="y", xlim=(-0.6, width - 0.4), ylim=(height - 0.4, -0.6), aspect="equal"
    )
    ax.locator_params(integer=True)
    area = (140 / max(width, height)) ** 2
    dots(ax, np.argwhere(np.ones((width, height))), s=3, c="0.7")
    colour, marker = (BLUE, "s") if sources == "input" else (VERMILION, "h")
    ends = network.positions[: network.processing.start], network.positions[network.processing.stop :]
    dots(ax, ends[0], s=2.2 * area, c="none", marker=marker, edgecolors=colour, linewidths=2, label=sources)
    dots(ax, ends[1], s=1.7 * area, c="none", marker="D", edgecolors=ORANGE, linewidths=2, label="output")
    if network.cylinder:
        ax.hlines([-0.5, height - 0.5], -0.5, width - 0.5, GREEN, "dashed", label="joined")
    _legend(ax, area)
    return ax, area


def _legend(ax: Axes, area: float) -> None:
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4, markerscale=7 / area**0.5, frameon=False)


def strengths(network: Grid, ax: Axes | None = None) -> Axes:
    """Each cell's four strengths, as triangles that point the way they send."""
    ax, area = _board(network, ax, "Directional strengths")
    senders = slice(network.processing.stop)
    for side, marker in enumerate("^>v<"):
        places, values = network.places[senders] + 0.2 * _SIDES[side], network.strengths[senders, side]
        shown = dots(
            ax,
            places,
            s=area / 4,
            c=values,
            marker=marker,
            cmap=SIGNED,
            vmin=-1,
            vmax=1,
            edgecolors="0.2",
            linewidths=0.4,
        )
    colour_bar(ax, shown, "strength")
    return ax


def firing_order(network: Grid, wave: Wave, ax: Axes | None = None, punishment: bool = False) -> Axes:
    """Each cell's activation in a wave, numbered in the order in which the cells became active."""
    title, sources = ("A punishment wave", "epicentre") if punishment else ("A wave, in firing order", "input")
    ax, area = _board(network, ax, title, sources)
    shown = dots(ax, network.places, s=area, c=wave.activation, cmap=SIGNED, vmin=-1, vmax=1, edgecolors="0.2")
    colour_bar(ax, shown, "activation")
    senders = len(network.positions) if network.published else network.processing.stop
    for cell in range(network.processing.start, senders) if max(network.size) <= 16 else ():
        colour = "white" if abs(wave.activation[cell]) > 0.6 else "black"
        x, y = network.places[cell]
        ax.text(x, y, str(wave.rounds[cell]), ha="center", va="center", color=colour, fontsize=min(12, area**0.5 / 2))
    return ax


def migrations(before: np.ndarray, network: Grid, ax: Axes | None = None) -> Axes:
    """Arrows from the positions `before` to where the cells are now."""
    ax, area = _board(network, ax, "Migrations")
    cells = network.processing
    dots(ax, network.places[cells], s=area / 2, c="0.85", edgecolors="0.2", label="cell")
    for start, end in zip(before[cells], network.places[cells], strict=True):
        if (start != end).any():
            ax.annotate("", tuple(end), tuple(start), arrowprops={"arrowstyle": "->", "linewidth": 1.5})
    _legend(ax, area)
    return ax


def tables(network: Grid, ax: Axes | None = None) -> Axes:
    """Each processing cell's expectation for each bin of its activation."""
    assert network.tables is not None
    values = network.tables[network.processing]
    ax = axes(ax, title="Look-up tables", xlabel="tanh of the activation", ylabel="cell")
    extent = -1, 1, max(len(values), 1) - 0.5, -0.5
    colour_bar(ax, ax.imshow(values, SIGNED, vmin=-1, vmax=1, aspect="auto", extent=extent), "expectation")
    return ax


def population(network: Grid, positions: np.ndarray, ax: Axes | None = None) -> Axes:
    """How often evolution's survivors put a cell at each place. `positions` is (individuals, cells, 2)."""
    ax, area = _board(network, ax, "Starting positions, as evolved")
    places, counts = np.unique(positions.reshape(-1, 2), axis=0, return_counts=True)
    shown = dots(ax, places, s=area, c=counts / len(positions), cmap="Greys", vmin=0, vmax=1, edgecolors="0.2")
    colour_bar(ax, shown, "share of the population")
    return ax


def animation(network: Grid, moments: Iterable[tuple[Wave, np.ndarray | None]]) -> bytes:
    """A GIF of each wave beside the environment's picture at that step."""

    def figures() -> Iterator[Figure]:
        for wave, picture in moments:
            figure = Figure((9, 4.4))
            left, right = figure.subplots(1, 2, gridspec_kw={"bottom": 0.2, "left": 0.06, "right": 0.98})
            firing_order(network, wave, left)
            right.set_axis_off()
            if picture is not None:
                right.imshow(picture)
            yield figure

    return gif(figures())
