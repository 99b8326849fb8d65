"""Training a readout on features that were computed once."""

import contextlib
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn

from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.modes import evaluating

BATCH_SIZE = 128


class Batches:
    """Shuffled batches of tensors in memory. With `lengths`, each batch of sequences is cut to one of those."""

    def __init__(self, inputs: Tensor, labels: Tensor, lengths: Sequence[int] = ()) -> None:
        self.inputs, self.labels, self.lengths = inputs, labels, lengths

    def __len__(self) -> int:
        return math.ceil(len(self.labels) / min(BATCH_SIZE, max(16, len(self.labels) // 16)))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for number, rows in enumerate(torch.randperm(len(self.labels)).tensor_split(len(self))):
            inputs = self.inputs[:, : self.lengths[number % len(self.lengths)]] if self.lengths else self.inputs
            yield inputs[rows].float(), self.labels[rows]


def default_epochs(images: int) -> int:
    return min(60, max(12, 60_000 // images))


def logits_of(model: nn.Module, inputs: Tensor) -> Tensor:
    with evaluating(model):
        return torch.cat([model(part.float()) for part in inputs.split(250)])


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return 100 * (logits.argmax(-1) == labels).double().mean().item()


class _Curves(lightning.Callback):
    def __init__(self, watched: tuple[Tensor, Tensor] | None) -> None:
        self.watched = watched
        self.curves: dict[str, list[tuple[int, float]]] = {}

    def on_train_epoch_end(self, trainer: lightning.Trainer, classifier: lightning.LightningModule) -> None:
        scores = {"train/loss": trainer.callback_metrics["train/loss"].item()}
        if self.watched is not None:
            scores["eval/accuracy"] = accuracy(logits_of(classifier, self.watched[0]), self.watched[1])
        for tag, value in scores.items():
            self.curves.setdefault(tag, []).append((trainer.current_epoch + 1, value))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SystemExit as stop:  # which Lightning makes of Ctrl-C
        raise stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop from None
    finally:
        logging.disable(logging.NOTSET)


def train(
    model: nn.Module, batches: Batches, epochs: int, watched: tuple[Tensor, Tensor] | None = None, **recipe: Any
) -> dict[str, list[tuple[int, float]]]:
    """Train for exactly `epochs`, and return the curves. Nothing is chosen by the `watched` samples."""
    curves = _Curves(watched)
    with _quiet():
        lightning.Trainer(
            accelerator="cpu",
            plugins=[LightningEnvironment()],  # each run stands alone, whatever SLURM's variables say
            max_epochs=epochs,
            callbacks=[curves],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(Classifier(model, **recipe), batches)
    return curves.curves
