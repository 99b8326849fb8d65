"""Comparing extractors and backpropagation on the same images, with the same training budget."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.torch
import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from plasticnets import checks
from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.experiments import costs, data, training
from plasticnets.experiments.augmentation import augmented
from plasticnets.experiments.declaration import Condition, Experiment, Measure, Outcome
from plasticnets.experiments.options import Vision
from plasticnets.experiments.pictures import structure_of
from plasticnets.experiments.probe import LinearProbe
from plasticnets.paula.module import PAULA
from plasticnets.plots import classes
from plasticnets.plots.rendering import png
from plasticnets_baselines import networks

EXTRACTORS: dict[str, dict[str, Any]] = {
    "paula": {},
    "frozen": {"ablations": ("frozen_weights",)},
    **{preset: {"preset": preset} for preset in ("paper-neuron", "paper-dense", "paper-conv")},
}
NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "mlp": networks.mlp,
    "cnn": networks.cnn,
    "twin": lambda shape, classes: networks.twin(PAULA(shape, channels_last=False).network.plans, classes),
}
# On validation images, the others did better with the default.
_LEARNING_RATES = {"mlp": 2e-3, "twin": 2e-3}
_MOST_FOR_RIDGE = 10_000  # images: its time grows with their cube
CONTENDERS = (*EXTRACTORS, "pixels", *NETWORKS)
_SHOWN = 500  # images, among which the deeper neurons' favourites are drawn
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
    shared |= {name: getattr(options, name) for name in ("readout", "flips", "shifts", "device")}
    checks.integer("--shifts", options.shifts, 0, min(images.train_images.shape[2:]) - 1)
    if options.device == "cuda" and not torch.cuda.is_available():
        raise ValueError("--device cuda needs a GPU, and torch finds none")
    if options.readout == "ridge":
        checks.integer("with --readout ridge, --train-size", size, 1, _MOST_FOR_RIDGE)
        if options.flips or options.shifts:
            raise ValueError("ridge regression sees each image once, so it takes no --flips or --shifts")
    conditions = []
    for name in dict.fromkeys(options.contenders):
        if name in EXTRACTORS:
            PAULA(
                images.train_images.shape[1:], channels_last=False, **EXTRACTORS[name]
            )  # refuses images that it cannot take
        arguments = {"extractor": EXTRACTORS[name]} if name in EXTRACTORS else {"network": name}
        control = "frozen" if name == "paula" else "pixels" if name.startswith("paper") else None
        conditions.append(
            Condition(name, classify, shared | arguments, control if control in options.contenders else None)
        )
    scored = f"{len(images.test_labels):,} {'validation' if options.validation else 'test'} images"
    measures = [
        Measure("accuracy %", 2),
        Measure("linear %", 2),
        Measure("training images", 0),
        Measure("seconds", 1, "median"),
        Measure("of which features", 1, "median"),
        *costs.MEASURES,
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
    readout: str = "spiking",
    flips: bool = False,
    shifts: int = 0,
    device: str = "cpu",
) -> Outcome:
    """PAULA with the settings `extractor` and a `readout`; else that readout on pixels, or a `network`."""
    train, labels, test, test_labels = images.split(train_size, seed)
    if "preset" in (extractor or {}) and train.is_floating_point():  # pictures with more than 8 bits
        train, test = train / train.max(), test / train.max()
    train, test, shape, count = train.to(device), test.to(device), tuple(train.shape[1:]), len(images.classes)
    _compile(train, extractor)
    counted = test[: costs.SAMPLES]
    started, generator = time.perf_counter(), torch.Generator().manual_seed(seed)
    features = None if extractor is None else _fitted(train, seed, extractor)
    prepare = features or _standardiser(train, flatten=network not in NETWORKS)
    test, batches = _prepared(prepare, test), training.Batches(train, labels, generator=generator)
    if flips or shifts:
        batches.prepare = lambda x: prepare(augmented(x, flips, shifts, generator))
    else:
        batches.inputs = _prepared(prepare, train)
    outcome, kind = Outcome({"training images": len(labels)}), network if network in NETWORKS else readout
    if features is not None and not (flips or shifts):
        outcome.measures["of which features"] = time.perf_counter() - started
    model: Any = None
    if kind == "ridge":
        ridge = make_pipeline(StandardScaler(copy=False), RidgeClassifierCV(np.logspace(0, 6, 13)))
        guesses = ridge.fit(batches.inputs.float().cpu().numpy(), labels).predict(test.float().cpu().numpy())
    else:
        spiking = kind == "spiking"
        model = SpikingDecoder(test.shape[1], count, **decoder or {}) if spiking else NETWORKS[kind](shape, count)
        probes = [LinearProbe(prepare(train[:_SHOWN]), count, epochs * len(batches))] if spiking else []
        recipe = {"learning_rate": _LEARNING_RATES[kind]} if kind in _LEARNING_RATES else {}
        outcome.curves = training.train(model, batches, epochs, (test[:1000], test_labels[:1000]), probes, **recipe)
        guesses = training.logits_of(model, test).argmax(1).numpy()
        for probe in probes:
            outcome.measures["linear %"] = training.accuracy(probe.logits(test).cpu(), test_labels)
    right = guesses == test_labels.numpy()
    outcome.measures |= {"accuracy %": 100 * right.mean(), "seconds": time.perf_counter() - started}
    outcome.measures |= costs.measured((features, counted), (ridge if kind == "ridge" else model, test))

    outcome.files["confusion.png"] = png(classes.confusion, test_labels.numpy(), guesses, images.classes)
    if features is not None:
        whole = Classifier(nn.Sequential(features, model), classes=images.classes) if kind == "spiking" else features
        outcome.attach_model(whole.save)
        outcome.files |= structure_of(features.cpu(), train[:_SHOWN].cpu()) if features.preset == "default" else {}
    elif model is not None:
        weights = {name: value.contiguous() for name, value in model.state_dict().items()}
        outcome.files["model.safetensors"] = safetensors.torch.save(weights)
    return outcome


def _fitted(images: Tensor, seed: int, extractor: dict[str, Any]) -> PAULA:
    return PAULA(images.shape[1:], seed=seed, channels_last=False, **extractor).to(images.device).fit(images)


def _compile(images: Tensor, extractor: dict[str, Any] | None) -> None:
    """So that it is off the clock."""
    if extractor is not None:
        few = images[torch.arange(_WARM_UP * torch.get_num_threads()) % len(images)]
        _fitted(few[:1], 0, extractor)(few)
    SpikingDecoder(1, hidden=(1,), seed=0).eval()(torch.ones(1, 1)).sum().backward()


def _standardiser(train: Tensor, flatten: bool) -> Callable[[Tensor], Tensor]:
    spread, mean = torch.std_mean(train.float())
    return lambda x: ((x - mean) / spread.clamp(min=1e-6)).flatten(1 if flatten else -1)


def _prepared(prepare: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """In half precision where that saves a gigabyte. Parts are even, since a small one would need another kernel."""
    parts = math.ceil(len(images) / 1024)
    prepared = map(prepare, images.tensor_split(parts))
    first = next(prepared)
    shape = len(images), *first.shape[1:]
    result = first.new_empty(shape, dtype=torch.half if math.prod(shape) > 2**29 else torch.float32)
    for target, part in zip(result.tensor_split(parts), itertools.chain([first], prepared), strict=True):
        target.copy_(part)
    return result
