"""The LightningModule for classes: it trains the decoder and the backpropagation baselines alike."""

from collections.abc import Sequence
from typing import Any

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

    A label is the index of a class, or a probability for each class.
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
    ) -> None:
        super().__init__(
            model,
            learning_rate,
            weight_decay,
            one_cycle,
            label_smoothing=checks.number("label_smoothing", label_smoothing, 0, 1),
            classes=None if classes is None else [str(name) for name in classes],
        )

    def _step(self, batch: Sequence[Tensor], stage: str) -> Tensor:
        logits = self(batch[0])
        labels = checked_labels(batch[1], logits)
        truth, right = right_answers(logits, labels)
        if not len(truth):
            return 0 * logits.sum()
        loss = functional.cross_entropy(logits, labels, label_smoothing=self.hparams["label_smoothing"])
        self._log(stage, len(truth), loss=loss, accuracy=right.mean())
        return loss

    def classify(self, path: checkpoint.FilePath | Image.Image | Any) -> str | int:
        """The class of an image file, a PIL image or an array: its name where `classes` were given, else its index."""
        with evaluating(self):
            index = int(self(input_for(self.parts()[0], path)[None].to(self.device)).argmax())
        return self.hparams["classes"][index] if self.hparams["classes"] else index
