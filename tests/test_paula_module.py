"""Every preset as a PyTorch citizen."""

import copy
import multiprocessing
import pickle
import signal
import threading
from functools import partial

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from plasticnets import PAULA, SpikingDecoder
from plasticnets.paula.layers import Dense


def like(extractor, **settings):
    return PAULA(preset=extractor.preset, layers=extractor.settings.layers, **settings)


def test_features_depend_on_nothing_but_the_sample(extractor, digits, threads):
    state = copy.deepcopy(extractor.state_dict())
    threads(2)
    expected = extractor.train()(digits)
    threads(1)
    assert expected.shape == (300, extractor.out_features) and expected.std(0).sum() > 0
    assert torch.equal(extractor.eval()(digits.flip(0)).flip(0), expected)
    assert torch.equal(torch.cat([extractor(part) for part in digits[:9].split([1, 0, 8])]), expected[:9])
    assert not list(extractor.parameters()) and all(torch.equal(state[k], v) for k, v in extractor.state_dict().items())


def test_large_batches_are_taken_in_chunks(either, digits, monkeypatch):
    expected = either(digits), either.sequence(digits[:5], 3)
    monkeypatch.setattr("plasticnets.paula.chunks.CHUNK_VALUES", 1)
    x = digits.double()  # float32 needs no copy, and so no chunks
    assert torch.equal(either(x), expected[0]) and torch.equal(either.sequence(x[:5], 3), expected[1])
    pixels = (255 * digits).byte()
    assert torch.equal(either(pixels.mT.contiguous().mT), either(pixels / 255))


def test_the_seed_decides_and_the_global_generator_is_untouched(either, digits):
    before = torch.get_rng_state()
    again, other = (like(either, seed=seed).fit(torch.utils.data.TensorDataset(digits[:20])) for seed in (1, 2))
    assert torch.equal(again(digits), either(digits)) and not torch.equal(other(digits), either(digits))
    assert torch.equal(torch.get_rng_state(), before)


def test_every_kind_of_copy_works_and_is_independent(extractor, digits, tmp_path):
    expected, blank = extractor(digits[:5]), like(extractor, seed=7).fit(digits[:2])
    blank(digits[:1])
    blank.load_state_dict(extractor.state_dict())
    extractor.save(tmp_path / "file")
    copies = [blank, copy.deepcopy(extractor), pickle.loads(pickle.dumps(extractor)), PAULA.load(tmp_path / "file")]
    extractor.load_state_dict(like(extractor, seed=8).fit(digits[:2]).state_dict())
    assert not torch.equal(extractor(digits[:5]), expected)
    assert all(torch.equal(each(digits[:5]), expected) for each in copies)


def test_precision_and_modes_do_not_change_spikes(either, digits):
    x = digits[:3]
    expected = either(x), either.sequence(x, 20)
    with torch.inference_mode(), torch.autocast("cpu"):
        moved = copy.deepcopy(either).to("cpu", torch.bfloat16).double().share_memory()
        assert torch.equal(moved(x), expected[0]) and torch.equal(moved.sequence(x, 20), expected[1])
    assert torch.equal(moved(x.double().mT.contiguous().mT), expected[0])


def test_backward_never_touches_it(either, digits):
    model, x = nn.Sequential(either, nn.Linear(either.out_features, 2)), digits[:4].clone().requires_grad_()
    for _ in range(2):
        model(x).sum().backward()
    assert x.grad is None and model[1].weight.grad.any()


def test_compile_and_export_pass_through_it(either, digits):
    model = nn.Sequential(either, nn.ReLU())
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for x in (digits[:4], digits[:7]):
        assert torch.equal(compiled(x), model(x))
    assert torch.equal(torch.export.export(model, (x,)).module()(x), model(x))
    either.load_state_dict(like(either, seed=8).fit(digits[:2]).state_dict())
    assert torch.equal(compiled(x), model(x))
    streamed = torch.compile(lambda x: either.step(x, None)[0] + 1, backend="eager")
    assert torch.equal(streamed(x), either.step(x)[0] + 1)


def test_many_extractors_share_one_compiled_graph(either, digits):
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=3, fail_on_recompile_limit_hit=True):
        for seed in range(5):
            extractor = like(either, seed=seed, tau=5 + seed).fit(digits[:1])
            assert torch.equal(torch.compile(extractor, backend="eager")(digits[:2]), extractor(digits[:2]))


def test_ctrl_c_stops_a_long_call_and_leaves_it_usable(either, digits, interruptible):
    expected = either(digits[:2])
    either.run(digits[:1], record=())
    threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        either.run(digits[:1], 10**8, record=())  # at least a minute's work
    assert torch.equal(either(digits[:2]), expected)


def test_the_tick_compiles_as_one_graph(either, digits, monkeypatch):
    """No graph break means no look at a value, and so no wait for a GPU."""
    monkeypatch.setattr(
        "plasticnets.paula.drivers.compiled", lambda tick, _: torch.compile(tick, fullgraph=True, backend="eager")
    )
    compiled = like(either, seed=1, driver="compiled").fit(digits[:20])
    assert (compiled.run(digits[:2], 20).spikes != either.run(digits[:2], 20).spikes).float().mean() < 1e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu(extractor, digits):
    x, decoder = digits[:8], SpikingDecoder(extractor.out_features, seed=0).eval()
    features, spikes = extractor(x), extractor.run(x).spikes
    logits = decoder(features)
    extractor.cuda()
    assert (extractor(x.cuda()).cpu() - features).abs().mean() < 1e-3
    assert (extractor.run(x.cuda()).spikes.cpu() != spikes).float().mean() < 1e-3
    assert (decoder.cuda()(features.cuda()).cpu() - logits).abs().mean() < 1e-2
    assert torch.equal(extractor.cpu()(x), features)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("shape", "settings"),
    [((3,), {"maps": 512}), ((1, 16, 16), {}), ((40,), {"preset": "paper-neuron"})],
    ids=["series", "stack", "published"],
)
def test_a_stream_on_a_gpu_follows_the_cpu_in_flat_memory(shape, settings):
    x = torch.rand(4, 48, *shape)
    expected = PAULA(shape, seed=0, **settings).fit(x).run(x, record=("spikes", "features"))
    network, x = PAULA(shape, seed=0, **settings).cuda().fit(x.cuda()), x.cuda()
    first = network.run(x[:, :25])
    kept = [part.clone() for part in first.state]
    rest = network.run(x[:, 25:], state=first.state, record=("spikes", "features"))
    torch.testing.assert_close(list(first.state), kept)
    assert rest.spikes.any()
    assert (rest.spikes.cpu() != expected.spikes[:, 25:]).float().mean() < 0.1 * expected.spikes.mean()
    assert (rest.features.cpu() - expected.features[:, 25:]).abs().mean() < 0.1 * expected.features.abs().mean()
    reserved = []
    for _ in range(20):
        network(x)
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[4]
    assert network(x[:0]).shape == (0, network.out_features)


def _features_in_worker(extractors, images):
    features = []
    for extractor in extractors:
        torch.set_num_threads(2 if extractor.preset != "default" else 1)  # torch's own threads do not survive a fork
        features.append(extractor(torch.stack(images)))
    return features


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("method", sorted({"fork", "forkserver", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def test_workers_of_every_start_method_after_the_parent_has_run(method, digits, threads):
    threads(2)
    extractors = PAULA().fit(digits[:20]), PAULA(preset="paper-dense")
    expected, collate = torch.cat([each(digits) for each in extractors], 1), partial(_features_in_worker, extractors)
    loader = DataLoader(digits, 150, num_workers=2, collate_fn=collate, timeout=120, multiprocessing_context=method)
    assert torch.equal(torch.cat([torch.cat(parts, 1) for parts in loader]), expected)


def _train_as_rank(rank, folder, digits):
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    extractors = PAULA(seed=rank, maps=8).fit(digits), PAULA(preset="paper-dense", seed=rank)
    for extractor in extractors:
        model = nn.parallel.DistributedDataParallel(
            nn.Sequential(extractor, SpikingDecoder(extractor.out_features, hidden=[8]))
        )
        for part in digits[rank::2].split(5):
            model(part).sum().backward()
    torch.save([[each(digits) for each in extractors], model.module[1].layers[0].weight.grad], f"{folder}/{rank}")
    torch.distributed.destroy_process_group()


def test_two_process_ddp(digits, tmp_path):
    context = multiprocessing.get_context("spawn")
    ranks = [
        context.Process(target=_train_as_rank, args=(rank, tmp_path, digits[:20].clone()), daemon=True)
        for rank in range(2)
    ]
    for action in ("start", "join"):
        for process in ranks:
            getattr(process, action)()
    first, second = (torch.load(tmp_path / str(rank)) for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(second[0][1], PAULA(preset="paper-dense", seed=0)(digits[:20]))


@pytest.mark.parametrize(
    ("preset", "driver"), [("default", "auto"), ("default", "torch"), ("paper-dense", "auto"), ("paper-dense", "torch")]
)
def test_a_series_in_pieces_gives_what_it_gives_whole(preset, driver):
    generator = torch.Generator().manual_seed(0)
    x, modulators = 9 * torch.rand(2, 90, 5, generator=generator), torch.randn(2, 90, 2, generator=generator)
    extractor = PAULA((5,), preset=preset, driver=driver).fit(x)
    whole, state, stepped = extractor.run(x, modulators=modulators, record=["features"]), None, []
    assert whole.spikes is None and not torch.equal(whole.features, extractor.sequence(x))
    for tick in range(47):
        output, state = extractor.step(x[:, tick], state, modulators[:, tick])
        stepped.append(output)
    for _ in range(2):  # the state that is passed in is left as it was
        rest = extractor.run(x[:, 47:], state=state, modulators=modulators[:, 47:], record="features")
        assert torch.equal(torch.cat([torch.stack(stepped, 1), rest.features], 1), whole.features)
        assert all(map(torch.equal, rest.state, whole.state, strict=True))


def test_bad_calls_are_refused_by_name(either, digits):
    x, state = digits[:2], either.step(digits[:3])[1]
    for call, cause in [
        (lambda: either(x[:, 0]), r"shape \(batch, 1, 28, 28\)"),
        (lambda: either(x * torch.nan), "NaN"),
        (lambda: either(x * 1e20), "limit"),
        (lambda: either(x.cfloat()), "real numbers"),
        (lambda: either(None), "tensor"),
        (lambda: either(x.to("meta")), "is on meta"),
        (lambda: either.run(x, 0), "ticks"),
        (lambda: either.run(x[:, None], 5), "series of 1"),
        (lambda: either.run(x, 10**8), "recorded values"),
        (lambda: either.run(x, record=["spiks"]), "did you mean 'spikes'"),
        (lambda: either.run(x, modulators=torch.zeros(3)), "modulators"),
        (lambda: either.step(x, state), "batch of 2"),
        (lambda: (either.filters, either.graph), "has no (filters|graph), but"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "paper"}, "unknown preset"),
        ({"map": 3}, "did you mean 'maps'"),
        ({"tau": 0}, "tau"),
        ({"ablations": ["no_stdp"]}, "default preset"),
        ({"input_shape": (0,)}, "input_shape"),
        ({"input_shape": (10**5,)}, "size of a vector"),
        ({"preset": "paper-conv", "input_shape": (9,)}, "needs an image"),
        ({"preset": "paper-dense", "layers": [Dense(10**6)]}, "number of synapses"),
        ({"preset": "paper-dense", "read_layers": [2]}, "read_layers"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        PAULA(**arguments)
