"""The data and the decoder that PAULA's studies share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.experiments import training
from plasticnets.experiments.data import Images


class Task(NamedTuple):
    images: Images
    train_size: int
    epochs: int

    def split(self, seed: int) -> tuple[Tensor, ...]:
        return self.images.split(self.train_size, seed)

    def decoder(
        self,
        features: Tensor,
        labels: Tensor,
        lengths: Sequence[int] = (),
        prepare: Callable[[Tensor], Tensor] = Tensor.float,
    ) -> SpikingDecoder:
        """Trained on these features. One that reads every tick is smaller, and with few features nothing is dropped."""
        one = prepare(features[:1])
        width, hidden = one.shape[-1], 512 if one.ndim == 2 else 128
        decoder = SpikingDecoder(width, len(self.images.classes), hidden=(hidden,), dropout=0.1 * (width > 100))
        training.train(decoder, training.Batches(features, labels, lengths, prepare), self.epochs)
        return decoder.eval()
