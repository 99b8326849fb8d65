"""Runs in which one published neuron sorts cards by a rule that switches without warning, and is told only a reward."""

from typing import Any

import numpy as np

from plasticnets.experiments.declaration import Outcome
from plasticnets.paula.module import PAULA

_BLOCK = 200  # trials between two switches
_COPIES, _FLIPPED = 8, 0.1  # inputs for each value of an attribute, and the share of them that are wrong
_TICKS = 20  # to answer, and then again for the reward
_PRAISE = 0.1  # for a right answer, against -1 for a wrong one: more drives the weights to where they hardly move


def sort_cards(
    seed: int, blocks: int, settings: dict[str, Any], praise: float = _PRAISE, shuffled: bool = False
) -> Outcome:
    """A card has two attributes of two values each. The neuron should fire for one value of the one that counts."""
    rng, inputs = np.random.default_rng(seed), 4 * _COPIES
    neuron: Any = PAULA.from_graph(
        synapse_neuron=np.zeros(inputs, int),
        synapse_input=np.arange(inputs),
        synapse_offset=np.full(inputs, -1),  # so that a weak synapse inhibits
        synapse_receptors=np.full((inputs, 2), 1 / inputs),
        window_max=[2 * _TICKS],
        seed=seed,
        tau=2,
        gamma=(0, 0),
        r_sensitivity=(0, 0),
        b_sensitivity=(0, 0),
        **settings,
    )
    at_rest, right = neuron.step(np.zeros((1, inputs)))[1], np.zeros((blocks, _BLOCK))
    weights = at_rest.weights
    for block, trial in np.ndindex(right.shape):
        card = rng.random(2) < 0.5
        x = (np.append(card, ~card).repeat(_COPIES) ^ (rng.random(inputs) < _FLIPPED))[None]
        answer = neuron.run(x, _TICKS, state=at_rest._replace(weights=weights), record="spikes")
        right[block, trial] = bool(answer.spikes.any()) == card[block % 2]
        reward = praise if (rng.random() < 0.5 if shuffled else right[block, trial]) else -1
        weights = neuron.run(x, _TICKS, state=answer.state, modulators=[reward, 0], record=()).state.weights
    switched = 100 * right[1:]
    measures = {"accuracy %": switched.mean(), "first 20 trials %": switched[:, :20].mean()}
    curve = list(enumerate(100 * right.reshape(-1, 20).mean(1)))
    return Outcome(measures | {"last 50 trials %": switched[:, -50:].mean()}, {"eval/accuracy": curve})
