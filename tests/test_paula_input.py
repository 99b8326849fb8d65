"""What the axes and the values of an input mean."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plasticnets import PAULA

PRESETS = pytest.mark.parametrize("preset", ["default", "paper-dense"])


def alike(first, second):
    return np.corrcoef(first.flatten(), second.flatten())[0, 1] > 0.95


@PRESETS
@pytest.mark.parametrize("shape", [(28, 28), (784,)])
def test_a_lone_axis_is_a_channel(preset, shape, digits):
    x = digits[:20].reshape(20, 1, *shape)
    extractor, plain = (PAULA(shape, preset=preset).fit(each) for each in (x, x[:, 0]))
    assert torch.equal(extractor(x), plain(x[:, 0]))


@PRESETS
def test_channels_may_come_last(preset, digits):
    first = digits[:30].view(10, 3, 28, 28)
    last = first.permute(0, 2, 3, 1)
    expected = PAULA((3, 28, 28), preset=preset).fit(first)(first)
    assert torch.equal(PAULA((28, 28, 3), preset=preset).fit(last)(last), expected)


def test_ambiguous_axes_are_refused(digits):
    extractor = PAULA((28, 28)).fit(digits[:9])
    assert extractor.run(digits[:2], 7).spikes.shape[1] == 7
    with pytest.raises(ValueError, match="its channel or one tick"):
        extractor.run(digits[:2])
    with pytest.raises(ValueError, match="colours or ticks"):
        extractor(digits[:6].view(2, 3, 28, 28))


@pytest.mark.parametrize("kind", ["walks", "rate-coded"])
def test_time_first_series_are_noticed(kind, digits):
    walks = torch.randn(50, 30, 4).cumsum(0)
    x = walks if kind == "walks" else torch.bernoulli(digits[:30].flatten(1).expand(25, -1, -1))
    extractor = PAULA(x.shape[2:], maps=8).fit(x.transpose(0, 1))
    with pytest.raises(ValueError, match="batch comes first"):
        extractor.fit(x)


def test_series_that_are_sorted_by_class_or_overlap_are_not_taken_for_time_first():
    patterns = torch.randn(3, 30, 2).repeat_interleave(40, 0)
    for x in (patterns + 0.1 * torch.randn(120, 30, 2), torch.randn(99, 2).cumsum(0).unfold(0, 30, 1).mT):
        assert PAULA((2,), maps=8).fit(x)(x).std(0).any()


@PRESETS
@given(st.sampled_from([1, 5, 255]), st.sampled_from([torch.uint8, torch.int16, torch.int64, torch.float64]))
def test_a_value_means_the_same_in_every_dtype(preset, largest, dtype):
    x = torch.randint(largest + 1, (6, 8, 8), generator=torch.Generator().manual_seed(0))
    floats, others = (PAULA((8, 8), preset=preset, ticks=20).fit(x.to(kind)) for kind in (torch.float32, dtype))
    expected = floats(x.float())
    assert expected.std(0).any() and torch.equal(floats(x.to(dtype)), expected) and torch.equal(others(x), expected)


@PRESETS
@pytest.mark.parametrize("binary", [False, True])
def test_pictures_may_have_the_other_usual_scale(preset, binary, digits):
    unit = digits[:9].round() if binary else digits[:9]
    pixels = (255 * unit).round().byte()
    for fitted, shown in [(unit, pixels), (unit, pixels.float()), (pixels, unit)]:
        extractor = PAULA(preset=preset).fit(fitted)
        assert (extractor(shown) != extractor(fitted)).float().mean() < 1e-3


def test_a_nearly_black_picture_stays_so(digits):
    extractor, dark = PAULA().fit((255 * digits[:20]).round()), digits[:2].round()
    assert extractor(dark).sum() < 0.5 * extractor(255 * dark).sum()


def test_a_format_1_extractor_still_reads_bytes_as_fractions():
    extractor = PAULA.load(Path(__file__).parent / "checkpoints/v1/paula-default.safetensors")
    x = torch.randint(256, (3, *extractor.input_shape), dtype=torch.uint8)
    assert torch.equal(extractor(x), extractor(x / 255)) and not torch.equal(extractor(x), extractor(x.float()))


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize(
    "spoil", [lambda x: x[7].fill_(-9999), lambda x: x[::3, :, 9].fill_(1e9), lambda x: x[7].normal_(0, 1e6)]
)
def test_sentinels_and_glitches_do_not_set_the_scale(spoil, white, digits):
    clean = white * digits
    spoil(spoiled := clean.clone())
    found, expected = (PAULA(maps=4).fit(x).network.scaling for x in (spoiled, clean))
    torch.testing.assert_close(found, expected, rtol=0.05, atol=0)


def test_a_lone_sentinel_teaches_nothing(digits):
    extractor = PAULA(maps=4).fit(digits[:9])
    assert torch.equal(extractor(digits[:9]), extractor.partial_fit(0 * digits[:1] - 9999)(digits[:9]))


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
def test_readings_far_from_zero_keep_their_detail(dtype):
    x = torch.randint(-10, 11, (200, 3)).to(dtype)
    assert alike(PAULA((3,)).fit(x + 10**9)(x + 10**9), PAULA((3,)).fit(x)(x))


def test_a_fit_on_blank_images_leaves_working_filters(digits):
    for layers in ([], None):
        assert all(m.std(0).mean() > 0.05 for m in PAULA(layers=layers).fit(0 * digits[:3]).feature_maps(digits[:9]))


def test_tables_lists_and_either_byte_order_are_arrays():
    class Table:
        def __array__(self, dtype=None, copy=None):
            return x.astype(object)

    x = np.random.default_rng(0).normal(size=(30, 3))
    expected = PAULA((3,)).fit(x)(x)
    for source in (Table(), x.tolist(), list(x), x.astype(">f8")):
        assert torch.equal(PAULA((3,)).fit(source)(source), expected)


def test_fit_needs_no_more_memory_for_longer_series():
    peaks = []
    for ticks in (10, 1_200_000, 4_000_000):
        x = np.random.default_rng(0).normal(size=(1, ticks, 2)).astype(np.float32)
        tracemalloc.start()
        PAULA((2,), maps=8).fit(x)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
