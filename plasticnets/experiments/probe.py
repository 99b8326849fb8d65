"""A linear readout that learns beside another one, from the same batches."""

from typing import Any

import lightning
import torch
from torch import Tensor, nn
from torch.nn import functional

_RATE, _DECAY = 3e-3, 0.05  # chosen on held-out images


class LinearProbe(lightning.Callback):
    def __init__(self, sample: Tensor, classes: int, steps: int) -> None:
        """`sample` has features from which to take their scale."""
        spread, self.centre = torch.std_mean(sample.float(), 0, correction=0)
        self.gains = 1 / (spread + spread.mean() + 1e-12) / len(spread) ** 0.25
        self.weights = nn.Parameter(spread.new_zeros(len(spread), classes))
        self.bias = nn.Parameter(spread.new_zeros(classes))
        self.optimiser = torch.optim.AdamW([self.weights, self.bias], weight_decay=_DECAY)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(self.optimiser, _RATE, steps + 1, cycle_momentum=False)

    def logits(self, features: Tensor) -> Tensor:
        weights = self.weights * self.gains[:, None]
        return features.float() @ weights + (self.bias - self.centre @ weights)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        functional.cross_entropy(self.logits(batch[0]), batch[1]).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.schedule.step()
