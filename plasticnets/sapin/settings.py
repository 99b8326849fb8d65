"""SAPIN's settings and presets."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from plasticnets import checks
from plasticnets.checkpoint import FilePath

MAX_SIDE = 256
MAX_CELLS = 4096

type Places = tuple[tuple[int, int], ...]


@dataclass(frozen=True, kw_only=True)
class GridSettings:
    """What both presets share. A setting left at None follows from the spaces."""

    grid_size: tuple[int, int] | None = None
    cells: int | None = None
    input_positions: Places | None = None
    output_positions: Places | None = None
    wave: str = "repeat"
    learning_rate: float = 0.02
    synaptic_rule: bool = True
    migration: bool = True
    cylinder: bool = False

    def __post_init__(self) -> None:
        if self.grid_size is not None:
            checks.array("grid_size", self.grid_size, (2,), np.int64, 2, MAX_SIDE)
        if self.cells is not None:
            checks.integer("cells", self.cells, 0, MAX_CELLS)
        for name in ("input_positions", "output_positions"):
            if getattr(self, name) is not None:
                checks.array(name, getattr(self, name), (None, 2), np.int64, 0, MAX_SIDE - 1)
        checks.one_of("wave", self.wave, ("repeat", "once"))
        checks.number("learning_rate", self.learning_rate, 0, 1)
        checks.flag("synaptic_rule", self.synaptic_rule)
        checks.flag("migration", self.migration)
        checks.flag("cylinder", self.cylinder)


@dataclass(frozen=True, kw_only=True)
class PaperSettings(GridSettings):
    observation_scale: tuple[float, ...] | None = None
    punishment: str = "none"
    move_rule: str = "desire"
    auto_lock: bool = True
    redraw: bool = False
    bins: int = 1
    move_size: float = 1.0
    evolution: int = 0
    embodied: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.observation_scale is not None:
            checks.array("observation_scale", self.observation_scale, (None,), low=1e-30)
        checks.one_of("punishment", self.punishment, ("none", "failure", "both"))
        checks.one_of("move_rule", self.move_rule, ("desire", "least-variance"))
        checks.flag("auto_lock", self.auto_lock)
        checks.flag("redraw", self.redraw)
        checks.integer("bins", self.bins, 1, 256)
        checks.number("move_size", self.move_size, 0.001, 1)
        checks.integer("evolution", self.evolution)
        checks.flag("embodied", self.embodied)
        if self.move_size < 1 and self.move_rule != "desire":
            raise ValueError("a move_size below 1 needs the move_rule 'desire': the other compares whole places")
        if self.evolution and self.redraw:
            raise ValueError("evolution and redraw both replace the grid after each episode: choose one")


@dataclass(frozen=True, kw_only=True)
class DefaultSettings(GridSettings):
    wave: str = "once"
    learning_rate: float = 0.1
    preference: str | tuple[float | None, ...] | None = None
    imagination: int = 2500
    temporal_model: bool = True
    policy: str = "grid"
    reflection: str = "inline"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.preference, tuple):
            stated = [value for value in self.preference if value is not None]
            if not checks.array("preference", stated, (None,), low=-1e30, high=1e30).size:
                raise ValueError("preference must state at least one value")
        elif self.preference is not None:
            checks.one_of("preference", self.preference, ("reward", "stay", "finish"))
        checks.integer("imagination", self.imagination, 1, 1_000_000)
        checks.flag("temporal_model", self.temporal_model)
        checks.one_of("policy", self.policy, ("grid", "linear"))
        checks.one_of("reflection", self.reflection, ("inline", "background"))
        if self.reflection == "background" and not self.temporal_model:
            raise ValueError("reflection='background' needs the temporal_model: without it there is no reflection")


@dataclass(frozen=True)
class Arguments(DefaultSettings, PaperSettings):
    """All that `SAPIN` takes. Its docstring says what each means."""

    env: Any = None
    _: KW_ONLY
    observation_space: Space | None = None
    action_space: Space | None = None
    preset: str = "default"
    seed: int | None = None
    tensorboard_log: FilePath | None = None
    verbose: int = 0
    device: Any = "auto"


PRESETS: dict[str, DefaultSettings | PaperSettings] = {"default": DefaultSettings(), "paper": PaperSettings()}
