"""The fused driver's delays, where they adapt: one sample and one tick at a time, on that sample's own links."""

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.published.cpu.block import SINCE, Block, lanes_of
from plasticnets.paula.published.cpu.recurrent_synapses import listeners
from plasticnets.paula.published.wiring import Circuit
from plasticnets.paula.simd.lanes import ONE


@kernel(inline=False)
def rewire(circuit: Circuit, timing: np.ndarray) -> None:
    """Give the links the delays of `timing`, which is as in `TimedState`."""
    for link in circuit.links:
        delay = int(
            eq.clip(eq.whole(timing[0, link.synapse]), 0, len(circuit.transmissions) - 1)
        )  # a state may be edited
        link.slot, link.transmission = delay * circuit.stages[-1, 0] + link.owner, circuit.transmissions[delay]


@kernel(inline=False)
def adapt(circuit: Circuit, k: Constants, inputs: np.ndarray, block: Block, timing: np.ndarray) -> None:
    """After a tick with these `inputs`."""
    for link in circuit.links[: circuit.stages[-1, 1]]:
        _adapt(circuit, k, link, inputs[link.source] * k.input_gain > 0, block, timing)
    for sender in range(len(circuit.r_base)):
        fired, (first, end) = lanes_of(block.fired, sender, 0, ONE) != 0, listeners(circuit, sender)
        for link in circuit.links[first:end]:
            _adapt(circuit, k, link, fired and block.terminals[0, link.source] > 0, block, timing)


@kernel()
def _adapt(circuit: Circuit, k: Constants, link: np.record, active: bool, block: Block, timing: np.ndarray) -> None:
    at, since, longest = link.synapse, block.cells[SINCE, link.owner], eq.real(len(circuit.transmissions) - 1)
    timing[0, at], timing[1, at] = eq.retimed(timing[0, at], timing[1, at], active, since, longest, k)
