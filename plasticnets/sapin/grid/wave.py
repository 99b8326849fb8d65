"""Algorithm 1: one wave of activation through the grid, and the action that it chooses."""

import math
from typing import Any, NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import REACH, Grid

OFFSETS = np.array([(x, y) for x in range(-2, 3) for y in range(-2, 3) if abs(x) + abs(y) <= REACH])
_FADING = np.array([1.0, 0.75, 0.25, 0.0])  # at each whole distance; between them it is interpolated
_DECAY = _FADING[np.abs(OFFSETS).sum(axis=1)]
_ANGLES = np.arctan2(OFFSETS[:, 1], OFFSETS[:, 0])
_FACING = np.column_stack([-np.sin(_ANGLES), np.cos(_ANGLES), np.sin(_ANGLES), -np.cos(_ANGLES)])
_FACING[np.abs(_FACING) < 1e-12] = 0
_SENDING = _DECAY[:, None] * np.maximum(0, _FACING)  # how much of each strength reaches each offset
_RECEIVING = np.maximum(0, -_FACING)  # the sides of the receiver that face the sender
_MOST_NEIGHBOURS = 48  # off the lattice: the 36 places that can be in reach, and a punishment's epicentres


class Wave(NamedTuple):
    """What passes through the cells. It is overwritten by each wave."""

    activation: np.ndarray  # (cells,): V
    influx: np.ndarray  # (cells, 4): v, once `book_influx` has run
    rounds: np.ndarray  # (cells,): the round in which each cell became active; 0 for inputs
    drive: np.ndarray  # (cells,): what each cell is sent in a round
    waiting: np.ndarray  # (cells,): the cells that are not yet active
    first_link: np.ndarray  # (cells + 1,): where each sender's links begin, once `wire` has run
    links: np.ndarray  # (links, 2): the receiver, and the row of OFFSETS at which it lies, if on the lattice
    weights: np.ndarray  # (links,)
    heard: np.ndarray  # what the readout weighs: 1, the scaled observation, and each cell's signal
    noise: np.ndarray  # (cells,): the first few are added to what the readout gives, to explore
    barred: np.ndarray  # (outputs,): those that a mask rules out


@kernel()
def _neighbours(shifts: np.ndarray | None) -> int:
    return len(OFFSETS) if shifts is None else _MOST_NEIGHBOURS


@kernel(allocates=True)
def new_wave(grid: Grid) -> Wave:
    cells = len(grid.positions)
    rounds, waiting = np.zeros(cells, np.int64), np.zeros(cells, np.uint64)
    first_link, links = np.zeros(cells + 1, np.uint64), np.empty((cells * _neighbours(grid.shifts), 2), np.uint64)
    activation, influx, drive, weights = np.zeros(cells), np.zeros((cells, 4)), np.zeros(cells), np.empty(len(links))
    heard, barred = np.ones(1 + grid.scaling.shape[1] + cells), np.zeros(grid.outputs, np.bool_)
    return Wave(activation, influx, rounds, drive, waiting, first_link, links, weights, heard, np.zeros(cells), barred)


@kernel(fastmath=True)
def tanh(x: float) -> float:
    """A Padé approximant at x/8, doubled three times. It is within 1e-12, and unlike the C library's it vectorises."""
    u = min(max(x, -20.0), 20.0) / 8
    square = u * u
    above, below = u * (945 + square * (105 + square)), 945 + square * (420 + 15 * square)
    for _ in range(3):
        above, below = 2 * above * below, above * above + below * below
    return min(max(above / below, -1.0), 1.0)


@kernel(fastmath=True)
def _signal(grid: Grid, cell: int, activation: float) -> float:
    return tanh(activation if grid.published else grid.gains[cell] * (activation - grid.expectations[cell]))


@kernel(fastmath=True)
def wire(grid: Grid, wave: Wave) -> None:
    """List who reaches whom, and how strongly. Waves use this list until the grid changes."""
    _wire(grid, grid.shifts, wave)


@kernel(fastmath=True)
def _wire(grid: Grid, shifts: np.ndarray | None, wave: Wave) -> None:
    if shifts is None:
        _wire_on_the_lattice(grid, wave)
    else:
        _wire_anywhere(grid, shifts, wave)


@kernel(fastmath=True)
def _bearing(grid: Grid, shifts: np.ndarray, sender: int, receiver: int) -> tuple[float, tuple[float, ...]]:
    """The Manhattan distance, and how much the receiver lies up, right, down and left of the sender."""
    x = grid.positions[receiver, 0] - grid.positions[sender, 0] + shifts[receiver, 0] - shifts[sender, 0]
    y = grid.positions[receiver, 1] - grid.positions[sender, 1] + shifts[receiver, 1] - shifts[sender, 1]
    if grid.cylinder:
        around = grid.board.shape[1] - 2 * REACH
        y -= around * math.floor(y / around + 0.5)
    length = math.sqrt(x * x + y * y)
    cosine, sine = (x / length, y / length) if length else (1.0, 0.0)
    return abs(x) + abs(y), (max(-sine, 0.0), max(cosine, 0.0), max(sine, 0.0), max(-cosine, 0.0))


@kernel(fastmath=True)
def _wire_anywhere(grid: Grid, shifts: np.ndarray, wave: Wave) -> None:
    count = 0
    for sender in range(len(shifts)):
        up, right, down, left = grid.strengths[sender]
        for receiver in range(len(grid.receptors), len(shifts)):
            distance, share = _bearing(grid, shifts, sender, receiver)
            if distance < REACH + 1 and receiver != sender:
                whole = int(distance)
                decay = _FADING[whole] + (distance - whole) * (_FADING[whole + 1] - _FADING[whole])
                wave.links[count, 0] = receiver
                wave.weights[count] = decay * (up * share[0] + right * share[1] + down * share[2] + left * share[3])
                count += 1
        wave.first_link[sender + 1] = count


@kernel(fastmath=True)
def _wire_on_the_lattice(grid: Grid, wave: Wave) -> None:
    inputs, cells, count = len(grid.receptors), len(grid.positions), np.uint64(0)
    for sender in range(cells):
        x, y = grid.positions[sender, 0] + REACH, grid.positions[sender, 1] + REACH
        up, right, down, left = grid.strengths[sender]
        for offset in range(len(OFFSETS)):
            receiver = grid.board[np.uint64(x + OFFSETS[offset, 0]), np.uint64(y + OFFSETS[offset, 1])]
            share = _SENDING[offset]
            wave.links[count, 0], wave.links[count, 1] = receiver, offset
            wave.weights[count] = up * share[0] + right * share[1] + down * share[2] + left * share[3]
            count += np.uint64((receiver >= inputs) & (receiver < cells) & (receiver != sender))
        wave.first_link[sender + 1] = count


@kernel(fastmath=True)
def propagate(grid: Grid, wave: Wave) -> None:
    """Spread the activation of the input cells. The waiting cell with the largest |V| becomes active next."""
    inputs, cells = len(grid.receptors), len(grid.positions)
    activation, drive, waiting = wave.activation, wave.drive, wave.waiting
    for cell in range(inputs, cells):
        activation[cell] = drive[cell] = 0.0
        waiting[cell - inputs] = cell
    kept, signals = 1.0 if grid.repeat else 0.0, wave.heard[1 + grid.scaling.shape[1] :]
    for cell in range(inputs):
        signals[cell] = _signal(grid, cell, activation[cell])
    listeners = 0 if grid.published else grid.outputs  # outputs that have a readout, and send nothing
    for turn in range(cells - listeners):
        sender = turn
        if turn >= inputs:
            winner, largest = 0, -1.0
            for place in range(cells - listeners - turn):
                cell = waiting[place]
                activation[cell] += drive[cell]
                drive[cell] *= kept
                if abs(activation[cell]) > largest:
                    winner, largest = place, abs(activation[cell])
            sender = int(np.int64(waiting[winner]))
            for place in range(winner, cells - listeners - turn - 1):
                waiting[place] = waiting[place + 1]
            signals[sender] = _signal(grid, sender, activation[sender])
        wave.rounds[sender], signal = max(0, turn - inputs + 1), signals[sender]
        for link in range(wave.first_link[sender], wave.first_link[sender + 1]):
            drive[wave.links[link, 0]] += signal * wave.weights[link]
    for cell in range(cells - listeners, cells):
        wave.rounds[cell] = cells


@kernel(fastmath=True)
def _receiving(grid: Grid, shifts: np.ndarray | None, sender: int, receiver: int, offset: int) -> Any:
    """How much each side of the receiver faces the sender."""
    if shifts is None:
        return _RECEIVING[offset, 0], _RECEIVING[offset, 1], _RECEIVING[offset, 2], _RECEIVING[offset, 3]
    up, right, down, left = _bearing(grid, shifts, sender, receiver)[1]
    return down, left, up, right


@kernel(fastmath=True)
def book_influx(grid: Grid, wave: Wave) -> None:
    """Split what each cell received in the last wave by the side from which it came."""
    cells = len(grid.positions)
    wave.influx[:] = 0.0
    for sender in range(cells):
        signal = _signal(grid, sender, wave.activation[sender])
        for link in range(wave.first_link[sender], wave.first_link[sender + 1]):
            receiver, offset = wave.links[link, 0], wave.links[link, 1]
            times = min(max(wave.rounds[receiver] - wave.rounds[sender], 0), cells if grid.repeat else 1)
            facing = _receiving(grid, grid.shifts, sender, receiver, offset)
            for side in range(4):
                wave.influx[receiver, side] += times * signal * wave.weights[link] * facing[side]


@kernel(fastmath=True)
def sense(grid: Grid, observation: np.ndarray, wave: Wave) -> None:
    scaled, limit = wave.heard[1:], 1.0 if grid.published else 1e100
    for index in range(len(observation)):
        scaled[index] = min(max((observation[index] - grid.scaling[0, index]) / grid.scaling[1, index], -limit), limit)
    for cell in range(len(grid.receptors)):
        received, gate = 0.0, grid.gates[cell, len(observation)]
        for index in range(len(observation)):
            received += grid.receptors[cell, index] * scaled[index]
            gate += grid.gates[cell, index] * scaled[index]
        wave.activation[cell] = received + (gate - 1) * (received - grid.expectations[cell])


@kernel(fastmath=True)
def choose(grid: Grid, observation: np.ndarray, wave: Wave, action: np.ndarray) -> int:
    """Run one wave and fill `action`: one-hot runs if it is as long as the outputs, else one value in [-1, 1] a pair.

    In each run the allowed output with the highest activation wins, the later one on a tie. Returns the last winner.
    """
    first = len(grid.positions) - grid.outputs
    sense(grid, observation, wave)
    propagate(grid, wave)
    for index in range(len(grid.readout)):
        total = wave.noise[index]
        for source in range(grid.readout.shape[1]):
            total += grid.readout[index, source] * wave.heard[source]
        wave.activation[first + index * (grid.outputs // len(action))] = total
    if len(action) < grid.outputs:
        for index in range(len(action)):
            action[index] = tanh(wave.activation[first + 2 * index] - wave.activation[first + 2 * index + 1])
        return 0
    choice = 0
    for output in range(grid.outputs):
        action[output], higher = 0.0, wave.activation[first + output] >= wave.activation[first + choice]
        if higher if wave.barred[output] == wave.barred[choice] else wave.barred[choice]:
            choice = output
        if grid.splits >> output & 1:
            action[choice], choice = 1.0, output + 1
    action[choice] = 1.0
    return choice


@kernel()
def decide(grid: Grid, observation: np.ndarray, wave: Wave, action: np.ndarray) -> int:
    """`choose`, for a grid that may have changed."""
    wire(grid, wave)
    return choose(grid, observation, wave, action)


@kernel(allocates=True)
def decide_all(grid: Grid, observations: np.ndarray, actions: np.ndarray, barred: np.ndarray | None) -> np.ndarray:
    wave, choices = new_wave(grid), np.empty(len(observations), np.int64)
    wire(grid, wave)
    for row in range(len(observations)):
        if barred is not None:
            for output in range(grid.outputs):
                wave.barred[output] = barred[row, output]
        choices[row] = choose(grid, observations[row], wave, actions[row])
    return choices


@kernel(allocates=True)
def heard_on(grid: Grid, observations: np.ndarray) -> np.ndarray:
    """What the readout weighs, for each observation."""
    wave, heard = new_wave(grid), np.empty((len(observations), grid.readout.shape[1]))
    wire(grid, wave)
    for row in range(len(observations)):
        sense(grid, observations[row], wave)
        propagate(grid, wave)
        for source in range(heard.shape[1]):
            heard[row, source] = wave.heard[source]
    return heard
