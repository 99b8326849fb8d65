import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import lightning
import numpy as np
import pytest
import snntorch
import torch
from PIL import Image
from snntorch.surrogate import atan, fast_sigmoid
from torch import nn
from torch.nn.utils import prune
from torch.utils.data import DataLoader, TensorDataset

from plasticnets import PAULA, Classifier, SpikingDecoder, think
from plasticnets.decoding import onednn
from plasticnets.decoding.images import input_for
from plasticnets.decoding.leaky import Spike
from plasticnets.experiments import training


def trainer(folder, **options):
    return lightning.Trainer(default_root_dir=folder, accelerator="cpu", enable_progress_bar=False, **options)


@pytest.mark.filterwarnings("ignore")
def test_the_whole_pipeline_trains_saves_and_classifies_a_file(sample, tmp_path):
    train, labels, test, test_labels = sample.split(300, seed=0)
    torch.manual_seed(0)
    extractor = PAULA(maps=16).fit(train)
    before, names = extractor.filters, [f"digit {digit}" for digit in range(10)]
    model = Classifier(nn.Sequential(extractor, SpikingDecoder(extractor.out_features, hidden=[128])), classes=names)
    loaders = (
        DataLoader(TensorDataset(train, labels), 23, shuffle=True),
        DataLoader(TensorDataset(test[:200], test_labels[:200]), 99),
    )
    fitting = trainer(tmp_path, max_epochs=5)
    fitting.fit(model, *loaders)
    assert fitting.test(model, loaders[1], verbose=False)[0]["test/accuracy"] > 0.85 and torch.equal(
        extractor.filters, before
    )
    expected = torch.cat(fitting.predict(model, loaders[1]))

    model.save(tmp_path / "model")
    Image.fromarray(test[0, 0].numpy()).resize((56, 56)).convert("RGB").save(tmp_path / "seven.JPG")
    loaded = Classifier.load(tmp_path / "model")
    resumed = Classifier.load_from_checkpoint(
        fitting.checkpoint_callback.best_model_path, model=copy.deepcopy(model.model)
    )
    for twin in (loaded, resumed.eval()):
        torch.testing.assert_close(twin(test[:200]), expected)
    assert loaded.classify(tmp_path / "seven.JPG") == "digit 7"


@pytest.mark.parametrize("rows", [1, 20, 1000])
@pytest.mark.parametrize("shape", [(4, 12, 5), (4, 5)])
def test_values_and_gradients_are_those_of_the_usual_snntorch_loop(shape, rows, monkeypatch):
    monkeypatch.setattr("plasticnets.decoding.decoder._ROWS_A_SPAN", rows)
    decoder, x = SpikingDecoder(5, 3, hidden=(7, 6), seed=0).eval(), (3 * torch.randn(shape)).requires_grad_()
    neurons, membranes, readouts = [snntorch.Leaky(0.9) for _ in range(2)], [torch.zeros(4, 7), torch.zeros(4, 6)], []
    for signal in x.unbind(1) if x.ndim == 3 else [x] * decoder.ticks:
        for index, neuron in enumerate(neurons):
            signal, membranes[index] = neuron(decoder.layers[index](signal), membranes[index])
        readouts.append(decoder.layers[-1](signal))

    def with_gradients(logits):
        return logits, *torch.autograd.grad(logits.square().sum(), [x, *decoder.parameters()])

    expected = with_gradients(torch.stack(readouts).mean(0))
    assert all(part.any() for part in expected)
    torch.testing.assert_close(with_gradients(decoder(x)), expected)
    torch.testing.assert_close(with_gradients(decoder.beliefs(x)[0][:, -1]), expected)
    if rows == 1:
        torch.testing.assert_close(with_gradients(torch.compile(decoder, backend="eager")(x)), expected)


def test_a_vector_is_a_constant_sequence_and_beliefs_go_on_from_their_state():
    decoder, x = SpikingDecoder(5, 3, hidden=(7, 6), seed=0).eval(), 3 * torch.randn(4, 12, 5)
    torch.testing.assert_close(decoder(x[:, 0]), decoder(x[:, :1].expand(-1, 6, -1)))
    early, state = decoder.beliefs(x[:, :5])
    torch.testing.assert_close(torch.cat([early, decoder.beliefs(x[:, 5:], state)[0]], 1), decoder.beliefs(x)[0])


def test_the_quick_linear_layer_has_the_same_values_and_gradients():
    layer, x = nn.Linear(300, 200), torch.randn(20, 9, 300, requires_grad=True)
    outputs = onednn.linear(layer, x), layer(x)
    quick, plain = ([y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])] for y in outputs)
    torch.testing.assert_close(quick, plain, atol=1e-3, rtol=1e-4)


def test_it_holds_no_passing_state(tmp_path):
    listed, random_state = len(snntorch.SpikingNeuron.instances), torch.get_rng_state()
    decoder = SpikingDecoder(5, 3, seed=0)
    assert len(snntorch.SpikingNeuron.instances) == listed and torch.equal(torch.get_rng_state(), random_state)
    x = 9 * torch.randn(6, 5)
    for batch in (x, x[:1], x[:0], x):
        decoder(batch).sum().backward()
    assert decoder.layers[0].weight.grad.any() and not decoder.neuron.mem.numel()
    decoder.eval().save(tmp_path / "file")
    expected = decoder(x)
    decoder(100 * x)
    for twin in (
        decoder,
        copy.deepcopy(decoder),
        pickle.loads(pickle.dumps(decoder)),
        SpikingDecoder.load(tmp_path / "file"),
    ):
        assert torch.equal(twin(x), expected)
    torch.testing.assert_close(decoder(x[:1]), expected[:1])
    torch.testing.assert_close(torch.compile(decoder, backend="eager")(x), expected)
    torch.testing.assert_close(torch.export.export(decoder, (x,)).module()(x), expected)
    with torch.autocast("cpu"):
        assert decoder(x).isfinite().all()


def test_threads_can_share_a_decoder():
    decoder, batches = SpikingDecoder(50, hidden=[256]).eval(), 3 * torch.randn(16, 64, 30, 50)
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, list(pool.map(decoder, batches)), map(decoder, batches), strict=True))


def test_it_standardises_features_of_any_scale():
    x = torch.randn(3000, 4) * 1e-3 + 5
    decoder = SpikingDecoder(4, 2, hidden=[2])
    for batch in x.split(50):
        decoder(batch)
    standard = decoder.eval().standardised(x)
    assert standard.mean().abs() < 0.05 and standard.std(0).norm() == pytest.approx(3.5, abs=0.1)


@pytest.mark.parametrize(
    ("features", "cause"),
    [(torch.zeros(2, 4), "shape"), (torch.zeros(5), "shape"), (torch.full((2, 5), torch.nan), "NaN")],
)
def test_bad_features_are_refused(features, cause):
    with pytest.raises(ValueError, match=cause):
        SpikingDecoder(5)(features)


def test_only_unsure_samples_think_on(sample):
    train, labels, test, test_labels = sample.split(300, seed=0)
    torch.manual_seed(0)
    extractor = PAULA(preset="paper-dense", ticks=25)
    decoder = SpikingDecoder(extractor.out_features, hidden=[32], dropout=0)
    training.train(decoder, training.Batches(extractor.sequence(train, 50), labels), 3, learning_rate=0.01)
    thought = think(extractor, decoder, test[:60], max_factor=3, confidence=0.4)
    assert decoder.training
    beliefs = decoder.eval().beliefs(extractor.sequence(test[:60], 75))[0]
    checks = torch.arange(25, 76, 10)
    stops = (beliefs[:, checks - 1].softmax(2).amax(2) >= 0.4) | (checks == 75)
    assert torch.equal(thought.ticks, checks[stops.byte().argmax(1)]) and len(thought.ticks.unique()) > 2
    torch.testing.assert_close(thought.logits, beliefs[torch.arange(60), thought.ticks - 1], atol=1e-4, rtol=0)
    changes = (beliefs.argmax(2).diff() != 0).cumsum(1)[torch.arange(60), thought.ticks - 2]
    torch.testing.assert_close(thought.stability, 1 - changes / thought.ticks)
    report = thought.report(test_labels[:60])
    assert 0.3 < report["top-1"] < report["top-3"]
    assert think(extractor, decoder, test[:3], 2, confidence=None).ticks.tolist() == [50] * 3


@pytest.mark.parametrize(("shift", "scale"), [(-0.13, 1 / 0.31), (-0.5, 2), (0, 1000)])
def test_an_image_file_is_refused_by_a_model_fitted_on_other_values(shift, scale, digits):
    extractor = PAULA().fit((digits[:20] + shift) * scale)
    with pytest.raises(ValueError, match="outside 0 to 1"):
        Classifier(torch.nn.Sequential(extractor, SpikingDecoder(extractor.out_features))).classify(
            Image.new("L", (9, 9))
        )


def test_the_spike_and_its_slope_are_those_of_snntorch():
    excess = torch.tensor([-3, -0.1, 0, 1e-8, 0.7, 50], requires_grad=True)
    ours, theirs = Spike.apply(excess), atan()(excess)
    assert torch.equal(ours, theirs)
    assert torch.equal(*[torch.autograd.grad(spikes, excess, torch.arange(1.0, 7))[0] for spikes in (ours, theirs)])


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("shape", [(28, 28), (1, 28, 28), (28, 28, 1)])
def test_a_picture_is_the_same_from_a_file_from_pillow_or_as_an_array(white, shape, sample, tmp_path):
    pixels = sample.test_images[:9, 0]
    extractor = PAULA(shape, maps=4).fit(pixels.reshape(9, *shape) / (255 / white))
    Image.fromarray(pixels[0]).save(tmp_path / "digit.png")
    expected, colour = extractor(pixels[:1].reshape(1, *shape) / (255 / white)), np.dstack([pixels[0]] * 3)
    for source in (tmp_path / "digit.png", Image.fromarray(colour), pixels[0], colour, colour.transpose(2, 0, 1) / 255):
        assert torch.equal(extractor(input_for(extractor, source)[None]), expected)


@pytest.mark.parametrize(
    "settings", [{"reset_mechanism": "zero"}, {"spike_grad": fast_sigmoid()}, {"learn_beta": True}, {"threshold": 0.5}]
)
def test_gradients_follow_a_neuron_with_other_settings(settings, tmp_path):
    decoder, x = SpikingDecoder(5, 3, hidden=[7], seed=0).eval(), 3 * torch.randn(4, 5)
    neuron = decoder.neuron = snntorch.Leaky(0.9, **{"spike_grad": Spike.apply} | settings)
    found, membrane, spikes = torch.autograd.grad(decoder(x).sum(), decoder.parameters()), torch.zeros(4, 7), 0
    for _ in range(decoder.ticks):
        spike, membrane = neuron(decoder.layers[0](x), membrane)
        spikes = spikes + spike / decoder.ticks
    torch.testing.assert_close(found, torch.autograd.grad(decoder.layers[1](spikes).sum(), decoder.parameters()))
    with pytest.raises(ValueError, match="changed neuron"):
        decoder.save(tmp_path / "file")


def test_hooks_and_pruning_reach_large_layers():
    decoder, calls, x = SpikingDecoder(300, hidden=[300]).eval(), [], 9 * torch.randn(200, 300)
    decoder.layers[0].register_forward_hook(lambda *given: calls.append(given[2]))
    prune.random_unstructured(decoder.layers[0], "weight", 1.0)
    decoder(x)
    assert torch.equal(calls[0], decoder.layers[0].bias.expand(200, -1))


def test_a_loaded_state_decides_calibration_and_beta():
    decoder = SpikingDecoder(4, 2, hidden=[2])
    for _ in range(2):
        decoder(torch.randn(3000, 4))
    decoder.load_state_dict(SpikingDecoder(4, 2, hidden=[2], beta=0.5).state_dict())
    decoder(torch.randn(3000, 4) + 7)
    assert decoder.scaling[0].mean() == pytest.approx(7, abs=0.1) and decoder.state()["settings"]["beta"] == 0.5


def test_the_leading_directions_of_wide_features_are_damped_and_older_weights_keep_their_answers():
    x = torch.randn(600, 2) @ torch.randn(2, 1100) + torch.randn(600, 1100)
    decoder = SpikingDecoder(1100, hidden=[4])
    for batch in x.split(100):
        decoder(batch)
    signal = decoder.eval().standardised(x)
    variances = torch.linalg.svdvals(signal) ** 2 / len(x)
    assert variances[0] < 0.02 * variances.sum() and variances.sum() == pytest.approx(3.5**2, rel=0.1)
    decoder.load_state_dict({name: value for name, value in decoder.state_dict().items() if name != "leading"})
    torch.testing.assert_close(decoder.standardised(x), (x - decoder.scaling[0]) * decoder.scaling[1])


@pytest.mark.parametrize(("width", "norm"), [(100, 3.5), (4096, 3.5), (16_384, 0.875)])
def test_very_wide_features_reach_the_neurons_more_gently(width, norm):
    features, decoder = 5 + 3 * torch.randn(200, width), SpikingDecoder(width, hidden=(1,)).eval()
    decoder.calibrate(features)
    assert decoder.standardised(features).square().sum(1).mean().sqrt() == pytest.approx(norm, rel=0.02)
