"""Attention with relative positions, and its memory over several windows."""

import peer_layers
import pytest
import torch
from pairing import CLASSES
from texts import BATCH, CONTEXT, SENTENCES, Texts, classifier, random_text
from torch.nn.functional import cross_entropy

WINDOWS = 4  # of the longest streams


def block(options):
    return f"residual: [layer_norm, attention: {{position: relative, {options}}}]"


@pytest.mark.parametrize(("width", "heads"), [(9, 3), (1, 1)])
@pytest.mark.parametrize("causal", [False, True])
def test_series(lab, causal, width, heads):
    attention = f"attention: {{heads: {heads}, causal: {causal}, position: relative}}"
    lab.compare_model(f"{{model: [dense: {width}, {attention}, flatten, dense: $classes]}}", (6, 5))


@pytest.mark.parametrize("causal", [False, True])
def test_padded_sentences_act_as_each_does_alone(lab, causal):
    model = classifier(lab, f"{block(f'heads: 2, causal: {causal}')}, global_avg_pool", micro_batch=4)
    model.assert_same_export(SENTENCES)

    def loss():
        outputs = torch.cat([model.network(model.encode(text)[None]) for text in SENTENCES])
        return cross_entropy(outputs, torch.arange(BATCH) % CLASSES)

    model.assert_same_training(model.train(3), (loss() for _ in range(3)))


def streamed_model(lab, **settings):
    """Two streams have a window more than the others, and the last stream ends in a short one."""
    text = random_text(((WINDOWS - 1) * BATCH + 2) * CONTEXT - 3)
    (lab.folder / "corpus.txt").write_text(text)
    blocks = ", ".join(block(f"heads: 2, causal: true, memory: {memory}") for memory in ("$memory", 3))
    data = {"type": "text", "path": "corpus.txt", "stateful": True}
    model = Texts(lab, f"embedding: 8, {blocks}, dense: $classes", data, vars={"memory": 10}, **settings)
    tokens = model.encode(text)
    windows = [tokens[start : start + CONTEXT + 1] for start in range(0, len(tokens) - 1, CONTEXT)]
    return model, [[windows.pop(0) for _ in range(WINDOWS - (i >= 2))] for i in range(BATCH)]


def epoch_losses(network, streams):
    """The losses of each step's tokens. Each stream runs alone, from a blank memory."""
    layers = [layer for layer in network.modules() if isinstance(layer, peer_layers.RelativeAttention)]
    memories = [[[] for _ in layers] for _ in streams]
    for step in range(WINDOWS):
        losses = []
        for stream, memory in zip(streams, memories, strict=True):
            if step < len(stream):
                for layer, state in zip(layers, memory, strict=True):
                    layer.carries, layer.state = True, state
                outputs = network(stream[step][None, :-1])[0]
                losses.append(cross_entropy(outputs, stream[step][1:], reduction="none"))
                memory[:] = [layer.state for layer in layers]
        yield torch.cat(losses)


@pytest.mark.parametrize("settings", [{}, {"micro_batch": 4}, {"device": ["cpu", "cpu"]}], ids=str)
def test_a_memory_over_two_epochs(lab, settings):
    model, streams = streamed_model(lab, **settings)
    losses = (losses.mean() for _ in range(2) for losses in epoch_losses(model.network, streams))
    model.assert_same_training(model.train(2 * WINDOWS), losses)


@pytest.mark.parametrize("memory", [0, 10, 17])
def test_eval_takes_another_memory(lab, memory):
    model, streams = streamed_model(lab)
    model.network.attention1.memory = memory
    expected = torch.cat(list(epoch_losses(model.network, streams))).mean().item()
    events = lab.call("eval", "start", "corpus.txt", f"vars.memory={memory}")
    assert events[-1]["loss"] == pytest.approx(expected, rel=2e-6)


def test_an_export_sees_one_window(lab):
    streamed_model(lab)[0].assert_same_export(SENTENCES)
