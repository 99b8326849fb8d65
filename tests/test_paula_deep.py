"""Layers of maps, one upon another."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import RidgeClassifier

from plasticnets import PAULA
from plasticnets.experiments.favourites import favourites, scattered_shapes
from plasticnets.paula.competitive import stack
from plasticnets.paula.layers import Dense, Maps
from plasticnets.paula.simd import products

SMALL = [Maps(32, 5), Maps(64, 3)]
layers = st.builds(Maps, st.integers(4, 70), st.integers(1, 4), st.integers(1, 3), st.none() | st.integers(1, 6))
shapes = st.tuples(st.integers(1, 3), st.integers(1, 12), st.integers(5, 12))


def pictures(count, shape):
    return torch.from_numpy(scattered_shapes(shape, count, np.random.default_rng(0)))


@settings(max_examples=15)
@given(shapes, st.lists(layers, min_size=1, max_size=3), st.integers(30, 45))
def test_forward_is_the_last_tick_on_both_drivers(shape, layers, ticks):
    x = pictures(6, shape)
    fused, eager = (PAULA(shape, layers=layers, ticks=ticks, driver=driver) for driver in ("auto", "torch"))
    eager.load_state_dict(fused.fit(x).state_dict())
    assert fused(x).shape == (6, fused.out_features) and fused(x).any()
    assert torch.equal(fused.sequence(x)[:, -1], fused(x)) and torch.equal(eager.sequence(x)[:, -1], eager(x))
    assert (eager(x) != fused(x)).float().mean() < 0.01  # rounding may tip a current over a step
    assert [maps.shape[:2] for maps in fused.feature_maps(x)] == [(6, layer.maps) for layer in layers]


def test_each_layer_spikes_and_its_maps_are_its_spike_counts():
    x = pictures(4, (3, 8, 8))
    extractor = PAULA((3, 8, 8), layers=[Maps(8, 3, pooled_size=1), Maps(12, 1)]).fit(x)
    first, second = extractor.run(x).spikes[:, 20:].sum(1).split([8 * 8 * 10, 12], 1)
    counts = first.view(4, 64, 10)[..., :8].mean(1), second
    for maps, expected in zip(extractor.feature_maps(x), counts, strict=True):
        assert expected.any()
        torch.testing.assert_close(maps.flatten(1) ** 2, expected)
    assert torch.equal(extractor(x[:, None].expand(-1, 40, -1, -1, -1)), extractor(x))


@pytest.mark.parametrize("driver", ["auto", "torch"])
def test_a_stream_in_pieces_is_the_whole_even_if_its_samples_began_apart(driver):
    x = pictures(2 * 25, (2, 6, 6)).view(2, 25, 2, 6, 6)
    extractor = PAULA((2, 6, 6), layers=[Maps(8, 3), Maps(8, 2)], ticks=12, tau=3, driver=driver).fit(x)
    whole = extractor.sequence(x)
    states = extractor.run(x[:1, :4]).state, extractor.run(x[1:, :9]).state
    state = states[0]._make(map(torch.cat, zip(*states, strict=True)))
    rest = extractor.run(torch.stack([x[0, 4:20], x[1, 9:]]), state=state, record="features").features
    assert torch.equal(rest, torch.stack([whole[0, 4:20], whole[1, 9:]]))
    assert extractor(x[:, :5])[:, -8:].any()  # the deepest layer has a say in a short series too
    with pytest.raises(ValueError, match="clock"):
        extractor.step(x[:, 0], state._replace(clock=state.clock + 6))


def test_learned_layers_beat_frozen_ones_and_partial_fit_keeps_up(sample):
    train, labels, test, test_labels = sample.split(300, seed=0)
    streamed = PAULA(layers=SMALL)
    for batch in train.split(30):
        streamed.partial_fit(batch)
    fitted = [PAULA(layers=SMALL, ablations=ablations).fit(train) for ablations in ([], ["frozen_weights"])]
    learned, frozen, in_parts = (
        RidgeClassifier(100).fit(each(train), labels).score(each(test), test_labels) for each in (*fitted, streamed)
    )
    assert learned > frozen and learned > 0.9 and in_parts == pytest.approx(learned, abs=0.02)


def test_fit_reads_a_stream_once_and_keeps_a_bounded_sample(monkeypatch):
    monkeypatch.setattr(stack, "_IMAGES", 10)
    x, make = pictures(60, (3, 8, 8)), lambda: PAULA((3, 8, 8), layers=[Maps(8, 3), Maps(8, 3)])
    extractor = make().fit(iter(x.split(7)))
    before = extractor(x)
    assert torch.equal(before, make().fit(x)(x)) and extractor.network.seen == 10 * 64
    with pytest.raises(ValueError, match="NaN"):
        extractor.fit(iter([x, x * torch.nan]))
    assert torch.equal(extractor(x), before)
    assert make().fit(0 * x)(x).isfinite().all()


@settings(max_examples=12)
@given(st.integers(1, 150), st.integers(8, 224), st.integers(8, 224))
def test_the_default_has_fewer_than_20_000_features(channels, height, width):
    assert PAULA((channels, height, width)).out_features < 20_000


@pytest.mark.parametrize(("shape", "depth"), [((1, 8, 8), 1), ((3, 32, 32), 2), ((3, 224, 224), 3)])
def test_the_default_depth_follows_the_input(shape, depth):
    assert len(PAULA(shape).network.plans) == depth and len(PAULA(shape, maps=8).network.plans) == 1


def test_the_state_dict_of_a_single_layer_brings_that_layer():
    x = pictures(3, (3, 32, 32))
    single, extractor = PAULA((3, 32, 32), layers=[]).fit(x), PAULA((3, 32, 32))
    extractor.load_state_dict(single.state_dict())
    assert torch.equal(extractor(x), single(x)) and torch.equal(PAULA.restore(extractor.state())(x), single(x))


def test_a_map_favours_the_part_of_an_image_that_has_something_in_it():
    x = torch.zeros(5, 1, 40, 40)
    x[3, :, 28:34, 4:10] = pictures(1, (1, 6, 6))
    tiles = favourites(PAULA((1, 40, 40), layers=SMALL).fit(pictures(9, (1, 40, 40))), x, maps=32, each=2)[0]
    assert tiles.shape == (32, 2, 1, 7, 7) and tiles[:, 0].any((1, 2, 3)).mean() > 0.5 and not tiles[:, 1].any()


@pytest.mark.parametrize(("parts", "signed", "unsigned"), [(4, np.int8, np.uint8), (2, np.int16, np.uint16)])
def test_products_of_bytes_are_exact_on_any_processor(parts, signed, unsigned, monkeypatch):
    from numba import njit

    if parts > products.BYTES_A_WORD:
        pytest.skip("this processor lacks the instruction")
    monkeypatch.setattr(products, "BYTES_A_WORD", parts)
    rng = np.random.default_rng(0)
    weights = rng.choice([0, 1, 77, 255], (9, 70, parts)).astype(unsigned)
    values = rng.integers(-128, 128, (9, parts), signed)
    blocks, offsets = products.in_blocks(weights.view(np.float32)[..., 0]), np.arange(9, dtype=np.uint64)
    sums = products.room_for_sums(1, blocks)
    njit(products._tile.py_func)(blocks, 0, values.view(np.int32)[:, 0], offsets, offsets[:1], sums, (0,))
    np.testing.assert_equal(sums[0, :16], np.einsum("tb,tmb->m", values.astype(int), weights[:, :16]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: PAULA(layers=[Dense(3)]), "list of Maps"),
        (lambda: PAULA(preset="paper-conv", layers=SMALL), "Partition, Dense and Conv"),
        (lambda: PAULA(layers=SMALL, maps=8), "single layer"),
        (lambda: PAULA((9,), layers=SMALL), "need an image"),
        (lambda: PAULA(layers=SMALL, ticks=1), "share the ticks"),
        (lambda: Maps(8, 0), "kernel_size"),
        (lambda: PAULA(layers=SMALL).feature_maps(torch.zeros(1, 1, 28, 28)), "not been fitted"),
        (lambda: PAULA(layers=SMALL).feature_maps(torch.zeros(1, 5, 1, 28, 28)), "not series"),
        (lambda: PAULA(preset="paper-conv").feature_maps(torch.zeros(1, 1, 28, 28)), "only the default"),
    ],
)
def test_mistakes_are_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
