"""Going on from earlier work keeps its meaning, and loses nothing."""

import os
from pathlib import Path

import numpy as np
import pytest

from support import (
    MLP,
    clusters,
    npy_data,
    read_preprocessing,
    read_safetensors,
    write_arrays,
    write_config,
)

pytestmark = pytest.mark.many_runs


def test_a_block_in_short_form_resumes(trainer):
    blocks = {"unit": [{"dense": 8}, "relu"]}
    config = write_config(data=npy_data(*clusters()), blocks=blocks, model=["unit", {"dense": 3}], epochs=2)
    trainer.run(config, "--stop-after", "3 steps")
    assert trainer.run(config, "--resume").event("start")["step"] == 3


def test_the_way_to_the_config_does_not_matter(trainer, monkeypatch):
    data = npy_data(*clusters(), val=write_arrays(*clusters(30, seed=1), "val_"))
    trainer.run(write_config(data=data, model=MLP), "--out", "first")
    trainer.run("net.yaml", "weights=first", "--out", "second", "--stop-after", "1 step")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert (
        trainer.run("../net.yaml", "weights=../first", "--out", "../second", "--resume").event("start")[
            "step"
        ]
        == 1
    )


def test_starting_afresh_keeps_the_best_of_a_run_that_lost_its_last(trainer, net):
    trainer.run(net, "epochs=5", "--out", "run")
    best = Path("run/best.safetensors").read_bytes()
    Path("run/last.safetensors").unlink()
    assert "earlier-best-1.safetensors" in trainer.run(net, "--out", "run", "--resume").stderr
    assert Path("run/earlier-best-1.safetensors").read_bytes() == best


def test_a_shorter_length_leaves_a_finished_run_alone(trainer, net):
    trainer.run(net, "epochs=3", "--out", "run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert trainer.run(net, "epochs=1", "--out", "run", "--resume").event("done")["step"] == 21
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_weights_keep_their_classes_for_data_that_has_only_some(trainer):
    inputs, labels = clusters()
    names = np.array(["cat", "dog", "emu"])[labels]
    config = write_config(data=npy_data(inputs, names), model=MLP, epochs=20, optimizer={"lr": 0.02})
    trainer.run(config, "--out", "all")
    write_arrays(inputs[labels > 0], names[labels > 0])
    result = trainer.run(config, "weights=all", "optimizer.lr=0", "epochs=1", "--out", "some")
    assert read_preprocessing("some")["classes"] == ["cat", "dog", "emu"]
    assert result.event("epoch")["train_accuracy"] > 0.9
    trainer.run(config, "weights={from: all, skip: [dense2]}", "epochs=1", "--out", "new-head")
    assert read_preprocessing("new-head")["classes"] == ["dog", "emu"]
    write_arrays(inputs, labels)
    assert "other classes" in trainer.run(config, "weights=all", "epochs=1").stderr


def test_data_that_vanishes_costs_no_training(trainer):
    data = npy_data(*clusters(600, (5000,)), val=0, normalize="none")
    config = write_config(data=data, model=[{"dense": 3}], batch_size=4, epochs=50, optimizer={"lr": 1e-6})
    with trainer.live_run(config, "--out", "run") as live:
        live.reach(5)
        os.truncate("x.npy", 1000)
        result = live.finish()
    assert (result.status, "x.npy is cut short" in result.stderr) == (2, True)
    assert read_safetensors("run/last.safetensors")[0]["state.step"] == result.column("progress", "step")[-1]


@pytest.mark.parametrize("ending", [["softmax"], ["softmax", "flatten"]])
def test_a_softmax_that_reaches_the_output_is_applied_once(trainer, ending):
    data, head = npy_data(*clusters(60, (3, 5, 5))), [{"conv": {"filters": 3, "kernel": 5}}]
    model = [*head, *ending] if "flatten" in ending else [*head, "flatten", *ending]
    plain = trainer.run(write_config(data=data, model=[*head, "flatten"])).event("epoch")
    assert trainer.run(write_config(data=data, model=model)).event("epoch")["val_loss"] == plain["val_loss"]
