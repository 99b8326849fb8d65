"""How many predictions of an exported classifier agree with its own, in snnTorch's and Norse's importers."""

import contextlib
import functools
import io
import tempfile
from pathlib import Path

import nir
import torch
from snntorch.import_nir import import_from_nir
from torch import nn

from plasticnets import PAULA, SpikingDecoder, to_nir
from plasticnets.experiments import data, series_data, training
from plasticnets.neuromorphic import host


def in_norse(graph):
    torch.jit.script = lambda function: function  # Norse 1.1 asks for it on import, and torch no longer has it
    from norse.torch import from_nir

    return from_nir(graph, dt=graph.metadata["dt"])


def simulate(graph, importer, name, inputs):
    with contextlib.redirect_stdout(io.StringIO()):
        stage, state, outputs = importer(graph.nodes[name]), None, []
    for now in inputs.unbind(1):
        output, state = stage(now, state)
        outputs.append(output)
    return torch.stack(outputs, 1)


def check(title, shape, train, labels, test, test_labels, importers):
    extractor = PAULA(shape, layers=[] if shape[0] == 1 else None).fit(train)
    model = nn.Sequential(extractor, SpikingDecoder(extractor.out_features, int(labels.max()) + 1, seed=0))
    training.train(model[1], training.Batches(extractor(train), labels), 5)
    own = training.logits_of(model, test)
    with tempfile.TemporaryDirectory() as folder:
        nir.write(Path(folder, "model.nir"), to_nir(model))
        graph = nir.read(Path(folder, "model.nir"))
    for name, importer in importers.items():
        found = torch.cat([host.run(model, x, functools.partial(simulate, graph, importer)) for x in test.split(10)])
        agreed, right = training.accuracy(found, own.argmax(1)), training.accuracy(own, test_labels)
        print(f"{title}, {name}: {agreed:.1f}% of {len(test)} predictions agree, and {right:.1f}% are right")


def main(options):
    train, labels, test, test_labels = data.load("sample").split(2000, 0)
    check("one layer", (1, 28, 28), train, labels, test, test_labels, {"snnTorch": import_from_nir, "Norse": in_norse})
    train, labels, test, test_labels = data.load("cifar10", Path(options.data)).split(2000, 0)
    check("two layers", (3, 32, 32), train, labels, test[:300], test_labels[:300], {"snnTorch": import_from_nir})
    parts = []
    for split in series_data.load("sample")["sample"]:
        parts += [torch.stack([torch.as_tensor(each.T) for each in split.series])]
        parts += [torch.tensor([sorted(set(split.labels)).index(label) for label in split.labels])]
    check("series", (1,), *parts, {"Norse": in_norse})
