"""Targets beyond one class: fractions, several labels, holes, weights and declared classes."""

import numpy as np
import pytest

import reference
from support import (
    LINEAR,
    MLP,
    assert_same_weights,
    clusters,
    npy_data,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
)

pytestmark = pytest.mark.many_runs

X, Y = clusters(40, (3,))
TAGS = (X > 0).astype(int)
NAMES = ["big", "hot", "new"]
BINARY = "binary_cross_entropy"
SGD = {"type": "sgd", "lr": 0.1}


def table(path="t.csv", separator=",", **columns):
    columns = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], **columns}
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return str(write_file(path, "".join(separator.join(map(str, row)) + "\n" for row in rows)))


def train(trainer, out, data, **settings):
    data = {"type": "csv", "val": 0, **data}
    config = write_config(
        **{"data": data, "model": MLP, "epochs": 3, "batch_size": 16, "optimizer": SGD, **settings}
    )
    trainer.run(config, "--out", out)
    return read_weights(out)


def listed(join):
    return [join([name for name, has in zip(NAMES, row, strict=True) if has][::-1]) for row in TAGS]


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (dict(zip(NAMES, TAGS.T, strict=True)), {"target": NAMES}),
        (dict(zip(NAMES, TAGS.T > 0, strict=True)), {"target": NAMES}),
        ({"tags": listed("|".join)}, {"target": "tags", "label_separator": "|"}),
        ({"tags": listed(" ".join)}, {"target": "tags", "label_separator": "space"}),
        ({"tags": listed(", ".join)}, {"target": "tags", "label_separator": ","}),
        *(
            (
                {"tags": listed(lambda names, kind=kind: str(kind(names)))},
                {"target": "tags", "label_separator": ","},
            )
            for kind in (list, tuple, set, np.array)
        ),
    ],
    ids=["numbers", "true and false", "bars", "spaces", "commas", "lists", "tuples", "sets", "arrays"],
)
def test_labels_are_the_same_however_they_are_saved(trainer, columns, keys):
    expected = train(trainer, "arrays", npy_data(X, TAGS, classes=NAMES), loss=BINARY)
    assert_same_weights(
        train(trainer, "table", {"path": table(separator="\t", **columns), **keys}, loss=BINARY),
        expected,
        1e-6,
    )
    answers = trainer("predict", "table", "t.csv", "--json").events()
    assert any(answer["labels"] for answer in answers)
    for answer in answers:
        assert answer["labels"] == [
            name for name, p in zip(NAMES, answer["probabilities"], strict=True) if p > 0.5
        ]


def test_other_tables_keep_the_models_labels(trainer):
    train(
        trainer,
        "out",
        {"path": table(tags=listed("|".join)), "target": "tags", "label_separator": "|"},
        loss=BINARY,
    )
    logits = np.array(
        [answer["values"] for answer in trainer("predict", "out", "t.csv", "--raw", "--json").events()]
    )
    expected = np.logaddexp(0, logits * [1, 1, -1]).mean()
    assert trainer.eval("out", table("new.csv", tags=40 * ["new"]))["loss"] == pytest.approx(
        expected, rel=1e-5
    )
    trainer.refuses("eval", "out", table("odd.csv", tags=40 * ["old"]), says=["odd.csv", "'old'"])


def test_rows_with_a_single_one_train_like_classes(trainer):
    expected = train(trainer, "classes", npy_data(X, Y))
    confusion = trainer.eval("classes", "--split", "train")["confusion"]
    assert_same_weights(train(trainer, "rows", npy_data(X, np.eye(3)[Y])), expected, 1e-6)
    columns = dict(zip(NAMES, np.eye(3)[Y].T, strict=True))
    assert_same_weights(train(trainer, "table", {"path": table(**columns), "target": NAMES}), expected, 1e-6)
    assert trainer.eval("table", "t.csv")["confusion"] == confusion


def test_a_weight_counts_like_copies_of_its_row(trainer):
    copies = np.arange(40) % 3
    settings = {"batch_size": 100, "model": LINEAR[1:]}
    expected = train(
        trainer,
        "copied",
        npy_data(X.repeat(copies, 0), Y.repeat(copies), normalize="none", classes=3),
        **settings,
    )
    data = {"path": table(w=copies, kind=Y), "target": "kind", "weight": "w", "normalize": "none"}
    assert_same_weights(train(trainer, "weighted", data, **settings), expected, 1e-6)
    logits = reference.dense(expected, "dense1", X)
    assert trainer.eval("weighted", table("plain.csv", kind=Y))["loss"] == pytest.approx(
        reference.cross_entropy(Y)(logits)[0], rel=1e-5
    )


def test_a_missing_target_counts_for_nothing(trainer):
    values, settings = X.sum(1), {"batch_size": 100, "loss": {"type": "mae", "missing": "ignore"}}
    expected = train(trainer, "fewer", npy_data(X[::2], values[::2], normalize="none"), **settings)
    cells = [value if i % 2 == 0 else ("", "NA")[i // 2 % 2] for i, value in enumerate(values)]
    data = {"path": table(y=cells), "target": "y", "normalize": "none"}
    assert_same_weights(train(trainer, "holes", data, **settings), expected, 1e-6)
    trainer.refuses("run", "net.yaml", "loss=mae", says=["t.csv:3", "the target is missing"])


def test_a_table_serves_several_outputs(trainer):
    model = [{"dense": {"units": 8, "as": "trunk"}}, {"dense": {"units": 3, "as": "kind"}}]
    model += [{"dense": {"units": 2, "from": "trunk", "as": name}} for name in ("side", "place")]
    outputs = {"kind": {}, "place": {"target": ["x", "y"], "loss": "mse"}, "side": {}}
    side = np.array(["up", "down"])[TAGS[:, 0]]
    from_table = train(
        trainer,
        "table",
        {"path": table(y=X[:, 0], side=side, kind=Y, x=X[:, 1])},
        model=model,
        outputs=outputs,
    )
    header = trainer("predict", "table", "t.csv").stdout.splitlines()[0]
    assert header == "input,kind_label,kind_probability,place_x,place_y,side_label,side_probability"
    assert trainer.eval("table", "t.csv")["loss"] == trainer.eval("table", "--split", "train")["loss"]
    trainer.refuses(
        "run", "net.yaml", "outputs.side.target=sides", says=["outputs.side", "t.csv:1", "'sides'"]
    )
    np.savez("all.npz", inputs=X, kind=Y, side=side, place=X[:, 1::-1])
    outputs["place"] = {"loss": "mse"}
    assert_same_weights(
        train(trainer, "archive", {"type": "npy", "path": "all.npz"}, model=model, outputs=outputs),
        from_table,
        1e-6,
    )


def test_a_text_and_the_other_columns_both_count(trainer):
    """The class needs both a word and a number."""
    chance = np.random.default_rng(0)
    words, sizes = chance.integers(0, 2, (2, 300))
    rows = [
        f"{'so ' * (i % 4)}{('bad', 'good')[word]},{size},{2 * word + size}\n"
        for i, (word, size) in enumerate(zip(words, sizes, strict=True))
    ]
    data = {
        "path": str(write_file("t.csv", "note,size,kind\n" + "".join(rows))),
        "text": "note",
        "target": "kind",
        "val": 0.2,
    }
    model = [{"embedding": {"size": 4, "from": "text"}}, {"global_max_pool": {"as": "words"}}]
    model += [{"concat": {"from": ["words", "columns"]}}, {"dense": "$classes"}]
    train(trainer, "out", data, model=model, epochs=15, optimizer={"lr": 0.05})
    assert trainer.eval("out")["accuracy"] == 1
    answers = trainer("predict", "out", write_file("new.csv", "size,note\n1,bad\n0,so good\n"), "--json")
    assert answers.column("prediction", "label") == ["1", "2"]


def test_declared_classes_keep_their_order_and_places(trainer):
    train(trainer, "out", npy_data(X, np.array(["b", "c", "c"])[Y], classes=["c", "a", "b"]))
    assert read_preprocessing("out")["classes"] == ["c", "a", "b"]
    assert np.sum(trainer.eval("out", "--split", "train")["confusion"], 1).tolist() == [26, 0, 14]


@pytest.mark.parametrize(
    ("labels", "overrides", "says"),
    [
        (np.full((40, 3), 0.5), [], ["y.npy: sample 0", "add up to 1.5", BINARY]),
        (2 * TAGS, [f"loss={BINARY}"], ["y.npy", "target 2", "a 1 or a 0"]),
        (np.where(TAGS, np.nan, 0), [f"loss={BINARY}"], ["y.npy", "NaN"]),
        (TAGS, [f"loss={BINARY}", "data.classes=4"], ["data.classes", "4 classes", "3 values"]),
        (Y, ["data.classes=2"], ["'2'", "data.classes lacks"]),
        (Y, ["data.classes=[0, 1, 2, 1]"], ["listed twice"]),
        (Y, ["data.classes=3", "loss=mse"], ["data.classes", "predicts numbers"]),
        (Y, ["data.weight=w.npy"], ["w.npy: sample 0", "weight -1"]),
        (Y, ["loss={type: mse, focal: 2}"], ["focal"]),
    ],
)
def test_targets_that_do_not_suit_are_explained(trainer, labels, overrides, says):
    np.save("w.npy", np.arange(40) - 1)
    trainer.refuses("run", write_config(data=npy_data(X, labels), model=MLP), *overrides, says=says)


@pytest.mark.parametrize(
    ("keys", "loss", "says"),
    [
        ({"target": "tags"}, BINARY, ["t.csv:", "data.label_separator"]),
        ({"target": "tags", "label_separator": "|"}, "cross_entropy", ["data.label_separator", BINARY]),
        ({"target": ["a", "b"], "ignore": "tags"}, BINARY, ["t.csv:2", "not from 0 to 1"]),
        ({"target": "tags", "weight": "a", "label_separator": "|"}, BINARY, ["(a)", "cannot be negative"]),
        ({}, "mse", ["'target' is missing"]),
    ],
)
def test_columns_that_do_not_suit_are_explained(trainer, keys, loss, says):
    data = {"type": "csv", "path": table(tags=[tags or "none" for tags in listed("|".join)]), **keys}
    trainer.refuses("run", write_config(data=data, model=MLP, loss=loss), says=says)


@pytest.mark.parametrize("in_table", [False, True])
def test_a_missing_class_counts_for_nothing(trainer, in_table):
    settings = {"batch_size": 100, "loss": {"missing": "ignore", "class_weights": "balanced"}}
    expected = train(trainer, "fewer", npy_data(X[::2], Y[::2], normalize="none"), **settings)
    holes = np.where(np.arange(40) % 2, np.nan, Y)
    data = {"path": table(y=holes), "target": "y"} if in_table else npy_data(X, holes)
    assert_same_weights(train(trainer, "holes", data | {"normalize": "none"}, **settings), expected, 1e-6)
    assert trainer.run("net.yaml", "data.val=0.5").event("start")["val_samples"] == 20


def test_a_split_in_which_nothing_counts_is_refused(trainer):
    values = np.where(np.arange(40) < 30, X[:, 0], np.nan)
    data = {"type": "csv", "path": table(y=values, z=40 * [""], w=40 * [0]), "target": "y"}
    config = write_config(data=data, model=MLP, loss={"type": "mse", "missing": "ignore"})
    trainer.refuses("run", config, "data.val={last: 0.1}", says=["every target", "data.val"])
    trainer.refuses("run", config, "data.target=[y, z]", says=["'z' is missing in every"])
    trainer.refuses("run", config, "data.weight=w", says=["weight of 0"])


def test_eval_takes_the_weights_that_it_is_given(trainer):
    data = {"path": table(kind=Y, w=np.ones(40), other=np.arange(40) < 10), "target": "kind", "weight": "w"}
    train(trainer, "out", data | {"ignore": "other"})
    new = table("new.csv", kind=Y, other=1 * (np.arange(40) < 10))
    expected = reference.cross_entropy(Y[:10])(
        np.array(trainer("predict", "out", new, "--raw", "--json").column("prediction", "values")[:10])
    )[0]
    assert trainer.eval("out", new, "data.weight=other")["loss"] == pytest.approx(expected, rel=1e-5)
    trainer.refuses("eval", "out", new, "data.weight=none such", says=["data.weight"])
