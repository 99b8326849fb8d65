"""Learning the world model from remembered steps, and telling when it no longer holds."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.world.cells import Layer, activities
from plasticnets.sapin.world.memory import Transitions, scaling_of, switches_of
from plasticnets.sapin.world.migration import balanced
from plasticnets.sapin.world.model import MOST_TOLERANCE, PROBES, World, rows_of
from plasticnets.sapin.world.regression import chance_of, odds, regress

MOTION_CELLS, REWARD_CELLS, ENDING_CELLS = 384, 96, 32  # at most; there are fewer while there is little to learn from
_CELLS_AN_INPUT = 28  # more would only slow the imagining of a small world
_LAYERS = "motion", "reward", "ending"
_TRUSTED_ERROR = 0.15  # of the change's spread: the model is trusted until it expects to err by this much
_SLIGHT_ERROR, _NEIGHBOURS = 0.1, 8  # so many that chance alone does not make them all agree
_NEAR = 4  # the squared distance, scaled, within which steps are alike
_ROWS_FOR_ENDINGS = 1500  # besides the endings themselves, and what nearly was one


def _predicted(layer: Layer, rows: np.ndarray) -> np.ndarray:
    return activities(layer, rows) @ layer.weights.T


def errors_of(world: World, seen: Transitions) -> np.ndarray:
    """The errors of each change and then of the reward, in their spreads, (steps, size + 1)."""
    rows, size, inputs = rows_of(world, *seen[:3]), len(world.noise), len(world.motion.fields)
    motion, (usual, unit) = _predicted(world.motion, rows), world.rewards[:2]
    reward = ((seen.rewards - usual) / unit - _predicted(world.reward, rows)[:, 0]) * (seen.terminated == 0)
    return np.column_stack([rows[:, inputs : inputs + size] - motion[:, :size], reward])


def _trust(errors: np.ndarray) -> np.ndarray:
    """Huber's weights, so that a collision does not spoil the rest."""
    sizes = np.linalg.norm(errors, axis=1)
    return np.minimum(1, (3 * np.median(sizes) + 1e-3) / (sizes + 1e-9))


def _carried(layer: Layer, old: World, new: World, inputs: np.ndarray) -> Layer:
    """The same cells, for the new scale of the observation."""
    fields, values = layer.fields.astype(float), slice(1, 1 + len(new.noise))
    fields[0] += (new.scaling[0] - old.scaling[0]) / old.scaling[1] @ fields[values]
    fields[values] *= (new.scaling[1] / old.scaling[1])[:, None]
    return layer._replace(fields=balanced(fields, inputs))


def _blank(seen: Transitions, one_hot: np.ndarray) -> World:
    """All that follows from the steps without a fit."""
    scaling, switches, ended = scaling_of(seen), switches_of(seen), seen.terminated > 0
    before, after = ((part - scaling[0]) / scaling[1] for part in (seen.observations, seen.following))
    low, high = np.minimum(before, after).min(axis=0), np.maximum(before, after).max(axis=0)
    ranges = np.stack([(low + high) / 2, np.where(switches, 9, (high - low) / 2 + 1e-3)])
    changes, inputs = np.where(switches, 1, (after - before).std(axis=0) + 1e-3), 1 + len(low) + seen.actions.shape[1]
    running, last = (seen.rewards[rows] if rows.any() else seen.rewards for rows in (~ended, ended))
    usual = np.median(running)
    unit = running.std() + 1e-4 * (abs(usual) or 1)  # never zero, so that the drive decides where rewards are alike
    rewards = np.array([usual, unit, running.min(), 1.5 * running.max() - 0.5 * usual, last.min(), last.max()])
    motion, outcome = (
        Layer(*[np.zeros(shape, np.float32) for shape in ((inputs, 0), (tenses, 0), (0, linear))])
        for tenses, linear in ((0, inputs), (2, 2 * inputs - 1))
    )
    return World(scaling, ranges, changes, 0 * changes, switches, one_hot, motion, outcome, outcome, rewards, 1.0)


def fit(seen: Transitions, one_hot: np.ndarray, old: World | None, migration: bool, rng: np.random.Generator) -> World:
    """The cells go on from where they were in the `old` model."""
    world, ended, count = _blank(seen, one_hot), seen.terminated > 0, len(seen.rewards)
    rows, size, inputs = rows_of(world, *seen[:3]), len(world.noise), len(world.motion.fields)
    layers, trust, nearness = [getattr(world, name) for name in _LAYERS], np.ones((2, count)), np.ones(count)
    matters = np.ones(size) if old is None else relevance_of(old)  # else cells would chase a useless sensor's noise
    if old is not None:
        layers = [_carried(getattr(old, name), old, world, rows[:, :inputs]) for name in _LAYERS]
        errors = errors_of(old, seen)
        if not world.switches.all():  # of discrete values, the rare outcomes are what matters
            trust = np.stack([_trust((errors[:, :size] * matters)[:, ~world.switches]), _trust(errors[:, size:])])
        if len(old.ending.weights):
            nearness = chance_of(_predicted(old.ending, rows_of(old, *seen[:3]))[:, 0])

    cells = min(MOTION_CELLS, _CELLS_AN_INPUT * inputs, count // (2 if len(one_hot) else 4))
    motion, precision, errors, held_out = regress(
        layers[0], rows, rows[:, inputs:][:, :size] * matters, trust[0], cells, migration, rng
    )
    probes = np.linalg.solve(np.linalg.cholesky(precision, upper=True), rng.normal(size=(len(precision), PROBES)))
    weights = np.vstack([motion.weights / matters[:, None], probes.T / np.sqrt(PROBES)])
    world = world._replace(
        motion=motion._replace(weights=weights.astype(np.float32, order="C")),  # another order would compile anew
        noise=1.48 * np.median(np.abs(errors), axis=0) / matters * world.changes * ~world.switches,
    )
    # However well it fits, it says nothing of a discrete value that it has not met.
    tolerance = _TRUSTED_ERROR**2 / (held_out.sum() / np.square(matters).sum() + 1e-18)
    world = world._replace(tolerance=float(np.clip(tolerance, 1, 1 if len(one_hot) else MOST_TOLERANCE)))

    going = ~ended if not ended.all() else ended
    rewards = (seen.rewards[going, None] - world.rewards[0]) / world.rewards[1]
    cells = min(REWARD_CELLS, count // 6) if rewards.std() > 0.1 else layers[1].fields.shape[1]
    world = world._replace(
        reward=regress(layers[1], rows[going], rewards, trust[1, going], cells, migration, rng).layer
    )
    if not ended.any():
        return world
    chances = np.minimum(1, _ROWS_FOR_ENDINGS / count + ended + 20 * nearness)
    drawn, cells = rng.random(count) < chances, min(ENDING_CELLS * (3 if len(one_hot) else 1), count // 8)
    ending = _fit_ending(layers[2], rows[drawn], seen.select(drawn), 1 / chances[drawn], cells, migration, rng)
    return world._replace(ending=ending)


def _fit_ending(layer: Layer, rows: np.ndarray, seen: Transitions, counts: np.ndarray, *settings: Any) -> Layer:
    ended = seen.terminated > 0
    mean = seen.rewards[ended].mean()
    bonuses = ended * (seen.rewards - mean)
    targets = np.column_stack([ended, bonuses / (bonuses[ended].std() + 1e-4 * abs(mean) + 1e-30)])
    layer = regress(layer, rows, targets, 1 + 2.0 * ended, *settings).layer
    features = activities(layer, rows).astype(float)
    last = features[ended]
    bonus = np.linalg.solve(last.T @ last + 0.3 * np.eye(last.shape[1]), last.T @ bonuses[ended])
    bonus[0] += mean
    return layer._replace(weights=np.array([odds(features, layer.linear, ended, counts), bonus], np.float32))


def relevance_of(world: World) -> np.ndarray:
    """From 0 to 1, how much each observed value can be predicted, or bears on what follows."""
    size, motion = len(world.noise), world.motion
    weights = motion.weights[:size].T * world.changes
    # A cell is active about a third of the time.
    slopes = np.eye(size) + weights[1 : 1 + size] + 0.3 * motion.fields[1 : 1 + size] @ weights[motion.linear :]
    on_outcomes = sum(np.square(layer.weights[-1:, 1 : 1 + size] / unit).sum(axis=0) for layer, unit in (
        (world.reward, 1), (world.ending, np.ptp(world.rewards[4:]) / 4 + world.rewards[1])))  # fmt: skip
    predictable = np.square(np.maximum(1 - np.square(world.noise), 0))
    return np.clip(np.square(slopes).sum(axis=1) + on_outcomes + predictable, 0.01, 1)


def contradicted(world: World, known: Transitions, fresh: Transitions) -> bool:
    """Whether the model fails on `fresh` steps that are like the `known` ones. Elsewhere an error is mere novelty."""
    places, inputs = rows_of(world, *known[:3]), len(world.motion.fields)
    failures = 0
    for place, errors in zip(rows_of(world, *fresh[:3]), np.abs(errors_of(world, fresh)), strict=True):
        if errors.max() > _SLIGHT_ERROR:
            distances = np.square(places[:, :inputs] - place[:inputs]).sum(axis=1)
            nearest = np.argsort(distances)[:_NEIGHBOURS]
            usual, away = np.median(np.abs(errors_of(world, known.select(nearest))).max(axis=1)), distances[nearest[-1]]
            failures += away < _NEAR and errors.max() > (_SLIGHT_ERROR + 20 * usual) * (1 + away)
    return failures >= max(3, len(fresh.ages) / 3)


def world_state(world: World) -> dict[str, Any]:
    return world._asdict() | {name: getattr(world, name)._asdict() for name in _LAYERS}


def restore_world(state: dict[str, Any], seen: Transitions, one_hot: np.ndarray) -> World:
    like = _blank(seen, one_hot)
    parts: dict[str, Any] = {"tolerance": checks.number("tolerance", state["tolerance"], 1, MOST_TOLERANCE)}
    for name in ("scaling", "ranges", "changes", "noise", "switches", "rewards"):
        parts[name] = checks.array(name, state[name], getattr(like, name).shape, getattr(like, name).dtype.type)
    endings = 2 if len(state["ending"]["weights"]) else 0
    for name, outputs in {"motion": len(like.noise) + PROBES, "reward": 1, "ending": endings}.items():
        blank, cells = getattr(like, name), np.shape(state[name]["fields"])[-1]
        shapes = (len(blank.fields), cells), (len(blank.tenses), cells), (outputs, blank.linear + cells)
        arrays = zip(Layer._fields, shapes, strict=True)
        parts[name] = Layer(
            *[checks.array(f"{name} {part}", state[name][part], shape, np.float32) for part, shape in arrays]
        )
    return like._replace(**parts)
