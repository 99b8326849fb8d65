"""A network of cells on a grid, and how one is laid out and grown."""

from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks
from plasticnets.sapin.settings import MAX_CELLS, MAX_SIDE, GridSettings

REACH = 2  # a signal travels this far, in Manhattan distance


class Grid(NamedTuple):
    """Cells are ordered inputs, processing cells, outputs."""

    positions: np.ndarray  # (cells, 2): x to the right, y down
    strengths: np.ndarray  # (cells, 4): up, right, down, left
    expectations: np.ndarray  # (cells,)
    gains: np.ndarray  # (cells,)
    receptors: np.ndarray  # (inputs, observation size): how each input cell reads the scaled observation
    gates: np.ndarray  # (inputs, observation size + 1): this affine function of it multiplies the cell's error
    scaling: np.ndarray  # (2, observation size): its centre and its scale
    readout: np.ndarray  # (action size, 1 + observation size + senders): synapses of the outputs; empty if `published`
    board: np.ndarray  # the cell at each place, padded by REACH; a free place holds the number of cells
    outputs: int
    repeat: bool  # an active cell sends in every round, not just once
    published: bool  # inputs are clipped, outputs join the wave, and a cell sends V rather than its prediction error
    splits: int = 0  # bit i is set if outputs i and i + 1 belong to different choices of one action
    # The paper's proposals. Kernels are compiled apart for None, so they cost nothing when they are off.
    cylinder: bool = False  # the top edge joins the bottom one; it needs `shifts`
    shifts: np.ndarray | None = None  # (cells, 2): how far each cell is from the middle of its place, up to a half
    tables: np.ndarray | None = None  # (cells, bins): an expectation for each bin of tanh V, in place of the one

    def copy(self) -> Grid:
        return Grid(*[field.copy() if isinstance(field, np.ndarray) else field for field in self])  # type: ignore[arg-type]

    @property
    def processing(self) -> slice:
        return slice(len(self.receptors), len(self.positions) - self.outputs)

    @property
    def places(self) -> np.ndarray:
        """Where the cells are, exactly."""
        return self.positions if self.shifts is None else self.positions + self.shifts

    @property
    def size(self) -> tuple[int, int]:
        return self.board.shape[0] - 2 * REACH, self.board.shape[1] - 2 * REACH


class Layout(NamedTuple):
    """What stays fixed while an agent's grids come and go."""

    size: tuple[int, int]
    input_positions: np.ndarray
    output_positions: np.ndarray
    free_places: np.ndarray
    cells: int
    cylinder: bool


def lay_out(settings: GridSettings, inputs: int, outputs: int, size: tuple[int, int], fill: float) -> Layout:
    """Place the inputs from the left edge on and the outputs on the right one, unless the settings say otherwise."""
    width, height = settings.grid_size or size

    def edge(name: str, count: int, x: int) -> np.ndarray:
        given = getattr(settings, name)
        if given is not None:
            return checks.array(name, given, (count, 2), np.int64, 0, (width - 1, height - 1))
        if height < count <= height * (width - 1) and not x:
            return np.column_stack(np.divmod(np.arange(count), height))
        if count > height:
            raise ValueError(f"grid_size has {height} rows, too few for {count} {name}")
        return np.column_stack([np.full(count, x), (2 * np.arange(count) + 1) * height // (2 * count)])

    fixed = np.concatenate([edge("input_positions", inputs, 0), edge("output_positions", outputs, width - 1)])
    taken = np.zeros((width, height), bool)
    taken[fixed[:, 0], fixed[:, 1]] = True
    if taken.sum() < len(fixed):
        raise ValueError("input_positions and output_positions must all be different places")
    free = np.argwhere(~taken)
    cells = min(round(fill * len(free)), MAX_CELLS) if settings.cells is None else settings.cells
    if cells > len(free):
        raise ValueError(f"cells is {cells}, but the {width}x{height} grid has {len(free)} free places")
    return Layout((width, height), fixed[:inputs], fixed[inputs:], free, cells, settings.cylinder)


def board_of(positions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Where two share a place, as an epicentre and a cell may, the later one is entered."""
    board = np.full((size[0] + 2 * REACH, size[1] + 2 * REACH), len(positions))
    board[positions[:, 0] + REACH, positions[:, 1] + REACH] = np.arange(len(positions))
    return board


def grow(layout: Layout, wave: str, scaling: np.ndarray, rng: np.random.Generator) -> Grid:
    """A random network as the paper draws it."""
    inputs, outputs = len(layout.input_positions), len(layout.output_positions)
    places = layout.free_places[rng.permutation(len(layout.free_places))[: layout.cells]]
    positions = np.concatenate([layout.input_positions, places, layout.output_positions])
    strengths, expectations = np.ones((len(positions), 4)), np.zeros(len(positions))
    strengths[inputs:-outputs] = rng.uniform(-1, 1, (layout.cells, 4))
    strengths[-outputs:] = 0.25
    expectations[inputs:-outputs] = rng.uniform(-1, 1, layout.cells)
    gains, receptors = np.ones(len(positions)), np.eye(inputs, scaling.shape[1])
    board = board_of(positions, layout.size)
    gates = np.column_stack([np.zeros_like(receptors), np.ones(inputs)])
    fields = positions, strengths, expectations, gains, receptors, gates, scaling, np.zeros((0, 0)), board, outputs
    shifts = np.zeros(positions.shape) if layout.cylinder else None
    return Grid(*fields, repeat=wave == "repeat", published=True, cylinder=layout.cylinder, shifts=shifts)


def grid_state(grid: Grid) -> dict[str, Any]:
    learned = "positions", "strengths", "expectations", "gains", "receptors", "gates", "scaling", "shifts", "tables"
    state = {name: getattr(grid, name) for name in learned if getattr(grid, name) is not None}
    return state if grid.published else state | {"readout": grid.readout, "size": grid.size}


def restore_grid(state: dict[str, Any], like: Grid) -> Grid:
    """A default grid has a layout of its own, since it may come from an earlier release."""
    size, cells, (inputs, values) = like.size, len(like.positions), like.receptors.shape
    shapes: dict[str, tuple[int, ...]] = {}
    if not like.published:
        size = tuple(checks.array("size", state["size"], (2,), np.int64, 2, MAX_SIDE).tolist())
        cells = len(state["positions"])
        inputs = checks.integer("the number of inputs", len(state["receptors"]), 0, cells - like.outputs)
        shapes["readout"] = len(like.readout), 1 + values + cells - like.outputs
    shapes |= {"strengths": (cells, 4), "expectations": (cells,), "gains": (cells,), "scaling": (2, values)}
    shapes |= {"receptors": (inputs, values), "gates": (inputs, values + 1)}
    arrays: dict[str, Any] = {name: checks.array(name, state[name], shape) for name, shape in shapes.items()}
    if like.shifts is not None:
        arrays["shifts"] = checks.array("shifts", state["shifts"], (cells, 2), low=-0.5, high=0.5)
    if like.tables is not None:
        arrays["tables"] = checks.array("tables", state["tables"], like.tables.shape)
    positions = checks.array("positions", state["positions"], (cells, 2), np.int64, 0, np.subtract(size, 1))
    if len(np.unique(positions, axis=0)) < len(positions) or (arrays["scaling"][1] <= 0).any():
        raise ValueError("two cells share a place, or the observation scale is not positive")
    return like._replace(positions=positions, board=board_of(positions, size), **arrays)
