"""Runs that look at what the network does rather than at a score."""

from typing import Any

import numpy as np

from plasticnets.analysis.assemblies import find_assemblies
from plasticnets.analysis.attractors import find_landscapes
from plasticnets.analysis.stability import agreement, find_stability, rank_by_stability
from plasticnets.experiments.declaration import Outcome
from plasticnets.experiments.show import pictures_of
from plasticnets.experiments.studies.readout import Task
from plasticnets.experiments.training import accuracy, logits_of
from plasticnets.paula.module import PAULA
from plasticnets.plots import classes, paula
from plasticnets.plots.rendering import png

_LONG_RUNS = 10


def organise(seed: int, task: Task, settings: dict[str, Any]) -> Outcome:
    images, labels, _, _ = task.split(seed)
    extractor, names = PAULA(images.shape[1:], seed=seed, **settings), task.images.classes
    trace = extractor.run(images)
    groups = find_assemblies(trace.spikes.sum(1), labels, seed=seed)
    potential, window = (signal[:, signal.shape[1] // 2 :].mean(2) for signal in (trace.potential, trace.window))
    found = find_landscapes(potential, window, labels)
    by_chance = find_landscapes(potential, window, np.random.default_rng(seed).permutation(labels))
    measures = {
        "assemblies": groups.groups,
        "silhouette": groups.silhouette,
        "classes preferred": len(set(groups.preferred)),
    }
    outcome = Outcome(
        {**measures, "landscape separation": found.separation, "with shuffled labels": by_chance.separation}
    )
    if seed == 0:
        drawn = [0, 1, 3, 5]  # as in the article; all ten would hide each other
        outcome.files = pictures_of(extractor, images) | {
            "assemblies.png": png(classes.assemblies, groups.tuning, groups.members, names),
            "landscapes.png": png(classes.landscapes, *found[:2], found.densities[drawn], [names[i] for i in drawn]),
        }
    return outcome


def settle(seed: int, task: Task, architectures: dict[str, dict[str, Any]], ticks: int) -> Outcome:
    """The mean window of the last layer, where the architectures differ, under one image held for a long time."""
    train, labels, test, test_labels = task.split(seed)
    outcome, windows, accuracies = Outcome({}), {}, {}
    for index, (name, settings) in enumerate(architectures.items()):
        extractor: Any = PAULA(train.shape[1:], seed=seed, **settings)
        last = extractor.settings.layers[-1].neurons
        windows[name] = (
            extractor.run(train[:_LONG_RUNS], ticks, record="window").window[..., -last:].double().mean(2).numpy()
        )
        kinds = [find_stability(row).kind for row in windows[name]]
        for kind in ("limit cycle", "fixed point"):
            outcome.measures[f"{kind}s %, {name}"] = 100 * kinds.count(kind) / len(kinds)
        accuracies[name] = accuracy(logits_of(task.decoder(extractor(train), labels), extractor(test)), test_labels)
        outcome.measures[f"accuracy %, {name}"] = accuracies[name]
        outcome.files[f"window-{index + 1}.png"] = png(paula.course, windows[name][0], f"mean window, {name}")
    ranking = rank_by_stability(windows)
    outcome.measures |= {f"regularity, {name}": score for name, score in ranking.items()}
    outcome.measures["rank correlation with accuracy"] = agreement(ranking, accuracies)
    return outcome
