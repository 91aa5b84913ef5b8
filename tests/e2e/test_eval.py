"""Scoring a checkpoint on its splits and on other data."""

import re
from pathlib import Path

import numpy as np
import pytest

import reference
from support import (
    MLP,
    Trainer,
    clusters,
    npy_data,
    read_preprocessing,
    read_weights,
    write_arrays,
    write_config,
)

pytestmark = pytest.mark.many_runs


def test_the_default_split_is_test_or_else_validation(trainer: Trainer, net: str) -> None:
    val_loss = trainer.run(net, "--out", "plain").event("epoch")["val_loss"]
    trainer.run(net, f"data.test={write_arrays(*clusters(17), 'test_')}", "--out", "tested")
    assert trainer.eval("plain")["loss"] == trainer.eval("tested", "--split", "val")["loss"] == val_loss
    assert trainer.eval("tested")["samples"] == 17
    assert trainer.eval("tested", "--split=train")["samples"] == 108


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("run", ["--split train"]),
        ("run --split test", ["no test data"]),
        ("run --split dev", ["dev", "train, val or test"]),
        ("run wide_x.npy", ["data.labels"]),
        ("run wide_x.npy data.labels=wide_y.npy", ["wide_x.npy", "6", "5"]),
        ("run more_x.npy data.labels=more_y.npy", ["more_", "'3'"]),
        ("run gone.npy data.labels=y.npy", ["gone.npy"]),
        ("run same_x.npy --split train", ["data.labels"]),
        (".", ["best.safetensors", "last.safetensors"]),
        ("net.yaml", ["net.yaml", "safetensors"]),
    ],
)
def test_what_cannot_be_scored_is_explained(
    trainer: Trainer, net: str, arguments: str, says: list[str]
) -> None:
    trainer.run(net, "data.val=0", "--out", "run")
    write_arrays(*clusters(shape=(6,)), "wide_")
    write_arrays(*clusters(classes=4), "more_")
    np.save("same_x.npy", clusters()[0][::-1])
    trainer.refuses("eval", *arguments.split(), says=says)


def test_one_file_scores_other_data_by_class_name(trainer: Trainer) -> None:
    names = np.array(["ant", "bee", "wasp"])
    inputs, labels = clusters()
    trainer.run(write_config(data=npy_data(inputs, names[labels], limit=60), model=MLP), "--out", "run")
    weights, stored = read_weights("run"), read_preprocessing("run")["inputs"]
    Path("run/last.safetensors").rename("model.safetensors")
    for path in ("x.npy", "y.npy", "net.yaml", "run/config.yaml"):
        Path(path).unlink()

    inputs, labels = clusters(150, seed=1)
    inputs, labels = 2 * inputs[labels > 0][::-1], labels[labels > 0][::-1]
    write_arrays(inputs, names[labels], "new_")
    scored = trainer.eval("model.safetensors", "new_x.npy", "data.labels=new_y.npy")
    logits = reference.mlp(weights, (inputs - stored["mean"]) / stored["std"])
    assert (scored["samples"], scored["classes"]) == (100, list(names))
    assert scored["loss"] == pytest.approx(reference.cross_entropy(labels)(logits)[0], rel=1e-5)
    assert scored["confusion"] == reference.confusion(logits, labels)


def test_the_batch_size_does_not_change_a_score(trainer: Trainer, net: str) -> None:
    trainer.run(net, "model=[dense: 4, batch_norm, dropout, dense: $classes]", "--out", "run")
    losses = [trainer.eval("run", f"batch_size={size}")["loss"] for size in (1, 5, 1000)]
    assert losses == pytest.approx(3 * [trainer.eval("run")["loss"]])


def test_stored_machine_settings_are_ignored(trainer: Trainer, net: str) -> None:
    trainer.run(net, "device=cpu", "precision=fp16", "threads=3", "--out", "run")
    assert trainer("eval", "run").stderr == ""


def test_a_split_of_edited_data_comes_with_a_note(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "run")
    write_arrays(*clusters(seed=1))
    assert re.search(r"note: .*x\.npy", trainer("eval", "run").stderr)


@pytest.mark.parametrize(("classes", "has_confusion"), [(1000, True), (1001, False)])
def test_confusion_is_given_up_to_a_thousand_classes(
    trainer: Trainer, classes: int, has_confusion: bool
) -> None:
    config = write_config(data=npy_data(*clusters(classes, classes=classes), val=0), model=MLP, steps=1)
    trainer.run(config, "--out", "run")
    assert ("confusion" in trainer.eval("run", "--split", "train")) == has_confusion


def test_the_text_gives_the_score_and_each_class(trainer: Trainer, net: str) -> None:
    trainer.run(net, "optimizer.lr=0.03", "--out", "run")
    scored, text = trainer.eval("run"), trainer("eval", "run").stdout
    assert f"accuracy {scored['accuracy']:.2%}" in text
    for index, row in enumerate(scored["confusion"]):
        assert re.search(rf"^ +4 +{row[index] / 4:.2%} .* {index}$", text, re.M)
