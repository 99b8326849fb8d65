"""The one LightningModule: it trains the decoder and the backpropagation baselines alike."""

import math
from collections.abc import Sequence
from typing import Any, Self

import lightning
import torch
from torch import Tensor, nn
from torch.nn import functional

from plasticnets import checkpoint, checks
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.decoding.images import read_for
from plasticnets.decoding.modes import evaluating
from plasticnets.paula.module import PAULA


class Classifier(lightning.LightningModule):
    """Trains any module that gives logits, on batches of (input, label), by cross-entropy and AdamW.

    With `one_cycle`, `learning_rate` is the peak of a schedule over the Trainer's `max_epochs` or `max_steps`.
    The published recipe is `learning_rate=5e-4, weight_decay=0, label_smoothing=0, one_cycle=False`.
    """

    def __init__(
        self,
        model: nn.Module,
        learning_rate: float = 6e-3,
        weight_decay: float = 0.05,
        label_smoothing: float = 0.1,
        one_cycle: bool = True,
        classes: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise ValueError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        self.model = model
        self.save_hyperparameters(
            {
                "learning_rate": checks.number("learning_rate", learning_rate, 1e-12, 10),
                "weight_decay": checks.number("weight_decay", weight_decay, 0, 10),
                "label_smoothing": checks.number("label_smoothing", label_smoothing, 0, 1),
                "one_cycle": checks.flag("one_cycle", one_cycle),
                "classes": None if classes is None else [str(name) for name in classes],
            },
            logger=False,
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def _step(self, batch: Sequence[Tensor], stage: str) -> Tensor:
        logits, labels = self(batch[0]), batch[1].long()
        loss = functional.cross_entropy(logits, labels, label_smoothing=self.hparams["label_smoothing"])
        scores = {f"{stage}/loss": loss, f"{stage}/accuracy": (logits.argmax(1) == labels).float().mean()}
        self.log_dict(scores, on_step=False, on_epoch=True, batch_size=len(labels), sync_dist=True)
        return loss

    def training_step(self, batch: Sequence[Tensor], _: int) -> Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: Sequence[Tensor], _: int) -> Tensor:
        return self._step(batch, "val")

    def test_step(self, batch: Sequence[Tensor], _: int) -> Tensor:
        return self._step(batch, "test")

    def predict_step(self, batch: Any, _: int) -> Tensor:
        return self(batch[0] if isinstance(batch, Sequence) else batch)

    def on_fit_start(self) -> None:
        self.train()  # Lightning leaves a loaded decoder in evaluation mode

    def configure_optimizers(self) -> Any:
        rate, steps = self.hparams["learning_rate"], self.trainer.estimated_stepping_batches
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = self.device.type == "cpu" or not self.trainer.gradient_clip_val
        optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=self.hparams["weight_decay"], fused=fused)
        if not (self.hparams["one_cycle"] and 10 <= steps < math.inf):
            return optimizer
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, int(steps), pct_start=0.2, cycle_momentum=False)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        for schedule in saved.get("lr_schedulers", ()):  # a run that resumes may be longer, and keeps its own plan
            for name in schedule.keys() - {"last_epoch"}:
                del schedule[name]

    def parts(self) -> tuple[PAULA, SpikingDecoder]:
        """The extractor and the decoder."""
        match list(self.model) if isinstance(self.model, nn.Sequential) else None:
            case [PAULA() as extractor, SpikingDecoder() as decoder]:
                classes = self.hparams["classes"]
                if extractor.out_features != decoder.in_features or (classes and len(classes) != decoder.num_classes):
                    raise ValueError("the decoder does not fit the extractor's features, or the names of the classes")
                return extractor, decoder
        raise ValueError("this needs the model to be Sequential(PAULA, SpikingDecoder)")

    def classify(self, path: checkpoint.FilePath) -> str | int:
        """The class of an image file: its name where `classes` were given, else its index."""
        image = torch.from_numpy(read_for(self.parts()[0], path)).to(self.device)
        with evaluating(self):
            index = int(self(image[None]).argmax())
        return self.hparams["classes"][index] if self.hparams["classes"] else index

    def save(self, path: checkpoint.FilePath) -> None:
        """Write the extractor and the decoder to one safetensors file."""
        extractor, decoder = self.parts()
        tree = {"extractor": extractor.state(), "decoder": decoder.state(), "settings": dict(self.hparams)}
        checkpoint.save(path, "Classifier", tree)

    @classmethod
    def load(cls, path: checkpoint.FilePath) -> Self:
        def build(tree: dict[str, Any]) -> Any:
            model = nn.Sequential(PAULA.restore(tree["extractor"]), SpikingDecoder.restore(tree["decoder"]))
            classifier = cls(model, **tree["settings"])
            classifier.parts()
            return classifier.eval()

        return checkpoint.load(path, "Classifier", build)
