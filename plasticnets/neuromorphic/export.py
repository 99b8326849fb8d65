"""Models as graphs of the Neuromorphic Intermediate Representation."""

import itertools
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets.decoding.damping import damped
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.neuromorphic.parts import highest_level, parts_of
from plasticnets.paula.competitive.currents import sensed
from plasticnets.paula.competitive.series.tick import TAU
from plasticnets.paula.connections import layers_of

TICK = 1e-4  # seconds, as snnTorch's importer assumes
_MARGIN = 1e-6  # PAULA fires at its threshold, and NIR only above it
_LEAST_LEAK = 1e-7  # for a decoder without one, whose time constant would be infinite


def to_nir(model: nn.Module) -> Any:
    """A `nir.NIRGraph` of a SpikingDecoder, a fitted default PAULA, or a Classifier of the two.

    NIR has nothing for PAULA's normalisation, inhibition and square roots. So its graph holds unconnected stages,
    `filters_1`, `somas_1`, ... and perhaps `decoder`, and `plasticnets.neuromorphic.host.run` does what lies between.
    """
    extractor, decoder = parts_of(model)
    if find_spec("nir") is None:
        raise ImportError('to_nir needs nir: install plasticnets with its "nir" extra')
    stages = {} if decoder is None else {"decoder": _decoder(decoder)}
    if extractor is None:
        return stages["decoder"]
    if extractor.takes_series:
        return _side_by_side(_branches(extractor.network) | stages)
    each = (_maps(layer, number) for number, layer in enumerate(layers_of(extractor.network), 1))
    return _side_by_side({name: stage for layer in (*each, stages) for name, stage in layer.items()})


def _array(values: Tensor) -> np.ndarray:
    return np.array(values.float().numpy(force=True), order="C")


def _chain(nodes: dict[str, Any], ticks: int | None, loops: tuple[tuple[str, ...], ...] = ()) -> Any:
    """One node after another, but for those on `loops`, which begin and end at one of the others."""
    import nir

    looped = {name for loop in loops for name in loop[1:-1]}
    line = [name for name in nodes if name not in looped]
    first, last = nodes[line[0]].input_type["input"], nodes[line[-1]].output_type["output"]
    # The loops come first, since Norse takes the node that it reaches last for the output.
    edges = [edge for path in (*loops, ("input", *line, "output")) for edge in itertools.pairwise(path)]
    metadata = {"dt": TICK} | ({} if ticks is None else {"ticks": ticks})
    return nir.NIRGraph({"input": nir.Input(first), **nodes, "output": nir.Output(last)}, edges, metadata)


def _side_by_side(stages: dict[str, Any]) -> Any:
    import nir

    nodes: dict[str, Any] = {}
    edges = []
    for name, stage in stages.items():
        ends = (
            nir.Input(stage.nodes["input"].input_type["input"]),
            nir.Output(stage.nodes["output"].output_type["output"]),
        )
        nodes |= {f"to_{name}": ends[0], name: stage, f"from_{name}": ends[1]}
        edges += [(f"to_{name}", name), (name, f"from_{name}")]
    return nir.NIRGraph(nodes, edges, {"dt": TICK})


def _somas(thresholds: np.ndarray, tau: float, ticks: int | None) -> Any:
    import nir

    ones = np.ones_like(thresholds)
    return _chain({"somas": nir.LIF(tau * TICK * ones, ones, 0 * ones, thresholds - _MARGIN)}, ticks)


def _maps(layer: Any, number: int) -> dict[str, Any]:
    import nir

    highest_level(layer)
    plan = layer.plan
    images, filters, *_ = sensed(layer.bank(layer.tensors), torch.zeros(1, *plan.image_shape, device=layer.device))
    convolution = nir.Conv2d(
        images.shape[2:], _array(filters), plan.stride, 0, 1, 1, np.zeros(len(filters), np.float32)
    )
    thresholds = np.ones((plan.pooled_shape[2], *plan.grid), np.float32)
    return {
        f"filters_{number}": _chain({"filters": convolution}, 1),
        f"somas_{number}": _somas(thresholds, layer.settings.tau, plan.span),
    }


def _branches(network: Any) -> dict[str, Any]:
    import nir

    weights = torch.block_diag(*network.tensors["filters"].mT.flatten(1, 2))
    return {
        "filters_1": _chain({"filters": nir.Linear(_array(weights))}, None),
        "somas_1": _somas(_array(network.tensors["thresholds"].flatten()), TAU, None),
    }


def _decoder(decoder: SpikingDecoder) -> Any:
    """A spike subtracts the threshold from these neurons, whereas NIR's are set to a value.

    But a CubaLIF's current is never reset. So that holds the potential, and each spike is fed back to it.
    """
    import nir

    layers: Any = decoder.layers
    (centre, gain), leak, nodes, loops = decoder.scaling.float(), max(1 - decoder.beta, _LEAST_LEAK), {}, []
    for number, layer in enumerate(layers, 1):
        weight = damped(layer.weight.float(), decoder.leading.float()) * gain if number == 1 else layer.weight.float()
        bias = layer.bias - (weight @ centre if number == 1 else 0)
        nodes[f"weights_{number}"] = nir.Affine(_array(weight), _array(bias))
        if number < len(layers):
            ones, loop = np.ones(len(bias), np.float32), [f"{name}_{number}" for name in ("neurons", "spikes", "reset")]
            neurons = nir.CubaLIF(TICK / leak * ones, TICK * ones, ones, 0 * ones, ones, w_in=ones / leak)
            # snnTorch's importer fails on a loop of only two nodes.
            nodes |= zip(loop, (neurons, nir.Linear(np.diag(ones)), nir.Linear(np.diag(-ones))), strict=True)
            loops.append((*loop, loop[0]))
    return _chain(nodes, decoder.ticks, tuple(loops))
