"""What `show` draws of an agent's insides: its world model, or the paper's proposals."""

from collections.abc import Iterator

import numpy as np

from plasticnets.plots import sapin
from plasticnets.plots import world as plots
from plasticnets.plots.rendering import gif, png
from plasticnets.sapin.agent import SAPIN
from plasticnets.sapin.diagnosis import Diagnosis
from plasticnets.sapin.learners.default import DefaultLearner
from plasticnets.sapin.learners.paper import PaperLearner
from plasticnets.sapin.world.cells import activities
from plasticnets.sapin.world.fitting import errors_of, fit
from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import World, rows_of

_FITS, _STEPS = 8, 2000


def pictures_of_proposals(agent: SAPIN) -> dict[str, bytes]:
    """Those that the pictures of the grid and of the environment do not show by themselves."""
    learner, files = agent._learner, {}
    if agent.grid.tables is not None:
        files["tables.png"] = png(sapin.tables, agent.grid)
    if isinstance(learner, PaperLearner) and len(learner.evolution.genomes):
        positions = learner.layout.free_places[learner.evolution.genomes]
        files["evolution.png"] = png(sapin.population, agent.grid, positions)
    return files


def pictures_of_world(agent: SAPIN, report: Diagnosis) -> dict[str, bytes]:
    """A file holds only where the cells are now, so their migration is played again on the remembered steps."""
    learner = agent._learner
    if not isinstance(learner, DefaultLearner) or learner.world is None:
        return {}
    seen = learner.memory.latest()
    seen = seen.select(slice(None, None, -(-len(seen.ages) // _STEPS)))

    def replayed() -> Iterator[plots.Scene]:
        world, before, rng = None, None, np.random.default_rng(0)
        for count in range(1, _FITS + 1):
            world = fit(seen, learner.codec.one_hot, world, learner.settings.migration, rng)
            scene = _scene(f"Cells migrating afresh: fit {count} of {_FITS}", world, seen, report, before)
            before = scene.cells
            yield scene

    return {
        "diagnosis.png": png(plots.diagnosis, report),
        "world-cells.png": png(plots.cells, _scene("The world model's cells", learner.world, seen, report, None)),
        "world-migration.gif": gif(map(plots.frame, replayed()), 700),
    }


def _scene(title: str, world: World, seen: Transitions, report: Diagnosis, before: np.ndarray | None) -> plots.Scene:
    """Along the two values with the most influence, or the only one and the action."""
    values, names = np.column_stack([seen.observations, seen.actions[:, 0]]), [*report.names, "action"]
    across, up = np.argsort(-np.append(report.influence, -1), kind="stable")[:2]
    steps = values[:, [across, up]]
    responses = activities(world.motion, rows_of(world, *seen[:3]))[:, world.motion.linear :]
    responses = np.square(responses[:, responses.any(axis=0)], dtype=float)
    cells, arrived = responses.T @ steps / responses.sum(axis=0)[:, None], np.zeros(responses.shape[1], bool)
    if before is not None:
        arrived = ~(np.abs(cells[:, None] - before) <= 1e-4 * np.ptp(steps, axis=0)).all(axis=2).any(axis=1)
    errors = np.sqrt(np.square(errors_of(world, seen)[:, :-1]).mean(axis=1))
    return plots.Scene(title, (names[across], names[up]), steps, errors, cells, arrived)
