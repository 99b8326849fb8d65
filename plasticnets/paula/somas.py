"""The fused driver's neurons: one tick of the vectors `first` to `stop`."""

from typing import Any

from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import block as b
from plasticnets.paula import equations as eq
from plasticnets.paula.block import Block, moment
from plasticnets.paula.equations import Constants
from plasticnets.paula.lanes import ALL, Lanes, bits, filled, grouped


@kernel()
def modulate(
    k: Constants, given_0: Any, given_1: Any, block: Block, row: int, first: int, stop: int, lanes: Lanes
) -> bool:
    """Returns whether the next tick can differ from this one without a spike: not where all M and m are zero."""
    cells, fixed, moving = grouped(block.cells, ALL), block.fixed, bits(abs(given_0) + abs(given_1) > 0)
    bound = grouped(block.bound[row], ALL)
    for n in range(uint64(first), uint64(stop)):
        bound_0 = bound[0, n] + filled(fixed[b.RECEPTORS_0], n, lanes) * given_0
        bound_1 = bound[1, n] + filled(fixed[b.RECEPTORS_1], n, lanes) * given_1
        m_0, m_1 = eq.modulator_state(cells[b.M_0, n], cells[b.M_1, n], bound_0, bound_1, k)
        moving |= bits(abs(m_0) + abs(m_1) > 0)
        cells[b.M_0, n], cells[b.M_1, n], bound[0, n], bound[1, n] = m_0, m_1, 0, 0
        cells[b.R, n] = eq.threshold(filled(fixed[b.R_BASE], n, lanes), m_0, m_1, k.r_0, k.r_1)
        cells[b.B, n] = eq.threshold(filled(fixed[b.B_BASE], n, lanes), m_0, m_1, k.b_0, k.b_1)
        cells[b.WINDOW_SHIFT, n] = eq.shift(m_0, m_1, k.window_0, k.window_1)
    return moving != 0


@kernel()
def fire(k: Constants, block: Block, first: int, stop: int, tick: int, head: int, watched: bool, lanes: Lanes) -> None:
    cells, current = grouped(block.cells, ALL), grouped(block.line[head], ALL)
    for n in range(uint64(first), uint64(stop)):
        low, high = filled(block.fixed[b.WINDOW_MIN], n, lanes), filled(block.fixed[b.WINDOW_MAX], n, lanes)
        potential, since = cells[b.POTENTIAL, n], cells[b.SINCE, n]
        cells[b.RATE, n] = rate = eq.mean_rate(cells[b.RATE, n], since, k)
        window = eq.plasticity_window(rate, cells[b.WINDOW_SHIFT, n], low, high, k)
        potential, since = eq.soma(potential, since, current[n], cells[b.R, n], cells[b.B, n], k)
        late, spike, shortening = eq.is_late(since, window), eq.spike(since), eq.shortening(window, low, high)
        cells[b.POTENTIAL, n], cells[b.SINCE, n], current[n] = potential, since, 0
        cells[b.STEP, n] = k.eta * eq.direction(late, k)
        block.fired[moment(n, tick + 1)], block.late[moment(n, tick)] = bits(since == 0), bits(late)
        cells[b.SPIKE_SUM, n] += spike
        cells[b.POTENTIAL_SUM, n] += potential
        cells[b.SHORTENING_SUM, n] += shortening
        if watched:
            cells[b.SPIKE, n], cells[b.WINDOW, n], cells[b.SHORTENING, n] = spike, window, shortening
