"""Pictures of PAULA's structure and activity."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from plasticnets.plots.rendering import BLUE, MAGNITUDE, ORANGE, SIGNED, axes, colour_bar, dots

_MOST_LINKS = 3000


def graph(senders: np.ndarray, receivers: np.ndarray, weights: np.ndarray, inputs: int, ax: Axes | None = None) -> Axes:
    """Nodes are numbered inputs first, then neurons. Each stands at its number of synapses from the input."""
    ax = axes(ax, xlabel="synapses from the input", ylabel="place in the layer", yticks=[])
    depth = np.where(np.arange(max(senders.max(), receivers.max()) + 1) < inputs, 0, np.inf)
    while (depth[senders] + 1 < depth[receivers]).any():
        np.minimum.at(depth, receivers, depth[senders] + 1)
    depth[np.isinf(depth)] = -1
    height = np.empty(len(depth))
    for layer in np.unique(depth):
        height[depth == layer] = (np.arange((depth == layer).sum()) + 0.5) / (depth == layer).sum()
    places, drawn = np.column_stack([depth, height]), np.random.default_rng(0).permutation(len(senders))[:_MOST_LINKS]
    segments = np.stack([places[senders[drawn]], places[receivers[drawn]]], axis=1)
    links = LineCollection(list(segments), array=weights[drawn], cmap=MAGNITUDE, linewidths=0.3, alpha=0.6)
    ax.add_collection(links)
    colour_bar(ax, links, "weight")
    dots(ax, places[:inputs], s=8, c=BLUE, marker="s", label="input", zorder=3)
    dots(ax, places[inputs:], s=10, c=ORANGE, edgecolors="black", linewidths=0.3, label="neuron", zorder=3)
    ax.legend(loc="upper center", ncols=2)
    return axes(ax, title=f"{len(drawn):,} of {len(senders):,} synapses", xticks=np.unique(depth), ylim=(-0.02, 1.12))


def raster(spikes: np.ndarray, ax: Axes | None = None) -> Axes:
    """`spikes` is (ticks, neurons)."""
    ticks, neurons = spikes.shape
    ax = axes(ax, title="Spikes", xlabel="tick", ylabel="neuron", xlim=(-0.5, ticks - 0.5), ylim=(neurons - 0.5, -0.5))
    dots(ax, np.argwhere(spikes), s=min(60, max(1, 1500 / neurons)), color="black", marker="|")
    return ax


def traces(values: np.ndarray, name: str, ax: Axes | None = None) -> Axes:
    """Potentials, windows or any other signal, (ticks, neurons)."""
    ax = axes(ax, title=f"{name.capitalize()} of each neuron", xlabel="tick", ylabel="neuron")
    colour_bar(ax, ax.imshow(values.T, cmap=MAGNITUDE, aspect="auto", interpolation="nearest"), name)
    return ax


def course(values: np.ndarray, name: str, ax: Axes | None = None) -> Axes:
    """One value over time."""
    ax = axes(ax, title=f"{name.capitalize()} over time", xlabel="tick", ylabel=name)
    ax.plot(values, color=BLUE, linewidth=0.8)
    return ax


def delays(ticks: np.ndarray, time_constants: np.ndarray, ax: Axes | None = None) -> Axes:
    """`ticks` is (neurons, taps). Neurons with the same delays and time constant share a row."""
    rows = np.unique(np.column_stack([ticks[:, ::-1], time_constants]), axis=0)
    ax = axes(ax, title="Delays of the taps", xlabel="ticks", ylabel="delay line", xscale="symlog")
    taps = ticks.shape[1]
    heights, colours = np.arange(len(rows)).repeat(taps), rows[:, -1].repeat(taps)
    drawn = ax.scatter(
        rows[:, :-1].ravel(), heights, s=10, c=colours, cmap=MAGNITUDE, norm="log", edgecolors="0.4", linewidths=0.3
    )
    colour_bar(ax, drawn, "time constant, in ticks")
    return ax


def favourites(tiles: np.ndarray, title: str, ax: Axes | None = None) -> Axes:
    """`tiles` is (maps, each, channels, height, width). A map has a column, with its strongest stimulus on top."""
    maps, each, channels, height, width = tiles.shape
    tiles = tiles.astype(float) if channels == 3 else tiles.mean(2, keepdims=True).repeat(3, 2)
    tiles = np.pad((tiles - tiles.min()) / (np.ptp(tiles) or 1), [(0, 0)] * 3 + [(0, 1)] * 2, constant_values=1)
    ax = axes(ax, title=title, xlabel="map", ylabel="rank of the stimulus", xticks=range(maps), yticks=range(each))
    picture = tiles.transpose(1, 3, 0, 4, 2).reshape(each * (height + 1), maps * (width + 1), 3)
    ax.imshow(picture, extent=(-0.5, maps - 0.5, each - 0.5, -0.5), interpolation="nearest")
    return ax


def filters(weights: np.ndarray, ax: Axes | None = None) -> Axes:
    """`weights` is (maps, channels, size, size). Three channels are drawn in colour."""
    maps, channels, size, _ = weights.shape
    weights = weights / np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-30)
    if size == 1:
        ax = axes(ax, title="Filters", xlabel="input", ylabel="neuron")
        picture, aspect = weights[:, :, 0, 0], "auto"
    else:
        ax = axes(ax, title=f"{maps} filters of {size}×{size}", xticks=[], yticks=[])
        side = math.ceil(math.sqrt(maps))
        tiles = weights if channels == 3 else weights.mean(axis=1, keepdims=True)
        tiles = np.pad(tiles, ((0, side * side - maps), (0, 0), (0, 1), (0, 1)), constant_values=np.nan)
        picture = tiles.reshape(side, side, -1, size + 1, size + 1).transpose(0, 3, 1, 4, 2)
        picture, aspect = picture.reshape(side * (size + 1), side * (size + 1), -1)[:-1, :-1], "equal"
        if channels == 3:
            ax.imshow(np.nan_to_num(picture, nan=1) / 2 + 0.5)
            return ax
    shown = ax.imshow(picture, cmap=SIGNED, vmin=-1, vmax=1, aspect=aspect, interpolation="nearest")  # type: ignore[arg-type]
    ax.set_facecolor("0.3")
    colour_bar(ax, shown, "weight, as a share of the filter's largest")
    return ax
