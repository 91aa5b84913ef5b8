"""Small models for text, each in trainer and in PyTorch."""

import json

import numpy as np
import onnx
import onnxruntime
import peer
import peer_config
import torch
from pairing import CHANGE_TOLERANCE, CLASSES, assert_same_changes, read_weights
from safetensors import safe_open
from torch.nn.functional import cross_entropy

BATCH, CONTEXT, RATE = 6, 7, 0.5
LETTERS = list("abcdefghijk")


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
