"""Comparing extractors and backpropagation on the same images, with the same training budget."""

import math
import time
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from plasticnets import checks
from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.experiments import data, training
from plasticnets.experiments.declaration import Condition, Experiment, Measure, Outcome
from plasticnets.experiments.options import Vision
from plasticnets.paula.module import PAULA
from plasticnets.plots import classes, paula
from plasticnets.plots.rendering import png
from plasticnets_baselines import networks

EXTRACTORS: dict[str, dict[str, Any]] = {
    "paula": {},
    "frozen": {"ablations": ("frozen_weights",)},
    **{preset: {"preset": preset} for preset in ("paper-neuron", "paper-dense", "paper-conv")},
}
NETWORKS = {"mlp": networks.mlp, "cnn": networks.cnn}
RECIPES = {"mlp": {"learning_rate": 2e-3}}  # on validation images, the others did better with the default
CONTENDERS = (*EXTRACTORS, "pixels", *NETWORKS)
_WARM_UP = 16  # images for each thread: fewer would not reach the kernels that take them side by side


def declare(options: Vision) -> list[Experiment]:
    for contender in options.contenders or ("",):
        checks.one_of("contender", contender, CONTENDERS)
    images = data.load(options.dataset, options.data, options.image_size)
    if options.validation:
        images = data.held_out(images.train_images, images.train_labels, images.classes, 1 / 6)
    available = len(images.train_labels)
    size = checks.integer("--train-size", options.train_size or available, len(images.classes), available)
    shared = {"images": images, "train_size": size, "epochs": options.epochs or training.default_epochs(size)}
    conditions = []
    for name in dict.fromkeys(options.contenders):
        if name in EXTRACTORS:
            PAULA(images.train_images.shape[1:], **EXTRACTORS[name])  # refuses images that it cannot take
        arguments = {"extractor": EXTRACTORS[name]} if name in EXTRACTORS else {"network": name}
        control = "frozen" if name == "paula" else "pixels" if name.startswith("paper") else None
        conditions.append(
            Condition(name, classify, shared | arguments, control if control in options.contenders else None)
        )
    scored = f"{len(images.test_labels):,} {'validation' if options.validation else 'test'} images"
    measures = [
        Measure("accuracy %", 2),
        Measure("training images", 0),
        Measure("seconds", 1, "median"),
        Measure("of which features", 1, "median"),
    ]
    title = f"{options.dataset}: {shared['epochs']} epochs, {scored}"
    return [Experiment("vision", title, conditions, range(options.seeds), measures)]


def classify(
    seed: int,
    images: data.Images,
    train_size: int,
    epochs: int,
    extractor: dict[str, Any] | None = None,
    network: str = "pixels",
    decoder: dict[str, Any] | None = None,
) -> Outcome:
    """PAULA with the settings `extractor` and the spiking decoder; else that decoder on pixels, or a `network`."""
    train, labels, test, test_labels = images.split(train_size, seed)
    shape, count, features = tuple(train.shape[1:]), len(images.classes), None
    if extractor is not None:
        if "preset" in extractor and train.is_floating_point():  # pictures with more than 8 bits
            train, test = train / train.max(), test / train.max()
        few = train[torch.arange(_WARM_UP * torch.get_num_threads()) % len(train)]  # compiling is off the clock
        PAULA(shape, **extractor).fit(few[:2])(few)
    SpikingDecoder(1, hidden=(1,), seed=0).eval()(torch.ones(1, 1)).sum().backward()
    started = time.perf_counter()
    if extractor is not None:
        features = PAULA(shape, seed=seed, **extractor).fit(train)
        train, test = features(train), features(test)
    else:
        train, test = _standardised(train, test)
    measures: dict[str, Any] = {"training images": len(labels)}
    if features is not None:
        measures["of which features"] = time.perf_counter() - started
    model: nn.Module
    if network in NETWORKS:
        model = NETWORKS[network](shape, count)
    else:
        train, test = train.flatten(1), test.flatten(1)
        model = SpikingDecoder(math.prod(train.shape[1:]), count, **decoder or {})
    watched = test[:1000], test_labels[:1000]
    curves = training.train(model, training.Batches(train, labels), epochs, watched, **RECIPES.get(network, {}))
    logits = training.logits_of(model, test)
    measures |= {"accuracy %": training.accuracy(logits, test_labels), "seconds": time.perf_counter() - started}

    outcome = Outcome(measures, curves)
    outcome.files["confusion.png"] = png(
        classes.confusion, test_labels.numpy(), logits.argmax(1).numpy(), images.classes
    )
    if features is None:
        weights = {name: value.contiguous() for name, value in model.state_dict().items()}
        outcome.files["model.safetensors"] = safetensors.torch.save(weights)
        return outcome
    outcome.attach_model(Classifier(nn.Sequential(features, model), classes=images.classes).save)
    if features.preset == "default":
        outcome.files["filters.png"] = png(paula.filters, features.filters.numpy())
    return outcome


def _standardised(train: Tensor, test: Tensor) -> tuple[Tensor, Tensor]:
    train, test = train.float(), test.float()
    mean, spread = train.mean(), train.std().clamp(min=1e-6)
    return train.sub_(mean).div_(spread), test.sub_(mean).div_(spread)
