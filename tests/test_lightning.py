"""Classifier and Regressor under Lightning's Trainer."""

import copy
import os
import signal
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from plasticnets import PAULA, Classifier, Regressor, SpikingDecoder
from plasticnets.experiments import training

pytestmark = pytest.mark.filterwarnings("ignore")
LABELS = torch.arange(120) % 3
X = torch.eye(3).repeat(1, 2)[LABELS] + 0.2 * torch.rand(120, 6, generator=torch.Generator().manual_seed(0))
PEAK = 0.03


def loader(labels=LABELS):
    return DataLoader(TensorDataset(X, labels), 20)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(loader())


class Rates(lightning.Callback):
    def __init__(self):
        self.seen = []

    def on_before_optimizer_step(self, trainer, model, optimizer):
        self.seen.append(optimizer.param_groups[0]["lr"])


def classifier(preset="default", **settings):
    extractor = PAULA((6,), preset=preset, **{"maps": 16} if preset == "default" else {}).fit(X)
    decoder = SpikingDecoder(extractor.out_features, 3, **{"hidden": [32], "dropout": 0, "seed": 0} | settings)
    return Classifier(nn.Sequential(extractor, decoder), PEAK)


def trainer(**options):
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return lightning.Trainer(**{"accelerator": "cpu", "max_epochs": 5} | quiet | options)


def accuracy(model):
    return (model.eval()(X).argmax(1) == LABELS).float().mean()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


OPTIONS = {
    "plain": dict,
    "mixed precision with clipping": lambda: {"precision": "bf16-mixed", "gradient_clip_val": 1},
    "half precision": lambda: {"precision": "bf16-true"},
    "double precision": lambda: {"precision": "64-true"},
    "accumulation": lambda: {"accumulate_grad_batches": 2},
    "steps": lambda: {"max_epochs": -1, "max_steps": 25},
    "limited batches": lambda: {"limit_train_batches": 0.7, "val_check_interval": 2},
    "no inference mode": lambda: {"inference_mode": False},
    "moving average": lambda: {"callbacks": [callbacks.EMAWeightAveraging(decay=0.7)]},
    "stochastic average": lambda: {"callbacks": [callbacks.StochasticWeightAveraging(0.01)]},
    "early stopping": lambda: {"callbacks": [callbacks.EarlyStopping("val/loss")]},
    "pruning": lambda: {"callbacks": [callbacks.ModelPruning("l1_unstructured", amount=0.05)]},
    "logs": lambda: {
        "logger": CSVLogger("."),
        "callbacks": [callbacks.LearningRateMonitor()],
        "enable_model_summary": True,
    },
}


@pytest.mark.parametrize(
    ("name", "preset"), [*[(name, "default") for name in OPTIONS], ("moving average", "paper-dense")]
)
def test_it_learns_scores_and_reloads_under_each_option(name, preset):
    model, run = classifier(preset), trainer(**OPTIONS[name]())
    features = model.model[0](X)
    run.fit(model, loader(), loader())
    run.save_checkpoint("model.ckpt")
    scores = run.validate(model, [loader(), loader((LABELS + 1) % 3)], verbose=False)
    assert scores[0]["val/accuracy/dataloader_idx_0"] > 0.9 > 0.1 > scores[1]["val/accuracy/dataloader_idx_1"]
    assert (torch.cat(run.predict(model, loader())).argmax(1) == LABELS).float().mean() > 0.9
    model.save("model.safetensors")
    for twin in (
        Classifier.load("model.safetensors"),
        Classifier.load_from_checkpoint("model.ckpt", weights_only=True),
    ):
        assert accuracy(twin) > 0.9 and torch.equal(twin.model[0](X), features)


def test_the_recipe_is_logged():
    run = trainer(logger=CSVLogger("."), max_epochs=1)
    run.fit(classifier(), loader())

    assert f"learning_rate: {PEAK}" in Path(run.logger.log_dir, "hparams.yaml").read_text()


def rates_of(model, batches, ckpt_path=None, **options):
    run = trainer(callbacks=[rates := Rates()], **options)
    run.fit(model, batches, ckpt_path=ckpt_path)
    return rates.seen, run


@pytest.mark.parametrize("schedule", ["its own", "LambdaLR"])
def test_a_resumed_run_follows_the_cycle_of_its_new_length(schedule):
    whole = rates_of(classifier(), loader())[0]
    assert whole[0] < PEAK / 10 and max(whole) == pytest.approx(PEAK) and whole[-1] < PEAK / 100
    rates_of(classifier(), loader(), max_epochs=2)[1].save_checkpoint("model.ckpt")
    if schedule == "LambdaLR":  # as the first release wrote it
        saved = torch.load("model.ckpt")
        [group] = saved["optimizer_states"][0]["param_groups"]
        del group["max_lr"], group["min_lr"], saved["part_settings"], saved["state_dict"]["model.0.network.extent"]
        group["initial_lr"], saved["lr_schedulers"] = PEAK, [{"last_epoch": 12, "lr_lambdas": [None]}]
        torch.save(saved, "model.ckpt")
    assert rates_of(model := classifier(), loader(), "model.ckpt")[0] == pytest.approx(whole[12:])
    assert accuracy(model) > 0.9


def test_a_stream_joins_the_cycle_after_its_first_epoch():
    streamed, whole = (rates_of(classifier(), batches)[0] for batches in (DataLoader(Stream(), None), loader()))
    assert streamed == pytest.approx([PEAK] * 6 + whole[6:])


def test_the_tuner_sets_the_peak_of_the_cycle():
    model, run = classifier(), trainer(callbacks=[rates := Rates()])
    found = Tuner(run).lr_find(model, loader(), num_training=20, early_stop_threshold=None).suggestion()
    rates.seen.clear()
    run.fit(model, loader())
    assert max(rates.seen) == pytest.approx(found) and rates.seen[-1] < found / 100


@pytest.mark.parametrize("settings", [{"ticks": 9}, {"beta": 0.5}])
def test_a_checkpoint_refuses_a_model_with_other_settings(settings):
    rates_of(classifier(), loader(), max_epochs=1)[1].save_checkpoint("model.ckpt")
    with pytest.raises(ValueError, match=f"checkpoint has model.1.{next(iter(settings))}="):
        Classifier.load_from_checkpoint("model.ckpt", model=classifier(**settings).model)


ONE_HOT = nn.functional.one_hot(LABELS)


@pytest.mark.parametrize(
    "labels",
    [LABELS.double(), LABELS.byte()[:, None], ONE_HOT, 0.7 * ONE_HOT + 0.1, LABELS.where(torch.arange(120) > 29, -100)],
)
def test_labels_in_each_usual_form(labels):
    trainer().fit(model := classifier(), loader(labels))
    assert accuracy(model) > 0.95 and trainer().test(model, loader(labels), verbose=False)[0]["test/accuracy"] > 0.95


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(LABELS / 3, "not 0.33"), (LABELS + 1, "not 3"), (LABELS - 1, "not -1"), (1 - ONE_HOT, "sum to 1")],
)
def test_labels_that_name_no_class_are_refused(labels, cause):
    with pytest.raises(ValueError, match=cause):
        trainer().fit(classifier(), loader(labels))


@pytest.mark.parametrize("loaded", [False, True])
def test_frozen_layers_stay_frozen_and_a_loaded_decoder_trains(loaded):
    frozen, decoder = nn.BatchNorm1d(6).eval().requires_grad_(False), SpikingDecoder(6, 3, hidden=[8]).eval()
    model, before = Classifier(nn.Sequential(frozen, decoder)), copy.deepcopy(frozen.state_dict())
    trainer(max_epochs=1).fit(model.eval() if loaded else model, loader())
    torch.testing.assert_close(frozen.state_dict(), before)
    assert decoder.samples_seen == 120


def test_the_commands_train_alone_under_slurm_and_stop_at_ctrl_c(monkeypatch, interruptible):
    monkeypatch.setattr(os, "environ", dict(os.environ, SLURM_NTASKS="4", SLURM_JOB_NAME="job", SLURM_PROCID="0"))
    model, handler = nn.Linear(6, 3), signal.getsignal(signal.SIGINT)
    assert len(training.train(model, training.Batches(X, LABELS), 2)["train/loss"]) == 2
    model.register_forward_hook(lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        training.train(model, training.Batches(X, LABELS), 2)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("soft", [False, True])
def test_class_weights_move_the_answers_and_balanced_accuracy_counts_classes_alike(soft):
    labels, blank = (torch.arange(120) % 10 == 0).long(), torch.zeros(120, 1)
    batches = DataLoader(TensorDataset(blank, torch.eye(2)[labels] if soft else labels), 15)
    for weights, expected in [(None, 0.9), ([1, 30], 0.1)]:
        trainer().fit(model := Classifier(nn.Linear(1, 2), 0.3, class_weights=weights), batches)
        [scores] = trainer().test(model, batches, verbose=False)
        assert (scores["test/accuracy"], scores["test/balanced_accuracy"]) == pytest.approx((expected, 0.5))


@pytest.mark.parametrize("name", ["plain", "mixed precision with clipping", "moving average", "logs"])
def test_a_regressor_learns_targets_in_any_unit_and_reloads(name):
    extractor, targets = PAULA((6,), maps=16).fit(X), 5000.0 + 100 * LABELS
    model = Regressor(nn.Sequential(extractor, SpikingDecoder(extractor.out_features, 1, hidden=[64], dropout=0)), PEAK)
    (run := trainer(max_epochs=10, **OPTIONS[name]())).fit(model, loader(targets))
    model.save("model.safetensors")
    run.save_checkpoint("model.ckpt")
    assert run.test(model, loader(targets), verbose=False)[0]["test/mae"] < 25
    for twin in (model, Regressor.load("model.safetensors"), Regressor.load_from_checkpoint("model.ckpt")):
        assert (twin.eval()(X)[:, 0] - targets).abs().mean() < 25


@pytest.mark.parametrize(("targets", "cause"), [(X, "do not fit"), (LABELS / 0, "NaN")])
def test_bad_targets_are_refused(targets, cause):
    with pytest.raises(ValueError, match=cause):
        trainer().fit(Regressor(nn.Linear(6, 1)), loader(targets))


def test_a_first_release_checkpoint_for_images_opens_in_the_same_program():
    def model(**settings):
        extractor = PAULA((1, 16, 16), **settings)
        return nn.Sequential(extractor, SpikingDecoder(extractor.out_features, hidden=[4]))

    old, x = Classifier(model(layers=[])), torch.rand(9, 1, 16, 16)
    old.model[0].fit(x)
    (run := trainer(max_epochs=1)).fit(old, DataLoader([(image, 0) for image in x], 9))
    run.save_checkpoint("model.ckpt")
    saved = torch.load("model.ckpt")
    del saved["part_settings"], saved["hyper_parameters"]["model"], saved["state_dict"]["model.0.network.extent"]
    saved["state_dict"]._metadata["model.1"]["version"] = 1
    torch.save(saved, "model.ckpt")
    assert torch.equal(Classifier.load_from_checkpoint("model.ckpt", model=model()).eval()(x), old.eval()(x))
