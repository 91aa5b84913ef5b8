"""Named results, several inputs and outputs, and archives of arrays."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import pytest

import reference
from games import MODEL, OUTPUTS, game_arrays, game_config
from support import (
    MLP,
    Result,
    assert_same_weights,
    clusters,
    npy_data,
    read_metrics,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
)

pytestmark = pytest.mark.many_runs


def raw_outputs(run, arrays, which="best"):
    """The model of games.py, in NumPy."""
    weights, known = read_weights(run, which), read_preprocessing(run)
    scales = [known["inputs"], known["more_inputs"][0]["inputs"]]
    inputs = [
        (arrays[name] - scale["mean"]) / scale["std"]
        for name, scale in zip(("mine", "theirs"), scales, strict=True)
    ]
    shares = weights["add1.weight"] / (weights["add1.weight"].sum() + 1e-4)
    trunk = np.tanh(
        sum(share * reference.dense(weights, "tower", x) for share, x in zip(shares, inputs, strict=True))
    )
    return {name: reference.dense(weights, f"dense{i}", trunk) for i, name in enumerate(OUTPUTS, 2)} | {
        "trunk": trunk
    }


def predictions(trainer, *arguments):
    return trainer("predict", "--json", *arguments).events("prediction")


def test_each_output_is_reported_under_its_name(trainer):
    result = trainer.run(game_config(monitor="val_value_rmse"), "--out", "out")
    epochs = result.events("epoch")
    for epoch in epochs:
        parts = [epoch[f"val_{name}_loss"] for name in OUTPUTS]
        assert epoch["val_loss"] == pytest.approx(np.dot(parts, [1, 1, 0.5]))
    assert result.event("done")["best_step"] == min(epochs, key=lambda epoch: epoch["val_value_rmse"])["step"]
    for name in ("train_move_accuracy", "val_tags_micro_f1", "val_value_mae"):
        assert float(read_metrics("out")[-1][name]) == pytest.approx(epochs[-1][name])
    assert "value RMSE" in Path("out/report.html").read_text()
    scores = trainer.eval("out")
    best = next(epoch for epoch in epochs if epoch["step"] == result.event("done")["best_step"])
    for name in ("loss", "move_loss", "move_accuracy", "tags_accuracy", "value_rmse"):
        assert scores[name] == pytest.approx(best[f"val_{name}"])
    assert scores["outputs"]["move"]["classes"] == ["left", "right", "stay"]
    assert "\nvalue: loss " in trainer("eval", "out").stdout
    assert "val move acc" in trainer("run", "net.yaml").stdout


def test_predictions_have_every_output(trainer):
    trainer.run(game_config(), "--out", "out")
    arrays = game_arrays(7, seed=1)
    np.savez_compressed("new.npz", theirs=arrays["theirs"], mine=arrays["mine"])
    expected, scale = raw_outputs("out", arrays), read_preprocessing("out")["more_targets"][1]["targets"]
    answers = predictions(trainer, "out", "new.npz")
    for i, (answer, raw) in enumerate(
        zip(answers, predictions(trainer, "out", "new.npz", "--raw"), strict=True)
    ):
        for name in OUTPUTS:
            assert raw["outputs"][name]["values"] == pytest.approx(expected[name][i], abs=1e-5)
        outputs = answer["outputs"]
        assert outputs["move"]["label"] == ["left", "right", "stay"][expected["move"][i].argmax()]
        assert outputs["tags"]["labels"] == [str(k) for k in np.flatnonzero(expected["tags"][i] > 0)]
        assert outputs["value"]["value"] == pytest.approx(
            expected["value"][i, 0] * scale["std"][0] + scale["mean"][0]
        )
    inner = [answer["values"] for answer in predictions(trainer, "out", "new.npz", "--layer", "trunk")]
    np.testing.assert_allclose(inner, expected["trunk"], atol=1e-5)
    rows = list(csv.DictReader(trainer("predict", "out", "new.npz").stdout.splitlines()))
    assert list(rows[0]) == ["input", "move_label", "move_probability", "tags_labels", "value_value"]
    assert [row["tags_labels"] for row in rows] == ["|".join(a["outputs"]["tags"]["labels"]) for a in answers]

    for name in ("mine", "theirs"):
        np.save(name, arrays[name])
    assert predictions(trainer, "out", "mine.npy", "theirs.npy") == answers
    trainer.refuses("predict", "out", "mine.npy", says=["takes mine, theirs", ".npz"])
    line = ",".join(map(str, [*arrays["mine"][0], *arrays["theirs"][0]]))
    with trainer.spawn(
        "predict", "out", "-", "--json", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        answer = Result(0, process.communicate(f"{line}\n".encode())[0].decode(), "").event("prediction")
    assert answer["outputs"]["value"] == pytest.approx(answers[0]["outputs"]["value"])


@pytest.mark.parametrize(
    "split", [["micro_batch=3"], ["device=[cpu,cpu,cpu]"], ["device=[cpu,cpu]", "micro_batch=4"]]
)
def test_passes_and_ranks_change_nothing(trainer, split):
    config = game_config()
    whole, parts = trainer.run(config, "--out", "whole"), trainer.run(config, *split, "--out", "parts")
    assert_same_weights(read_weights("parts"), read_weights("whole"), 1e-5)
    for name in ("train_loss", "val_loss", "val_move_loss", "train_value_rmse"):
        assert parts.column("epoch", name) == pytest.approx(whole.column("epoch", name), rel=1e-5)


def test_a_resume_repeats_the_bits_and_the_rows(trainer):
    config = game_config()
    trainer.run(config, "--out", "whole")
    for steps in (2, 7):
        trainer.run(config, "--out", "parts", "--resume", "--stop-after", f"{steps} steps")
    trainer.run(config, "--out", "parts", "--resume")
    assert_same_weights(read_weights("parts"), read_weights("whole"))
    scores = [
        [{k: v for k, v in row.items() if k.startswith(("train_", "val_"))} for row in read_metrics(run)]
        for run in ("parts", "whole")
    ]
    assert scores[0] == scores[1]
    np.savez("games.npz", **game_arrays() | {"trust": np.ones(60)})
    trainer.refuses("run", config, "epochs=4", "--out", "parts", "--resume", says=["is not the data"])


def test_files_and_archives_give_the_same_model(trainer):
    config, arrays = game_config(), game_arrays()
    trainer.run(config, "--out", "stored")
    np.savez_compressed("packed.NPZ.npz", **arrays | {"mine": np.asfortranarray(arrays["mine"])})
    trainer.run(config, "data.path=packed.NPZ.npz", "--out", "packed")
    for name, values in arrays.items():
        np.save(name, values)
    data = {
        "type": "npy",
        "path": {name: f"{name}.npy" for name in ("mine", "theirs")},
        "weight": "trust.npy",
        "val": 0.2,
    }
    data["labels"] = {name: f"{name}.npy" for name in ("result", "tags", "move")}
    trainer.run(game_config(data=data), "--out", "files")
    for run in ("packed", "files"):
        assert_same_weights(read_weights(run), read_weights("stored"))
    np.savez("other.npz", **{name: values for name, values in game_arrays(20, 1).items() if name != "trust"})
    assert trainer.eval("files", "other.npz")["loss"] == trainer.eval("stored", "other.npz")["loss"]


def test_other_data_never_takes_the_training_files(trainer):
    x, y = clusters(30)
    np.save("w.npy", np.arange(30.0))
    config = write_config(
        data=npy_data(x, y, weight="w.npy", val={"path": "x.npy", "labels": "y.npy"}), model=MLP
    )
    unweighted = trainer.run(config, "--out", "out").event("epoch")["val_loss"]
    np.save("copy.npy", x)
    assert trainer.eval("out", "copy.npy", "data.labels=y.npy")["loss"] == pytest.approx(unweighted)
    assert trainer.eval("out", "--split", "train")["loss"] != pytest.approx(unweighted)
    trainer.refuses("run", config, "data.val=copy.npy", says=["'labels' is missing"])


def test_an_archive_with_x_and_y_needs_no_names(trainer):
    x, y = clusters()
    np.savez("pair.npz", x=x, y=y)
    trainer.run(write_config(data={"type": "npy", "path": "pair.npz"}, model=MLP), "--out", "archive")
    trainer.run(write_config(data=npy_data(x, y), model=MLP), "--out", "files")
    assert_same_weights(read_weights("archive"), read_weights("files"))
    assert predictions(trainer, "archive", "pair.npz") == predictions(trainer, "archive", "x.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_that_is_cut_short_is_refused(trainer, save):
    config = game_config()
    save("games.npz", **game_arrays())
    write_file("games.npz", Path("games.npz").read_bytes()[:-200])
    trainer.refuses("run", config, says=["games.npz", "cut short"])


@pytest.mark.parametrize(
    ("override", "says"),
    [
        ("model.5.dense.from=trunc", ["'trunc'", "did you mean 'trunk'"]),
        ("model.1.dense.share=towel", ["towel"]),
        ("model.1.dense.units=9", ["tower"]),
        ("model.0.dense.from=null", ["several inputs", "mine, theirs"]),
        ("model.1.dense.from=mine", ["net.yaml:", "nothing uses the input 'theirs'"]),
        ("model.4.dense.units=4", ["net.yaml:", "outputs.move", "has 4 values", "needs 3"]),
        ("model.4.dense.as=moves", ["net.yaml:", "outputs.move", "no result called 'move'"]),
        (
            "outputs={move: {}, tags: {loss: {type: binary_cross_entropy, missing: ignore}}}",
            ["net.yaml:", "nothing uses 'value'"],
        ),
        ("outputs.value.target=null", ["net.yaml:", "outputs.value", "has no target", "result"]),
        ("outputs.value.loss=mse", ["'result' in games.npz", "NaN"]),
        ("outputs.move.loss.class_weights={up: 2}", ["no such class", "left"]),
        ("monitor=val_accuracy", ["val_move_accuracy"]),
        ("data.inputs=[mine, ours]", ["games.npz has no array 'ours'", "theirs"]),
        ("data.weight=mine", ["one number for each sample"]),
        ("data.classes=3", ["several targets have classes"]),
        ("data.classes={move: [left, right]}", ["'stay'", "data.classes lacks"]),
    ],
)
def test_mistakes_are_explained(trainer, override, says):
    trainer.refuses("run", game_config(), override, says=says)


def test_an_undefined_name_is_blamed_on_its_line(trainer):
    config = game_config(model=[*MODEL[:3], {"tanh": {"from": "sum"}}])
    line = 1 + Path(config).read_text().splitlines().index("    from: sum")
    trainer.refuses("check", config, says=[f"net.yaml:{line}:", "'sum'"])


def test_a_later_name_takes_over_so_a_block_can_repeat(trainer):
    block = [{"tanh": {"as": "in"}}, {"dense": {"units": 5, "as": "out"}}, {"add": {"from": ["in", "out"]}}]
    data, end = npy_data(*clusters()), {"dense": "$classes"}
    trainer.run(
        write_config(data=data, blocks={"unit": block}, model=[{"unit": {"repeat": 2}}, end]),
        "--out",
        "named",
    )
    trainer.run(
        write_config(data=data, model=[*2 * ["tanh", {"residual": [{"dense": 5}]}], end]), "--out", "nested"
    )
    assert_same_weights(read_weights("named"), read_weights("nested"), 1e-6)


def test_two_outputs_can_share_the_only_target(trainer):
    model = [{"dense": {"units": 3, "as": "early"}}, "tanh", {"dense": {"units": 3, "as": "late"}}]
    outputs = {"late": {"target": "labels"}, "early": {"target": "labels", "weight": 0.3}}
    epoch = trainer.run(write_config(data=npy_data(*clusters()), model=model, outputs=outputs)).event("epoch")
    assert epoch["val_loss"] == pytest.approx(epoch["val_late_loss"] + 0.3 * epoch["val_early_loss"])


def test_a_layer_is_read_before_the_norm_that_follows_it(trainer):
    x, y = clusters(20, (2, 4, 5))
    model = [{"conv": 3}, "batch_norm", "relu", "flatten", {"dense": "$classes"}]
    trainer.run(
        write_config(data=npy_data(x, y, normalize="none", layout="nchw"), model=model), "--out", "out"
    )
    answers = predictions(trainer, "out", "x.npy", "--layer", "conv1")
    found = [np.reshape(answer["values"], answer["shape"]) for answer in answers]
    np.testing.assert_allclose(found, reference.conv(read_weights("out"), "conv1", x), atol=1e-5)
    trainer.refuses("predict", "out", "x.npy", "--layer", "conv2", says=["--layer", "conv1"])
    trainer.refuses("predict", "out", "x.npy", "--raw", "--probabilities", says=["--raw", "--probabilities"])


def test_no_steps_save_the_initial_weights(trainer, net):
    assert trainer.run(net, "steps=0", "--out", "none").event("done")["step"] == 0
    trainer.run(net, "steps=1", "optimizer={type: sgd, lr: 1e-30}", "--out", "one")
    assert_same_weights(read_weights("none"), read_weights("one"))
    assert len(predictions(trainer, "none", "x.npy")) == 120
    trainer.run(net, "steps=5", "--out", "none", "--resume")
    trainer.run(net, "steps=5", "--out", "five")
    assert_same_weights(read_weights("none"), read_weights("five"))


def test_each_output_keeps_its_units_unless_its_own_layer_is_skipped(trainer):
    config = game_config()
    trainer.run(config, "--out", "first")
    arrays = game_arrays()
    np.savez("games.npz", **arrays | {"result": 100 * arrays["result"]})
    scales = {}
    for layer in ("dense3", "dense4"):
        trainer.run(config, f"weights={{from: first, skip: [{layer}]}}", "steps=0", "--out", layer)
        scales[layer] = read_preprocessing(layer)["more_targets"][1]["targets"]["std"][0]
    assert scales["dense3"] == read_preprocessing("first")["more_targets"][1]["targets"]["std"][0]
    assert scales["dense4"] == pytest.approx(100 * scales["dense3"])
    for override in ("data.classes={move: [stay, left, right]}", "outputs.value.loss.standardize=false"):
        assert "starts out wrong" in trainer.run(config, "weights=first", "steps=0", override).stderr


def test_a_trained_models_targets_keep_their_places(trainer):
    trainer.run(game_config(), "--out", "out")
    trainer.refuses("eval", "out", "outputs.value.target=trust", says=["outputs.value", "'result'"])


def test_twins_see_a_sample_alike(trainer):
    config, arrays = game_config(), game_arrays()
    np.savez("games.npz", **arrays | {"theirs": 3 + 2 * arrays["theirs"]})
    trainer.run(config, "data.val=0", "--out", "out")
    both = np.concatenate([arrays["mine"], 3 + 2 * arrays["theirs"]])
    assert read_preprocessing("out")["inputs"]["std"] == pytest.approx(both.std(0), rel=1e-5)
    np.save("same.npy", arrays["mine"])
    twins = [predictions(trainer, "out", "same.npy", "same.npy", "--layer", name) for name in "ab"]
    assert twins[0] == twins[1]


def test_the_reported_sum_is_the_trained_one_whatever_the_units(trainer):
    config, arrays = game_config(), game_arrays()
    expected = trainer.run(config).column("epoch", "val_loss")
    np.savez("games.npz", **arrays | {"result": 1000 * arrays["result"]})
    assert trainer.run(config).column("epoch", "val_loss") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_sigmoid_before_a_flatten_is_applied_once(trainer, channels):
    x = clusters(20, (channels, 2, 3))[0]
    data, conv = (
        npy_data(x, x.reshape(20, -1) > 0, layout="nchw"),
        {"conv": {"filters": channels, "kernel": 1}},
    )
    for name, model in {"with": [conv, "sigmoid", "flatten"], "without": [conv, "flatten"]}.items():
        trainer.run(write_config(data=data, model=model, loss="binary_cross_entropy"), "--out", name)
    assert_same_weights(read_weights("with"), read_weights("without"))
