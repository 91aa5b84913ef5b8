"""Transformers: what is refused, and what must not change a result."""

import pytest

from sequences import config_for
from support import Trainer, assert_same_weights, read_weights


@pytest.mark.parametrize(
    ("kind", "layers", "says"),
    [
        ("corpus", "embedding: 4, attention: 2", ["attention1", "see ahead", "causal: true"]),
        ("series", "attention: 2, last", ["attention1", "2 heads", "5 features"]),
        ("series", "attention: {heads: 1, init: whiten}, last", ["attention1", "whiten"]),
        ("series", "last, attention: 1", ["attention1", "needs a sequence"]),
        ("series", "last, position_embedding", ["position_embedding1", "needs a sequence"]),
        ("series", "layer_norm: {init: 0.1}, last", ["layer_norm1", "zeros"]),
    ],
)
def test_refusals(trainer: Trainer, kind: str, layers: str, says: list[str]) -> None:
    trainer.refuses("check", config_for(kind, f"{layers}, dense: $classes"), says=says)


def test_dropout_is_the_same_in_shorter_passes(trainer: Trainer) -> None:
    layers = "embedding: 8, position_embedding, layer_norm, attention: {heads: 2, dropout: 0.5}, last"
    run = [
        config_for("sentences", f"{layers}, dense: $classes"),
        "optimizer.type=sgd",
        "optimizer.lr=0.5",
        "steps=2",
    ]
    whole, split = (trainer.run(*run, *more).event("done")["out"] for more in ([], ["micro_batch=1"]))
    assert_same_weights(read_weights(split), read_weights(whole), 1e-5)
