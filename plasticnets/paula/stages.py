"""The fused driver's order of work: each stage of neurons runs through a span of ticks before the next one does."""

from typing import Any

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.paula import external, internal, layered, somas
from plasticnets.paula.block import Block, Span, head_at
from plasticnets.paula.equations import Constants
from plasticnets.paula.external import Packed
from plasticnets.paula.indices import Circuit, FanIn
from plasticnets.paula.internal import Spikes
from plasticnets.paula.lanes import WIDTH, Lanes


@kernel(inline=False)
def advance(
    circuit: Circuit, fan_in: FanIn | None, k: Constants, span: Span, block: Block, packed: Packed, spikes: Spikes,
    lanes: Lanes,
) -> None:  # fmt: skip
    """First the neurons that listen to inputs alone, then a layer at a time while they are busy, then all the rest.

    With one lane, all neurons are one stage.
    """
    somas.begin_span(block)
    ahead, inputs_ahead = (circuit.stages[1, 0], packed.first_of_stage[1]) if len(lanes) > 1 else (0, 0)
    vectors = block.line.shape[1] // WIDTH
    first: Any = np.int64(0)  # a literal would have the callees compiled twice
    stop = sent = first  # the neurons before `sent` have sent their spikes as a layer
    while stop < vectors:
        first, listens = stop, stop >= ahead
        begin, end = (inputs_ahead, packed.first_of_stage[2]) if listens else (0, inputs_ahead)
        stop = vectors if listens else ahead
        if fan_in is not None and listens and len(block.bound) > 1 and layered.is_busy(sent, first, block):
            layered.prepare(circuit, k, sent, first, block, spikes)
            sent, stop, modulated, listens = first, fan_in.layer_ends[first], True, False
            layered.receive(circuit, fan_in, first, stop, head_at(block, span, 0), block)
        else:
            modulated = somas.is_modulated(span, first, stop, block)
        for tick in range(span.ticks + (not span.pauses)):  # one more, in which the inputs' synapses only adapt
            end = external.in_time(packed, begin, end, span.horizon - tick, block, lanes)
            external.adapt_and_send(k, span, tick, packed, begin, end, block, lanes)
            if tick < span.ticks:
                senders = internal.list_senders(circuit, k, sent, tick, block, spikes, lanes) if listens else 0
                internal.send(circuit, spikes, senders, span, tick, block, lanes)
                modulated |= senders > 0
                somas.fire(k, span, tick, first, stop, modulated, block, lanes)
                internal.note_timing(circuit, spikes, senders, tick, block, lanes)
    if fan_in is not None and sent and span.horizon > span.ticks:
        layered.note_timing(circuit, sent, block, spikes)
