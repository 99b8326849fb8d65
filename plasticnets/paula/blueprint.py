"""What a PAULA is made from, as a network and as JSON."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from plasticnets import checks
from plasticnets.paula.competitive.network import CompetitiveNetwork
from plasticnets.paula.competitive.plans import plans_for, single
from plasticnets.paula.competitive.series.network import SeriesNetwork
from plasticnets.paula.competitive.stack import Stack
from plasticnets.paula.layers import LAYERS
from plasticnets.paula.published.graph import stack
from plasticnets.paula.published.network import PublishedNetwork
from plasticnets.paula.settings import PRESETS, DefaultSettings, NeuronSettings, PaperSettings
from plasticnets.paula.shapes import Layout, has_channels_last

_FORMAT_1 = {"channels_last": False, "layers": ()}


class Blueprint(NamedTuple):
    input_shape: tuple[int, ...]
    preset: str
    seed: int
    settings: NeuronSettings
    timed: bool = False  # whether it was fitted on series of vectors

    @property
    def layout(self) -> Layout:
        last = self.settings.channels_last
        last = has_channels_last(self.input_shape) if last is None else last and len(self.input_shape) == 3
        return Layout(self.input_shape, last)

    def build(self, graph: dict[str, Any] | None) -> CompetitiveNetwork | Stack | SeriesNetwork | PublishedNetwork:
        shape = self.layout.channels_first
        if isinstance(self.settings, DefaultSettings) and graph is None:
            if self.timed:
                return SeriesNetwork(self.settings, math.prod(shape), self.seed)
            if plans := plans_for(self.settings, shape):
                return Stack(self.settings, plans, self.seed)
            return CompetitiveNetwork(self.settings, single(self.settings, shape), self.seed)
        if not isinstance(self.settings, PaperSettings):
            raise ValueError("a graph needs a paper-* preset: use PAULA.from_graph")
        rng = np.random.default_rng(self.seed)
        graph = stack(self.settings, shape, rng) if graph is None else graph
        return PublishedNetwork(self.settings, shape, graph, rng)

    def describe(self) -> dict[str, Any]:
        settings = dict(vars(self.settings))
        if settings["layers"]:
            settings["layers"] = [[type(layer).__name__, *vars(layer).values()] for layer in settings["layers"]]
        return self._asdict() | {"settings": settings}

    @classmethod
    def read(cls, described: dict[str, Any]) -> Self:
        preset, settings = described["preset"], _FORMAT_1 | described["settings"]
        if settings["layers"]:
            settings["layers"] = [LAYERS[name](*arguments) for name, *arguments in settings["layers"]]
        configured, timed = checks.configure(PRESETS, preset, settings), described.get("timed", False)
        return cls(tuple(described["input_shape"]), preset, described["seed"], configured, checks.flag("timed", timed))
