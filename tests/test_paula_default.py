"""The default preset's single layer: learning, and the shortcut in `forward`."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import RidgeClassifier
from torch.utils.data import DataLoader, TensorDataset

import plasticnets
from plasticnets.paula.competitive import learning
from plasticnets.paula.competitive.pooling import pooled, to_features

PAULA = partial(plasticnets.PAULA, layers=[])
SHAPES = [(1, 28, 28), (3, 9, 14), (6, 3), (2, 1, 20), (1,), (17,)]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def read_out(extractor, train, labels, test, test_labels):
    return RidgeClassifier(100).fit(extractor(train), labels).score(extractor(test), test_labels)


def test_learned_features_beat_frozen_ones_and_pixels(sample):
    parts = sample.split(300, seed=0)
    learned, frozen = (read_out(PAULA(ablations=a).fit(parts[0]), *parts) for a in ([], ["frozen_weights"]))
    assert learned > frozen > read_out(lambda x: x.flatten(1) / 255, *parts) and learned > 0.9


def test_vectors_get_useful_features():
    for (x, y), least in [(make_circles(600, noise=0.05, random_state=0), 0.9), (load_digits(return_X_y=True), 0.92)]:
        extractor = PAULA(x.shape[1:]).fit(x[::2])
        assert read_out(extractor, x[::2], y[::2], x[1::2], y[1::2]) > least


def test_wide_vectors_beat_their_raw_values(sample):
    parts = [part.flatten(1) / 255 if part.ndim > 1 else part for part in sample.split(1000, seed=0)]
    assert read_out(PAULA((784,)).fit(parts[0]), *parts) > read_out(lambda x: x, *parts) + 0.02


def test_brightness_alone_can_be_told_apart():
    images = torch.tensor([0.2, 0.5, 0.8]).view(3, 1, 1, 1).expand(3, 1, 8, 8)
    assert len(PAULA((1, 8, 8)).fit(images)(images).unique(dim=0)) == 3


@pytest.mark.parametrize("shape", SHAPES)
def test_forward_equals_the_spike_counts_of_run_on_both_drivers(shape):
    x = noise(40, *shape)
    extractor, eager = PAULA(shape).fit(x), PAULA(shape, driver="torch").fit(x)
    network, trace = extractor.network, extractor.run(x[:3], record=("spikes", "features"))
    counts = trace.spikes.sum(1).view(3, *network.plan.grid, -1)
    expected = (pooled(network.row_pools, network.column_pools, counts) / network.pool_area).sqrt()
    assert expected.any() and torch.equal(extractor(x[:3]), expected) and torch.equal(trace.features[:, -1], expected)
    assert torch.equal(extractor(x[:3, None].expand(-1, 40, *shape)), expected)
    assert (eager(x) != extractor(x)).float().mean() < 1e-3  # rounding may tip a current over a step


@pytest.mark.parametrize("shape", SHAPES)
def test_both_drivers_carry_a_modulated_series_alike(shape):
    series, modulators = noise(2, 9, *shape), 50 * noise(2, 9, 2)
    traces = []
    for driver in ("auto", "torch"):
        extractor = PAULA(shape, driver=driver, ticks=4).fit(noise(40, *shape))
        state = extractor.run(series[:, :3], modulators=modulators[:, :3]).state
        record = "spikes", "potential", "r", "features"
        trace = extractor.run(series[:, 3:], state=state, modulators=modulators[:, 3:], record=record)
        traces.append([*trace.state, *(getattr(trace, name) for name in record), extractor(series)])
    for fused, eager in zip(*traces, strict=True):
        assert fused.any() and fused.isclose(eager, atol=1e-5).float().mean() > 0.995


@pytest.mark.parametrize("driver", ["auto", "torch"])
@pytest.mark.parametrize("shape", [(15, 17), (16, 16), (20, 20)])
def test_a_pool_in_which_every_neuron_fires_is_carried_whole(shape, driver):
    """Pools of up to 255 neurons keep their counts in bytes."""
    extractor = PAULA(shape, maps=5, pooled_size=1, driver=driver).fit(noise(9, *shape))
    bright = torch.full((1, *shape), 99.0)
    state = extractor.run(bright, 25).state
    assert state.recent.max() == math.prod(shape)
    for given in (state, state._replace(recent=state.recent.double())):
        assert torch.equal(extractor.run(bright, 15, state=given, record="features").features[:, -1], extractor(bright))


@pytest.mark.parametrize("maps", [4, 14, 16, 37])
def test_maps_need_not_fill_whole_vectors(maps):
    x = noise(20, 2, 9, 11)
    fused, eager = (PAULA(x.shape[1:], maps=maps, driver=driver).fit(x) for driver in ("auto", "torch"))
    for features in (fused(x), fused.sequence(x)[:, -1]):
        assert features.any() and (features != eager(x)).float().mean() < 1e-3
    series = x.view(2, 10, 2, 9, 11)
    assert (fused.run(series).potential != eager.run(series).potential).float().mean() < 2e-4


def test_every_source_and_batch_size_teaches_the_same(digits, monkeypatch):
    monkeypatch.setattr(learning, "PATCHES", 3000)  # so that the sample has to be thinned
    dataset, expected = TensorDataset(digits, torch.arange(300)), PAULA().fit(digits).filters
    for source in (digits.numpy(), dataset, DataLoader(dataset, 1), DataLoader(dataset, 77), digits.split(100)):
        assert torch.equal(PAULA().fit(source).filters, expected)


def test_fit_starts_afresh_and_partial_fit_goes_on(sample):
    parts = sample.split(600, seed=0)
    whole, streamed = PAULA().fit(parts[0]), PAULA()
    for batch in parts[0].split(4):
        streamed.partial_fit(batch)
    assert read_out(streamed, *parts) == pytest.approx(read_out(whole, *parts), abs=0.015)
    assert not torch.equal(streamed.filters, whole.filters) and torch.equal(
        streamed.fit(parts[0]).filters, whole.filters
    )


def test_every_neuron_stays_in_use(digits):
    use = PAULA().fit(digits)(digits).view(300, -1, 66)[..., :64].square().mean((0, 1))
    assert use.min() > use.mean() / 10


@pytest.mark.parametrize(
    "recode",
    [
        lambda x: x * 255,
        lambda x: (x - 0.13) / 0.3,
        lambda x: (x * 255).round().byte(),
        lambda x: x.double() / 1e4 - 1e-3,
    ],
)
def test_the_scale_of_the_input_does_not_matter(digits, recode):
    expected = PAULA().fit(digits)(digits)
    found = PAULA().fit(recode(digits))(recode(digits))
    assert np.corrcoef(found.flatten(), expected.flatten())[0, 1] > 0.95


def test_an_unfitted_extractor_says_so_and_a_failed_fit_changes_nothing(digits):
    extractor = PAULA()
    for call in (extractor, extractor.run, extractor.step, extractor.sequence):
        with pytest.raises(ValueError, match="not been fitted"):
            call(digits[:1])
    before = extractor.fit(digits)(digits)
    bad = [([digits, digits * torch.nan], "NaN"), (digits[:0], "no data"), ("x", "fit takes"), ([{"a": 1}], "which of")]
    for data, cause in bad:
        with pytest.raises(ValueError, match=cause):
            extractor.fit(data)
    assert torch.equal(extractor(digits), before)


def test_a_single_number_is_nothing_to_fit():
    with pytest.raises(ValueError, match="single number"):
        PAULA((1,)).fit(torch.tensor(1.0))


@pytest.mark.parametrize("odd_one", [0, 2**16 - 1, 2**16, 0.5, 1e12])
def test_features_are_the_same_with_the_table_and_beyond_it(odd_one):
    counts = torch.tensor([[*range(1500), odd_one]], dtype=torch.float32)
    assert torch.equal(to_features(counts.clone(), 36.0, fused=True), (counts / 36).sqrt())
