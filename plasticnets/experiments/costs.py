"""What an answer costs, as measures to stand beside its accuracy."""

from typing import Any

import torch
from torch import nn

from plasticnets.experiments.declaration import Measure
from plasticnets.neuromorphic.counting import cost
from plasticnets.paula.cost import Cost

SAMPLES = 32  # the first of the test set
MEASURES = [Measure(name, 0, "median") for name in ("spikes", "synaptic ops", "multiply-adds")]


def measured(*steps: tuple[Any, Any]) -> dict[str, float]:
    """The mean cost of a sample. A step is a module, a fitted ridge pipeline or None, and the samples that it gets."""
    total = torch.zeros(len(MEASURES), dtype=torch.float64)
    for model, inputs in steps:
        if model is not None:
            inputs = inputs[:SAMPLES] if isinstance(inputs, list) else torch.as_tensor(inputs[:SAMPLES])
            total += torch.stack(_cost(model, inputs)[: len(MEASURES)]).double().mean(1).cpu()
    return {measure.name: value for measure, value in zip(MEASURES, total.tolist(), strict=True)}


def _cost(model: Any, inputs: Any) -> Cost:
    if isinstance(model, nn.Module):
        weight = next(model.parameters(), None)
        return cost(model, inputs if weight is None else inputs.to(weight))
    return Cost.of_product(inputs.cpu(), torch.from_numpy(model[-1].coef_.reshape(-1, inputs.shape[1]).T))
