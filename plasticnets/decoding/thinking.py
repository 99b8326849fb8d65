"""Thinking mode: a sample runs on only while the decoder is unsure. Labels play no part."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from plasticnets import checks
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.decoding.modes import evaluating
from plasticnets.paula.module import PAULA
from plasticnets.tensors import as_tensor

CHECK_EVERY = 10  # ticks
_CHUNK = 256


class Thought(NamedTuple):
    logits: Tensor  # (batch, classes), when each sample stopped
    ticks: Tensor  # (batch,)
    stability: Tensor  # (batch,): the share of its ticks at which the prediction did not change

    def report(self, labels: Tensor) -> dict[str, float]:
        ranked = self.logits.topk(min(3, self.logits.shape[1])).indices == labels[:, None]
        values = {"top-1": ranked[:, 0], "top-3": ranked.any(1), "ticks": self.ticks, "stability": self.stability}
        return {name: value.cpu().double().mean().item() for name, value in values.items()}


def think(
    extractor: PAULA, decoder: SpikingDecoder, x: Tensor, max_factor: float = 7, confidence: float | None = 0.55
) -> Thought:
    """Show each sample for the extractor's usual time, then on, up to `max_factor` times that, while the
    likeliest class has a probability below `confidence`. With None, every sample runs to the end.
    """
    limit = round(checks.number("max_factor", max_factor, 1, 1000) * extractor.settings.ticks)
    sure_at = 2.0 if confidence is None else checks.number("confidence", confidence, 0, 1)
    x = as_tensor("input", x)
    x = x[:, 0] if x.shape[1:] == (1, *extractor.input_shape) else x
    if x.shape[1:] != extractor.input_shape:
        raise ValueError(f"input must have shape (batch, *{extractor.input_shape}), not {tuple(x.shape)}")
    with evaluating(decoder):
        thoughts = [_think(extractor, decoder, part, limit, sure_at) for part in x.split(_CHUNK)]
    return Thought(*map(torch.cat, zip(*thoughts, strict=True)))


def _think(extractor: PAULA, decoder: SpikingDecoder, x: Tensor, limit: int, sure_at: float) -> Thought:
    logits = torch.zeros(len(x), decoder.num_classes, device=x.device)
    ticks, changes = torch.zeros(2, len(x), dtype=torch.int64, device=x.device)
    unsure, elapsed = torch.arange(len(x), device=x.device), 0
    states: list[Any] = [None, None]
    while len(unsure) and elapsed < limit:
        span = min(CHECK_EVERY, limit - elapsed) if elapsed else extractor.settings.ticks
        trace = extractor.run(x[unsure], span, state=states[0], record="features")
        beliefs, decoder_state = decoder.beliefs(trace.features, states[1])
        guesses = torch.cat([logits[unsure, None] if elapsed else beliefs[:, :1], beliefs], 1).argmax(2)
        elapsed += span
        logits[unsure], ticks[unsure] = beliefs[:, -1].float(), elapsed
        changes[unsure] += (guesses.diff() != 0).sum(1)
        going_on = (beliefs[:, -1].softmax(1).amax(1) < sure_at).nonzero()[:, 0]
        if x.is_cuda and len(going_on):  # each batch size needs a CUDA graph, so repeats fill up to a power of two
            going_on = going_on.repeat(2)[: 1 << (len(going_on) - 1).bit_length()]
        unsure = unsure[going_on]
        states = [type(state)(*[part[going_on] for part in state]) for state in (trace.state, decoder_state)]
    return Thought(logits, ticks, 1 - changes / ticks)
