"""The default preset on series, and its scikit-learn transformer."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.utils.data import DataLoader, TensorDataset

from plasticnets import PAULA, PAULATransformer
from plasticnets.experiments import series_data

WAVES = series_data.load("sample")["sample"]


def walks(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).cumsum(1)


@pytest.fixture(scope="module")
def sensor():
    return PAULA((2,), maps=512).fit(walks(9, 700, 2))


def test_forward_equals_the_spikes_of_the_tick_on_both_drivers(sensor):
    x, eager, names = walks(2, 600, 2), PAULA((2,), maps=512, driver="torch"), ("spikes", "potential", "r", "features")
    eager.load_state_dict(sensor.state_dict())
    assert torch.equal((600 * sensor(x) ** 2).round(), sensor.run(x).spikes.sum(1)) and sensor(x).std() > 0.05
    assert eager(x).isclose(sensor(x)).float().mean() > 0.98
    fused, plain = (each.run(x[:, :60], modulators=30 * x[:, :60], record=names) for each in (sensor, eager))
    for name in names:
        assert getattr(fused, name).isclose(getattr(plain, name), atol=1e-3).float().mean() > 0.999


@given(st.lists(st.integers(1, 700), min_size=1, max_size=4))
def test_a_stream_in_any_pieces_equals_the_whole(sensor, sizes):
    x, state, pieces = walks(2, sum(sizes), 2), None, []
    for piece in x.split(sizes, 1):
        trace = sensor.run(piece, state=state, record=("features", "spikes"))
        state, pieces = trace.state, [*pieces, torch.cat([trace.features, trace.spikes], 2)]
    whole = sensor.run(x, record=("features", "spikes"))
    assert torch.equal(torch.cat(pieces, 1), torch.cat([whole.features, whole.spikes], 2))
    assert all(map(torch.equal, state, whole.state, strict=True))


@pytest.mark.parametrize("preset", ["default", "paper-dense"])
@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.sampled_from([0.0, 7e3, np.nan]))
def test_padding_changes_nothing(preset, lengths, padding):
    series = [each[:length] for each, length in zip(walks(len(lengths), 40, 2).abs(), lengths, strict=True)]
    padded = torch.nn.utils.rnn.pad_sequence(series, batch_first=True, padding_value=padding)
    settings = {"maps": 512} if preset == "default" else {}
    listed, given_lengths = PAULA((2,), preset=preset, **settings), PAULA((2,), preset=preset, **settings)
    expected = torch.cat([listed.fit(series)([each]) for each in series])
    assert torch.equal(listed(series), expected) and expected.isfinite().all()
    assert torch.equal(given_lengths.fit(padded, lengths=lengths)(padded, lengths=torch.tensor(lengths)), expected)


def test_bad_series_are_refused_with_their_place(sensor):
    x, before = walks(4, 30, 2), sensor.filters
    x[2, 17, 1] = np.nan
    for call in (sensor, sensor.fit, sensor.run, sensor.sequence, lambda x: sensor([x[0, :9], x[1], x[2]])):
        with pytest.raises(ValueError, match="series 2, tick 17, channel 1"):
            call(x)
    for call, cause in [
        (lambda: sensor(x[0]), "batch axis"),
        (lambda: sensor.partial_fit(x[0]), "no time axis"),
        (lambda: sensor(x, lengths=[1, 2, 3, 31]), "length of series 3"),
        (lambda: sensor(x.mT), "swap the last two axes"),
        (lambda: sensor([x[0].T]), r"series 0 must have shape \(ticks, 2\)"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert torch.equal(sensor.filters, before)


def test_delays_reach_as_far_as_the_series_and_its_memory():
    short, long, noise = (PAULA((1,)).fit(x) for x in (walks(40, 50, 1), walks(40, 900, 1), torch.randn(40, 900, 1)))
    assert 45 < short.delays.max() < 50 and 800 < long.delays.max() < 900 and noise.delays.max() < 50
    assert 90 < PAULA((1,)).fit(walks(1, 3200, 1)).delays.max() <= 100
    assert long.time_constants.max() > 10 * short.time_constants.max()


@pytest.mark.parametrize("name", ["weights", "thresholds", "delays", "time_constants"])
def test_each_part_adapts_unless_it_is_frozen(name):
    for ablations in ([], [f"frozen_{name}"]):
        first, second = (PAULA((1,), maps=512, ablations=ablations).fit(walks(32, ticks, 1)) for ticks in (60, 400))
        assert torch.equal(first.network.tensors[name], second.network.tensors[name]) == bool(ablations)


def test_every_source_teaches_the_same_and_partial_fit_goes_on():
    x = walks(30, 50, 2)
    whole = PAULA((2,), maps=512).fit(x)
    for source in (list(x), x.double().numpy(), TensorDataset(x, torch.arange(30)), DataLoader(x, 7)):
        assert torch.equal(PAULA((2,), maps=512).fit(source)(x), whole(x))
    more = copy.deepcopy(whole).partial_fit(x[:9])
    assert torch.equal(more.delays, whole.delays) and 0.9 < np.corrcoef(more(x).ravel(), whole(x).ravel())[0, 1] < 1
    assert more.fit(x[0]).out_features == 514 and not more.takes_series


def test_copies_and_compiled_forms_give_the_same(sensor, tmp_path):
    x = walks(3, 40, 2)
    sensor.save(tmp_path / "file")
    for twin in (
        PAULA.load(tmp_path / "file"),
        pickle.loads(pickle.dumps(sensor)),
        torch.compile(sensor, fullgraph=True, backend="aot_eager"),
        torch.export.export(sensor, (x,)).module(),
    ):
        assert torch.equal(twin(x), sensor(x))
    state = sensor.state_dict()
    with pytest.raises(ValueError, match="must rise"):
        PAULA((2,), maps=512).load_state_dict(state | {"network.delays": state["network.delays"].flip(1)})


def test_the_timing_of_events_among_other_channels_is_seen():
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    events = rng.poisson(0.05, (120, 4, 150)).astype(np.uint8)
    for row, label in zip(events, labels, strict=True):
        row[0] = rng.poisson(0.1, 150)
        row[0] += np.roll(row[0], 3 if label else 5)
    model = make_pipeline(PAULATransformer(random_state=0), StandardScaler(), RidgeClassifierCV())
    assert model.fit(events[:80], labels[:80]).score(events[80:], labels[80:]) > 0.8


def test_sequence_serves_a_nonlinear_forecast():
    x = np.random.default_rng(0).uniform(-1, 1, 1500)
    features, target = PAULA((1,), maps=512).fit([x[:, None]]).sequence(x[None, :, None])[0].double(), x * np.roll(x, 4)
    assert Ridge(1e-3).fit(features[50:1200], target[50:1200]).score(features[1200:], target[1200:]) > 0.9


def test_a_long_smooth_stream_is_forecast_closely():
    x = np.full(3100, 1.1)
    for t in range(18, len(x)):  # Mackey-Glass, in Euler steps
        x[t] = 0.9 * x[t - 1] + 0.2 * x[t - 18] / (1 + x[t - 18] ** 10)
    features = PAULA((1,), maps=512).fit([x[:2500, None]]).sequence(x[None, :-10, None])[0].double()
    ridge = Ridge(1e-8).fit(features[500:2500], x[510:2510])
    assert (ridge.predict(features[2500:]) - x[2510:]).std() < 1e-3 * x.std()


def test_the_features_go_on_after_a_piece_that_recorded_nothing(sensor):
    x = walks(2, 50, 2)
    assert torch.equal(sensor.step(x[:, -1], sensor.run(x[:, :-1], record=()).state)[0], sensor.sequence(x)[:, -1])


@parametrize_with_checks([PAULATransformer(16, random_state=0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_transformer_in_a_search_on_each_layout(digits):
    search = GridSearchCV(
        make_pipeline(PAULATransformer(random_state=0), RidgeClassifierCV()),
        {"paulatransformer__maps": [512, 1024]},
        cv=2,
    )
    ragged = [each[:, : 100 + index % 28] for index, each in enumerate(WAVES.train.series)]
    assert search.fit(ragged, WAVES.train.labels).score(np.array(WAVES.test.series), WAVES.test.labels) > 0.7
    transformer, padded = search.best_estimator_[0], np.pad(ragged[0], ((0, 0), (0, 9)), constant_values=np.nan)
    assert np.array_equal(transformer.transform(padded[None]), transformer.transform(ragged[:1]))
    assert np.array_equal(
        PAULATransformer(random_state=3).fit_transform(digits[:9]), PAULA(seed=3).fit(digits[:9])(digits[:9])
    )
