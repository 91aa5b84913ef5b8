"""Scores against scikit-learn, the plateau schedule against PyTorch, and exported folds in onnxruntime."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from pairing import random_inputs
from sklearn import metrics

COUNT, HELD_OUT = 400, 150
INPUTS = random_inputs(COUNT, (4,)).round(0)  # so that many samples tie
NOISY = INPUTS + random_inputs(COUNT, (4,), seed=1)


def train(lab, targets, **settings):
    data = {
        "type": "npy",
        "path": lab.save("x", INPUTS),
        "labels": lab.save("y", targets),
        "normalize": "none",
    }
    data |= {} if "folds" in settings else {"val": {"last": HELD_OUT / COUNT}}
    usual = {"data": data, "model": [{"dense": "$classes"}], "optimizer": {"lr": 0.03}, "epochs": 3}
    (lab.folder / "net.yaml").write_text(json.dumps(usual | {"device": "cpu"} | settings))
    return lab.call("run", "net.yaml", "--out", "out")


def answers(lab, field):
    return np.array([event[field] for event in lab.call("predict", "out", "--split", "val")])


def assert_scores(lab, events, expected):
    found = lab.call("eval", "out")[0]
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    assert {name: events[-1]["best"][f"val_{name}"] for name in expected} == pytest.approx(expected, rel=1e-6)
    return found


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_of_classes(lab, classes):
    labels = (NOISY[:, :classes] + np.arange(classes) / 2).argmax(1)
    events, truth = train(lab, labels), labels[-HELD_OUT:]
    chances = answers(lab, "probabilities")
    each = [metrics.roc_auc_score(truth == k, chances[:, k]) for k in range(classes)]
    expected = {
        "auc": np.mean(each),
        "f1": metrics.f1_score(truth, chances.argmax(1), average="macro"),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, chances.argmax(1)),
        "baseline": np.mean(truth == np.bincount(labels[:-HELD_OUT]).argmax()),
    }
    assert [own["auc"] for own in assert_scores(lab, events, expected)["per_class"]] == pytest.approx(each)


def test_scores_of_several_labels(lab):
    labels = (NOISY[:, :3] > [0, 1, -1]).astype("f4")
    events, truth = train(lab, labels, loss="binary_cross_entropy"), labels[-HELD_OUT:]
    chances = answers(lab, "probabilities")
    balanced = [metrics.balanced_accuracy_score(truth[:, k], chances[:, k] > 0.5) for k in range(3)]
    expected = {
        "auc": metrics.roc_auc_score(truth, chances),
        "f1": metrics.f1_score(truth, chances > 0.5, average="macro"),
        "balanced_accuracy": np.mean(balanced),
        "baseline": np.mean(truth == (labels[:-HELD_OUT].mean(0) > 0.5)),
    }
    assert_scores(lab, events, expected)


def test_scores_of_numbers(lab):
    targets = (NOISY[:, :2] * [1, 30] + [0, 1000]).astype("f4")
    events, truth = train(lab, targets, loss="mse"), targets[-HELD_OUT:].astype("f8")
    expected = {
        "r2": metrics.r2_score(truth, answers(lab, "value")),
        "baseline": np.sqrt(np.mean((truth - targets[:-HELD_OUT].astype("f8").mean(0)) ** 2)),
    }
    assert_scores(lab, events, expected)


@pytest.mark.parametrize(("monitor", "mode"), [("val_loss", "min"), ("val_accuracy", "max")])
def test_plateau(lab, monitor, mode):
    options = {"factor": 0.5, "patience": 1, "min_lr": 0.02}
    settings = {"schedule": {"type": "plateau", **options}, "optimizer": {"lr": 0.5}, "monitor": monitor}
    epochs = [e for e in train(lab, NOISY.argmax(1), epochs=25, **settings) if e["event"] == "epoch"]
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode, **options)
    for epoch in epochs:
        assert epoch["lr"] == pytest.approx(optimizer.param_groups[0]["lr"])
        schedule.step(epoch[monitor])
    assert epochs[-1]["lr"] == pytest.approx(0.02)


def test_exported_folds_give_their_mean(lab):
    train(lab, NOISY.argmax(1), folds=3)
    lab.call("export", "out", "model.onnx")
    logits = onnxruntime.InferenceSession(lab.folder / "model.onnx").run(None, {"input": INPUTS})[0]
    each = [[e["probabilities"] for e in lab.call("predict", f"out/fold-{k}", "x.npy")] for k in (1, 2, 3)]
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), np.mean(each, 0), atol=1e-6)
