"""Which weights Muon takes, and that it trains alike however a run is split up."""

import numpy as np
import pytest

from launching import cpus, needs_mpi
from sequences import corpus_config, prose
from support import assert_same_weights, read_weights

MUON = [
    "optimizer={type: muon, ns_steps: 3, clip_norm: 1}",
    "model=[dense: 8, tanh, dense: 4, tanh, dense: 3]",
]


def test_embeddings_biases_and_the_last_layer_are_left_to_the_rest(trainer):
    config = corpus_config(prose(), [{"embedding": 6}, {"lstm": 5}, {"dense": 4}, {"dense": "$classes"}])
    for steps in (0, 1):
        trainer.run(config, "optimizer={type: muon, rest: {lr: 0}}", f"steps={steps}", "--out", str(steps))
    before, after = read_weights("0"), read_weights("1")
    moved = {name for name in before if not np.array_equal(before[name], after[name])}
    assert moved == {"lstm1.weight_ih_l0", "lstm1.weight_hh_l0", "dense1.weight"}


def test_a_paused_run_goes_on_exactly(trainer, net):
    trainer.run(net, *MUON, "--out", "whole")
    trainer.run(net, *MUON, "--out", "out", "--stop-after", "3 steps")
    trainer.run("out", "--resume")
    assert_same_weights(read_weights("out"), read_weights("whole"))


@needs_mpi
def test_ranks_train_as_one_does(trainer, net):
    for count in (1, 2):
        trainer.run(net, *MUON, cpus(count), "--out", str(count))
    assert_same_weights(read_weights("2"), read_weights("1"), 1e-5)


@pytest.mark.parametrize(
    ("override", "says"),
    [("optimizer.rest=muon", "adamw"), ("optimizer.betas=[0.9, 0.9]", "betas")],
)
def test_settings_that_muon_cannot_take_are_refused(trainer, net, override, says):
    trainer.refuses("run", net, *MUON, override, says=[says])
