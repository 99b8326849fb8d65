"""Runs that mistreat a learner: lost neurons, state carried between images, digits one class at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets.experiments import training
from plasticnets.experiments.declaration import Outcome
from plasticnets.experiments.studies.readout import Task
from plasticnets.experiments.training import accuracy, logits_of
from plasticnets.paula.module import PAULA
from plasticnets.plots import classes
from plasticnets.plots.rendering import png
from plasticnets_baselines.networks import mlp

SHARES = (10, 25, 50)
_STREAM = 100  # images that follow each other without a reset


def _scored(task: Task, logits: Tensor, labels: Tensor) -> Outcome:
    picture = png(classes.confusion, labels.numpy(), logits.argmax(1).numpy(), task.images.classes)
    return Outcome({"accuracy %": accuracy(logits, labels)}, files={"confusion.png": picture})


def remove(seed: int, task: Task, settings: dict[str, Any] | None) -> Outcome:
    """Remove neurons, or with no `settings` pixels, after the decoder has been trained."""
    train, labels, test, test_labels = task.split(seed)
    extractor = None if settings is None else PAULA(train.shape[1:], seed=seed, **settings)

    def features(images: Tensor, share: int) -> Tensor:
        units = images[0].numel() if extractor is None else extractor.neurons
        lost = np.random.default_rng(seed).permutation(units) < units * share / 100
        if extractor is None:
            return images.flatten(1) / 255 * torch.from_numpy(~lost)
        graph = extractor.graph
        for name in ("synapse_weight", "synapse_offset", "synapse_receptors"):  # without input, a neuron stays at rest
            graph[name][lost[graph["synapse_neuron"]]] = 0
        return PAULA.from_graph(extractor.input_shape, **graph)(images)

    decoder = task.decoder(features(train, 0), labels)
    outcome = _scored(task, logits_of(decoder, features(test, 0)), test_labels)
    for share in SHARES:
        outcome.measures[f"{share}% removed"] = accuracy(logits_of(decoder, features(test, share)), test_labels)
    return outcome


def bleed(seed: int, task: Task, settings: dict[str, Any]) -> Outcome:
    """Images follow each other in an order that has nothing to do with their labels, which would otherwise leak."""
    train, labels, test, test_labels = task.split(seed)
    extractor = PAULA(train.shape[1:], seed=seed, **settings)

    def features(images: Tensor) -> Tensor:
        order, state, parts = torch.randperm(len(images)), None, []
        for rows in order.view(_STREAM, -1):
            trace = extractor.run(images[rows], state=state, record="features")
            state = trace.state
            parts.append(trace.features.mean(1))
        return torch.cat(parts)[order.argsort()]

    return _scored(task, logits_of(task.decoder(features(train), labels), features(test)), test_labels)


Lessons = list[tuple[Tensor, Tensor]]


def _carried_state(lessons: Lessons, seed: int) -> Callable[[Tensor], Tensor]:
    extractor, state = PAULA(lessons[0][0].shape[1:], preset="paper-dense", seed=seed), None
    for image in torch.cat([images for images, _ in lessons]).split(1):
        state = extractor.run(image, state=state, record=()).state
    assert state is not None
    terminals = {"terminal_strength": state.terminals[0, 0], "terminal_modulators": state.terminals[0, 1:].T}
    return PAULA.from_graph(extractor.input_shape, **extractor.graph | terminals | {"synapse_weight": state.weights[0]})


def _partial_fit(lessons: Lessons, seed: int) -> Callable[[Tensor], Tensor]:
    extractor = PAULA(lessons[0][0].shape[1:], seed=seed, layers=[])
    for images, _ in lessons:
        extractor.partial_fit(images)
    return extractor


def _backprop(lessons: Lessons, seed: int) -> Callable[[Tensor], Tensor]:
    network = mlp(lessons[0][0].shape[1:], 1 + max(int(labels.max()) for _, labels in lessons))
    for images, labels in lessons:
        training.train(network, training.Batches(images / 255, labels), 2, one_cycle=False, learning_rate=1e-3)
    hidden = nn.Sequential(*list(network)[:-1])
    return lambda images: logits_of(hidden, images / 255)


LEARNERS = {"carried state": _carried_state, "partial_fit": _partial_fit, "backprop MLP": _backprop}


def forget(seed: int, task: Task, learner: str, in_sequence: bool) -> Outcome:
    """The learner meets ten lessons in turn. Then it is frozen, and a new decoder learns all classes from it."""
    train, labels, test, test_labels = task.split(seed)
    order = labels.argsort(stable=True) if in_sequence else torch.arange(len(labels))
    features = LEARNERS[learner](
        [(train[rows], labels[rows]) for rows in order.split(labels.bincount().tolist())], seed
    )
    logits = logits_of(task.decoder(features(train), labels), features(test))
    outcome, early = _scored(task, logits, test_labels), test_labels < 5
    outcome.measures["first five digits %"] = accuracy(logits[early], test_labels[early])
    return outcome
