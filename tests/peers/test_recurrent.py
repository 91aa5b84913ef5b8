"""Recurrent layers and embeddings: on series, padded sentences and language models, trained and exported."""

import json

import numpy as np
import onnx
import onnxruntime
import peer
import peer_config
import peer_layers
import pytest
import torch
from pairing import CHANGE_TOLERANCE, CLASSES, LONG_STEP, assert_same_changes, read_weights
from safetensors import safe_open
from torch.nn.functional import cross_entropy

BATCH, CONTEXT, RATE = 6, 7, 0.5
LETTERS = list("abcdefghijk")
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


class Texts:
    """A model for text in trainer, and in PyTorch with the same weights."""

    def __init__(self, lab, layers, data, **settings):
        self.lab = lab
        self.config = peer_config.parse_config(f"{{model: [{layers}], device: cpu, batch_size: {BATCH}}}")
        self.config |= {"optimizer": {"type": "sgd", "lr": RATE}} | settings
        self.config["data"] = data | {"tokens": "char", "context": CONTEXT, "val": 0, "shuffle": False}
        (lab.folder / "config.yaml").write_text(json.dumps(self.config))
        lab.call("run", "config.yaml", "steps=1", "optimizer.lr=0", "--out", "start")
        with safe_open(lab.folder / "start/last.safetensors", "np") as checkpoint:
            self.vocabulary = json.loads(checkpoint.metadata()["preprocessing"])["text"]["vocabulary"]
        classes = len(self.vocabulary) if data["type"] == "text" else CLASSES
        self.network = peer.Network(self.config, (CONTEXT,), classes, len(self.vocabulary))
        self.start = read_weights(lab.folder / "start/last.safetensors")
        self.network.load_state_dict(self.start, strict=False)
        self.network.double()

    def encode(self, text):
        return torch.tensor([self.vocabulary.index(letter) for letter in text])

    def train(self, steps):
        self.lab.call("run", "config.yaml", f"steps={steps}", "--out", "out")
        return read_weights(self.lab.folder / "out/last.safetensors")

    def assert_same_training(self, ours, losses):
        """`losses` makes each step's loss when it is asked for."""
        optimizer, steps = peer.make_optimizer(self.config, self.network), 0
        for loss in losses:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            steps += 1
        theirs = {name: value.detach() for name, value in self.network.named_parameters()}
        assert_same_changes(self.start, ours, theirs, steps, CHANGE_TOLERANCE)

    def assert_same_export(self, texts):
        self.lab.call("export", "start", "model.onnx")
        onnx.checker.check_model(self.lab.folder / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(self.lab.folder / "model.onnx")
        for batch in (texts, [min(texts, key=len)], [text[:3] for text in texts]):
            rows = [self.encode(text) for text in batch]
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
            for row, found in zip(rows, session.run(None, {"input": padded.numpy()})[0], strict=True):
                expected = self.network.eval()(row[None])[0].detach().numpy()
                np.testing.assert_allclose(found[: len(expected)], expected, rtol=0, atol=1e-5)


def random_text(length, seed=0):
    return "".join(np.random.default_rng(seed).choice(LETTERS, length))


SENTENCES = [random_text(length, seed) for seed, length in enumerate([3, CONTEXT, 1, 5, 2, 5])]


def classifier(lab, layers, **settings):
    rows = "".join(f"{text},{i % CLASSES}\n" for i, text in enumerate(SENTENCES))
    (lab.folder / "texts.csv").write_text(f"text,label\n{rows}")
    data = {"type": "csv", "path": "texts.csv", "text": "text", "target": "label"}
    return Texts(lab, f"embedding: 8, {layers}, dense: $classes", data, **settings)


def language_model(lab, layers, steps, stateful=False, **settings):
    """The model, and its windows as [step, sample, CONTEXT + 1]."""
    text = random_text(steps * BATCH * CONTEXT + 1)
    (lab.folder / "corpus.txt").write_text(text)
    model = Texts(lab, layers, {"type": "text", "path": "corpus.txt", "stateful": stateful}, **settings)
    windows = model.encode(text).unfold(0, CONTEXT + 1, CONTEXT)
    if stateful:
        return model, windows.unflatten(0, (BATCH, steps)).transpose(0, 1)
    return model, windows.unflatten(0, (steps, BATCH))


def next_token_loss(outputs, windows):
    return cross_entropy(outputs.flatten(0, 1), windows[:, 1:].flatten())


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
