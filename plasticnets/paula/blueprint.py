"""What a PAULA is made from, as a network and as JSON."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from plasticnets import checks
from plasticnets.paula.competitive.network import CompetitiveNetwork
from plasticnets.paula.layers import LAYERS
from plasticnets.paula.published.graph import stack
from plasticnets.paula.published.network import PublishedNetwork
from plasticnets.paula.settings import PRESETS, DefaultSettings, NeuronSettings, PaperSettings


class Blueprint(NamedTuple):
    input_shape: tuple[int, ...]
    preset: str
    seed: int
    settings: NeuronSettings

    def build(self, graph: dict[str, Any] | None) -> CompetitiveNetwork | PublishedNetwork:
        if isinstance(self.settings, DefaultSettings) and graph is None:
            return CompetitiveNetwork(self.settings, self.input_shape, self.seed)
        if not isinstance(self.settings, PaperSettings):
            raise ValueError("a graph needs a paper-* preset: use PAULA.from_graph")
        rng = np.random.default_rng(self.seed)
        graph = stack(self.settings, self.input_shape, rng) if graph is None else graph
        return PublishedNetwork(self.settings, int(np.prod(self.input_shape)), graph, rng)

    def describe(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self.settings)
        if isinstance(self.settings, PaperSettings):
            settings["layers"] = [[type(layer).__name__, *vars(layer).values()] for layer in self.settings.layers]
        return self._asdict() | {"settings": settings}

    @classmethod
    def read(cls, described: dict[str, Any]) -> Self:
        preset, settings = described["preset"], dict(described["settings"])
        if "layers" in settings:
            settings["layers"] = [LAYERS[name](*arguments) for name, *arguments in settings["layers"]]
        return cls(
            tuple(described["input_shape"]), preset, described["seed"], checks.configure(PRESETS, preset, settings)
        )
