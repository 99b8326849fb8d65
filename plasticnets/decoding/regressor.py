"""The LightningModule for real values."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plasticnets import checks
from plasticnets.decoding.supervised import Supervised

_CALIBRATION_SAMPLES = 2048


class Regressor(Supervised):
    """Trains any module on batches of (input, target), by squared error and AdamW.

    Targets are (batch,) or (batch, outputs), in any unit: the module learns them centred and scaled, as they were in
    the first training samples, and calling the Regressor gives them in their own unit. The rest is as in `Classifier`.
    """

    kind = "Regressor"

    def __init__(
        self, model: nn.Module, learning_rate: float = 6e-3, weight_decay: float = 0.05, one_cycle: bool = True
    ) -> None:
        super().__init__(model, learning_rate, weight_decay, one_cycle)
        # Plain floats, which no change of precision or weight averaging rounds.
        self.targets: dict[str, list[float]] = {"count": [0.0], "mean": [0.0], "variance": [0.0]}

    def get_extra_state(self) -> dict[str, list[float]]:
        return self.targets

    def set_extra_state(self, state: dict[str, list[float]]) -> None:
        self.targets = {name: checks.array(name, state[name], (None,)).tolist() for name in self.targets}

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        super().on_save_checkpoint(saved)
        saved["state_dict"]["_extra_state"] = self.targets  # weight averaging saves a copy that never saw a target

    def _scaling(self) -> tuple[Tensor, Tensor]:
        spread = [variance**0.5 or 1.0 for variance in self.targets["variance"]]
        return torch.tensor(self.targets["mean"], device=self.device), torch.tensor(spread, device=self.device)

    def forward(self, x: Tensor) -> Tensor:
        mean, spread = self._scaling()
        return self.model(x) * spread + mean

    def _step(self, batch: Sequence[Tensor], stage: str, loader: int = 0) -> Tensor:
        outputs, targets = self.model(batch[0]), batch[1].float()
        outputs, targets = (each[:, None] if each.ndim == 1 else each for each in (outputs, targets))
        if targets.shape != outputs.shape:
            raise ValueError(
                f"targets of shape {tuple(batch[1].shape)} do not fit outputs of shape {tuple(outputs.shape)}"
            )
        if not targets.isfinite().all():
            raise ValueError("targets hold NaN or infinity: leave those samples out")
        if stage == "train" and self.targets["count"][0] < _CALIBRATION_SAMPLES:
            self._calibrate(targets.flatten(0, -2))
        mean, spread = self._scaling()
        errors = outputs - (targets - mean) / spread
        loss, errors = errors.square().mean(), errors.detach() * spread
        self._log(stage, len(targets), loss=loss, mse=errors.square().mean(), mae=errors.abs().mean())
        return loss

    def _calibrate(self, targets: Tensor) -> None:
        """Over all ranks, which must agree on the unit."""
        count, mean, variance = (torch.tensor(each, dtype=torch.float64) for each in self.targets.values())
        shift = mean if count else self.trainer.strategy.broadcast(targets.mean(0).cpu().double())
        offsets = targets - shift.to(targets)
        sums = torch.stack([torch.ones_like(offsets), offsets, offsets.square()]).sum(1)
        added, total, squares = self.trainer.strategy.reduce(sums, reduce_op="sum").cpu().double()
        moved = total / (count + added)
        variance = ((count * variance + squares) / (count + added) - moved**2).clamp(min=0)
        self.targets = {
            "count": (count + added[0]).tolist(),
            "mean": (shift + moved).tolist(),
            "variance": variance.tolist(),
        }
