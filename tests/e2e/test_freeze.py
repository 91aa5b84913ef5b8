"""Keeping the first layers fixed. tests/peers compares the updates with PyTorch's."""

import numpy as np
import pytest

from support import Trainer, assert_same_weights, clusters, npy_data, read_weights, write_config

pytestmark = pytest.mark.many_runs

BODY = {"stem.dense1", "stem.batch_norm1"}


@pytest.fixture
def net(trainer: Trainer) -> str:
    """Starts from the run `start`, whose statistics are no longer the initial ones."""
    model = [{"unit": {"name": "stem"}}, {"unit": {"name": "head"}}, {"dense": "$classes"}]
    config = {
        "data": npy_data(*clusters()),
        "blocks": {"unit": [{"dense": 6}, "tanh", "batch_norm"]},
        "model": model,
        "optimizer": {"type": "adamw", "lr": 0.01, "weight_decay": 0.5},
    }
    trainer.run(write_config(**config), "--out", "start")
    return write_config(**config, weights="start/last.safetensors", epochs=3)


def unchanged(run: str, which: str = "last") -> set[str]:
    start, end = read_weights("start"), read_weights(run, which)
    return {name for name in start if np.array_equal(start[name], end[name])}


def in_body() -> set[str]:
    return {name for name in read_weights("start") if name.rpartition(".")[0] in BODY}


def test_weights_and_statistics_keep_their_bits(trainer: Trainer, net: str) -> None:
    trainer.run(net, "freeze.until=head", "ema=0.9", "micro_batch=12", "--out", "run")
    assert len(in_body()) == 6
    assert unchanged("run") == unchanged("run", "best") == in_body()


def test_the_thaw_comes_after_its_epochs_and_survives_pauses(trainer: Trainer, net: str) -> None:
    arguments = (net, "freeze={until: head, epochs: 2}", "--resume", "--out")
    trainer.run(*arguments, "whole")
    for steps, fixed in [(5, in_body()), (8, in_body()), (9, set()), (12, set())]:
        trainer.run(*arguments, "run", "--stop-after", f"{steps} steps")
        assert unchanged("run") == fixed
    assert_same_weights(read_weights("run"), read_weights("whole"))


def test_a_name_must_match_whole_parts(trainer: Trainer, net: str) -> None:
    trainer.refuses("run", net, "freeze.until=hea", says=["freeze.until", "no layer is under 'hea'"])
    trainer.refuses("run", net, "freeze.epochs=1", says=["until"])
    bare = ("weights=none", "model=[dense: $classes, tanh]")
    trainer.refuses("run", net, *bare, "freeze=tanh1", says=["nothing would be trained"])
