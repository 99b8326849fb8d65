"""Runs in which the decoder reads PAULA tick by tick."""

import math
from typing import Any

import torch
from torch import Tensor

from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.decoding.thinking import think
from plasticnets.experiments.declaration import Outcome
from plasticnets.experiments.studies.readout import Task
from plasticnets.experiments.training import accuracy
from plasticnets.paula.module import PAULA
from plasticnets.plots import classes
from plasticnets.plots.rendering import png

FACTORS = (1, 2, 3, 5, 7)
_BIN = 10  # ticks that the ablation study's decoder reads as one


def _sequences(extractor: PAULA, images: Tensor, ticks: int, binned: int = 1) -> Tensor:
    """In half precision, since these are large."""
    result = torch.empty(len(images), ticks // binned, extractor.out_features, dtype=torch.float16)
    for part, out in zip(images.split(32), result.split(32), strict=True):
        sequence = extractor.sequence(part, ticks)
        out.copy_(sequence if binned == 1 else sequence.unflatten(1, (-1, binned)).mean(2))
    return result


@torch.no_grad()
def _beliefs(extractor: PAULA, decoder: SpikingDecoder, images: Tensor, ticks: int, binned: int = 1) -> Tensor:
    return torch.cat(
        [decoder.beliefs(_sequences(extractor, part, ticks, binned).float())[0] for part in images.split(200)]
    )


def take_time(seed: int, task: Task, settings: dict[str, Any], adaptive: bool = False) -> Outcome:
    """One decoder, trained on all the thinking times, and scored at each."""
    train, labels, test, test_labels = task.split(seed)
    extractor = PAULA(train.shape[1:], seed=seed, **settings)
    lengths = [factor * extractor.settings.ticks for factor in FACTORS]
    # All sequences would take gigabytes. So each tick holds its image's number, and a batch is run when it is due.
    numbers = torch.arange(len(train))[:, None].expand(-1, lengths[-1])
    decoder = task.decoder(
        numbers, labels, lengths, lambda due: _sequences(extractor, train[due[:, 0]], due.shape[1]).float()
    )
    beliefs = _beliefs(extractor, decoder, test, lengths[-1])
    curve = [accuracy(logits, test_labels) for logits in beliefs.unbind(1)]
    measures: dict[str, Any] = {
        f"×{factor}": curve[length - 1] for factor, length in zip(FACTORS, lengths, strict=True)
    }
    # The article's way: stop as soon as the prediction equals the label. No user could do that.
    ever_right = (beliefs[:, lengths[0] - 1 :].argmax(2) == test_labels[:, None]).any(1)
    measures["label-assisted ×7"] = 100 * ever_right.double().mean()
    if adaptive:
        found = think(extractor, decoder, test).report(test_labels)
        measures |= {"thinking": 100 * found["top-1"], "top-3": 100 * found["top-3"], "ticks": found["ticks"]}
        measures |= {"stability %": 100 * found["stability"], "fixed, equal mean": curve[math.ceil(found["ticks"]) - 1]}
    slowest = beliefs[:, lengths[0]].softmax(1).amax(1).argmin()
    picture = png(classes.beliefs, beliefs[slowest].softmax(1).numpy(), task.images.classes)
    return Outcome(measures, {"eval/accuracy_by_tick": list(enumerate(curve, 1))}, {"beliefs.png": picture})


def ablate(seed: int, task: Task, settings: dict[str, Any], ablations: tuple[str, ...]) -> Outcome:
    train, labels, test, test_labels = task.split(seed)
    extractor, whole = (PAULA(train.shape[1:], seed=seed, ablations=chosen, **settings) for chosen in (ablations, ()))
    ticks = extractor.settings.ticks
    decoder = task.decoder(_sequences(extractor, train, ticks, _BIN), labels)
    beliefs = _beliefs(extractor, decoder, test, ticks, _BIN)
    right = beliefs.argmax(2) == test_labels[:, None]
    by_digit = torch.stack([100 * right[test_labels == label, -1].double().mean() for label in test_labels.unique()])
    spikes = [network.run(test[:200], record="spikes").spikes for network in (extractor, whole)]
    measures = {
        "accuracy %": accuracy(beliefs[:, -1], test_labels),
        "top-3 %": 100 * (beliefs[:, -1].topk(3).indices == test_labels[:, None]).any(1).double().mean().item(),
        "per-digit variance": by_digit.var(correction=0).item(),
        "ticks to decide": _BIN * (1 + right[right.any(1)].byte().argmax(1).double().mean().item()),
        "images with another spike %": 100 * (spikes[0] != spikes[1]).flatten(1).any(1).double().mean().item(),
    }
    curve = [(_BIN * (index + 1), accuracy(logits, test_labels)) for index, logits in enumerate(beliefs.unbind(1))]
    outcome = Outcome(dict(measures), {"eval/accuracy_by_tick": curve})
    if seed == 0:
        guesses = beliefs[:, -1].argmax(1).numpy()
        outcome.files["confusion.png"] = png(classes.confusion, test_labels.numpy(), guesses, task.images.classes)
    return outcome
