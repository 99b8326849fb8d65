"""PAULA's settings and presets."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from plasticnets import checks
from plasticnets.paula.layers import MAX_KERNEL_SIZE, Conv, Dense, Layer, Maps, Partition

ABLATIONS = ("frozen_window", "frozen_thresholds", "frozen_weights", "no_retrograde", "no_stdp")
DEFAULT_ABLATIONS = ("frozen_weights", "frozen_thresholds", "frozen_delays", "frozen_time_constants")
MAX_TICKS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class NeuronSettings:
    """What all presets share."""

    layers: Any = None
    ticks: int = 50
    cooldown: int = 10
    tau: float = 20.0
    gamma: tuple[float, float] = (0.99, 0.995)
    r_sensitivity: tuple[float, float] = (-0.2, 0.05)
    eta_post: float = 0.005
    ablations: tuple[str, ...] = ()
    driver: str = "auto"
    channels_last: bool | None = None

    def __post_init__(self) -> None:
        checks.integer("ticks", self.ticks, 1, MAX_TICKS)
        checks.integer("cooldown", self.cooldown, 0, 100_000)
        checks.number("tau", self.tau, 1, 1e6)
        checks.array("gamma", self.gamma, (2,), low=0, high=1)
        checks.array("r_sensitivity", self.r_sensitivity, (2,), low=-1e6, high=1e6)
        checks.number("eta_post", self.eta_post, 0, 1)
        if not isinstance(self.ablations, tuple):
            raise ValueError(f"ablations must be a list of names, not {self.ablations!r}")
        checks.one_of("driver", self.driver, ("auto", "torch", "compiled"))
        if self.channels_last is not None:
            checks.flag("channels_last", self.channels_last)


@dataclass(frozen=True, kw_only=True)
class PaperSettings(NeuronSettings):
    layers: tuple[Layer, ...] = ()
    read_layers: tuple[int, ...] | None = None
    terminals: int = 10
    input_gain: float = 1.0
    attenuation: float = 0.96
    rate_decay: float = 0.999
    eta_retro: float = 0.002
    b_sensitivity: tuple[float, float] = (-0.2, 0.05)
    window_sensitivity: tuple[float, float] = (-20.0, 10.0)
    rule: str = "multiplicative"
    tau_sensitivity: tuple[float, float] = (0.0, 0.0)
    reward_sensitivity: tuple[float, float] = (0.0, 0.0)
    eta_delay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.layers, tuple) or not all(isinstance(layer, Layer) for layer in self.layers):
            raise ValueError(f"layers must be a list of Partition, Dense and Conv, not {self.layers!r}")
        if self.read_layers is not None:
            count = max(1, len(self.layers))
            if not checks.array("read_layers", self.read_layers, (None,), int, -count, count - 1).size:
                raise ValueError("read_layers must name at least one layer")
        checks.integer("terminals", self.terminals, 1, 1000)
        checks.number("input_gain", self.input_gain, 1e-12, 1e3)
        for name in ("attenuation", "rate_decay", "eta_retro", "eta_delay"):
            checks.number(name, getattr(self, name), 0, 1)
        for name in ("b_sensitivity", "window_sensitivity", "tau_sensitivity", "reward_sensitivity"):
            checks.array(name, getattr(self, name), (2,), low=-1e6, high=1e6)
        for ablation in self.ablations:
            checks.one_of("ablation", ablation, ABLATIONS)
        checks.one_of("rule", self.rule, ("multiplicative", "error_correcting"))


@dataclass(frozen=True, kw_only=True)
class DefaultSettings(NeuronSettings):
    ticks: int = 40
    cooldown: int = 2
    tau: float = 10.0
    eta_post: float = 0.01
    layers: Sequence[Maps] | None = None
    maps: int | None = None
    kernel_size: int = 5
    pooled_size: int = 6
    inhibition: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("ticks", self.ticks, 1, 10_000)
        if self.layers is not None:
            if not isinstance(self.layers, tuple) or not all(isinstance(layer, Maps) for layer in self.layers):
                raise ValueError(f"layers of the default preset must be a list of Maps, not {self.layers!r}")
            if self.layers and self.describe_one_layer:
                raise ValueError("maps, kernel_size and pooled_size describe a single layer, so not layers of Maps")
        if self.maps is not None:
            checks.integer("maps", self.maps, 4, 16_384)
        checks.integer("kernel_size", self.kernel_size, 2, MAX_KERNEL_SIZE)
        checks.integer("pooled_size", self.pooled_size, 1, 256)
        checks.number("inhibition", self.inhibition, 0, 3)
        for ablation in self.ablations:
            checks.one_of("ablation of the default preset", ablation, DEFAULT_ABLATIONS)

    @property
    def describe_one_layer(self) -> bool:
        names = "maps", "kernel_size", "pooled_size"
        return any(getattr(self, name) != getattr(DefaultSettings, name) for name in names)


@dataclass(frozen=True)
class Arguments(DefaultSettings, PaperSettings):
    """All that `PAULA` takes. Its docstring says what each means."""

    input_shape: tuple[int, ...] = (1, 28, 28)
    _: KW_ONLY
    preset: str = "default"
    seed: int | None = 0
    graph: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        """The preset that takes the settings checks them."""


PRESETS: dict[str, NeuronSettings] = {
    "default": DefaultSettings(),
    "paper-neuron": PaperSettings(layers=(Partition(1),), input_gain=0.02),
    "paper-dense": PaperSettings(layers=(Partition(100), Dense(44, density=0.25))),
    "paper-conv": PaperSettings(layers=(Conv(4, 4, 2), Conv(6, 4, 2, density=0.8), Dense(144, density=0.25))),
}
