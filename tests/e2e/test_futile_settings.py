"""Settings that cannot do their work in the run that they are given, and advice that must suit the run."""

import numpy as np
import pytest

from support import (
    LINEAR,
    Trainer,
    clusters,
    npy_data,
    read_weights,
    write_config,
    write_safetensors,
)

pytestmark = pytest.mark.many_runs

STUCK = "optimizer={type: sgd, lr: 1e-30}"  # so that no validation gains


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (["steps=120", "ema=0.999"], "ends as 89% the first step's weights. Use ema=0.9,"),
        (["steps=600", "ema=0.999"], "Use ema=0.99,"),
        (["steps=5", "ema=0.9"], "Use ema=off,"),
        (["epochs=2", "freeze={until: dense2, epochs: 2}"], "freeze.epochs=2 lasts for 14 steps"),
        (["steps=6", "freeze={until: dense2, epochs: 1}"], "the layers before dense2 never thaw"),
        (["schedule.warmup=8 steps"], "shorten schedule.warmup"),
        (["schedule={type: one_cycle, warmup: 2 epochs}"], "shorten schedule.warmup"),
        (["schedule={type: cosine, warmup: 1 epoch}"], "schedule.warmup takes the whole run"),
        (["schedule=step", "epochs=10"], "schedule.every is 70 steps, so the rate never drops"),
        (["schedule={type: step, every: 2 steps}", "steps=20"], "the rate is 1e-05 times optimizer.lr"),
        (["early_stop.patience=3", "epochs=4"], "only 4 validations, so early_stop.patience=3 can never"),
        (["early_stop.patience=1", "epochs=9", "validate_every=50%"], "only 2 validations"),
        (["early_stop.patience=2", "epochs=6", "freeze={until: dense2, epochs: 4}"], "can never stop"),
        (["early_stop={patience: 1, min_delta: 1, monitor: val_accuracy}", "epochs=5"], "min_delta=1"),
        (["optimizer.lr=0"], "optimizer.lr is 0"),
        (["optimizer={type: adamw, lr: 0.1, weight_decay: 10}"], "each step erases the weights"),
    ],
)
@pytest.mark.parametrize("command", ["run", "check"])
def test_a_note_names_the_key(
    trainer: Trainer, net: str, command: str, settings: list[str], says: str
) -> None:
    (line,) = trainer(command, net, *settings).stderr.splitlines()
    assert says in line


@pytest.mark.parametrize(
    "settings",
    [
        ["steps=120", "ema=0.9"],
        ["steps=600", "ema=0.99"],
        ["steps=0", "ema=0.999", "schedule=step", "freeze={until: dense2, epochs: 2}"],
        ["steps=15", "freeze={until: dense2, epochs: 2}"],
        ["freeze.until=dense2"],
        ["steps=1", "schedule=one_cycle"],
        ["schedule={type: cosine, warmup: 6 steps}"],
        ["schedule={type: step, every: 30 epochs}", "epochs=90"],
        ["early_stop.patience=3", "epochs=5"],
        ["early_stop={patience: 1, min_delta: 1}", "epochs=5"],
    ],
)
def test_sound_settings_get_no_note(trainer: Trainer, net: str, settings: list[str]) -> None:
    assert trainer.run(net, *settings).stderr == ""


def test_several_ranks_give_one_note(trainer: Trainer, net: str) -> None:
    assert trainer.run(net, "ema=0.999", "device=[cpu,cpu]").stderr.count("too slow") == 1


@pytest.mark.parametrize(
    ("freeze", "epochs"), [("none", 3), ("{until: dense2}", 3), ("{until: dense2, epochs: 5}", 7)]
)
def test_early_stopping_waits_for_the_thaw(trainer: Trainer, net: str, freeze: str, epochs: int) -> None:
    done = trainer.run(net, STUCK, "epochs=20", "early_stop.patience=2", f"freeze={freeze}").event("done")
    assert (done["reason"], done["step"]) == ("early_stop", 7 * epochs)


@pytest.mark.parametrize(("warmup", "advised"), [("10 epochs", True), ("2 epochs", False)])
def test_an_early_stop_inside_the_warmup_is_pointed_out(
    trainer: Trainer, net: str, warmup: str, advised: bool
) -> None:
    done = trainer.run(net, STUCK, "epochs=20", "early_stop.patience=2", f"schedule.warmup={warmup}")
    assert ("schedule.warmup" in done.event("done").get("advice", "")) == advised


@pytest.mark.parametrize(
    ("shape", "keys", "advised"),
    [
        ((5,), {}, False),
        ((4, 5), {}, False),
        ((3, 6, 6), {}, True),
        ((3, 6, 6), {"augment": ["flip"]}, False),
    ],
)
def test_augmentation_is_advised_only_for_images_that_lack_it(
    trainer: Trainer, shape: tuple[int, ...], keys: dict[str, list[str]], advised: bool
) -> None:
    config = write_config(data=npy_data(*clusters(40, shape), **keys), model=LINEAR, epochs=12)
    advice = trainer.run(config, STUCK).event("done")["advice"]
    if "took much of the time" in advice:
        pytest.skip("this machine is so slow that advice on time comes first")
    assert "first half" in advice
    assert ("augmentation" in advice) == advised


def stages(*depths: int, width: int = 4, classes: int = 3) -> str:
    """A model whose layers are named as a ResNet's are."""
    layers = [
        f"{{dense: {{units: {width}, name: stage{stage}_{index}}}}}"
        for stage, depth in enumerate(depths)
        for index in range(depth)
    ]
    return f"model=[{', '.join(layers)}, {{dense: {{units: {classes}, name: fc}}}}]"


@pytest.mark.parametrize(
    ("trained", "wanted", "skips"),
    [
        (stages(2, 2, 2, classes=7), stages(2, 2, 2), True),
        (stages(2, 2, classes=7), stages(2, 2, 5), True),
        (stages(2, 2, 2), stages(2, 2, 2, width=6), False),
        (stages(2, 2, 2), stages(3, 4, 3), False),
        (stages(3, 4, 3), stages(2, 2, 2), False),
        ("model=[dense: 8, dense: 3]", stages(2), False),
    ],
    ids=["new head", "longer head", "wider", "deeper", "shallower", "other names"],
)
def test_skip_is_advised_only_where_the_architecture_is_the_same(
    trainer: Trainer, net: str, trained: str, wanted: str, skips: bool
) -> None:
    np.save("seven.npy", np.arange(120) % 7)
    labels = "seven.npy" if "units: 7" in trained else "y.npy"
    trainer.run(net, trained, f"data.labels={labels}", "steps=0", "--out", "start")
    weights = write_safetensors("weights.safetensors", read_weights("start"))
    error = trainer.refuses("check", net, wanted, f"weights={weights}", says=[]).stderr.partition(
        "safetensors"
    )[2]
    assert ("skip: [" in error, "another architecture" in error) == (skips, not skips)
