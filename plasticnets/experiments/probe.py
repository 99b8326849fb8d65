"""A linear readout that learns beside another one, from the same batches."""

from typing import Any

import lightning
import torch
from torch import Tensor, nn
from torch.nn import functional

from plasticnets.decoding.decoder import SpikingDecoder, input_norm

_RATE, _DECAY = 0.012, 0.05  # chosen on held-out images


class LinearProbe(lightning.Callback):
    def __init__(self, sample: Tensor, classes: int, steps: int) -> None:
        """`sample` has features from which to take their scale, as the decoder does."""
        self.scaler = SpikingDecoder(sample.shape[1], hidden=(1,), seed=0).to(sample.device).eval()
        self.scaler.calibrate(sample)
        self.gain = input_norm(1) / input_norm(sample.shape[1])  # it has no neurons to saturate
        self.weights = nn.Parameter(torch.zeros(sample.shape[1], classes, device=sample.device))
        self.bias = nn.Parameter(torch.zeros(classes, device=sample.device))
        self.optimiser = torch.optim.AdamW([self.weights, self.bias], weight_decay=_DECAY)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(self.optimiser, _RATE, steps + 1, cycle_momentum=False)

    def logits(self, features: Tensor) -> Tensor:
        sums = [self.scaler.standardised(part) @ self.weights for part in features.split(512)]
        return self.gain * torch.cat(sums) + self.bias

    def on_train_batch_start(self, trainer: Any, module: Any, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        functional.cross_entropy(self.logits(batch[0]), batch[1]).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.schedule.step()
