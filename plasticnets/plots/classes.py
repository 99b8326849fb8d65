"""Pictures about classes: confusions, beliefs, assemblies and landscapes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from plasticnets.plots.rendering import COLOURS, MAGNITUDE, SIGNED, axes, colour_bar

_MOST_NAMES = 30


def _short(name: str) -> str:
    text = "".join(character if character.isprintable() else "?" for character in str(name))
    return text if len(text) <= 16 else text[:15] + "…"


def _name_ticks(axis: Axis, names: Sequence[str], upright: bool = True) -> None:
    """Class names come from users, so they are never read as formulas."""
    if len(names) <= _MOST_NAMES:
        rotation = 0 if upright or max(map(len, names)) < 3 else 90
        axis.set_ticks(range(len(names)), [*map(_short, names)], parse_math=False, rotation=rotation)


def confusion(labels: np.ndarray, predictions: np.ndarray, names: Sequence[str], ax: Axes | None = None) -> Axes:
    ax = axes(ax, title="Confusions", xlabel="predicted class", ylabel="true class")
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (labels, predictions), 1)
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    colour_bar(ax, ax.imshow(shares, cmap="Blues", vmin=0, vmax=1), "share of the true class")
    for row, column in np.argwhere(counts) if len(names) <= 12 else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
    _name_ticks(ax.xaxis, names, upright=False)
    _name_ticks(ax.yaxis, names)
    return ax


def beliefs(probabilities: np.ndarray, names: Sequence[str], ax: Axes | None = None) -> Axes:
    """`probabilities` is (ticks, classes)."""
    ax = axes(ax, title="The decoder's belief", xlabel="tick", ylabel="class")
    colour_bar(
        ax,
        ax.imshow(probabilities.T, cmap=MAGNITUDE, vmin=0, vmax=1, aspect="auto", interpolation="nearest"),
        "probability",
    )
    _name_ticks(ax.yaxis, names)
    return ax


def assemblies(tuning: np.ndarray, members: np.ndarray, names: Sequence[str], ax: Axes | None = None) -> Axes:
    """`tuning` is (neurons, classes), and `members` each neuron's assembly or -1."""
    ax = axes(ax, title="Cell assemblies", xlabel="class", ylabel="neurons, by assembly")
    order = np.argsort(members, kind="stable")[(members < 0).sum() :]
    if not len(order):
        return axes(ax, title="No cell assemblies")
    reach = np.abs(tuning[order]).max()
    shown = ax.imshow(tuning[order], cmap=SIGNED, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    colour_bar(ax, shown, "response, in standard deviations")
    sizes = np.bincount(members[order])
    ax.hlines(sizes.cumsum()[:-1] - 0.5, -0.5, len(names) - 0.5, "black")
    ax.set_yticks(sizes.cumsum() - sizes / 2 - 0.5, [f"{number + 1}" for number in range(len(sizes))])
    _name_ticks(ax.xaxis, names, upright=False)
    return ax


def landscapes(
    potentials: np.ndarray, windows: np.ndarray, densities: np.ndarray, names: Sequence[str], ax: Axes | None = None
) -> Axes:
    """The regions that hold 50% and 90% of each class's states. `densities` is (classes, windows, potentials)."""
    ax = axes(ax, title="Where each class dwells (50% and 90%)", xlabel="mean potential", ylabel="mean window (ticks)")
    handles = []
    for index, density in enumerate(densities):
        ranked = np.sort(density.ravel())[::-1]
        levels = np.unique(ranked[np.searchsorted(ranked.cumsum() / ranked.sum(), (0.9, 0.5))])
        colour, style = COLOURS[index % len(COLOURS)], ("solid", "dashed", "dotted", "dashdot")[index % 4]
        ax.contour(potentials, windows, density, levels, colors=colour, linestyles=style, linewidths=(0.8, 2.2))
        handles.append(Line2D([], [], color=colour, linestyle=style))  # type: ignore[arg-type]
    for text in ax.legend(handles, [*map(_short, names)], title="class").get_texts():
        text.set_parse_math(False)
    return ax
