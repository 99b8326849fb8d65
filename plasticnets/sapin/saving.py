"""What of an agent is saved, and how a saved tree becomes an agent again."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plasticnets import checkpoint, checks
from plasticnets.sapin.env.spaces import restore_space, space_state
from plasticnets.sapin.format_1 import upgraded
from plasticnets.sapin.grid.cells import Grid, grid_state, restore_grid

if TYPE_CHECKING:
    from plasticnets.sapin.agent import SAPIN

type Parameters = dict[str, dict[str, np.ndarray]]


def save(agent: SAPIN, path: checkpoint.FilePath) -> None:
    tree = {
        "preset": agent.preset,
        "settings": dataclasses.asdict(agent.settings),
        "seed": agent.seed,
        "env_id": agent.env_id,
        "observation_space": space_state(agent.observation_space),
        "action_space": space_state(agent.action_space),
        "num_timesteps": agent.num_timesteps,
        "num_episodes": agent.num_episodes,
        "finished": np.reshape(agent._interaction.finished, (-1, 2)),
        "locked": agent.locked,
        "statistics": agent._codec.normaliser.state(),
        "random_state": agent._rng.bit_generator.state,
        "learner": agent._learner.state(),
    }
    checkpoint.save(path, "SAPIN", tree)


def load[Agent: SAPIN](cls: type[Agent], path: checkpoint.FilePath) -> Agent:
    """As in SB3, ".zip" may be left off or added."""
    names = Path(path), Path(f"{path}.zip"), Path(str(path).removesuffix(".zip"))
    path = next((name for name in names if name.expanduser().is_file()), path)
    return checkpoint.load(path, "SAPIN", lambda tree: _built(cls, upgraded(tree)))


def _built[Agent: SAPIN](cls: type[Agent], tree: dict[str, Any]) -> Agent:
    spaces: dict[str, Any] = {name: restore_space(tree[name]) for name in ("observation_space", "action_space")}
    agent = cls(preset=tree["preset"], seed=tree["seed"], **spaces, **tree["settings"])
    agent.env_id, interaction = tree["env_id"] and str(tree["env_id"]), agent._interaction
    interaction.total_steps = checks.integer("num_timesteps", tree["num_timesteps"])
    interaction.total_episodes = checks.integer("num_episodes", tree["num_episodes"])
    interaction.finished.extend(map(tuple, checks.array("finished", tree["finished"], (None, 2)).tolist()))
    agent._learner.locked = checks.flag("locked", tree["locked"])
    agent._codec.normaliser.restore(tree["statistics"])
    agent._learner.restore(tree["learner"])
    agent._rng.bit_generator.state = tree["random_state"]
    return agent


def parameters_of(grid: Grid) -> Parameters:
    return {"policy": {name: np.array(value) for name, value in grid_state(grid).items()}}


def with_parameters(grid: Grid, parameters: Mapping[str, Any], exact_match: bool) -> Grid:
    own = grid_state(grid)
    for name in parameters:
        checks.one_of("set of parameters", name, ("policy",))
    given = parameters.get("policy", {})
    for name in given:
        checks.one_of("parameter", name, own)
    if exact_match and (missing := own.keys() - given.keys()):
        raise ValueError(f"the parameters lack {', '.join(sorted(missing))}; exact_match=False keeps the agent's own")
    return restore_grid(own | dict(given), grid)
