"""The fused driver's neurons, a range of vectors at a time."""

from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.published.cpu import block as b
from plasticnets.paula.published.cpu.block import Block, Span, moment
from plasticnets.paula.simd.lanes import ALL, Lanes, bits, filled, grouped


@kernel()
def begin_span(block: Block) -> None:
    since = grouped(block.cells[b.SINCE], ALL)
    block.fired[:] = 0
    for n in range(len(since)):
        block.fired[moment(n, 0)] = bits(since[n] == 0)


@kernel()
def is_modulated(span: Span, first: int, stop: int, block: Block) -> bool:
    """If not, every M stays at zero until a spike comes."""
    cells, found = grouped(block.cells, ALL), bits(abs(span.m_0) + abs(span.m_1) > 0)
    for n in range(uint64(first), uint64(stop)):
        found |= bits(abs(cells[b.M_0, n]) + abs(cells[b.M_1, n]) > 0)
    return found != 0


@kernel()
def fire(
    k: Constants, span: Span, tick: int, first: int, stop: int, modulated: bool, block: Block, lanes: Lanes
) -> bool:
    """Returns whether any of these neurons is outside its window."""
    any_late = uint64(0)
    cells, current = grouped(block.cells, ALL), grouped(block.line[b.head_at(block, span, tick)], ALL)
    fixed, bound = block.fixed, grouped(block.bound, ALL)
    following = tick + 1 if tick + 1 < span.ticks else b.RECORD - 1  # the last spikes belong to the next span
    for n in range(uint64(first), uint64(stop)):
        low, high = filled(fixed[b.WINDOW_MIN], n, lanes), filled(fixed[b.WINDOW_MAX], n, lanes)
        resting, refractory, shift = filled(fixed[b.R_BASE], n, lanes), filled(fixed[b.B_BASE], n, lanes), 0.0
        tau = k.tau
        if modulated:
            bound_0 = bound[0, n] + filled(fixed[b.RECEPTORS_0], n, lanes) * span.m_0
            bound_1 = bound[1, n] + filled(fixed[b.RECEPTORS_1], n, lanes) * span.m_1
            m_0, m_1 = eq.modulator_state(cells[b.M_0, n], cells[b.M_1, n], bound_0, bound_1, k)
            cells[b.M_0, n], cells[b.M_1, n], bound[0, n], bound[1, n] = m_0, m_1, 0, 0
            resting = eq.threshold(resting, m_0, m_1, k.r_0, k.r_1)
            refractory = eq.threshold(refractory, m_0, m_1, k.b_0, k.b_1)
            shift, tau = eq.shift(m_0, m_1, k.window_0, k.window_1), eq.time_constant(m_0, m_1, k)
        potential, since = cells[b.POTENTIAL, n], cells[b.SINCE, n]
        cells[b.RATE, n] = rate = eq.mean_rate(cells[b.RATE, n], since, k)
        window = eq.plasticity_window(rate, shift, low, high, k)
        potential, since = eq.regulated_soma(potential, since, current[n], resting, refractory, tau, k)
        late, spike, shortening = eq.is_late(since, window), eq.spike(since), eq.shortening(window, low, high)
        cells[b.POTENTIAL, n], cells[b.SINCE, n], current[n] = potential, since, 0
        cells[b.STEP, n] = k.eta * eq.rewarded(eq.direction(late, k), cells[b.M_0, n], cells[b.M_1, n], k)
        block.fired[moment(n, following)], block.late[moment(n, tick)] = bits(since == 0), bits(late)
        any_late |= bits(late)
        cells[b.SPIKE_SUM, n] += spike
        cells[b.POTENTIAL_SUM, n] += potential
        cells[b.SHORTENING_SUM, n] += shortening
        if span.watched:
            cells[b.SPIKE, n], cells[b.WINDOW, n], cells[b.SHORTENING, n] = spike, window, shortening
            cells[b.R, n], cells[b.B, n] = resting, refractory
    return any_late != 0
