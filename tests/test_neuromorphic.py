"""Export to NIR, checked in snnTorch's and Norse's importers, and the counts of operations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from plasticnets import PAULA, Classifier, SpikingDecoder, to_nir
from plasticnets.neuromorphic import host
from plasticnets.neuromorphic.counting import cost
from plasticnets.paula.layers import Maps


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def snntorch_import(graph):
    return pytest.importorskip("snntorch.import_nir").import_from_nir(graph)


def norse_import(graph):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.jit, "script", lambda function: function, raising=False)  # Norse 1.1 asks for it
        return pytest.importorskip("norse.torch").from_nir(graph, dt=graph.metadata["dt"])


def simulated(model, x, importer, folder):
    nir = pytest.importorskip("nir")
    nir.write(folder / "model.nir", to_nir(model))
    graph = nir.read(folder / "model.nir")

    def simulate(name, inputs):
        stage, state, outputs = importer(graph.nodes.get(name, graph)), None, []
        for now in inputs.unbind(1):
            output, state = stage(now, state)
            outputs.append(output)
        return torch.stack(outputs, 1)

    return host.run(model, x, simulate)


def agreement(found, expected):
    assert found.shape == expected.shape and expected.std(0).mean() > 0.01
    return found.isclose(expected, atol=1e-4).float().mean()


@pytest.mark.parametrize("importer", [snntorch_import, norse_import])
@pytest.mark.parametrize(("shape", "beta"), [((50, 9), 0.9), ((50, 20, 9), 0.5), ((50, 9), 1), ((50, 9), 0)])
def test_the_decoder_gives_the_same_logits_elsewhere(importer, shape, beta, tmp_path):
    decoder, x = SpikingDecoder(9, 4, hidden=(30, 20), beta=beta, seed=0), 3 * noise(*shape) + 5
    decoder(x)
    with torch.no_grad():
        decoder.layers[1].weight *= 5
    assert agreement(simulated(decoder, x, importer, tmp_path), decoder.eval()(x)) > 0.97


@pytest.mark.parametrize("importer", [snntorch_import, norse_import])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [((1, 28, 28), {"maps": 27}), ((784,), {"maps": 32}), ((28, 28), {"layers": [Maps(8, 5, 2), Maps(16, 3)]})],
)
def test_a_classifier_gives_the_same_logits_elsewhere(importer, shape, settings, digits, tmp_path):
    x = digits[:12].reshape(-1, *shape)
    extractor = PAULA(shape, **settings).fit(x)
    model = Classifier(nn.Sequential(extractor, SpikingDecoder(extractor.out_features, hidden=(32,), seed=0)))
    model(x)
    with torch.no_grad():
        model.model[1].layers[0].weight *= 30  # as training does, or hardly a neuron would fire
    assert agreement(simulated(extractor, x, importer, tmp_path), extractor(x)) > 0.995
    assert agreement(simulated(model, x, importer, tmp_path), model.eval()(x)) > 0.9


def test_the_network_for_series_gives_the_same_features_in_norse(tmp_path):
    x = noise(4, 60, 2).cumsum(1)
    sensor = PAULA((2,), maps=512).fit(x)
    assert agreement(simulated(sensor, x, norse_import, tmp_path), sensor(x)) > 0.99


def test_what_nir_cannot_express_is_refused_by_name(digits):
    pytest.importorskip("nir")
    changed = SpikingDecoder(3)
    changed.neuron.threshold += 1
    for model, cause in [
        (PAULA(preset="paper-dense"), "plasticity"),
        (PAULA(), "not been fitted"),
        (PAULA(maps=4, tau=1).fit(digits[:2]), "cooldown of 2"),
        (changed, "changed"),
        (Classifier(nn.Sequential(nn.Flatten(), nn.Linear(3, 3))), "not Flatten, Linear"),
    ]:
        with pytest.raises(ValueError, match=cause):
            to_nir(model)


def test_the_cost_of_a_small_graph_by_hand():
    graph = {"synapse_neuron": [0, 0, 1, 2], "synapse_input": [0, 1, -1, -1], "synapse_terminal": [-1, -1, 0, 0]}
    network = PAULA.from_graph(terminal_neuron=[0], synapse_delay=[0] * 4, tau=1, ticks=21, r_base=[1, 99, 99], **graph)
    # The first neuron fires at ticks 0, 10 and 20, and its last spike reaches nobody.
    assert torch.stack(network.cost([[0.9, 0.0], [0.0, 0.0]])).T.tolist() == [
        [3, 21 + 2 * 2, 4 * 21, 2 * 2],
        [0, 0, 84, 0],
    ]


@pytest.mark.parametrize(
    ("settings", "dense"), [({"maps": 8}, 784 * 25 * 8), ({"preset": "paper-dense"}, 50 * (784 + 44 * 25))]
)
def test_cost_counts_the_spikes_of_the_tick_and_little_for_a_blank_image(settings, dense, digits):
    x = torch.cat([digits[:3], 0 * digits[:1]])
    extractor = PAULA(**settings).fit(x)
    found, frames = extractor.cost(x), extractor.cost(x[None])
    assert torch.equal(found.spikes, extractor.run(x).spikes.sum((1, 2)).long()) and found.spikes[0] > 0
    assert (found.multiply_adds == dense).all() and (found.synaptic_operations < dense).all()
    assert found.synaptic_operations.count_nonzero() == 3 and frames.spikes == extractor.run(x[None]).spikes.sum()


def test_the_cost_of_a_stack_has_each_layer_for_its_round(digits):
    extractor = PAULA(layers=[Maps(8, 5, 2), Maps(16, 3)]).fit(digits[:9])
    spikes, lower = extractor.run(digits[:2]).spikes, 14 * 14 * 10
    found = extractor.cost(digits[:2])
    assert found.multiply_adds.tolist() == [14 * 14 * 25 * 4 + 7 * 7 * (10 * 8 + 72 * 8)] * 2
    assert found.spikes[0] > spikes[0, :20, :lower].sum() > 0


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3))
def test_the_cost_of_a_series_is_its_own_in_any_batch(lengths):
    x = noise(len(lengths), 30, 1).cumsum(1)
    sensor = PAULA((1,), maps=512).fit(noise(9, 30, 1))
    found = sensor.cost(x, lengths=lengths)
    assert found.multiply_adds.tolist() == [length * (4 + 256 * 9) for length in lengths]
    assert torch.equal(
        found.spikes, (sensor(x, lengths=lengths) ** 2 * torch.tensor(lengths)[:, None]).round().sum(1).long()
    )
    assert torch.equal(torch.stack(sensor.cost(x[:, : lengths[0]]))[:, 0], torch.stack(found)[:, 0])


def test_the_cost_of_other_modules_by_hand():
    model = nn.Sequential(nn.Conv1d(2, 4, 3, padding=1, groups=2), nn.Flatten(), nn.Linear(20, 3))
    with torch.no_grad():
        model[2].weight[0] = 0
    x = torch.zeros(2, 2, 5)
    x[0, 0, 0], x[1, 1, 2] = 1, 0.5
    assert torch.stack(cost(model, x)).T.tolist() == [[0, 4 + 40, 4 * 13 + 60, 4], [0, 6 + 40, 4 * 13 + 60, 0]]
    with pytest.raises(ValueError, match="LSTM"):
        cost(nn.LSTM(2, 2), x)


def test_the_decoders_spikes_drive_accumulates():
    decoder, x = SpikingDecoder(9, 4, hidden=(30, 20), seed=0), 3 * noise(5, 9)
    first = SpikingDecoder(9, 4, hidden=(30,), seed=0)
    assert torch.equal(cost(decoder, x).accumulates, 20 * cost(first, x).spikes)
    assert (cost(decoder, x).multiply_adds == 9 * 30 + 6 * 30 * 20 + 20 * 4).all() and cost(first, x).spikes.all()
    assert decoder.training and not decoder.neuron._forward_hooks
