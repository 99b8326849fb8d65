"""What training by Lightning needs whatever the loss: the optimiser, its schedule, modes and checkpoints."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import lightning
import torch
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

from plasticnets import checkpoint, checks
from plasticnets.decoding import outline
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.paula.module import PAULA

_WARM_UP = 0.2  # the share of the steps in which the rate rises
_FEWEST_STEPS = 10  # with fewer, a cycle would leave hardly a step at a useful rate


class Supervised(lightning.LightningModule):
    kind: str  # in a saved file

    def __init__(
        self, model: nn.Module, learning_rate: float, weight_decay: float, one_cycle: bool, **more: Any
    ) -> None:
        super().__init__()
        self.model: nn.Module = outline.built(model) if isinstance(model, outline.Outline) else model
        if not isinstance(self.model, nn.Module):
            raise ValueError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        recipe = {
            "learning_rate": checks.number("learning_rate", learning_rate, 1e-12, 10),
            "weight_decay": checks.number("weight_decay", weight_decay, 0, 10),
            "one_cycle": checks.flag("one_cycle", one_cycle),
        }
        self.save_hyperparameters(recipe | more)

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def _step(self, batch: Sequence[Tensor], stage: str, loader: int = 0) -> Tensor:
        """Log the scores, and return the loss."""
        raise NotImplementedError

    def _log(self, stage: str, count: int, **scores: Tensor) -> None:
        named = {f"{stage}/{name}": score for name, score in scores.items()}
        self.log_dict(named, on_step=False, on_epoch=True, batch_size=count, sync_dist=True)

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self._step(batch, "val", dataloader_idx)

    def test_step(self, batch: Sequence[Tensor], batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self._step(batch, "test", dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self(batch[0] if isinstance(batch, Sequence) else batch)

    def on_fit_start(self) -> None:
        """Lightning keeps each layer's mode, but a model or a decoder that was loaded is wholly in evaluation mode."""
        self.training = True
        for part in (self.model, *[each for each in self.modules() if isinstance(each, SpikingDecoder)]):
            if not any(layer.training for layer in part.modules()):
                _train_unless_frozen(part)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        rate, fused = self.hparams["learning_rate"], not self.trainer.gradient_clip_val
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=self.hparams["weight_decay"], fused=fused)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """The schedule is made only now, since a resumed run may be longer, and a stream has to show its length."""
        trainer = self.trainer
        if not self.hparams["one_cycle"] or trainer.lr_scheduler_configs:
            return
        steps = trainer.estimated_stepping_batches
        if steps == -1 and trainer.current_epoch and trainer.max_epochs:
            steps = round(trainer.global_step / trainer.current_epoch * trainer.max_epochs)
        if max(_FEWEST_STEPS, trainer.global_step + 1) <= steps < math.inf:
            for last in (-1, trainer.global_step - 1):  # only a schedule that starts sets the optimiser's rates
                schedule = OneCycleLR(
                    trainer.optimizers[0],
                    self.hparams["learning_rate"],
                    int(steps),
                    pct_start=_WARM_UP,
                    cycle_momentum=False,
                    last_epoch=last,
                )
            trainer.lr_scheduler_configs.append(LRSchedulerConfig(schedule, interval="step"))

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if scheduler.last_epoch + 1 < getattr(scheduler, "total_steps", math.inf):  # a stream may outlast its plan
            super().lr_scheduler_step(scheduler, metric)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Weight averaging finds buffers here. It would round PAULA's, which never change and include indices."""
        fixed = {id(buffer) for part in self.modules() if isinstance(part, PAULA) for buffer in part.buffers()}
        return (buffer for buffer in super().buffers(recurse) if id(buffer) not in fixed)

    def on_save_checkpoint(self, saved: dict[str, Any]) -> None:
        saved["part_settings"] = outline.settings_of(self.model)
        if (drawn := outline.of(self.model)) is not None:
            saved["hyper_parameters"] = dict(self.hparams, model=drawn)

    def on_load_checkpoint(self, saved: dict[str, Any]) -> None:
        own = outline.settings_of(self.model)
        for name, value in saved.get("part_settings", {}).items():
            if own.get(name, value) != value:
                raise ValueError(f"the checkpoint has {name}={value}, and this model {own[name]}: make them the same")

    def parts(self) -> tuple[PAULA, SpikingDecoder]:
        """The extractor and the decoder."""
        match list(self.model) if isinstance(self.model, nn.Sequential) else None:
            case [PAULA() as extractor, SpikingDecoder() as decoder]:
                classes = self.hparams.get("classes")
                if extractor.out_features != decoder.in_features or (classes and len(classes) != decoder.num_classes):
                    raise ValueError("the decoder does not fit the extractor's features, or the names of the classes")
                return extractor, decoder
        raise ValueError("this needs the model to be Sequential(PAULA, SpikingDecoder)")

    def save(self, path: checkpoint.FilePath) -> None:
        """Write the extractor and the decoder to one safetensors file."""
        extractor, decoder = self.parts()
        tree = {"extractor": extractor.state(), "decoder": decoder.state(), "settings": dict(self.hparams)}
        checkpoint.save(path, self.kind, tree | {"extra": self.state_dict().get("_extra_state")})

    @classmethod
    def load(cls, path: checkpoint.FilePath) -> Self:
        def build(tree: dict[str, Any]) -> Any:
            model = nn.Sequential(PAULA.restore(tree["extractor"]), SpikingDecoder.restore(tree["decoder"]))
            trained = cls(model, **tree["settings"])
            trained.parts()
            if tree.get("extra"):
                trained.set_extra_state(tree["extra"])
            return trained.eval()

        return checkpoint.load(path, cls.kind, build)


def _train_unless_frozen(module: nn.Module) -> None:
    learning = [weight.requires_grad for weight in module.parameters()]
    if any(learning) or not learning:
        module.training = True
        for child in module.children():
            _train_unless_frozen(child)
