"""The fused driver's order of work: each stage of neurons runs through a span of ticks before the next one does."""

from typing import Any

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula.equations import Constants
from plasticnets.paula.published.cpu import input_synapses, recurrent_synapses, somas
from plasticnets.paula.published.cpu.block import Block, Span
from plasticnets.paula.published.cpu.input_synapses import Packed
from plasticnets.paula.published.cpu.recurrent_synapses import Spikes
from plasticnets.paula.published.wiring import Circuit
from plasticnets.paula.simd.lanes import WIDTH, Lanes


@kernel(inline=False)
def advance(
    circuit: Circuit, k: Constants, span: Span, block: Block, packed: Packed, spikes: Spikes, lanes: Lanes
) -> None:
    """First the neurons that listen to inputs alone, then the rest. With one lane, all neurons are one stage."""
    somas.begin_span(block)
    ahead, inputs_ahead = (circuit.stages[1, 0], packed.first_of_stage[1]) if len(lanes) > 1 else (0, 0)
    zero, vectors = np.int64(0), block.line.shape[1] // WIDTH  # a literal would have the callees compiled twice
    stages: Any = (zero, ahead, zero, inputs_ahead), (ahead, vectors, inputs_ahead, packed.first_of_stage[2])
    for listens in range(0 if ahead else 1, 2 if ahead < vectors else 1):
        first, stop, begin, end = stages[listens]
        modulated = somas.is_modulated(span, first, stop, block)
        for tick in range(span.ticks + (not span.pauses)):  # one more, in which the inputs' synapses only adapt
            end = input_synapses.in_time(packed, begin, end, span.horizon - tick, block, lanes)
            input_synapses.adapt_and_send(k, span, tick, packed, begin, end, block, lanes)
            if tick < span.ticks:
                senders = recurrent_synapses.list_senders(circuit, k, tick, block, spikes, lanes) if listens else 0
                recurrent_synapses.send(circuit, spikes, senders, span, tick, block, lanes)
                modulated |= senders > 0
                if somas.fire(k, span, tick, first, stop, modulated, block, lanes):
                    recurrent_synapses.note_timing(circuit, spikes, senders, tick, block, lanes)
