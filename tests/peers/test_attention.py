"""Transformers on text, trained and exported. test_layers.py has them on series."""

import pytest
import torch
from pairing import CLASSES
from texts import BATCH, SENTENCES, classifier, language_model, next_token_loss
from torch.nn.functional import cross_entropy


def transformer(causal):
    mixing = f"residual: [layer_norm, attention: {{heads: 2, causal: {causal}}}]"
    return f"position_embedding, {mixing}, residual: [layer_norm, dense: 20, gelu, dense: 8]"


@pytest.mark.parametrize("causal", [False, True])
def test_padded_sentences_act_as_each_does_alone(lab, causal):
    model = classifier(lab, f"{transformer(causal)}, global_avg_pool", micro_batch=4)
    model.assert_same_export(SENTENCES)

    def loss():
        outputs = torch.cat([model.network(model.encode(text)[None]) for text in SENTENCES])
        return cross_entropy(outputs, torch.arange(BATCH) % CLASSES)

    model.assert_same_training(model.train(3), (loss() for _ in range(3)))


def test_a_language_model(lab):
    model, batches = language_model(lab, f"embedding: 8, {transformer(True)}, layer_norm, dense: $classes", 3)
    model.assert_same_export(SENTENCES)
    losses = (next_token_loss(model.network(batch[:, :-1]), batch) for batch in batches)
    model.assert_same_training(model.train(3), losses)


@pytest.mark.parametrize(
    "options",
    [
        "position: rotary",
        "key_heads: 2, bias: false",
        "key_heads: 1, head_size: 6, position: rotary, rotary_base: 50",
    ],
)
def test_rotary_positions_and_grouped_keys(lab, options):
    mixing = f"residual: [rms_norm, attention: {{heads: 4, causal: true, {options}}}]"
    model, batches = language_model(
        lab, f"embedding: 8, position_embedding: 99, {mixing}, dense: $classes", 3
    )
    model.assert_same_export(SENTENCES)
    losses = (next_token_loss(model.network(batch[:, :-1]), batch) for batch in batches)
    model.assert_same_training(model.train(3), losses)
