"""Episodes imagined in the world model, many side by side."""

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.search.crowd import Crowd, hear, new_crowd, settle
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.objective import Objective, valued
from plasticnets.sapin.world.cells import multiply
from plasticnets.sapin.world.model import Luck, Room, World, bar, new_room, scaled, step

ON, COUNTED = 3, 4  # where `practise` notes these of each step, after what `valued` gives
LANES = 64  # of a race
LONGEST = 500  # steps of an imagined episode; the rest of a longer one is taken to pay the usual reward


def race(
    imagination: Imagination, grid: Grid, readouts: np.ndarray, starts: np.ndarray, luck: Luck, longest: int = LONGEST
) -> np.ndarray:
    """The objective of each readout from each start."""
    world, scores = imagination.world, np.zeros((len(readouts), len(starts)))
    crowd, room = new_crowd(grid, world.scaling, LANES), new_room(world, LANES)
    runs = readouts.astype(np.float32, order="C"), scaled(world, starts), luck, scores.reshape(-1), longest
    imagination.steps += _race(world, imagination.objective, crowd, room, *runs)
    return scores


@kernel(allocates=True, fastmath=True)
def _race(
    world: World,
    objective: Objective,
    crowd: Crowd,
    room: Room,
    readouts: np.ndarray,
    starts: np.ndarray,
    luck: Luck,
    scores: np.ndarray,
    longest: int,
) -> int:
    """A lane whose run is over takes the next one. Returns the steps imagined."""
    (_, actions, sources), length, stays = readouts.shape, min(objective.horizon, longest), 1 - objective.lost_ending
    weights, runs, ages = np.zeros((actions, sources, LANES), np.float32), np.full(LANES, -1), np.full(LANES, 0)
    alive, begun, finished, steps = np.full(LANES, 0.0), 0, 0, 0
    if_lost = np.full(length + 1, (objective.horizon - length) * world.rewards[0])  # at each age, to the very end
    for age in range(length - 1, -1, -1):
        if_lost[age] = objective.lost_reward + stays * if_lost[age + 1]
    while finished < len(scores):
        for lane in range(LANES):
            if runs[lane] < 0 and begun < len(scores):
                runs[lane], ages[lane], alive[lane], begun = begun, 0, 1.0, begun + 1
                rival, start = divmod(runs[lane], len(starts))
                room.draws[lane] = 97 * start % (len(luck.normal) - length)
                for index in range(starts.shape[1]):
                    room.observation[index, lane] = starts[start, index]
                for index in range(actions):
                    for source in range(sources):
                        weights[index, source, lane] = readouts[rival, index, source]
        hear(crowd, room.observation)
        for index in range(actions):
            for lane in range(LANES):
                room.action[index, lane] = 0
            for source in range(sources):
                for lane in range(LANES):
                    room.action[index, lane] += weights[index, source, lane] * crowd.heard[source, lane]
        bar(world, room, luck)
        settle(crowd, room.action)
        step(world, room, luck)
        steps += LANES
        for lane in range(LANES):
            run = runs[lane]
            if run >= 0:
                gain, going_on, lost = valued(objective, room, lane)
                scores[run] += alive[lane] * (gain + lost * if_lost[ages[lane]])
                alive[lane], ages[lane] = alive[lane] * going_on, ages[lane] + 1
                room.draws[lane] += np.uint64(1)
                if ages[lane] == length or alive[lane] < 1e-3:
                    scores[run] += alive[lane] * if_lost[ages[lane]]  # to drop it would pass for an ending
                    runs[lane], finished = -1, finished + 1
    return steps


def practise(imagination: Imagination, grid: Grid, starts: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
    """A run from each start in each half of the lanes, with `noise` (action size, steps, lanes) on the outputs.

    Returns what the readout heard, (sources, steps + 1, lanes); what `_practise` notes of each step; and where the
    runs stopped.
    """
    world, (_, length, lanes) = imagination.world, noise.shape
    crowd, room = new_crowd(grid, world.scaling, lanes), new_room(world, lanes)
    room.observation[:] = np.tile(scaled(world, starts).T, 2)
    luck, fresh = imagination.luck(), scaled(world, imagination.starts(2 * len(starts) + 1, 0.3))
    room.draws[:] = np.tile(imagination.rng.integers(len(luck.normal) - length, size=len(starts)), 2)
    heard, steps = np.empty((len(crowd.heard), length + 1, lanes), np.float32), np.empty((5, length, lanes))
    _practise(
        world,
        imagination.objective,
        crowd,
        room,
        grid.readout.astype(np.float32, order="C"),
        noise,
        fresh,
        luck,
        heard,
        steps,
    )
    imagination.steps += length * lanes
    return heard, steps, world.scaling[0] + world.scaling[1] * room.observation.T


@kernel(fastmath=True, inline=False)
def _practise(
    world: World,
    objective: Objective,
    crowd: Crowd,
    room: Room,
    readout: np.ndarray,
    noise: np.ndarray,
    fresh: np.ndarray,
    luck: Luck,
    heard: np.ndarray,
    steps: np.ndarray,
) -> None:
    """`steps` gets what `valued` gives, whether the run went on, and whether the step counts.

    After its end a lane idles for a step, so that the critic sees where it was, and then takes a `fresh` start.
    """
    _, length, lanes = noise.shape
    for now in range(length + 1):
        hear(crowd, room.observation)
        for source in range(len(heard)):
            for lane in range(lanes):
                heard[source, now, lane] = crowd.heard[source, lane]
        if now == length:
            break
        multiply(readout, crowd.heard, room.action)
        for index in range(len(noise)):
            for lane in range(lanes):
                room.action[index, lane] += noise[index, now, lane]
        bar(world, room, luck)
        settle(crowd, room.action)
        step(world, room, luck)
        for lane in range(lanes):
            gain, going_on, lost = valued(objective, room, lane)
            counts = now == 0 or steps[ON, now - 1, lane] > 0 or steps[COUNTED, now - 1, lane] == 0
            steps[0, now, lane], steps[1, now, lane], steps[2, now, lane] = gain, going_on, lost
            steps[ON, now, lane], steps[COUNTED, now, lane] = (
                counts and luck.uniform[room.draws[lane], -1] < going_on,
                counts,
            )
            room.draws[lane] += np.uint64(1)
            if not counts:
                start = fresh[(lane % (lanes // 2) + 7 * now) % len(fresh)]
                for index in range(len(start)):
                    room.observation[index, lane] = start[index]
