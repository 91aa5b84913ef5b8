"""Every row gets one answer, in its place, whichever format brought it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sequences import answers_to
from support import BINARY, assert_same_weights, read_weights
from tables import (
    HEADER,
    as_text,
    columns,
    outputs,
    predict,
    sample_table,
    save,
    softmax,
    table_config,
    with_cell,
    with_column,
)

TABLE = sample_table()
RECORDS = [dict(zip(HEADER, (float(a), b, float(c), d), strict=True)) for a, b, c, d in TABLE[1:]]
# Written by DuckDB from sample_table().
PARQUET = Path(__file__).with_name("fruit.parquet")


@pytest.fixture
def trained(trainer):
    trainer.run(table_config(TABLE), "--out", "plain")
    return read_weights("plain")


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_stray_quotes_swallow_no_rows(trainer):
    stray = with_cell(with_cell(TABLE, 5, 2, '"big'), 30, 2, 'of 15"')
    config = table_config(as_text(stray, "\t"))
    trainer.refuses("run", config, says=["t.csv:5:", "data.quote=none"])
    assert trainer.check(config, "data.quote=none")["train_samples"] == 40
    assert trainer.check(config, "data.quote=double")["train_samples"] == 15
    assert "data.quote=none" in trainer.run(table_config(stray)).stderr


def test_a_text_of_several_lines_gets_no_note(trainer):
    assert trainer.run(table_config(with_cell(TABLE, 5, 2, '"dark,\ndark\ngreen"'))).stderr == ""


@pytest.mark.usefixtures("trained")
def test_a_row_of_empty_cells_is_answered_in_its_place(trainer):
    new = [*columns(TABLE[:3], 0, 1, 2), ["", "", ""], TABLE[3][:3]]
    result = trainer("predict", "plain", save(new, "new.csv"), "--json")
    assert result.column("prediction", "input") == ["1", "2", "3", "4"]
    expected = softmax(outputs("plain", TABLE, new))
    np.testing.assert_allclose(result.column("prediction", "probabilities"), expected, atol=1e-5)
    assert "1 empty row" in result.stderr


@pytest.mark.parametrize("empty", ["", '""'])
def test_so_is_an_empty_cell_in_a_table_of_one_column(trainer, empty):
    trainer.run(table_config(columns(TABLE, 0, 3)), "--out", "out")
    assert len(predict(trainer, "out", save(f"größe\n1\n2\n{empty}\n3\n", "new.csv"))) == 4


def test_a_headerless_table_may_lack_its_target(trainer):
    whole = with_column(columns(TABLE, 3, 0, 1, 2), "note", ["x"] * 40, 4)[1:]
    trainer.run(table_config(whole, target=1, ignore=[5], header=False), "--out", "out")
    bare = save(columns(whole, 1, 2, 3, 4), "bare.csv")
    np.testing.assert_array_equal(predict(trainer, "out", bare), predict(trainer, "out", "t.csv"))


def test_a_headerless_table_that_fits_in_two_ways_is_refused(trainer):
    whole = [[str(row % 2), str(row % 5), str(row % 7), str(row % 3)] for row in range(40)]
    trainer.run(table_config(whole, target=1, ignore=[4], header=False), "--out", "out")
    trainer.refuses("predict", "out", save("1,2,0\n0,3,1\n", "new.csv"), says=["give it all 4 columns"])


def test_json_lines_are_a_table(trainer, trained):
    shuffled = [RECORDS[0], *(dict(reversed(record.items())) for record in RECORDS[1:])]
    run = trainer.run(table_config("\ufeff" + json_lines(shuffled).replace("\n", "\r\n\r\n")), "--out", "out")
    assert_same_weights(read_weights("out"), trained)
    assert run.stderr == ""
    expected = predict(trainer, "out", save(TABLE, "new.csv"))
    np.testing.assert_array_equal(predict(trainer, "out", "t.csv"), expected)
    streamed = answers_to(trainer, "out", [json.dumps(RECORDS[0]), "{}", json.dumps(RECORDS[1])])
    assert [event["event"] for event in streamed.events()] == ["prediction", "error", "prediction"]
    np.testing.assert_allclose(streamed.column("prediction", "probabilities"), expected[:2], atol=1e-6)


def test_json_lines_may_nest_and_leave_keys_out(trainer):
    records = [{"kind": "ab"[row % 2], "box": {"depth": row % 7 or None}} for row in range(40)]
    records[-1]["late"] = 1
    data = trainer("check", table_config(json_lines(records)), "--data", "--json").event("data")
    assert [(column["name"], column.get("missing")) for column in data["columns"][1:]] == [
        ("box.depth", 6),
        ("late", 39),
    ]


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (json_lines(RECORDS)[:-9], "t.csv:40:"),
        (json.dumps(RECORDS, indent=1), "one whole object on each line"),
    ],
    ids=["cut", "list"],
)
def test_other_json_is_explained(trainer, content, says):
    trainer.refuses("run", table_config(content), says=[says])


def test_a_table_may_come_from_a_pipe(trainer, trained):
    def through_pipe(*arguments):
        command = [BINARY, *arguments, "--json"]
        done = subprocess.run(
            command, input=as_text(TABLE).encode(), env=trainer.env, capture_output=True, check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    through_pipe("run", "net.yaml", "data.path=/dev/stdin", "--out", "out")
    assert_same_weights(read_weights("out"), trained)
    assert through_pipe("eval", "out", "/dev/stdin")[-1]["loss"] == trainer.eval("plain", "t.csv")["loss"]
    answers = [event["probabilities"] for event in through_pipe("predict", "out", "/dev/stdin")]
    np.testing.assert_array_equal(answers, predict(trainer, "plain", "t.csv"))


@pytest.mark.optimized(reason="ASan cannot follow threads into a second C library")
@pytest.mark.skipif("TRAINER_DUCKDB" not in os.environ, reason="TRAINER_DUCKDB names no library")
def test_parquet_is_a_table(trainer, trained):
    trainer.env["TRAINER_DUCKDB"] = os.environ["TRAINER_DUCKDB"]
    path = save(PARQUET.read_bytes(), "it's [a] *.parquet")
    trainer.run("net.yaml", f"data.path={path}", "--out", "out")
    assert_same_weights(read_weights("out"), trained)
    np.testing.assert_array_equal(predict(trainer, "out", path), predict(trainer, "plain", "t.csv"))
    trainer.refuses(
        "run", table_config(b"PAR1" + 99 * b"\xff" + b"PAR1"), says=["t.csv", "DuckDB cannot read"]
    )


@pytest.mark.optimized(reason="ASan cannot follow threads into a second C library")
@pytest.mark.skipif("TRAINER_DUCKDB" not in os.environ, reason="TRAINER_DUCKDB names no library")
def test_damaged_parquet_is_read_or_refused(trainer):
    trainer.env["TRAINER_DUCKDB"] = os.environ["TRAINER_DUCKDB"]
    dice, statuses = np.random.default_rng(0), set()
    for _ in range(int(os.environ.get("DAMAGED_FILES", 40))):
        content = np.frombuffer(PARQUET.read_bytes(), np.uint8).copy()
        places = dice.integers(4, len(content) - 4, dice.integers(1, 4))
        content[places] = dice.choice([0, 1, 127, 128, 255, dice.integers(256)], len(places))
        config = table_config(content.tobytes())
        with trainer.spawn("check", config, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            stderr = process.communicate()[1]
        assert process.returncode == 0 or (process.returncode == 2 and b"t.csv" in stderr), stderr
        statuses.add(process.returncode)
    assert statuses == {0, 2}


def test_parquet_without_its_library_says_how_to_get_it(trainer):
    config = table_config(PARQUET.read_bytes())
    trainer.refuses("run", config, env={"TRAINER_DUCKDB": "absent.so"}, says=["conda", "TRAINER_DUCKDB"])


def test_predict_sends_no_escape_sequence_to_a_terminal(trainer):
    hostile = [
        [cell.replace("b", "\x1b[2Jb") if place == 3 else cell for place, cell in enumerate(row)]
        for row in TABLE
    ]
    table = with_column(hostile, "name", [f"\x1b]0;{row}\x07\x9b" for row in range(40)])
    trainer.run(table_config(table, id="name"), "--out", "out")
    reading, writing = os.openpty()
    with trainer.spawn("predict", "out", save(table[:7], "new.csv"), stdout=writing) as process:
        assert process.wait() == 0
    shown = os.read(reading, 1 << 16).decode()
    os.close(reading), os.close(writing)
    assert len(shown.splitlines()) == 7
    assert not set(shown) & set("\x1b\x07\x9b")
