"""Embeddings and LSTMs: their tensors and initial values, and the models for text that are refused."""

import math

import numpy as np
import pytest

from sequences import config_for
from support import Trainer, read_weights

pytestmark = pytest.mark.many_runs

HEAD = "dense: $classes"


def test_names_shapes_and_initial_values_are_pytorchs(trainer: Trainer) -> None:
    config = config_for(
        "sentences", f"embedding: 100, lstm: {{units: 25, bidirectional: true}}, last, {HEAD}"
    )
    weights = read_weights(trainer.run(config, "optimizer.lr=0", "steps=1").event("done")["out"])
    assert weights["embedding1.weight"].std() == pytest.approx(1, abs=0.05)
    shapes = {"weight_ih": (100, 100), "weight_hh": (100, 25), "bias_ih": (100,), "bias_hh": (100,)}
    for name, shape in shapes.items():
        for values in (weights[f"lstm1.{name}_l0"], weights[f"lstm1.{name}_l0_reverse"]):
            assert values.shape == shape
            assert 0.18 < np.abs(values).max() <= 0.2


def test_init_applies(trainer: Trainer) -> None:
    layers = "embedding: {size: 100, init: 0.1}, lstm: {units: 25, init: kaiming_normal}"
    config = config_for("corpus", f"{layers}, {HEAD}")
    weights = read_weights(trainer.run(config, "optimizer.lr=0", "steps=1").event("done")["out"])
    assert weights["embedding1.weight"].std() == pytest.approx(0.1, rel=0.05)
    assert weights["lstm1.weight_ih_l0"].std() == pytest.approx(math.sqrt(2 / 100), rel=0.05)
    assert weights["lstm1.weight_hh_l0"].std() == pytest.approx(math.sqrt(2 / 25), rel=0.05)
    assert not weights["lstm1.bias_ih_l0"].any()


TIED = "dense: {units: $classes, tie: embedding1}"


@pytest.mark.parametrize(
    ("kind", "layers", "says"),
    [
        ("corpus", f"lstm: 4, {HEAD}", ["lstm1", "gets tokens", "embedding"]),
        ("sentences", f"residual: [], {HEAD}", ["residual1", "gets tokens"]),
        ("series", f"embedding: 4, last, {HEAD}", ["embedding1", "needs tokens"]),
        ("corpus", f"embedding: 4, embedding: 4, {HEAD}", ["embedding2", "needs tokens"]),
        ("series", f"last, lstm: 4, {HEAD}", ["lstm1", "needs a sequence"]),
        ("series", f"last, last, {HEAD}", ["last2", "needs a sequence"]),
        ("series", f"lstm: {{units: 4, init: whiten}}, last, {HEAD}", ["lstm1", "whiten"]),
        ("sentences", f"embedding: 4, conv: 4, last, {HEAD}", ["conv1", "one step for each token", "same"]),
        ("corpus", f"embedding: 4, conv: {{filters: 4, padding: causal, stride: 2}}, {HEAD}", ["stride: 1"]),
        ("sentences", f"embedding: 4, max_pool: 2, last, {HEAD}", ["max_pool1", "padding"]),
        ("series", f"conv: {{filters: 4, kernel: 7}}, last, {HEAD}", ["conv1", "7 steps", "the 6"]),
        ("series", f"last, conv: {{filters: 4, kernel: 1, padding: causal}}, {HEAD}", ["for a sequence"]),
        ("sentences", f"embedding: 4, class_token, first, {HEAD}", ["class_token1", "adds a step"]),
        ("corpus", f"embedding: 4, class_token, {HEAD}", ["class_token1", "language model"]),
        ("series", f"to_sequence, first, {HEAD}", ["to_sequence1", "needs an image"]),
        ("sentences", f"embedding: 4, flatten, {HEAD}", ["flatten1", "one length"]),
        ("sentences", f"embedding: 4, batch_norm, last, {HEAD}", ["batch_norm1", "padding"]),
        ("corpus", "embedding: 4, dense: {units: $classes, tie: embeding1}", ["did you mean", "embedding1"]),
        ("series", "last, dense: {units: $classes, tie: last1}", ["no embedding called 'last1'"]),
        ("corpus", f"embedding: 4, lstm: 5, {TIED}", ["size 4", "5 features"]),
        ("sentences", f"embedding: 4, last, {TIED}", ["2 units"]),
        ("corpus", f"embedding: 4, {TIED}, dense: 4, {TIED}", ["dense3", "tied to dense1 already"]),
    ],
)
def test_refusals(trainer: Trainer, kind: str, layers: str, says: list[str]) -> None:
    trainer.refuses("check", config_for(kind, layers), says=says)


@pytest.mark.parametrize(
    "layer",
    [
        *("lstm: {units: 2, bidirectional: true}", "lstm: {units: 4, output: last}"),
        *("gru: {units: 2, bidirectional: true}", "conv: {filters: 4, padding: same}"),
        *("batch_norm", "flatten, dense: 4", "last", "global_avg_pool", "global_max_pool"),
    ],
)
def test_a_language_model_may_not_look_ahead(trainer: Trainer, layer: str) -> None:
    config = config_for("corpus", f"embedding: 4, multiply: [[], [{layer}]], {HEAD}")
    trainer.refuses("check", config, says=["must not see ahead"])
