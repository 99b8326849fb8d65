"""The torch tick: the definition of the network for series, on any device.

A branch mixes the channels, smooths the mix, and keeps it or its change in a delay line. The taps on that line are the
patch that its groups of rival neurons see.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from plasticnets.paula import equations as eq
from plasticnets.paula.competitive.layer import contrast_gain, inhibited, standardised
from plasticnets.paula.equations import Constants, Values, equation, real
from plasticnets.paula.simd.lanes import WIDTH

TAPS, PAIRS, GROUPS = 9, 4, WIDTH
RIVALS = 2 * PAIRS  # in a group: each filter drives an on neuron, and an off neuron with the opposite sign
NEURONS = RIVALS * GROUPS  # on a branch
TAU = 2.0  # of the somas, which did best in cross-validation
_BEND = 0.6  # a feature with a low gain stays near here, where the sigmoid bends most and so multiplies its taps


class Branches(NamedTuple):
    scaling: Any  # (2, channels): centre and scale of the input
    mixing: Any  # (branches, lines, channels); tap i reads line i mod lines
    time_constants: Any  # (branches,)
    delays: Any  # (branches, taps), rising
    filters: Any  # (branches, pairs, taps, groups)
    thresholds: Any  # (branches, rivals, groups)
    grading: Any  # (3, neurons of a branch): the two rates and the gain of `graded`
    inhibition: float


class LineState(NamedTuple):
    potential: Any  # (batch, neurons)
    slow: Any  # (batch, 2, neurons): the smoothed current, and the feature
    smoothed: Any  # (batch, branches, lines): NaN before the first tick
    modulators: Any  # (batch, 2)
    lines: Any  # (batch, lines, the longest delay of each branch + 1, summed): oldest first within a branch


@equation
def follows_change(branch: Values) -> Values:
    return branch % 2 == 1


@equation
def follows_shape(branch: Values) -> Values:
    """Whether its patches are normalised for level and contrast, as an image's are."""
    return branch % 4 >= 2


@equation
def smooth(smoothed: Values, mix: Values, rate: Values) -> Values:
    return smoothed + (mix - smoothed) * rate


@equation
def fire(potential: Values, charge: Values, r: Values) -> tuple[Values, Values]:
    """The published soma without its cooldown and its bounds, which would take most of the time.

    `charge` is I/τ. With the potential and r both multiplied by τ, it is I itself, which saves a multiplication.
    """
    potential = potential * real(1 - 1 / TAU) + charge
    return eq.where(potential >= r, 0.0, potential), eq.where(potential >= r, 1.0, 0.0)


@equation
def graded(drive: Values, feature: Values, current: Values, r: Values, grading: Any) -> tuple[Values, Values]:
    """A forecast needs finer steps than spikes have. So a feature is the current, smoothed, squashed and smoothed."""
    drive = smooth(drive, current, grading[0])
    excess = smooth(real(_BEND), drive - r, grading[2])
    return drive, smooth(feature, excess / eq.sqrt(excess * excess + real(1)), grading[1])


def tick(
    k: Constants, branches: Branches, state: LineState, x: Tensor, modulators: Tensor
) -> tuple[LineState, tuple[Tensor, ...]]:
    """Also returns the spikes, the potentials, the thresholds and the features."""
    index = torch.arange(len(branches.delays), device=x.device)[:, None]
    mix = (standardised(x, *branches.scaling)[:, None, None] * branches.mixing).sum(3)
    before = state.smoothed.where(~state.smoothed.isnan(), mix)
    smoothed = smooth(before, mix, 1 / branches.time_constants[:, None])
    ends = (branches.delays[:, -1] + 1).cumsum(0) - 1
    lines = state.lines.roll(-1, 2).index_copy(2, ends, (smoothed - before * follows_change(index)).mT)
    patches = lines[:, torch.arange(TAPS, device=x.device) % lines.shape[1], ends[:, None] - branches.delays]
    gains = contrast_gain(patches.mean(2, keepdim=True), patches.square().mean(2, keepdim=True), True)
    patches = patches * gains.where(follows_shape(index), 1)
    currents = (patches[:, :, None, :, None] * branches.filters).sum(3)
    currents = torch.cat([currents, -currents], 2)
    m_0, m_1 = eq.modulator_state(*state.modulators.split(1, 1), *modulators.split(1, 1), k)
    r = eq.threshold(branches.thresholds.flatten(), m_0, m_1, k.r_0, k.r_1)
    potential, spikes = fire(state.potential, inhibited(currents, branches.inhibition, 2).flatten(1) / TAU, r)
    slow = graded(*state.slow.unbind(1), currents.flatten(1), r, branches.grading.repeat(1, len(index)))
    state = LineState(potential, torch.stack(slow, 1), smoothed, torch.cat([m_0, m_1], 1), lines)
    return state, (spikes, potential, r, slow[1])
