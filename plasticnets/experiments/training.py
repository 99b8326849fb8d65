"""Training a readout or a network on tensors in memory."""

import contextlib
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from tqdm import tqdm

from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.modes import evaluating

BATCH_SIZE = 128


@dataclass
class Batches:
    """Shuffled batches. With `lengths`, each batch of sequences is cut to one of those."""

    inputs: Tensor
    labels: Tensor
    lengths: Sequence[int] = ()
    prepare: Callable[[Tensor], Tensor] = Tensor.float
    generator: torch.Generator | None = None

    def __len__(self) -> int:
        return math.ceil(len(self.labels) / min(BATCH_SIZE, max(16, len(self.labels) // 16)))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        order = torch.randperm(len(self.labels), generator=self.generator)
        for number, rows in enumerate(order.tensor_split(len(self))):
            inputs = self.inputs[:, : self.lengths[number % len(self.lengths)]] if self.lengths else self.inputs
            yield self.prepare(inputs[rows]), self.labels[rows]


def default_epochs(images: int) -> int:
    return min(60, max(12, 60_000 // images))


def logits_of(model: nn.Module, inputs: Tensor) -> Tensor:
    with evaluating(model):
        return torch.cat([model(part.float()) for part in inputs.split(250)]).cpu()


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return 100 * (logits.argmax(-1) == labels).double().mean().item()


class _Curves(lightning.Callback):
    def __init__(self, watched: tuple[Tensor, Tensor] | None, progress: tqdm) -> None:
        self.watched, self.progress = watched, progress
        self.curves: dict[str, list[tuple[int, float]]] = {}

    def on_train_batch_end(self, *_: Any) -> None:
        self.progress.update()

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
    model: nn.Module,
    batches: Batches,
    epochs: int,
    watched: tuple[Tensor, Tensor] | None = None,
    callbacks: Sequence[lightning.Callback] = (),
    **recipe: Any,
) -> dict[str, list[tuple[int, float]]]:
    """Train for exactly `epochs`, and return the curves. Nothing is chosen by the `watched` samples."""
    progress = tqdm(desc="training", total=epochs * len(batches), unit="batch", delay=10, leave=False, disable=None)
    curves = _Curves(watched, progress)
    with _quiet(), progress:
        lightning.Trainer(
            accelerator=batches.inputs.device.type,
            devices=1,
            plugins=[LightningEnvironment()],  # each run stands alone, whatever SLURM's variables say
            max_epochs=epochs,
            callbacks=[curves, *callbacks],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(Classifier(model, **recipe), batches)
    model.to(batches.inputs.device)
    return curves.curves
