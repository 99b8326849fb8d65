"""The spiking decoder: leaky integrate-and-fire layers from snnTorch, trained by surrogate gradients."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import snntorch
import torch
from torch import Tensor, nn

from plasticnets import checkpoint, checks
from plasticnets.decoding import damping
from plasticnets.decoding.leaky import Spike, fire, is_stock
from plasticnets.decoding.onednn import linear
from plasticnets.tensors import arrays_of, as_float, as_tensor, check_values, load_arrays

MAX_WEIGHTS = 2**30
_CALIBRATION_SAMPLES = 2048
_ROWS_A_SPAN = 768  # samples times ticks: enough for quick products, and few enough to stay in cache
_INPUT_NORM = 3.5  # with more, the neurons soon fire always or never
_WIDE = 4096  # more features move a current so fast that the norm must fall; chosen on held-out images


def input_norm(width: int) -> float:
    return _INPUT_NORM * min(1, _WIDE / width)


class DecoderState(NamedTuple):
    membranes: Tensor  # (batch, hidden units)
    evidence: Tensor  # (batch, classes): the readout summed over the ticks so far
    ticks: Tensor  # (batch,)


class SpikingDecoder(nn.Module):
    """Logits from features (batch, in_features), shown for `ticks` ticks, or a sequence (batch, ticks, in_features).

    It centres and scales its input as it found it in its first training samples, and damps the leading directions of a
    wide one. The published decoder is `hidden=(512, 512, 512), dropout=0`.
    """

    _version = 2
    moments: Tensor
    samples_seen: Tensor
    scaling: Tensor
    leading: Tensor

    def __init__(
        self,
        in_features: int,
        num_classes: int = 10,
        *,
        hidden: tuple[int, ...] = (512,),
        ticks: int = 6,
        beta: float = 0.9,
        dropout: float = 0.3,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.in_features = checks.integer("in_features", in_features, 1)
        self.num_classes = checks.integer("num_classes", num_classes, 1)
        self.hidden = tuple(checks.array("hidden", hidden, (None,), np.int64, 1).tolist())
        checks.integer("the number of hidden layers", len(self.hidden), 1, 100)
        self.ticks = checks.integer("ticks", ticks, 1, 10_000)
        self.dropout = checks.number("dropout", dropout, 0, 0.99)
        shapes = list(itertools.pairwise((self.in_features, *self.hidden, self.num_classes)))
        checks.integer("the number of weights", sum(a * b for a, b in shapes), 1, MAX_WEIGHTS)
        with torch.random.fork_rng([], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(checks.integer("seed", seed))
            self.layers = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.neuron = snntorch.Leaky(checks.number("beta", beta, 0, 1), spike_grad=Spike.apply)
        # snnTorch lists every neuron globally, which leaks it and lets `utils.reset` of another network reach it.
        snntorch.SpikingNeuron.instances.remove(self.neuron)
        self.register_buffer("moments", torch.zeros(2, self.in_features))
        self.register_buffer("samples_seen", torch.zeros(()))  # a float, which weight averaging does not truncate
        self.register_buffer("scaling", torch.stack([torch.zeros(self.in_features), torch.ones(self.in_features)]))
        self.register_buffer("leading", damping.unknown(self.in_features))
        self._calibrated = False  # spares a look at `samples_seen`, which would wait for a GPU

    @property
    def beta(self) -> float:
        return round(self.neuron.beta.mean().item(), 7)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, metadata: Any, *rest: Any) -> None:
        self._calibrated = False
        width = state_dict.get(prefix + "moments", self.moments).shape[-1]
        if metadata.get("version", 1) < 2 and width != self.in_features:
            # Format 1 had a single layer for any image. A PAULA takes that up again, and its decoder has to follow.
            first: Any = self.layers[0]
            self.in_features = first.in_features = width
            for held in (first.weight, self.moments, self.scaling):
                held.data = held.new_zeros(len(held), width)
            self.leading = damping.unknown(width).to(self.leading)
        if prefix + "moments" in state_dict:
            state_dict.setdefault(prefix + "leading", torch.zeros_like(self.leading))  # older formats damp nothing
        super()._load_from_state_dict(state_dict, prefix, metadata, *rest)

    def forward(self, features: Tensor) -> Tensor:
        counts: Any = 0
        ticks = 0
        for spikes, _ in self._spans(features, None):
            counts, ticks = counts + spikes.sum(1), ticks + spikes.shape[1]
        return self.layers[-1](counts / ticks)

    def beliefs(self, features: Tensor, state: DecoderState | None = None) -> tuple[Tensor, DecoderState]:
        """The logits after each tick, (batch, ticks, classes), and the state from which to go on."""
        spans = self._spans(features, None if state is None else state.membranes)
        readouts = []
        for spikes, latest in spans:
            readouts.append(self.layers[-1](spikes))
            membranes = latest
        evidence = torch.cat(readouts, 1).cumsum(1)
        ticks = torch.arange(1, evidence.shape[1] + 1, device=evidence.device).expand(len(evidence), -1)
        if state is not None:
            evidence, ticks = evidence + state.evidence[:, None], ticks + state.ticks[:, None]
        return evidence / ticks[..., None], DecoderState(torch.cat(membranes, 1), evidence[:, -1], ticks[:, -1])

    def _spans(self, features: Tensor, membranes: Tensor | None) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """The last hidden layer's spikes and all membranes, span by span. In a span each layer is one product."""
        signal = self.standardised(features)
        if membranes is None:
            membranes = signal.new_zeros(len(signal), sum(self.hidden))
        elif membranes.shape != (len(signal), sum(self.hidden)):
            raise ValueError(f"state must be None, or come from this decoder and a batch of {len(signal)}")
        each, spans = list(membranes.split(self.hidden, 1)), [signal]
        if signal.ndim == 3 and signal.is_cpu and not torch.compiler.is_compiling():
            spans = list(signal.chunk(1 + len(signal) * signal.shape[1] // _ROWS_A_SPAN, 1))
        for span in spans:
            ticks = span.shape[1] if span.ndim == 3 else self.ticks
            for index, membrane in enumerate(each):
                span, each[index] = fire(self.neuron, linear(self.layers[index], span), ticks, membrane)
            yield span, each

    def standardised(self, features: Tensor) -> Tensor:
        features, width = as_tensor("features", features), self.in_features
        if features.ndim not in (2, 3) or features.shape[-1] != width or 0 in features.shape[1:]:
            raise ValueError(
                f"features must have shape (batch, {width}) or (batch, ticks, {width}), not {tuple(features.shape)}"
            )
        if not torch.compiler.is_compiling():
            check_values("features", as_float(features))
        learning = self.training and torch.is_grad_enabled() and not self._calibrated
        if learning and any(weight.requires_grad for weight in self.layers[0].parameters()):
            self.calibrate(features)
        signal = torch.addcmul(-self.scaling[0] * self.scaling[1], features.to(self.scaling.dtype), self.scaling[1])
        signal = damping.damped(signal, self.leading)
        if not (self.training and self.dropout):
            return signal
        # One random byte a feature, the same at every tick: torch's dropout would add a quarter to a training step.
        words = torch.randint(-(2**63), 2**63 - 1, (len(signal), width // 8 + 1), device=signal.device)
        lost = round(self.dropout * 256)
        mask = (words.view(torch.uint8) >= lost).view(torch.uint8).to(signal.dtype).mul_(256 / (256 - lost))[:, :width]
        return signal.mul_(mask if signal.ndim == 2 else mask[:, None])

    @torch.no_grad()
    def calibrate(self, features: Tensor) -> None:
        self._calibrated = bool(self.samples_seen >= _CALIBRATION_SAMPLES)
        if self._calibrated or not len(features):
            return
        self.samples_seen += len(features)
        share = len(features) / self.samples_seen
        variance, mean = torch.var_mean(features.flatten(0, -2).to(self.moments.dtype), 0, correction=0)
        variance = self.moments[1].lerp(variance, share) + share * (1 - share) * (mean - self.moments[0]) ** 2
        self.moments = torch.stack([self.moments[0].lerp(mean, share), variance])
        # Spreads are evened out only in part, so that a rare feature is not blown up.
        spread = variance.sqrt().where(variance > 1e-10 * self.moments[0] ** 2, 0)
        if spread.any():
            gains = 1 / (spread + 2 * spread.square().mean().sqrt())
            gains /= (gains * spread).norm()
            if len(self.leading):
                self.leading = damping.updated(self.leading, (features.flatten(0, -2) - self.moments[0]) * gains, share)
            gains *= input_norm(self.in_features) / damping.variance_left(self.leading).sqrt()
            self.scaling = torch.stack([self.moments[0], gains])

    def state(self) -> dict[str, Any]:
        """What `save` writes and `restore` reads."""
        if not is_stock(self.neuron):
            raise ValueError("the file has no room for a changed neuron: keep this decoder's state_dict instead")
        return {"settings": self.settings, "arrays": arrays_of(self)}

    @property
    def settings(self) -> dict[str, Any]:
        names = "in_features", "num_classes", "hidden", "ticks", "beta", "dropout"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        decoder = cls(**state["settings"], seed=0)
        # snnTorch's own buffers follow from the settings, and may differ in its next release.
        own = {name: array for name, array in arrays_of(decoder).items() if name.startswith("neuron.")}
        load_arrays(decoder, state["arrays"] | own)
        return decoder.eval()

    def save(self, path: checkpoint.FilePath) -> None:
        checkpoint.save(path, "SpikingDecoder", self.state())

    @classmethod
    def load(cls, path: checkpoint.FilePath) -> Self:
        """A saved decoder, in evaluation mode."""
        return checkpoint.load(path, "SpikingDecoder", cls.restore)
