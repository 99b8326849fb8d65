"""The paper's rules: synaptic plasticity (Algorithm 2), migration (Algorithm 3) and punishment."""

import math
from typing import Any

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import REACH, Grid, board_of
from plasticnets.sapin.grid.wave import Wave, book_influx, new_wave, propagate, sense, wire

DIRECTIONS = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
MIN_DESIRE = 0.1
WHIM_CHANCE = 0.025  # of wanting to move without desire
RANDOM_DIRECTION_CHANCE = 0.05


@kernel(fastmath=True)
def _expect(grid: Grid, tables: np.ndarray | None, cell: int, activation: float, rate: float) -> tuple[float, float]:
    """Move the cell's expectation. Returns the step, and what migration compares with `grid.expectations`."""
    if tables is None:
        step = rate * (activation - grid.expectations[cell])
        grid.expectations[cell] = min(max(grid.expectations[cell] + step, -1.0), 1.0)
        return step, activation
    at = min(int((math.tanh(activation) + 1) / 2 * tables.shape[1]), tables.shape[1] - 1)
    error = activation - tables[cell, at]
    tables[cell, at] = min(max(tables[cell, at] + rate * error, -1.0), 1.0)
    return rate * error, grid.expectations[cell] + error


@kernel(fastmath=True)
def adapt(grid: Grid, wave: Wave, learning_rate: float, totals: np.ndarray) -> None:
    """Algorithm 2, after a wave. Also adds each cell's v and V to `totals`, (cells, 5), the short-term memory."""
    book_influx(grid, wave)
    for cell in range(len(grid.receptors), len(grid.positions) - grid.outputs):
        step, felt = _expect(grid, grid.tables, cell, wave.activation[cell], learning_rate / 2)
        totals[cell, 4] += felt
        influx = 0.0
        for side in range(4):
            totals[cell, side] += wave.influx[cell, side]
            influx += abs(wave.influx[cell, side])
        if influx > 1e-6:
            for side in range(4):
                strength = grid.strengths[cell, side] + step * wave.influx[cell, side] / influx
                grid.strengths[cell, side] = min(max(strength, -1.0), 1.0)


@kernel()
def move(grid: Grid, cell: int, x: int, y: int) -> bool:
    """Move a cell to a place if that is on the grid and free."""
    free, y = len(grid.positions), y % (grid.board.shape[1] - 2 * REACH) if grid.cylinder else y
    inside = 0 <= x < grid.board.shape[0] - 2 * REACH and 0 <= y < grid.board.shape[1] - 2 * REACH
    if not inside or grid.board[x + REACH, y + REACH] != free:
        return False
    grid.board[grid.positions[cell, 0] + REACH, grid.positions[cell, 1] + REACH] = free
    grid.board[x + REACH, y + REACH] = cell
    grid.positions[cell, 0], grid.positions[cell, 1] = x, y
    return True


@kernel()
def _go(grid: Grid, shifts: np.ndarray | None, cell: int, x: float, y: float) -> None:
    """Move a cell by this much. Off the lattice it still takes up a place, and can enter only a free one."""
    if shifts is None:
        move(grid, cell, grid.positions[cell, 0] + int(x), grid.positions[cell, 1] + int(y))
        return
    x, y = x + shifts[cell, 0], y + shifts[cell, 1]
    across, down = math.floor(x + 0.5), math.floor(y + 0.5)
    if not (across or down) or move(grid, cell, grid.positions[cell, 0] + across, grid.positions[cell, 1] + down):
        shifts[cell, 0], shifts[cell, 1] = max(x - across, -0.5), max(y - down, -0.5)


def movers(grid: Grid, means: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The cells that want to move, the keenest first. `draws` is (cells, 3), uniform in [0, 1)."""
    cells = grid.processing
    desire = np.abs(means[cells, 4] - grid.expectations[cells])
    order = np.argsort(-desire, kind="stable")
    return cells.start + order[((desire >= MIN_DESIRE) | (draws[cells, 0] < WHIM_CHANCE))[order]]


def migrate(grid: Grid, means: np.ndarray, draws: np.ndarray, size: float = 1.0) -> None:
    """Algorithm 3: an over-activated cell steps away from a side that feeds it, an under-activated one towards it."""
    _step_each(grid, movers(grid, means, draws), means, draws, float(size))


@kernel()
def _step_each(grid: Grid, cells: np.ndarray, means: np.ndarray, draws: np.ndarray, size: float) -> None:
    for cell in cells:
        influx = abs(means[cell, 0]) + abs(means[cell, 1]) + abs(means[cell, 2]) + abs(means[cell, 3])
        if draws[cell, 1] < RANDOM_DIRECTION_CHANCE or influx == 0:
            side = int(4 * draws[cell, 2])
        else:
            side, left = 0, draws[cell, 2] * influx
            while side < 3 and left >= abs(means[cell, side]):
                left -= abs(means[cell, side])
                side += 1
        reach = -size if means[cell, 4] > grid.expectations[cell] else size
        _go(grid, grid.shifts, cell, reach * DIRECTIONS[side, 0], reach * DIRECTIONS[side, 1])


def migrate_to_least_variance(grid: Grid, means: np.ndarray, draws: np.ndarray, observations: np.ndarray) -> None:
    """Each mover goes to the free neighbouring place where its error varies least over `observations`."""
    for cell in movers(grid, means, draws):
        home = best = grid.positions[cell].copy()
        least = np.inf
        for place in home + DIRECTIONS:
            if move(grid, cell, *place):
                variance = _activations(grid, cell, observations).var()
                if variance < least:
                    best, least = place, variance
        move(grid, cell, *best)


@kernel(allocates=True)
def _activations(grid: Grid, cell: int, observations: np.ndarray) -> np.ndarray:
    wave, activations = new_wave(grid), np.empty(len(observations))
    wire(grid, wave)
    for row in range(len(observations)):
        sense(grid, observations[row], wave)
        propagate(grid, wave)
        activations[row] = wave.activation[cell]
    return activations


def punish(grid: Grid, epicentres: int, learning_rate: float, rng: np.random.Generator) -> tuple[Grid, Wave]:
    """Start a wave from random places instead of the inputs, and apply Algorithm 2. Returns that grid and wave."""
    inputs = len(grid.receptors)
    positions = np.concatenate([(rng.random((epicentres, 2)) * grid.size).astype(int), grid.positions[inputs:]])
    learned = [name for name in ("strengths", "expectations", "shifts", "tables") if getattr(grid, name) is not None]
    rows = [0] * epicentres + [*range(inputs, len(grid.positions))]
    arrays: dict[str, Any] = {name: getattr(grid, name)[rows] for name in learned}
    for name, values in arrays.items():
        values[:epicentres] = 1 if name == "strengths" else 0
    arrays |= {"gains": np.ones(len(positions)), "receptors": np.empty((epicentres, 0))}
    shocked = grid._replace(positions=positions, board=board_of(positions, grid.size), **arrays)
    wave = new_wave(shocked)
    wave.activation[:epicentres] = rng.uniform(-1, 1, epicentres)
    wire(shocked, wave)
    propagate(shocked, wave)
    adapt(shocked, wave, learning_rate, np.zeros((len(positions), 5)))
    for name in learned:
        getattr(grid, name)[inputs:] = arrays[name][epicentres:]
    return shocked, wave
