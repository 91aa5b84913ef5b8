"""Recurrent layers and embeddings: on series, padded sentences and language models, trained and exported."""

import peer_layers
import pytest
import torch
from pairing import CLASSES, LONG_STEP
from texts import BATCH, SENTENCES, classifier, language_model, next_token_loss
from torch.nn.functional import cross_entropy

TIED = "embedding: {size: 10, name: words}, lstm: 21, gru: 19, lstm: 10, dense: {units: $classes, tie: words}"
CLASSIFIERS = [
    "lstm: 9, last",
    "dense: 7, conv: {filters: 7, kernel: 4, padding: same}, tanh, conv: {filters: 1, padding: 1}, last",
    "conv: {filters: 5, padding: causal}, tanh, conv: {filters: 4, dilation: 3, padding: same}, first",
    "gru: {units: 18, bidirectional: true}, gru: {units: 5, bidirectional: true, output: last}",
    "lstm: {units: 18, bidirectional: true, output: last}",
    "lstm: {units: 5, bidirectional: true, repeat: 2}, global_max_pool",
    "dense: 6, multiply: [[], [global_avg_pool]], residual: [lstm: 6], global_avg_pool, tanh",
    "concat: [[last], [tanh, global_max_pool], [lstm: {units: 4, output: last}]]",
]


@pytest.mark.parametrize(
    "layers", [*CLASSIFIERS, "lstm: {units: 70, lr_scale: 0}, flatten", "gru: 70, first"]
)
@pytest.mark.parametrize("first", ["", "dense: 8,"])
def test_series(lab, first, layers):
    lab.compare_model(f"{{model: [{first} {layers}, dense: $classes], micro_batch: 5}}", (6, 5))


@pytest.mark.parametrize("layers", CLASSIFIERS)
def test_padded_sentences_act_as_each_does_alone(lab, layers):
    model = classifier(lab, layers, micro_batch=4)
    model.assert_same_export(SENTENCES)

    def loss():
        outputs = torch.cat([model.network(model.encode(text)[None]) for text in SENTENCES])
        return cross_entropy(outputs, torch.arange(BATCH) % CLASSES)

    model.assert_same_training(model.train(3), (loss() for _ in range(3)))


@pytest.mark.parametrize(
    "settings", [{}, {"micro_batch": 2}, {"micro_batch": 5}, {"device": ["cpu", "cpu"]}], ids=str
)
@pytest.mark.parametrize("stateful", [False, True])
def test_a_tied_language_model(lab, stateful, settings):
    """Large passes project each word once, and small ones each token. A new epoch has a blank state."""
    model, batches = language_model(lab, TIED, 3, stateful, **settings)
    assert "dense1.weight" not in model.start
    lstms = [layer for layer in model.network.modules() if isinstance(layer, peer_layers.Recurrent)]

    def losses():
        for _ in range(2):
            for layer in lstms:
                layer.carries, layer.state = stateful, []
            yield from (next_token_loss(model.network(batch[:, :-1]), batch) for batch in batches)

    model.assert_same_training(model.train(6), losses())


def test_a_language_model_of_causal_convolutions(lab):
    conv = "conv: {filters: 7, dilation: 2, padding: causal}"
    model, batches = language_model(
        lab, f"embedding: 7, residual: [{conv}, tanh], {conv}, dense: $classes", 2
    )
    model.assert_same_export(SENTENCES)
    losses = (next_token_loss(model.network(batch[:, :-1]), batch) for batch in batches)
    model.assert_same_training(model.train(2), losses)


def test_a_language_model_is_exported(lab):
    language_model(lab, f"{TIED}, softmax", 1)[0].assert_same_export(SENTENCES)


@pytest.mark.parametrize("micro_batch", [2, BATCH])
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_word_and_weight_dropout_have_one_mask_for_the_batch(lab, kind, micro_batch):
    """A dropped weight gets no gradient, which gives its mask away."""
    layers = (
        f"embedding: {{size: 9, dropout: 0.4}}, {kind}: {{units: 40, weight_dropout: 0.3}}, dense: $classes"
    )
    model, (batch,) = language_model(lab, layers, 1, micro_batch=micro_batch, optimizer=LONG_STEP)
    ours, weights = model.train(1), dict(model.network.named_parameters())
    words = (ours["embedding1.weight"] != model.start["embedding1.weight"]).any(1, keepdim=True)
    recurrent = ours[f"{kind}1.weight_hh_l0"] != model.start[f"{kind}1.weight_hh_l0"]
    assert 0 < words.sum() < len(batch[:, :-1].unique())
    assert recurrent.double().mean().item() == pytest.approx(0.7, abs=0.03)
    weights["embedding1.weight"] = weights["embedding1.weight"] * words / 0.6
    weights[f"{kind}1.weight_hh_l0"] = weights[f"{kind}1.weight_hh_l0"] * recurrent / 0.7
    outputs = torch.func.functional_call(model.network.eval(), weights, batch[:, :-1])
    model.assert_same_training(ours, [next_token_loss(outputs, batch)])
