"""Features for all of MNIST, against training the CNN to 99%."""

import time
from pathlib import Path

import torch

from benchmarks.timing import seconds
from plasticnets import PAULA
from plasticnets.experiments import data, training
from plasticnets_baselines.networks import cnn


def main(options):
    train, labels, test, test_labels = data.load("mnist", Path(options.data)).split(None, seed=0)
    PAULA().fit(train[:10])(train[:10])
    ours = seconds(lambda: [network(part) for network in [PAULA().fit(train)] for part in (train, test)])
    print(f"fit, and features for 70,000 images: {ours:.1f} s")
    train, test = ((x / 255 - 0.13) / 0.31 for x in (train, test))
    # The CNN gets the shortest schedule that reaches 99%, and its failed attempts are not counted.
    for epochs in (1, 2, 3, 5, 8):
        torch.manual_seed(0)
        model, started = cnn((1, 28, 28), 10), time.perf_counter()
        training.train(model, training.Batches(train, labels), epochs)
        theirs, reached = time.perf_counter() - started, training.accuracy(training.logits_of(model, test), test_labels)
        print(f"CNN, {epochs} epoch(s): {reached:.2f}% in {theirs:.1f} s, {theirs / ours:.1f}x")
        if reached >= 99:
            break
