"""The published networks: builder, drivers and graphs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plasticnets import PAULA
from plasticnets.paula.layers import Conv, Dense, Partition
from plasticnets.paula.published.cpu.grouping import alike_together
from plasticnets.paula.published.tick import SIGNALS
from plasticnets.paula.settings import ABLATIONS


@pytest.mark.parametrize(
    ("preset", "neurons", "synapses"),
    [
        ("paper-neuron", 1, 784),
        ("paper-dense", 144, 784 + 44 * 25),
        ("paper-conv", 970, 676 * 16 + 150 * 51 + 144 * 38),
    ],
)
def test_the_published_sizes(preset, neurons, synapses):
    network = PAULA(preset=preset)
    assert (network.neurons, len(network.graph["synapse_neuron"]), network.out_features) == (
        neurons,
        synapses,
        3 * neurons,
    )


def test_layers_listen_to_what_they_should():
    graph = PAULA((1, 4, 4), preset="paper-conv", layers=[Conv(1, 2, 2), Dense(3, 0.5, recurrence=1)]).graph
    assert sorted(graph["synapse_input"][graph["synapse_neuron"] == 3]) == [10, 11, 14, 15]
    senders = graph["terminal_neuron"][graph["synapse_terminal"][graph["synapse_neuron"] == 4]]
    assert (senders < 4).sum() == 2 and sorted(senders[senders >= 4]) == [4, 5, 6]
    graph = PAULA(preset="paper-dense").graph
    external = graph["synapse_input"] >= 0
    assert (graph["synapse_neuron"][external] == graph["synapse_input"][external] % 100).all()


def test_forward_is_the_mean_of_the_chosen_layers(digits):
    whole, top = PAULA(preset="paper-dense"), PAULA(preset="paper-dense", read_layers=[-1])
    torch.testing.assert_close(whole(digits[:4]), whole.sequence(digits[:4]).mean(1))
    assert torch.equal(top(digits[:4]).view(4, 3, 44), whole(digits[:4]).view(4, 3, 144)[..., 100:])
    assert torch.equal(whole.sequence(digits[:4])[..., :144], whole.run(digits[:4]).spikes)


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    neurons, synapses, terminals = draw(st.integers(1, 60)), draw(st.integers(1, 200)), draw(st.integers(1, 9))
    owners = rng.integers(neurons, size=synapses)
    external = (rng.random(synapses) < 0.5) | (owners < draw(st.integers(0, neurons)))
    return {
        "input_shape": (3,),
        "synapse_neuron": owners,
        "synapse_input": np.where(external, rng.integers(3, size=synapses), -1),
        "synapse_terminal": np.where(external, -1, rng.integers(terminals, size=synapses)),
        "synapse_delay": rng.integers(draw(st.integers(1, 25)), size=synapses),
        "synapse_weight": rng.normal(1, 2, synapses),
        "terminal_neuron": rng.integers(neurons, size=terminals),
        "terminal_strength": rng.normal(1, 1, terminals),
        "cooldown": draw(st.integers(0, 4)),
        "tau": 3.0,
        "rate_decay": 0.9,
        "eta_retro": 0.02,
        "rule": draw(st.sampled_from(["multiplicative", "error_correcting"])),
        "ablations": draw(st.lists(st.sampled_from(ABLATIONS), max_size=2)),
        "tau_sensitivity": draw(st.sampled_from([(0, 0), (-9, 20)])),
        "reward_sensitivity": draw(st.sampled_from([(0, 0), (9, -4)])),
        "eta_delay": draw(st.sampled_from([0, 0, 0.25])),
    }


@st.composite
def layered_networks(draw):
    """Busy ones, in which each layer listens to the one before or, if it `skips`, to all before."""
    arguments, skips = draw(networks()), draw(st.integers(0, 4)) == 4
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    edges = np.cumsum([0, *draw(st.lists(st.integers(1, 20), min_size=2, max_size=4))])
    owners = np.append(np.arange(edges[-1]), rng.integers(edges[-1], size=draw(st.integers(0, 200))))
    synapses, layer = len(owners), np.searchsorted(edges, owners, "right") - 1
    senders = rng.integers(0 if skips else edges[(layer - 1).clip(0)], edges[layer].clip(1))
    return arguments | {
        "synapse_neuron": owners,
        "synapse_input": np.where(layer == 0, rng.integers(3, size=synapses), -1),
        "synapse_terminal": np.where(layer == 0, -1, 2 * senders + rng.integers(2, size=synapses)),
        "synapse_delay": rng.integers(draw(st.integers(1, 25)), size=synapses),
        "synapse_weight": rng.normal(3, 2, synapses),
        "terminal_neuron": np.arange(edges[-1]).repeat(2),
        "terminal_strength": rng.normal(2, 1, 2 * edges[-1]),
        "window_min": np.full(edges[-1], 4),
        "window_max": np.full(edges[-1], 12),
        "cooldown": draw(st.integers(9, 13)),
    }


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@given(networks(), st.booleans())
def test_the_drivers_agree_on_random_graphs(arguments, constant):
    x, modulators = noise(2, 3).abs() if constant else noise(2, 45, 3).relu(), noise(2, 45, 2)
    fused, eager = (
        PAULA.from_graph(driver=driver, **arguments).run(x, 45, modulators=modulators, record=(*SIGNALS, "features"))
        for driver in ("auto", "torch")
    )
    assert torch.equal(fused.spikes, eager.spikes)
    torch.testing.assert_close(fused, eager, rtol=1e-3, atol=1e-3)


@given(networks(), st.integers(8, 40), st.booleans(), st.sampled_from([None, (), (70,)]), st.booleans())
def test_a_sample_gives_the_same_bits_in_any_lane_as_alone(arguments, batch, constant, modulated, recorded):
    network, x = PAULA.from_graph(**arguments), (noise(batch, 3) if constant else noise(batch, 70, 3)).relu()
    modulators = None if modulated is None else noise(batch, *modulated, 2)

    def twice(rows):
        state, given = None, None if modulators is None else modulators[rows]
        for _ in range(2):
            state, *traces = network.run(x[rows], 70, state=state, modulators=given, record=SIGNALS * recorded)
        return network(x[rows]), *state, *[trace for trace in traces if trace is not None]

    alone = zip(*[twice([row]) for row in range(batch)], strict=True)
    assert all(map(torch.equal, twice(slice(None)), map(torch.cat, alone), strict=True))


@pytest.mark.parametrize("kind", [networks, layered_networks])
@given(st.data(), st.sampled_from([0.0, 1.0]), st.integers(32, 75))
def test_stages_that_run_ahead_end_where_single_ticks_do(kind, data, modulation, ticks):
    network, x, state = PAULA.from_graph(ticks=ticks, **data.draw(kind())), noise(19, 3).relu(), None
    for _ in range(ticks):
        state = network.step(x, state, modulation * noise(2))[1]
    halfway = network.run(x, ticks // 2, modulators=modulation * noise(2), record=()).state
    ahead = network.run(x, ticks - ticks // 2, state=halfway, modulators=modulation * noise(2), record=()).state
    assert all(map(torch.equal, state, ahead, strict=True))
    assert torch.equal(network(x), sum(network.sequence(x).unbind(1)) / ticks)


@pytest.mark.parametrize("preset", ["paper-dense", "paper-conv"])
def test_a_batch_of_digits_gives_the_bits_of_each_alone(preset, digits):
    network = PAULA(preset=preset)
    assert torch.equal(network(digits[:20]), torch.cat([network(digit[None]) for digit in digits[:20]]))


@pytest.mark.parametrize(("start", "stop"), [(0, 1), (3, 40), (5, 2100)])
def test_grouping_keeps_every_sample_and_joins_the_alike(start, stop):
    kinds = torch.arange(stop) % 2
    order = alike_together(noise(2, 1, 100).relu()[kinds].numpy(), start, stop)
    assert sorted(order) == list(range(start, stop)) and kinds[order[:16]].unique().numel() == 1


def test_a_used_network_takes_on_the_longer_delays_of_a_loaded_state():
    short, long = (PAULA.from_graph(synapse_neuron=[0], synapse_input=[0], synapse_delay=[delay]) for delay in (2, 30))
    short.step(torch.ones(1, 1))
    short.load_state_dict(long.state_dict())
    assert all(map(torch.equal, *[network.run(torch.ones(1, 1)).state for network in (short, long)], strict=True))


def one_neuron(inputs=1, **settings):
    return PAULA.from_graph(synapse_neuron=[0] * inputs, synapse_input=range(inputs), gamma=(0, 0), **settings)


def test_a_modulator_sets_the_time_constant():
    x, quiet = noise(1, 30, 1).abs() / 9, {"synapse_receptors": [[1, 1]], "eta_post": 0, "r_base": [9]}
    for modulator, tau in ((3.0, 5), (-2.0, 30), (9.0, 1)):
        regulated = one_neuron(tau_sensitivity=(-5, 0), **quiet).run(x, modulators=[modulator, 0])
        assert torch.equal(regulated.potential, one_neuron(tau=tau, **quiet).run(x).potential)


@pytest.mark.parametrize("rule", ["multiplicative", "error_correcting"])
def test_learning_follows_the_reward(rule):
    gated = one_neuron(reward_sensitivity=(1, 0), synapse_weight=[1], tau=1, rule=rule, ablations=["no_stdp"])
    less, same, more = (gated.run([[2.0]], modulators=[reward, 0]).state.weights.item() for reward in (-1.0, 0.0, 1.0))
    assert less < 0.99 and same == 1 and more > 1.01


def test_delays_adapt_until_staggered_pulses_arrive_together():
    x = torch.zeros(1, 30, 40, 3)
    x[:, :, [0, 3, 7], [0, 1, 2]] = 1
    neuron = one_neuron(3, synapse_delay=[4, 12, 3], tau=9, eta_delay=0.25, r_base=[0.3], attenuation=1, eta_post=0)
    arrivals = neuron.run(x.flatten(1, 2)).state.timing[0, 0].round() + torch.tensor([0, 3, 7])
    assert arrivals.tolist() == [10, 10, 10]


def test_buffers_have_the_same_shapes_for_every_seed_as_ddp_needs():
    networks = [PAULA(preset="paper-dense", layers=[Partition(40), Dense(3, 0.3)], seed=seed) for seed in range(5)]
    assert len({tuple(buffer.shape for buffer in network.buffers()) for network in networks}) == 1


@given(networks(), st.sampled_from([1.0, 1e3, 1e11]))
def test_state_stays_finite_and_bounded(arguments, size):
    network = PAULA.from_graph(**arguments | {"eta_post": 1.0, "eta_retro": 1.0})
    state = network.run(noise(2, 3).abs() * size, 500, modulators=noise(2) * size, record=()).state
    assert all(part.isfinite().all() for part in state)
    assert state.weights.abs().max() <= 100 and state.neurons[:, 0].abs().max() <= 1000
    assert state.terminals[:, 0].abs().max() <= 100 and state.terminals[:, 1:].abs().max() <= 2


@given(networks())
def test_saving_and_loading_changes_nothing(tmp_path_factory, arguments):
    path, network, x = tmp_path_factory.mktemp("graph") / "file", PAULA.from_graph(**arguments), noise(2, 3).abs()
    network.save(path)
    assert torch.equal(PAULA.load(path).sequence(x), network.sequence(x))


def test_a_signal_arrives_after_its_delay():
    network = PAULA.from_graph(
        synapse_neuron=[0], synapse_input=[0], synapse_delay=[3], synapse_weight=[1], synapse_offset=[1]
    )
    assert network.run(torch.ones(1, 1), 4).potential.flatten().tolist() == pytest.approx([0, 0, 0, 2 * 0.96**3 / 20])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"synapse_neuron": [0, -1]}, "synapse_neuron must be at least 0"),
        ({"synapse_neuron": [0.5, 1]}, "must hold integers"),
        ({"synapse_input": [3, -1]}, "synapse_input must be at most 2"),
        ({"synapse_terminal": [-1, 1]}, "synapse_terminal must be at most 0"),
        ({"synapse_terminal": [0, 0]}, "exactly one source"),
        ({"synapse_delay": [1, 10**6]}, "synapse_delay"),
        ({"synapse_weight": [1, np.nan]}, "synapse_weight holds NaN"),
        ({"synapse_weight": [1]}, "synapse_weight must have shape"),
        ({"r_base": [1]}, "synapse_neuron must be at most 0"),
        ({"window_min": [9, 9], "window_max": [5, 5]}, "window_max"),
        ({"synapse_wieght": [1, 1]}, "synapse_wieght"),
    ],
)
def test_bad_graphs_are_refused_by_name(change, cause):
    graph = {"synapse_neuron": [0, 1], "synapse_input": [0, -1], "synapse_terminal": [-1, 0], "terminal_neuron": [0]}
    with pytest.raises(ValueError, match=cause):
        PAULA.from_graph((3,), **graph | change)


def test_negative_input_is_refused_rather_than_dropped(digits):
    with pytest.raises(ValueError, match="negative"):
        PAULA(preset="paper-dense")(digits - 0.1)


def test_a_bad_state_dict_never_reaches_the_kernel(digits):
    network = PAULA(preset="paper-dense", layers=[Partition(5)])
    before, state = network(digits), network.state_dict()
    with pytest.raises(ValueError, match="synapse_neuron"):
        network.load_state_dict(state | {"network.synapse_neuron": state["network.synapse_neuron"] + 99})
    assert torch.equal(network(digits), before)
