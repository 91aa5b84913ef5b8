"""What becomes of a table's columns, and of other tables beside it."""

import gzip

import numpy as np
import pytest

from reference import confusion, cross_entropy
from support import Trainer, assert_same_weights, read_preprocessing, read_weights, write_config, write_file
from tables import (
    COLOURS,
    HEADER,
    Table,
    columns,
    outputs,
    parse_csv,
    predict,
    sample_table,
    save,
    softmax,
    table_config,
    with_cell,
    with_column,
)

TABLE = sample_table()


def labels_of(table: Table) -> np.ndarray:
    return np.array(["abc".index(row[3]) for row in table[1:]])


def test_missing_values_and_unseen_categories(trainer: Trainer) -> None:
    blanks, spelled = TABLE, TABLE
    for line, word in enumerate(["", "NA", "N/A", "NaN", "null", "?"], 2):
        for place in [(line, 1), (line + 3, 2)]:
            blanks, spelled = with_cell(blanks, *place, ""), with_cell(spelled, *place, word)
    trainer.run(table_config(spelled), "--out", "out")
    asked = [*blanks, ["1", "purple", "", "a"]]
    expected = softmax(outputs("out", blanks, asked))
    np.testing.assert_allclose(predict(trainer, "out", save([*spelled, asked[-1]])), expected, atol=1e-5)


@pytest.mark.parametrize("place", range(3))
def test_a_column_may_be_blank_only_in_the_file_to_predict(trainer: Trainer, place: int) -> None:
    trainer.run(table_config(TABLE), "--out", "out")
    asked = [HEADER] + [[*row[:place], "", *row[place + 1 :]] for row in TABLE[1:]]
    found = predict(trainer, "out", save(columns(asked, 2, 0, 1)))
    np.testing.assert_allclose(found, softmax(outputs("out", TABLE, asked)), atol=1e-5)


def test_a_constant_column_is_not_scaled(trainer: Trainer) -> None:
    table = [HEADER] + [["0.1", *row[1:]] for row in TABLE[1:]]
    trainer.run(table_config(table), "--out", "out")
    assert read_preprocessing("out")["inputs"]["std"][0] == 1


def test_only_the_training_split_is_learnt_from(trainer: Trainer) -> None:
    table = [*TABLE[:31], *[["50", "purple", "1", "a"]] * 10]
    trainer.run(table_config(table, val={"last": 0.25}), "--out", "out")
    assert read_preprocessing("out")["table"]["columns"][1]["categories"] == COLOURS
    found = predict(trainer, "out/last.safetensors", "t.csv")
    np.testing.assert_allclose(found, softmax(outputs("out", TABLE[:31], table)), atol=1e-5)


def test_a_column_that_starts_blank_gets_its_type_later(trainer: Trainer) -> None:
    table = with_column(sample_table(1200), "late", [""] * 1196 + ["x", "y", "x", ""])
    found = trainer("check", "--data", "--json", table_config(table)).event("data")["columns"][0]
    assert found == {"name": "late", "type": "category", "missing": 1197, "categories": 3}


@pytest.mark.parametrize(
    "labels", [[*map(str, range(1, 11))], ["-1", "+1"], ["B", "a", "a b", "é"]], ids="".join
)
def test_labels_are_sorted_and_predicted_as_written(trainer: Trainer, labels: list[str]) -> None:
    written = labels[::-1] * 3
    table = [["sign", "kind"]] + [[f"s{label}", label] for label in written]
    trainer.run(table_config(table), "epochs=40", "--out", "out")
    header, *rows = parse_csv(trainer("predict", "out", "t.csv", "--probabilities").stdout)
    assert header == ["input", "label", *labels]
    assert [row[1] for row in rows] == written


def test_a_table_sorted_by_class_is_split_and_mixed(trainer: Trainer) -> None:
    config = table_config([["x", "kind"]] + [["0", kind] for kind in "a" * 160 + "b" * 160], val=0.2)
    splits = trainer("check", "--data", "--json", config).event("data")["splits"]
    assert [split["class_counts"] for split in splits] == [[128, 128], [32, 32]]
    # A model that cannot learn gives one answer, so a batch's accuracy is that class's share of it.
    result = trainer.run(config, "optimizer.lr=1e-12", "batch_size=64", "report.every=1 step")
    shares = result.column("progress", "train_accuracy")
    assert len(shares) >= 4
    assert all(0.25 < share < 0.75 for share in shares)


def test_id_ignore_and_categorical_go_by_name_or_number(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "--out", "plain")
    codes = [HEADER] + [[row[0], str(90 - COLOURS.index(row[1])), *row[2:]] for row in TABLE[1:]]
    names = [f"no. {i}" for i in range(40)]
    table = with_column(with_column(codes, "junk", range(40), 4), "who", names)
    for out, content, keys in [
        ("named", table, {"id": "who", "ignore": "junk", "categorical": ["colour"]}),
        ("both", table, {"id": 1, "ignore": ["junk"], "categorical": 3}),
        ("numbered", table[1:], {"id": 1, "ignore": [6], "categorical": [3], "target": 5}),
    ]:
        trainer.run(table_config(content, **keys), "--out", out)
        assert_same_weights(read_weights(out), read_weights("plain"))
        assert list(predict(trainer, out, "t.csv", field="input")) == names
    assert list(predict(trainer, "named", save(codes[:3]), field="input")) == ["1", "2"]


@pytest.mark.parametrize("targets", [["far"], ["far", "near"]], ids="+".join)
def test_regression_answers_in_the_targets_units(trainer: Trainer, targets: list[str]) -> None:
    values = np.random.default_rng(0).normal([5000, -1], [300, 0.1], (40, 2)).round(4)
    table = with_column(with_column(TABLE, "far", values[:, 0], 4), "near", values[:, 1], 4)
    ignored = ["kind"] if len(targets) > 1 else ["kind", "near"]
    trainer.run(table_config(table, target=targets, ignore=ignored), "loss=mse", "--out", "out")
    values = values[:, : len(targets)]
    expected = outputs("out", TABLE, TABLE) * values.std(0) + values.mean(0)
    header, *rows = parse_csv(trainer("predict", "out", save(TABLE, "new.csv")).stdout)
    assert header == ["input", *(targets if len(targets) > 1 else ["value"])]
    np.testing.assert_allclose(np.array(rows, float)[:, 1:], expected, rtol=1e-5)
    np.testing.assert_allclose(
        predict(trainer, "out", "new.csv", field="value"), expected.squeeze(), rtol=1e-5
    )
    scored = trainer.eval("out", save(columns(table, 5, 4, 2, 1, 0), "other.csv"))
    assert scored["rmse"] == pytest.approx(np.sqrt(np.mean((expected - values) ** 2)), rel=1e-4)


def test_targets_must_suit_the_loss_and_the_model(trainer: Trainer) -> None:
    config = table_config(TABLE)
    trainer.refuses("run", config, "data.target=[kind, price]", says=["t.csv:2", "a fraction for each"])
    trainer.refuses("run", config, "loss=mse", says=["t.csv:2: column 4", "cross_entropy"])
    trainer.refuses("run", config, "model=[dense: 2]", says=["$classes"])


def test_other_tables_match_by_name(trainer: Trainer) -> None:
    val, test = ([row for row in sample_table(30, seed)[::-1] if row[3] != "b"][::-1] for seed in (1, 2))
    test = [HEADER, *with_cell(test, 4, 2, "purple")[:0:-1]]
    other = {"val": save(columns(val, 3, 2, 1, 0), "val.csv")}
    other["test"] = save(with_column(columns(test, 1, 3, 0, 2), "extra", range(20)), "test.csv")
    result = trainer.run(table_config(TABLE, **other), "--out", "out")
    val_loss, _ = cross_entropy(labels_of(val))(outputs("out", TABLE, val))
    assert result.column("epoch", "val_loss")[-1] == pytest.approx(val_loss, rel=1e-5)
    for table, arguments in [(test, []), (val, ["val.csv"]), (TABLE, ["--split", "train"])]:
        scored, logits = trainer.eval("out/last.safetensors", *arguments), outputs("out", TABLE, table)
        assert scored["loss"] == pytest.approx(cross_entropy(labels_of(table))(logits)[0], rel=1e-5)
        assert scored["confusion"] == confusion(logits, labels_of(table))
    trainer.refuses("eval", "out", save(with_cell(val, 3, 4, "zebra"), "o.csv"), says=["o.csv", "'zebra'"])
    trainer.refuses("eval", "out", save(columns(val, 0, 1, 3), "o.csv"), says=["o.csv:1:", "'price'"])
    trainer.refuses("eval", "out", save(columns(val, 0, 1, 2), "o.csv"), says=["o.csv:1:", "'kind'"])


def test_eval_prints_each_class_and_the_matrix(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "epochs=10", "--out", "out")
    counts = np.array(confusion(outputs("out", TABLE, TABLE), labels_of(TABLE)))
    lines = [line.split() for line in trainer("eval", "out", "t.csv").stdout.splitlines()]
    for own, name in enumerate("abc"):
        right, actual, predicted = counts[own, own], counts[own].sum(), counts[:, own].sum()
        shares = [right / actual, right / predicted, 2 * right / (actual + predicted)]
        row = [str(actual), *(f"{share:.2%}" for share in shares)]
        assert [name] == [line[-1] for line in lines if line[:4] == row]
        assert [*(str(count or ".") for count in counts[own]), f"{name.upper()}:", name] in lines


def test_eval_lists_the_commonest_confusions_of_many_classes(trainer: Trainer) -> None:
    table = [["x", "kind"]] + [["0", f"c{i}"] for i in [*range(30), *[7] * 20, 3, 3]]
    trainer.run(table_config(table), "epochs=20", "--out", "out")
    listed = trainer("eval", "out", "t.csv").stdout.split("whole matrix\n")[1].split("\n\n")[0].splitlines()
    assert (listed[0].split(), len(listed)) == (["3", "c3", "taken", "for", "c7"], 20)


BAD_ROWS = [["1", "café au lait", "dear", "z"], ["1", "purple", "2", ""], ["1", "red"]]


def test_skipped_rows_leave_no_trace(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE, val=0.2), "--out", "clean")
    config = table_config([HEADER, *BAD_ROWS, *TABLE[1:]], val=0.2)
    for out in ["first", "cached"]:
        trainer.refuses("run", config, says=["t.csv:2:", "data.on_error=skip"])
        notes = trainer.run(config, "data.on_error=skip", "--out", out).stderr
        assert all(piece in notes for piece in ["t.csv:2:", "t.csv:3:", "t.csv:4:", "3 of 43"])
        assert_same_weights(read_weights(out), read_weights("clean"))
    trainer.refuses("run", config, "data.on_error=skip", "data.val=t.csv", says=["t.csv:2:"])


def test_check_reports_classes_columns_and_problems(trainer: Trainer) -> None:
    table = with_cell(TABLE, 2, 1, "")
    config = table_config([*table, *BAD_ROWS])
    data = trainer("check", "--data", "--json", config, status=2).event("data")
    assert (data["classes"], data["splits"][0]["class_counts"]) == (["a", "b", "c"], [13, 13, 14])
    found = [(column["name"], column["type"], column.get("missing")) for column in data["columns"]]
    assert found == [*zip(HEADER, ["number", "category", "number", "target"], [1, 0, 0, None], strict=True)]
    prices = [float(row[2]) for row in table[1:]]
    assert [data["columns"][2][key] for key in ("mean", "scale")] == pytest.approx(
        [np.mean(prices), np.std(prices)]
    )
    assert [problem.split(":")[1] for problem in data["problems"]] == ["42", "43", "44"]
    text = trainer("check", "--data", config, "data.on_error=skip").stdout
    lines = [line.split() for line in text.splitlines()]
    assert ["14", "c"] in lines
    assert ["category", "0", "3", "colour"] in lines
    assert all(problem in text for problem in data["problems"])


def test_a_resume_gives_the_same_bits_and_refuses_other_values(trainer: Trainer) -> None:
    config = table_config(TABLE, val=0.2)
    trainer.run(config, "--out", "whole")
    trainer.run(config, "--out", "parts", "--stop-after", "3 steps")
    save(with_cell(TABLE, 5, 1, "7.77"))
    trainer.refuses("run", config, "--out", "parts", "--resume", says=["data"])
    save(TABLE)
    trainer.run(config, "--out", "parts", "--resume")
    assert_same_weights(read_weights("parts"), read_weights("whole"))


def test_weights_bring_their_columns_and_classes(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "--out", "first")
    other = [HEADER] + [row for row in sample_table(30, 5)[:0:-1] if row[3] != "a" and row[1] != "red"]
    config = table_config(columns(other, 2, 3, 1, 0))
    trainer.run(config, "weights=first", "optimizer.lr=1e-12", "--out", "second")
    expected = outputs("first", TABLE, other)
    np.testing.assert_allclose(predict(trainer, "second", "t.csv"), softmax(expected), atol=1e-5)
    loss, _ = cross_entropy(labels_of(other))(expected)
    assert trainer.eval("second", "--split", "train")["loss"] == pytest.approx(loss, rel=1e-5)


def test_the_shipped_config_needs_only_a_path_and_a_target(trainer: Trainer) -> None:
    table = [["x", "y", "side"]] + [[str(i % 17), str(i % 13), "ab"[i % 17 > i % 13]] for i in range(221)]
    result = trainer.run("tabular_mlp", f"data.path={save(table)}", "data.target=side")
    assert result.event("start")["parameters"] == 3 * 32 + 33 * 32 + 33 * 2
    assert result.column("epoch", "val_accuracy")[-1] > 0.9


def test_a_large_file_is_read_whole_or_named_as_cut(trainer: Trainer) -> None:
    """Past its first pieces a file is parsed on several threads."""
    rows = 600_000
    text = "x,y\n" + "".join(f"{number}.25,{'ab'[number % 2]}\n" for number in range(rows))
    packed = gzip.compress(text.encode(), 1)
    config = write_config(
        data={"type": "csv", "target": "y", "val": 0}, model=[{"dense": "$classes"}], steps=1
    )
    for name, content in [("plain", text), ("packed", packed), ("wide", text.encode("utf-16"))]:
        start = trainer.run(config, f"data.path={write_file(f'{name}.csv', content)}", "--out", name).event(
            "start"
        )
        assert start["train_samples"] == rows
        assert read_preprocessing(name)["inputs"]["mean"] == [pytest.approx(rows / 2 - 0.25, abs=0.05)]
    trainer.refuses("run", config, f"data.path={write_file('cut.csv', packed[:-999])}", says=["cut short"])


def small_table(labels: list[str], **data: object) -> str:
    rows = "".join(f"{n},{n % 5},{1000 * n},{labels[n % len(labels)]}\n" for n in range(30))
    table = {"type": "csv", "path": str(write_file("t.csv", f"x,few,many,y\n{rows}")), "val": 0, **data}
    return write_config(data=table, model=[{"dense": "$classes"}])


@pytest.mark.parametrize(
    ("third", "noted"), [("Good", True), ("good.", True), ("goods", False), ("A", False)]
)
def test_classes_that_look_like_one_are_named(trainer: Trainer, third: str, noted: bool) -> None:
    result = trainer.run(small_table(["good", "a", third], target="y"))
    assert ("count as two classes" in result.stderr) == noted


def test_the_target_cannot_be_the_id(trainer: Trainer) -> None:
    trainer.refuses("run", small_table(["a", "b"], target="y", id="y"), says=["data.id too"])


def test_weights_keep_their_units_only_for_the_same_targets(trainer: Trainer) -> None:
    job = (small_table(["a"], target=["few", "many"], ignore="y"), "loss=mse")
    trainer.run(*job, "--out", "first")
    result = trainer.run(*job, "weights=first", "data.target=[many, few]", "--out", "second")
    assert "other targets" in result.stderr
    assert read_preprocessing("second")["targets"]["mean"] == [14500, 2]
