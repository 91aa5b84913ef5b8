"""Losses, named results, and several inputs and outputs: in training, in `eval`, in `predict` and in ONNX."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from pairing import CHANGE_TOLERANCE, assert_same_changes, random_inputs, read_weights, tensors_of
from safetensors.torch import save_file
from torch import nn

COUNT, BATCH, WIDTH = 40, 16, 4
CHANCE = np.random.default_rng(0)
X = random_inputs(COUNT, (6,))
CLASSES = CHANCE.permutation([0] * 22 + [1] * 10 + [2] * 5 + [3] * 3)
FRACTIONS = CHANCE.dirichlet(np.ones(WIDTH), COUNT).astype("f4")
LABELS = (CHANCE.random((COUNT, WIDTH)) < 0.3).astype("f4")
NUMBERS = (3 * CHANCE.standard_normal((COUNT, WIDTH)) + 5).astype("f4")
WEIGHTS = (3 * CHANCE.random(COUNT) * (CHANCE.random(COUNT) < 0.8)).astype("f4")
SPLITS = {"whole": {}, "passes": {"micro_batch": 5}, "ranks": {"device": ["cpu"] * 3, "micro_batch": 4}}


def with_holes(values):
    return np.where(CHANCE.random(values.shape) < 0.5, np.nan, values).astype("f4")


def double(values):
    return torch.tensor(values).double() if np.asarray(values).dtype.kind == "f" else torch.tensor(values)


def train_both(lab, config, layers, loss, **data):
    """Two epochs, each with a short last batch. `loss` takes the network and a slice of the samples."""
    torch.manual_seed(0)
    network = nn.ModuleDict(layers)
    start = tensors_of(network)
    save_file(start, lab.folder / "start.safetensors")
    data = {"type": "npy", "normalize": "none", "shuffle": False, "val": 0, **data}
    config = {"device": "cpu", **config, "data": data, "weights": "start.safetensors", "epochs": 2}
    config |= {"optimizer": {"type": "sgd", "lr": 0.1}, "batch_size": BATCH, "report": {"every": "1 step"}}
    (lab.folder / "config.yaml").write_text(json.dumps(config))
    events = lab.call("run", "config.yaml", "--out", "out")
    optimizer = torch.optim.SGD(network.double().parameters(), 0.1)
    losses = []
    for first in 2 * list(range(0, COUNT, BATCH)):
        optimizer.zero_grad()
        losses.append(loss(network, slice(first, first + BATCH)))
        losses[-1].backward()
        optimizer.step()
    weights = read_weights(lab.folder / "out/last.safetensors")
    assert_same_changes(start, weights, tensors_of(network), len(losses), CHANGE_TOLERANCE)
    found = [event["train_loss"] for event in events if event["event"] == "progress"]
    return network.eval(), found, [loss.item() for loss in losses]


def focal(logits, classes, gamma):
    plain = F.cross_entropy(logits, classes, reduction="none")
    return ((1 - (-plain).exp()) ** gamma * plain).mean()


def binary_focal(logits, labels, gamma):
    doubt = logits.sigmoid() * (1 - labels) + (1 - logits.sigmoid()) * labels
    return (doubt**gamma * F.binary_cross_entropy_with_logits(logits, labels, reduction="none")).mean()


def where_present(loss):
    return lambda out, y: loss(out[~y.isnan()], y[~y.isnan()])


GIVEN = double([1.0, 2.5, 1.0, 0.25])
BALANCED = double(COUNT / (WIDTH * np.bincount(CLASSES)))
POSITIVES = double((1 - LABELS.mean(0)) / LABELS.mean(0))
PLAIN = {"standardize": False}
IGNORE = {"missing": "ignore"}
BINARY = {"type": "binary_cross_entropy"}
LOSSES = {
    "soft": ({}, FRACTIONS, F.cross_entropy),
    "one-hot": ({}, np.eye(WIDTH, dtype="i8")[CLASSES], lambda out, y: F.cross_entropy(out, y.argmax(1))),
    "soft, smoothed and weighted": (
        {"label_smoothing": 0.1, "class_weights": {"1": 2.5, "3": 0.25}},
        FRACTIONS,
        lambda out, y: F.cross_entropy(out, y, GIVEN, label_smoothing=0.1),
    ),
    "balanced": ({"class_weights": "balanced"}, CLASSES, lambda out, y: F.cross_entropy(out, y, BALANCED)),
    "smoothed and weighted": (
        {"label_smoothing": 0.1, "class_weights": {"1": 2.5, "3": 0.25}},
        CLASSES,
        lambda out, y: F.cross_entropy(out, y, GIVEN, label_smoothing=0.1),
    ),
    "focal": ({"focal": 2}, CLASSES, lambda out, y: focal(out, y, 2)),
    "binary": (BINARY, LABELS, F.binary_cross_entropy_with_logits),
    "binary and balanced": (
        BINARY | {"class_weights": "balanced"},
        LABELS,
        lambda out, y: F.binary_cross_entropy_with_logits(out, y, pos_weight=POSITIVES),
    ),
    "binary and focal": (BINARY | {"focal": 1.5}, LABELS, lambda out, y: binary_focal(out, y, 1.5)),
    "binary with holes": (
        BINARY | IGNORE,
        with_holes(LABELS),
        where_present(F.binary_cross_entropy_with_logits),
    ),
    "huber": ({"type": "huber", "delta": 4} | PLAIN, NUMBERS, lambda out, y: F.huber_loss(out, y, delta=4)),
    "mse with holes": ({"type": "mse"} | PLAIN | IGNORE, with_holes(NUMBERS), where_present(F.mse_loss)),
    "mae with holes": ({"type": "mae"} | PLAIN | IGNORE, with_holes(NUMBERS), where_present(F.l1_loss)),
}


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("name", LOSSES)
def test_loss(lab, name, split):
    settings, targets, loss = LOSSES[name]
    network, found, expected = train_both(
        lab,
        {"model": [{"dense": "$classes"}], "loss": settings, **SPLITS[split]},
        {"dense1": nn.Linear(6, WIDTH)},
        lambda n, rows: loss(n.dense1(double(X[rows])), double(targets[rows])),
        path=lab.save("x", X),
        labels=lab.save("y", targets),
    )
    assert found == pytest.approx(expected, rel=1e-5)
    (result,) = lab.call("eval", "out", "--split", "train")
    assert result["loss"] == pytest.approx(loss(network.dense1(double(X)), double(targets)).item(), rel=1e-5)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("settings", "targets", "each"),
    [
        ({}, CLASSES, lambda out, y: F.cross_entropy(out, y, reduction="none")),
        (BINARY, LABELS, lambda out, y: F.binary_cross_entropy_with_logits(out, y, reduction="none").mean(1)),
        ({"type": "mse"} | PLAIN, NUMBERS, lambda out, y: (out - y).square().mean(1)),
    ],
)
def test_sample_weights_make_a_weighted_mean(lab, settings, targets, each, split):
    def loss(network, rows):
        weights = double(WEIGHTS[rows])
        return (weights * each(network.dense1(double(X[rows])), double(targets[rows]))).sum() / weights.sum()

    data = {"path": lab.save("x", X), "labels": lab.save("y", targets), "weight": lab.save("w", WEIGHTS)}
    config = {"model": [{"dense": "$classes"}], "loss": settings, **SPLITS[split]}
    _, found, expected = train_both(lab, config, {"dense1": nn.Linear(6, WIDTH)}, loss, **data)
    assert found == pytest.approx(expected, rel=1e-5)


def test_standardised_targets_with_holes_are_scored_in_their_own_units(lab):
    targets = with_holes(NUMBERS)
    mean, std = double(np.nanmean(targets, 0)), double(np.nanstd(targets, 0))
    network, _, _ = train_both(
        lab,
        {"model": [{"dense": WIDTH}], "loss": {"type": "huber"} | IGNORE},
        {"dense1": nn.Linear(6, WIDTH)},
        lambda n, rows: where_present(F.huber_loss)(
            n.dense1(double(X[rows])), (double(targets[rows]) - mean) / std
        ),
        path=lab.save("x", X),
        labels=lab.save("y", targets),
    )
    misses = (network.dense1(double(X)) * std + mean - double(targets)).detach()
    (result,) = lab.call("eval", "out", "--split", "train")
    assert result["rmse"] == pytest.approx(misses.square().nanmean().sqrt().item(), rel=1e-5)
    assert result["mae"] == pytest.approx(misses.abs().nanmean().item(), rel=1e-5)


BOARDS, OTHERS = random_inputs(COUNT, (2, 5, 6), 1), random_inputs(COUNT, (2, 5, 6), 2)
TOWERS = {
    "blocks": {"tower": [{"conv": {"filters": 3, "padding": 1}}, "tanh"]},
    "model": [
        {"tower": {"name": "tower", "from": "board", "as": "mine"}},
        {"tower": {"share": "tower", "from": "other", "as": "theirs"}},
        {"add": {"from": ["mine", "theirs"], "weighted": True, "as": "both"}},
        {"flatten": {"as": "flat"}},
        {"concat": {"from": ["flat", "facts"]}},
        {"dense": {"units": 7, "as": "trunk"}},
        {"dense": {"units": WIDTH, "name": "move", "as": "move"}},
        {"dense": {"units": WIDTH, "name": "tags", "from": "trunk"}},
        {"sigmoid": {"as": "tags"}},
        {"global_avg_pool": {"from": "both"}},
        {"dense": {"units": WIDTH, "name": "score", "as": "score"}},
    ],
    "outputs": {
        "move": None,
        "tags": {"loss": BINARY | {"threshold": 0.45}, "weight": 2},
        "score": {"target": "points", "loss": {"type": "huber"} | PLAIN, "weight": 0.3},
    },
}


def tower_layers():
    parts = {"tower": nn.ModuleDict({"conv1": nn.Conv2d(2, 3, 3, padding=1)})}
    parts["add1"] = nn.ParameterDict({"weight": torch.tensor([0.6, 1.7])})
    parts |= {"dense1": nn.Linear(96, 7), "move": nn.Linear(7, WIDTH), "tags": nn.Linear(7, WIDTH)}
    return parts | {"score": nn.Linear(3, WIDTH)}


def tower_results(n, rows=slice(None)):
    mine, theirs = (n.tower.conv1(double(boards[rows])).tanh() for boards in (BOARDS, OTHERS))
    shares = n.add1.weight.relu() / (n.add1.weight.relu().sum() + 1e-4)
    both = shares[0] * mine + shares[1] * theirs
    trunk = n.dense1(torch.cat([both.flatten(1), double(X[rows])], 1))
    return {"move": n.move(trunk), "tags": n.tags(trunk), "score": n.score(both.mean((2, 3))), "both": both}


def tower_losses(network, rows=slice(None)):
    results = tower_results(network, rows)
    return (
        F.cross_entropy(results["move"], double(CLASSES[rows])),
        F.binary_cross_entropy_with_logits(results["tags"], double(LABELS[rows])),
        F.huber_loss(results["score"], double(NUMBERS[rows])),
    )


def tower_loss(network, rows=slice(None)):
    return sum(weight * loss for weight, loss in zip((1, 2, 0.3), tower_losses(network, rows), strict=True))


@pytest.mark.release
@pytest.mark.parametrize("split", SPLITS)
def test_three_inputs_and_three_outputs(lab, split):
    from sklearn.metrics import balanced_accuracy_score, f1_score

    inputs = {"board": BOARDS, "other": OTHERS, "facts": X}
    np.savez(lab.folder / "games.npz", **inputs, move=CLASSES, tags=LABELS, points=NUMBERS)
    network, found, expected = train_both(
        lab, TOWERS | SPLITS[split], tower_layers(), tower_loss, path="games.npz", inputs=list(inputs)
    )
    assert found == pytest.approx(expected, rel=1e-5)
    results = {name: values.detach().numpy() for name, values in tower_results(network).items()}
    chosen = 1 / (1 + np.exp(-results["tags"])) > 0.45

    (scores,) = lab.call("eval", "out", "--split", "train")
    wanted = dict(
        zip(
            ("move_loss", "tags_loss", "score_loss"),
            map(torch.Tensor.item, tower_losses(network)),
            strict=True,
        )
    )
    wanted |= {
        "loss": tower_loss(network).item(),
        "move_accuracy": (results["move"].argmax(1) == CLASSES).mean(),
    }
    wanted |= {
        "tags_accuracy": (chosen == LABELS).mean(),
        "tags_micro_f1": f1_score(LABELS, chosen, average="micro"),
    }
    wanted["move_balanced_accuracy"] = balanced_accuracy_score(CLASSES, results["move"].argmax(1))
    assert {name: scores[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)

    answers = lab.call("predict", "out", "games.npz")
    assert [a["outputs"]["tags"]["labels"] for a in answers] == [
        [str(i) for i in np.flatnonzero(row)] for row in chosen
    ]
    inner = lab.call("predict", "out", "games.npz", "--layer", "both")
    np.testing.assert_allclose(
        [np.reshape(a["values"], a["shape"]) for a in inner], results["both"], atol=1e-5
    )

    raw = lab.call("predict", "out", "games.npz", "--raw")
    lab.call("export", "out", "model.onnx")
    onnx.checker.check_model(lab.folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(lab.folder / "model.onnx")
    for name in TOWERS["outputs"]:
        np.testing.assert_allclose([a["outputs"][name]["values"] for a in raw], results[name], atol=1e-5)
        np.testing.assert_allclose(session.run([name], inputs)[0], results[name], atol=1e-5)


def test_a_text_beside_columns_gives_the_same_in_onnx(lab):
    words = ["red", "green", "blue", "odd"]
    texts = [[words[(i + k) % 4] for k in range(1 + i % 5)] for i in range(COUNT)]
    rows = "".join(f"{X[i, 0]},{' '.join(texts[i])},k{CLASSES[i]}\n" for i in range(COUNT))
    (lab.folder / "t.csv").write_text("size,note,kind\n" + rows)
    model = [{"embedding": {"size": 5, "from": "text"}}, {"global_avg_pool": {"as": "words"}}]
    model += [{"concat": {"from": ["words", "columns"]}}, {"dense": "$classes"}]
    data = {"type": "csv", "path": "t.csv", "text": "note", "target": "kind", "normalize": "none"}
    (lab.folder / "config.yaml").write_text(json.dumps({"data": data, "model": model, "epochs": 2}))
    lab.call("run", "config.yaml", "--out", "out")
    lab.call("export", "out", "model.onnx")
    session = onnxruntime.InferenceSession(lab.folder / "model.onnx")
    known = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    vocabulary = known["more_inputs"][0]["text"]["vocabulary"]
    tokens = np.array([[vocabulary.index(word) for word in text] + [-1] * (5 - len(text)) for text in texts])
    weights = read_weights(lab.folder / "out/best.safetensors")
    means = torch.stack([weights["embedding1.weight"][row[row >= 0]].mean(0) for row in tokens])
    expected = F.linear(
        torch.cat([means, torch.tensor(X[:, :1])], 1), weights["dense1.weight"], weights["dense1.bias"]
    )
    np.testing.assert_allclose(
        session.run(None, {"columns": X[:, :1], "text": tokens})[0], expected, atol=1e-5
    )
    np.testing.assert_allclose(
        [a["values"] for a in lab.call("predict", "out", "t.csv", "--raw")], expected, atol=1e-5
    )


@pytest.mark.parametrize(
    "joined",
    ["add: {from: [a, b, input]}", "add: {from: [a, b, a], weighted: true}", "multiply: {from: [b, a]}"],
)
def test_named_results_are_joined(lab, joined):
    first = "conv: {filters: 4, padding: 1, as: a}, tanh: {as: b}"
    lab.compare_model(f"model: [{first}, {joined}, relu, flatten, dense: $classes]", (4, 6, 5))
