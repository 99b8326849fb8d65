"""The published network: any graph of plastic neurons, on either driver."""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets.paula import equations as eq
from plasticnets.paula.drivers import Driven, Recording, driver_of
from plasticnets.paula.published.cpu.simulate import simulate
from plasticnets.paula.published.graph import ARRAYS, complete
from plasticnets.paula.published.tick import SIGNALS, State, TimedState, tick
from plasticnets.paula.published.wiring import LINK, Circuit, Wiring, index
from plasticnets.paula.settings import PaperSettings


class PublishedNetwork(Driven):
    signals, signed = SIGNALS, False
    viewed = *Circuit._fields, "at_rest", "empty_line", "synapse_weight", "fresh_terminals", "fresh_timing"

    def __init__(
        self, settings: PaperSettings, shape: tuple[int, ...], graph: dict[str, Any], rng: np.random.Generator
    ) -> None:
        super().__init__(settings, shape)
        self.settings, self.inputs = settings, math.prod(shape)
        self.state_type = TimedState if settings.eta_delay else State
        self.state_dtypes = (torch.float32,) * len(self.state_type._fields)
        self.keep(complete(graph, self.inputs, settings.cooldown, rng))
        self.neurons, self.out_features = len(self.tensors["r_base"]), 3 * len(self.tensors["readout"])
        self.tick_cost = self.torch_values = len(self.tensors["synapse_neuron"])
        self._index()
        self.register_load_state_dict_pre_hook(PublishedNetwork._check_state)
        self.register_load_state_dict_post_hook(PublishedNetwork._index)

    def _index(self, *_: Any) -> None:
        graph = {name: self.tensors[name].cpu().numpy() for name in ARRAYS}
        at_rest = np.zeros((1, 5, self.neurons), np.float32)
        at_rest[:, 4] = eq.NEVER
        empty_line = np.zeros((1, max(1, graph["synapse_delay"].max()), self.neurons), np.float32)
        derived = index(graph, self.inputs, self.settings.attenuation)
        self.keep(derived | {"at_rest": at_rest, "empty_line": empty_line}, persistent=False, device=self.device)
        terminals = np.vstack([graph["terminal_strength"], graph["terminal_modulators"].T])
        timing = np.array(np.broadcast_arrays(graph["synapse_delay"], eq.NEVER), np.float32)
        self.keep({"fresh_terminals": terminals[None], "fresh_timing": timing[None]}, False, self.device)
        self.state_shapes = [tuple(part.shape[1:]) for part in self._initial(self.tensors)]

    def _check_state(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        graph = {name: state_dict.get(prefix + name, self.tensors[name]).cpu() for name in ARRAYS}
        for name, value in graph.items():
            if value.shape != self.tensors[name].shape:
                raise ValueError(f"{name} has shape {tuple(value.shape)}: that state is of another network")
        graph = {name: value.float() if value.is_floating_point() else value for name, value in graph.items()}
        checked = complete(graph, self.inputs, self.settings.cooldown, np.random.default_rng(0))
        state_dict |= {prefix + name: torch.from_numpy(checked[name]) for name in graph if prefix + name in state_dict}

    def _initial(self, parts: dict[str, Any]) -> Any:
        fresh = parts["at_rest"], parts["empty_line"], parts["synapse_weight"][None], parts["fresh_terminals"]
        return TimedState(*fresh, parts["fresh_timing"]) if self.state_type is TimedState else State(*fresh)

    def _view(self, arrays: dict[str, np.ndarray]) -> tuple[Any, State]:
        arrays["links"] = arrays["links"].view(LINK)[:, 0]
        return tuple(arrays[name] for name in Circuit._fields), self._initial(arrays)

    def _at_rest(self) -> State:
        return self.fused()[1]

    def simulate(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...], carry: bool
    ) -> tuple[dict[str, Tensor], Any]:
        """`inputs` (batch, ticks or 1, inputs) and `modulators` (batch or 1, ticks or 1, 2)."""
        if self.is_fused(inputs):
            fused = functools.partial(simulate, self.constants.extended)
            return self.drive(fused, inputs.numpy(), modulators, ticks, state, record, carry)
        batch, step = len(inputs), driver_of(tick, self.driver, inputs.device)
        wiring, initial = Wiring(*[self.tensors[name] for name in Wiring._fields]), self._initial(self.tensors)
        state = state or self.state_type(*[part.expand(batch, *part.shape[1:]).contiguous() for part in initial])
        inputs, modulators = inputs.expand(-1, ticks, -1), modulators.expand(batch, ticks, 2)
        recording, total = Recording(self, record, batch, ticks), inputs.new_zeros(batch, self.out_features)
        for now in range(ticks):
            state, signals = step(
                wiring, self.constants, state, inputs[:, now].contiguous(), modulators[:, now].contiguous()
            )
            values = dict(zip(SIGNALS, signals, strict=True))
            if "features" in record or "summary" in record:
                parts = *signals[:2], eq.shortening(values["window"], wiring.window_min, wiring.window_max)
                values["features"] = torch.cat([part.index_select(1, wiring.readout) for part in parts], 1)
                total += values["features"]
            recording.add(now, values)
        return recording.traces | ({"summary": total / ticks} if "summary" in record else {}), state
