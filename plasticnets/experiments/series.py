"""Comparing extractors and backpropagation on labelled series."""

import time
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plasticnets import checks
from plasticnets.experiments import costs, series_data, training
from plasticnets.experiments.declaration import Condition, Experiment, Measure, Outcome
from plasticnets.experiments.options import Series
from plasticnets.experiments.series_data import SeriesSet
from plasticnets.paula.transformer import PAULATransformer
from plasticnets.plots import paula
from plasticnets.plots.rendering import png
from plasticnets_baselines import networks

EXTRACTORS: dict[str, dict[str, Any]] = {
    "paula": {},
    "small": {"maps": 2048},
    "frozen": {"ablations": ("frozen_weights",)},
    **{
        f"frozen-{part.replace('_', '-')}": {"ablations": (f"frozen_{part}",)}
        for part in ("delays", "time_constants", "thresholds")
    },
}
ROCKETS = {"minirocket": "MiniRocketClassifier", "hydra": "HydraClassifier"}
CONTENDERS = (*EXTRACTORS, "raw", "cnn", *ROCKETS)
_SHORTEST = 10  # the rockets' kernels need this many values


def declare(options: Series) -> list[Experiment]:
    for contender in options.contenders or ("",):
        checks.one_of("contender", contender, CONTENDERS)
        if contender in ROCKETS and find_spec("aeon") is None:
            raise ValueError(f'{contender} needs aeon: install plasticnets with its "series" extra')
    sets = series_data.load(options.dataset)
    if options.validation:
        sets = {name: series_data.held_out(each.train, 0.25) for name, each in sets.items()}
    control = "frozen" if "frozen" in options.contenders else None
    conditions = [
        Condition(
            name,
            compare,
            {"sets": sets, "contender": name, "epochs": options.epochs},
            control if name == "paula" else None,
        )
        for name in dict.fromkeys(options.contenders)
    ]
    scored = (
        f"{sum(len(each.test.labels) for each in sets.values()):,} {'validation' if options.validation else 'test'}"
    )
    title = f"{options.dataset}: {scored} series" + f", the mean of {len(sets)} sets" * (len(sets) > 1)
    measures = [Measure("accuracy %", 2), Measure("seconds", 1, "median"), *costs.MEASURES]
    return [Experiment("series", title, conditions, range(options.seeds), measures)]


def compare(seed: int, sets: dict[str, SeriesSet], contender: str, epochs: int | None) -> Outcome:
    if contender != "cnn":  # compiling is off the clock
        train = next(iter(sets.values())).train
        few = np.unique(train.labels, return_index=True)[1][[0, 1, 0, 1]]
        few_series = series_data.Split([train.series[index] for index in few], train.labels[few])
        _predict(seed, SeriesSet(few_series, few_series), contender, epochs)
    outcome, seconds, scores, counts = Outcome({}), 0.0, {}, []
    for name, each in sets.items():
        started = time.perf_counter()
        guesses, steps = _predict(seed, each, contender, epochs)
        seconds += time.perf_counter() - started
        scores[f"{name}: accuracy %"] = 100 * np.mean(guesses == each.test.labels)
        counts += [costs.measured(*steps)] if steps else []
    outcome.measures = {"accuracy %": np.mean([*scores.values()]), "seconds": seconds, **scores}
    outcome.measures |= {name: np.mean([each[name] for each in counts]) for name in (counts[0] if counts else ())}
    if contender in EXTRACTORS and len(sets) == 1:
        extractor = steps[0][0]
        outcome.attach_model(extractor.save)
        outcome.files["delays.png"] = png(paula.delays, extractor.delays.numpy(), extractor.time_constants.numpy())
    return outcome


def _predict(
    seed: int, data: SeriesSet, contender: str, epochs: int | None
) -> tuple[np.ndarray, list[tuple[Any, Any]]]:
    """The labels of the test series, and the steps that found them, as `costs.measured` takes them."""
    ridge, labels = (
        make_pipeline(StandardScaler(copy=False), RidgeClassifierCV(np.logspace(-3, 3, 10))),
        data.train.labels,
    )
    if contender in EXTRACTORS:
        transformer = PAULATransformer(random_state=seed, **EXTRACTORS[contender]).fit(data.train.series)
        train, test = (transformer.transform(split.series).astype(float) for split in data)
        few = [each.T for each in data.test.series[: costs.SAMPLES]]
        return ridge.fit(train, labels).predict(test), [(transformer.extractor_, few), (ridge, test)]
    train, test = _padded(data)
    if contender == "raw":
        train, test = train.reshape(len(train), -1), test.reshape(len(test), -1)
        return ridge.fit(train, labels).predict(test), [(ridge, test)]
    if contender in ROCKETS:
        from aeon.classification import convolution_based

        rocket = getattr(convolution_based, ROCKETS[contender])(random_state=seed, n_jobs=torch.get_num_threads())
        return rocket.fit(train, labels).predict(test), []
    classes, indices = np.unique(labels, return_inverse=True)
    model, batches = (
        networks.series_cnn(train.shape[1], len(classes)),
        training.Batches(torch.tensor(train), torch.tensor(indices)),
    )
    training.train(model, batches, epochs or training.default_epochs(len(train)))
    return classes[training.logits_of(model, torch.tensor(test)).argmax(1).numpy()], [(model, test)]


def _padded(data: SeriesSet) -> list[np.ndarray]:
    """Each channel standardised, and each series cut or padded with zeros to the longest in training."""
    values, length = np.concatenate(data.train.series, 1), max(_SHORTEST, *[x.shape[1] for x in data.train.series])
    mean, spread = values.mean(1, float, keepdims=True), values.std(1, float, keepdims=True)
    arrays = [np.zeros((len(split.series), len(values), length)) for split in data]
    for array, split in zip(arrays, data, strict=True):
        for row, series in zip(array, split.series, strict=True):
            row[:, : series.shape[1]] = (series[:, :length] - mean) / np.where(spread, spread, 1)
    return arrays
