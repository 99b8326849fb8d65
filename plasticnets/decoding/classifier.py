"""The LightningModule for classes: it trains the decoder and the backpropagation baselines alike."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from plasticnets import checkpoint, checks
from plasticnets.decoding.images import input_for
from plasticnets.decoding.labels import checked_labels, right_answers
from plasticnets.decoding.modes import evaluating
from plasticnets.decoding.supervised import Supervised


class Classifier(Supervised):
    """Trains any module that gives logits, on batches of (input, label), by cross-entropy and AdamW.

    A label is the index of a class, or a probability for each class. `class_weights` weigh each class in the loss.
    With `one_cycle`, `learning_rate` is the peak of a schedule over the Trainer's `max_epochs` or `max_steps`.
    The published recipe is `learning_rate=5e-4, weight_decay=0, label_smoothing=0, one_cycle=False`.
    """

    kind = "Classifier"

    def __init__(
        self,
        model: nn.Module,
        learning_rate: float = 6e-3,
        weight_decay: float = 0.05,
        label_smoothing: float = 0.1,
        one_cycle: bool = True,
        classes: Sequence[str] | None = None,
        class_weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__(
            model,
            learning_rate,
            weight_decay,
            one_cycle,
            label_smoothing=checks.number("label_smoothing", label_smoothing, 0, 1),
            classes=None if classes is None else [str(name) for name in classes],
            class_weights=None
            if class_weights is None
            else checks.array("class_weights", class_weights, (None,), low=0).tolist(),
        )
        self._tallies: dict[tuple[str, int], Tensor] = {}  # of a stage and a loader: each class's hits and samples

    def _step(self, batch: Sequence[Tensor], stage: str, loader: int = 0) -> Tensor:
        logits, weights = self(batch[0]), self.hparams["class_weights"]
        labels, classes = checked_labels(batch[1], logits), logits.shape[1]
        if weights is not None and len(weights) != classes:
            raise ValueError(f"there are {len(weights)} class_weights for {classes} classes")
        truth, right = right_answers(logits, labels)
        tally = torch.stack([truth.bincount(right, classes), truth.bincount(minlength=classes)]).float()
        self._tallies[stage, loader] = self._tallies.get((stage, loader), 0) + tally
        if not len(truth):
            return 0 * logits.sum()
        smoothing = self.hparams["label_smoothing"]
        if weights is None:
            loss = functional.cross_entropy(logits, labels, label_smoothing=smoothing)
        else:  # by the true class alone: torch would also weigh the smoothing, which draws every answer to a rare class
            each = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
            table, soft = each.new_tensor(weights), labels.is_floating_point()
            shares = labels.movedim(1, -1) @ table if soft else table[labels.clamp(min=0)] * (labels >= 0)
            loss = (each * shares).sum() / shares.sum().clamp(min=1e-12)
        self._log(stage, len(truth), loss=loss, accuracy=right.mean())
        return loss

    def _log_balanced_accuracy(self, stage: str) -> None:
        """The mean recall of the classes that occurred, which is no mean over batches."""
        tallies = {loader: self._tallies.pop((own, loader)) for own, loader in list(self._tallies) if own == stage}
        for loader, tally in tallies.items():
            hits, samples = self.trainer.strategy.reduce(tally, reduce_op="sum")
            suffix = f"/dataloader_idx_{loader}" if len(tallies) > 1 else ""
            self.log(
                f"{stage}/balanced_accuracy{suffix}",
                (hits / samples).nanmean(),
                sync_dist=True,
                add_dataloader_idx=False,
            )

    def on_train_epoch_end(self) -> None:
        self._log_balanced_accuracy("train")

    def on_validation_epoch_end(self) -> None:
        self._log_balanced_accuracy("val")

    def on_test_epoch_end(self) -> None:
        self._log_balanced_accuracy("test")

    def classify(self, path: checkpoint.FilePath | Image.Image | Any) -> str | int:
        """The class of an image file, a PIL image or an array: its name where `classes` were given, else its index."""
        with evaluating(self):
            index = int(self(input_for(self.parts()[0], path)[None].to(self.device)).argmax())
        return self.hparams["classes"][index] if self.hparams["classes"] else index
