"""Pictures of what SAPIN understands: its diagnosis, and the cells of its world model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plasticnets.plots.rendering import BLUE, GREEN, MAGNITUDE, VERMILION, axes, colour_bar, dots

if TYPE_CHECKING:
    from plasticnets.sapin.diagnosis import Diagnosis


class Scene(NamedTuple):
    """Steps and cells, seen along two observed values."""

    title: str
    names: tuple[str, str]
    steps: np.ndarray  # (steps, 2)
    errors: np.ndarray  # (steps,)
    cells: np.ndarray  # (cells, 2): the mean of the steps to which each responds
    arrived: np.ndarray  # (cells,): whether it has just moved here


def diagnosis(report: Diagnosis, ax: Axes | None = None) -> Axes:
    """The model's error, and each value's relevance and influence, as bars."""
    shown, returns = report.leading(), (report.imagined_return, report.real_return)
    imagined, real = (f"{value:.4g}" if np.isfinite(value) else "unknown" for value in returns)
    ax = axes(ax, title=f"Return: {imagined} imagined, {real} real", xlabel="share", ylim=(len(shown) + 0.5, -0.5))
    bars = {
        "model error": (np.append(report.errors[shown], report.reward_error), VERMILION),
        "relevance": (report.relevance[shown], GREEN),
        "influence": (report.influence[shown], BLUE),
    }
    for index, (label, (values, colour)) in enumerate(bars.items()):
        ax.barh(np.arange(len(values)) + 0.27 * (index - 1), values, 0.27, color=colour, label=label)
    ax.set_yticks(range(len(shown) + 1), [*(report.names[index] for index in shown), "reward"], parse_math=False)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)
    return ax


def cells(scene: Scene, ax: Axes | None = None) -> Axes:
    ax = axes(ax, title=scene.title)
    ax.set_xlabel(scene.names[0], parse_math=False)
    ax.set_ylabel(scene.names[1], parse_math=False)
    steps = dots(ax, scene.steps, s=5, c=scene.errors.clip(1e-3), cmap=MAGNITUDE, norm="log", vmin=1e-3, vmax=1)
    colour_bar(ax, steps, "the model's error at a step")
    for label, chosen, colour in (("cell", ~scene.arrived, "white"), ("just moved", scene.arrived, VERMILION)):
        dots(ax, scene.cells[chosen], s=22, c=colour, edgecolors="black", linewidths=0.5, label=label)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, frameon=False)
    return ax


def frame(scene: Scene) -> Figure:
    figure = Figure((6.4, 4.8), layout="constrained")
    cells(scene, figure.subplots())
    return figure
