"""Agents saved in format 1. Their grids predict as before, and their world model is fitted afresh to their memory."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.env.spaces import Codec, restore_space
from plasticnets.sapin.grid.cells import Grid, board_of
from plasticnets.sapin.grid.wave import new_wave, wire
from plasticnets.sapin.learners.roster import PROOF
from plasticnets.sapin.search.synaptic_rule import MOST_NOISE
from plasticnets.sapin.settings import MAX_SIDE


def upgraded(tree: dict[str, Any]) -> dict[str, Any]:
    if "statistics" in tree:
        return tree
    tree = tree | {"statistics": None}
    if tree["preset"] == "paper":
        return tree
    codec = Codec(restore_space(tree["observation_space"]), restore_space(tree["action_space"]))
    old, settings = tree["learner"], tree["settings"]
    if settings["temporal_model"]:
        best, count = old["roster"]["best"], len(old["memory"])
        returns = best["returns"] if settings["preference"] in (None, "reward") else []  # now of the preference
        champion = {"grid": _with_readout(best["grid"], codec, settings), "returns": returns}
        roster = {
            "champion": champion | {"steps": PROOF * old["roster"]["proven"], "doubted": False},
            "player": None,
            "defeats": 0,
        }
        learner = {"roster": roster, "horizon": old["horizon"], "imagined_steps": old["imagined_steps"]}
        learner |= {"world": None, "experience": old["experience"], "unreflected": count, "content": False}
        learner |= {"memory": old["memory"], "noise": np.full(codec.action_size, MOST_NOISE), "seed": 0}
    else:
        learner = (
            old | {name: _with_readout(old[name], codec, settings) for name in ("grid", "candidate")} | {"seed": 0}
        )
    # The rate was the published rule's, whose default is a fifth of today's rule's.
    return tree | {"learner": learner, "settings": settings | {"learning_rate": min(5 * settings["learning_rate"], 1)}}


def _with_readout(state: dict[str, Any], codec: Codec, settings: dict[str, Any]) -> dict[str, Any]:
    """The outputs heard their neighbours alone or, in a linear grid, each an input. Both are a readout."""
    positions = checks.array("positions", state["positions"], (None, 2), np.int64, 0, MAX_SIDE - 1)
    cells, outputs, inputs = len(positions), codec.outputs, len(state["receptors"])
    size, first = tuple(settings["grid_size"] or positions.max(axis=0) + 1), len(positions) - outputs
    readout = np.zeros((outputs, 1 + codec.size + first))
    if settings["policy"] == "linear":
        readout[:, 0], readout[:, 1 : 1 + codec.size] = -state["expectations"][:outputs], state["receptors"]
    else:
        strengths, flat = checks.array("strengths", state["strengths"], (cells, 4)), np.zeros((inputs, 0))
        parts = positions, strengths, np.zeros(0), np.zeros(0), flat, flat, flat, flat, board_of(positions, size)
        grid = Grid(*parts, outputs, repeat=False, published=False)
        wave = new_wave(grid)
        wire(grid, wave)
        for sender in range(first):
            for link in range(wave.first_link[sender], wave.first_link[sender + 1]):
                if (output := int(wave.links[link, 0]) - first) >= 0:
                    readout[output, 1 + codec.size + sender] = wave.weights[link]
    if not codec.discrete:
        readout = state["gains"][first::2, None] * (readout[::2] - readout[1::2])
    return state | {"readout": readout, "size": size}
