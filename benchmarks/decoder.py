"""Training the decoder, against the usual snnTorch loop over ticks with the same layers and recipe."""

from functools import partial

import snntorch
import torch

from benchmarks.timing import compare
from plasticnets import PAULA, SpikingDecoder
from plasticnets.experiments import data, training


class UsualLoop(SpikingDecoder):
    """Every layer and neuron is called at every tick, as in snnTorch's tutorials."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.neurons = torch.nn.ModuleList(snntorch.Leaky(self.beta) for _ in self.hidden)

    def forward(self, features):
        features = self.standardised(features)
        membranes, readouts = [features.new_zeros(len(features), width) for width in self.hidden], []
        for signal in features.unbind(1) if features.ndim == 3 else [features] * self.ticks:
            for index, neuron in enumerate(self.neurons):
                signal, membranes[index] = neuron(self.layers[index](signal), membranes[index])
            readouts.append(self.layers[-1](signal))
        return torch.stack(readouts).mean(0)


def main(_):
    train, labels, test, test_labels = data.load("sample").split(2048, seed=0)
    for title, features, hidden in [
        ("the default preset's features", PAULA().fit(train), (512,)),
        ("paper-dense over 50 ticks, published decoder", PAULA(preset="paper-dense").sequence, (512, 512, 512)),
    ]:
        batches, tested = training.Batches(features(train), labels), features(test)
        models = {kind.__name__: kind(tested.shape[-1], hidden=hidden, seed=0) for kind in (SpikingDecoder, UsualLoop)}
        epochs = {
            name: partial(training.train, model, batches, 1, learning_rate=2e-3) for name, model in models.items()
        }
        compare(f"an epoch of 2,048 images: {title}", epochs, rounds=3)
        print(
            "  accuracy then:",
            {
                name: round(training.accuracy(training.logits_of(m, tested), test_labels), 1)
                for name, m in models.items()
            },
        )
