"""Attractor landscapes: where each class takes the network, in mean potential and mean window."""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from plasticnets import checks

_BINS = 80


class Landscapes(NamedTuple):
    potentials: np.ndarray  # (bins,)
    windows: np.ndarray  # (bins,)
    densities: np.ndarray  # (classes, windows, potentials), each summing to 1; the energy is minus its logarithm
    separation: float  # mean total variation distance between two classes: 0 alike, 1 apart


def find_landscapes(potential: Any, window: Any, labels: Any) -> Landscapes:
    """From the means over neurons, each (samples, ticks). Classes come in the order of their labels."""
    potential = checks.array("potential", potential, (None, None))
    window = checks.array("window", window, potential.shape)
    labels = checks.array("labels", labels, (len(potential),), np.int64)
    if len(np.unique(labels)) < 2:
        raise ValueError("labels must hold at least two classes")
    margins = [0.05 * np.ptp(values) or 1.0 for values in (window, potential)]
    edges = [
        np.linspace(v.min() - m, v.max() + m, _BINS + 1) for v, m in zip((window, potential), margins, strict=True)
    ]
    counts = [
        np.histogram2d(window[labels == c].ravel(), potential[labels == c].ravel(), edges)[0] for c in np.unique(labels)
    ]
    densities = np.array([gaussian_filter(count, 2.0) / count.sum() for count in counts])
    distances = [np.abs(a - b).sum() / 2 for index, a in enumerate(densities) for b in densities[:index]]
    windows, potentials = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
    return Landscapes(potentials, windows, densities, float(np.mean(distances)))
