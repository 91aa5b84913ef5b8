"""`predict` on tables and arrays, from files and from standard input."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from reference import mlp
from support import LINEAR, Trainer, clusters, npy_data, read_weights, write_config
from tables import (
    as_text,
    columns,
    outputs,
    parse_csv,
    predict,
    sample_table,
    save,
    softmax,
    table_config,
    with_cell,
)

TABLE = sample_table()


@contextmanager
def conversation(trainer: Trainer, *arguments: str, header: str = "") -> Iterator[Callable[[str], str]]:
    """Gives a function that sends a line and waits for its answer. Nothing else may be printed."""
    with trainer.spawn("predict", *arguments, "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        questions, answers = process.stdin, process.stdout

        def ask(line: str) -> str:
            questions.write(f"{line}\r\n".encode())
            questions.flush()
            return answers.readline().decode()

        questions.write(header.encode())
        yield ask
        questions.close()
        assert (answers.read(), process.wait()) == (b"", 0)


def numbers_in(answer: str) -> list[float]:
    return [float(cell) for cell in answer.split(",")[2:]]


def test_every_row_is_answered_in_order_from_the_checkpoint_alone(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "--out", "out")
    Path("t.csv").unlink()
    asked = sample_table(600, 1)  # two full batches and a short one
    files = [save(columns(asked[:101], 2, 1, 0), "a.csv"), save([asked[0], *asked[101:]], "b.csv")]
    expected = softmax(outputs("out", TABLE, asked))
    header, *rows = parse_csv(trainer("predict", "out", *files).stdout)
    assert header == ["input", "label", "probability"]
    assert [row[:2] for row in rows] == [
        [str(i), "abc"[best]] for i, best in enumerate(expected.argmax(1), 1)
    ]
    np.testing.assert_allclose([float(row[2]) for row in rows], expected.max(1), atol=1e-5)


def test_a_bad_row_in_a_file_gets_an_error_row(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "--out", "out")
    result = trainer("predict", "out", save(with_cell(TABLE[:4], 3, 1, "tall")), status=2)
    _, first, bad, last = parse_csv(result.stdout)
    assert bad[0] == "2"
    assert bad[1].startswith("error: t.csv:3: column 1 (größe): 'tall'")
    expected = softmax(outputs("out", TABLE, TABLE)).max(1)
    assert [float(first[2]), float(last[2])] == pytest.approx(expected[[0, 2]], abs=1e-5)
    assert "1 of 3" in result.stderr
    trainer.refuses("predict", "out", save(TABLE[:1]), says=["t.csv", "no samples"])
    trainer.refuses("predict", "out", "absent.csv", says=["absent.csv"])
    trainer.refuses("predict", "out", "t.csv", "-", says=["standard input"])
    trainer.refuses("predict", "out", "t.csv", "--tta", says=["--tta"])


def test_formulas_stay_text(trainer: Trainer) -> None:
    table = 'id,x,kind\n@SUM(A1),0,=1+1\n"-2,""b""",1,+cmd\n'
    trainer.run(table_config(table, id="id"), "epochs=30", "--out", "out")
    rows = parse_csv(trainer("predict", "out", "t.csv", "--probabilities").stdout)
    assert rows[0] == ["input", "label", "'+cmd", "'=1+1"]
    assert [row[:2] for row in rows[1:]] == [["'@SUM(A1)", "'=1+1"], ['\'-2,"b"', "'+cmd"]]
    assert list(predict(trainer, "out", "t.csv", field="label")) == ["=1+1", "+cmd"]


def test_each_line_is_answered_before_the_next_comes(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "--out", "out")
    expected = softmax(outputs("out", TABLE, TABLE))
    header, *lines = as_text(columns(TABLE, 2, 0, 1), ";").splitlines()
    with conversation(trainer, "out", "--probabilities", header=f"\ufeff{header}\n") as ask:
        for i, bad in enumerate(["", "1;2", "1;tall;red", '1;2;"red', "1;2\0;red", "1;1e39;red"]):
            line = lines[i].replace(".", ",") if i % 2 else lines[i]
            assert numbers_in(ask(line)) == pytest.approx(expected[i], abs=1e-5)
            ((number, problem),) = parse_csv(ask(bad))
            assert (number, problem[:6]) == (str(2 * i + 2), "error:")
    with conversation(trainer, "out", "--json", header=f"{header}\n") as ask:
        assert "standard input:2: column 2" in json.loads(ask("1;tall;red"))["message"]
        assert json.loads(ask(lines[0]))["probabilities"] == pytest.approx(expected[0], abs=1e-5)


def test_a_header_that_lacks_a_column_ends_the_loop(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE), "--out", "out")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with trainer.spawn("predict", "out", "-", **pipes) as process:
        answers, error = process.communicate(b"colour,price\nred,1\n")
        assert (process.returncode, answers) == (2, b"")
    assert "'größe'" in error.decode()


def test_a_model_trained_without_a_header_takes_columns_in_order(trainer: Trainer) -> None:
    trainer.run(table_config(TABLE[1:], target=4), "--out", "out")
    expected, inputs = softmax(outputs("out", TABLE, TABLE)), columns(TABLE, 0, 1, 2)
    for content in [TABLE, inputs, inputs[1:], as_text(TABLE[1:], end=",\n")]:
        np.testing.assert_allclose(predict(trainer, "out", save(content)), expected, atol=1e-5)
    trainer.refuses("predict", "out", save(columns(TABLE[1:], 0, 1)), says=["t.csv has 2 columns"])
    with conversation(trainer, "out", "--probabilities") as ask:
        assert "error:" in ask("")
        assert "error:" in ask("1,2")
        assert numbers_in(ask(",".join(inputs[1]))) == pytest.approx(expected[0], abs=1e-5)


def test_a_first_row_of_words_is_not_lost(trainer: Trainer) -> None:
    table = [["pq"[i % 2], "rs"[i // 2 % 2], "ab"[i % 2]] for i in range(8)]
    trainer.run(table_config(table, target=3), "epochs=20", "--out", "out")
    assert list(predict(trainer, "out", save("p,r\nq,s\n"), field="label")) == ["a", "b"]


def test_arrays_come_from_files_or_lines(trainer: Trainer, net: str) -> None:
    trainer.run(net, "data.val=0", "--out", "out")
    x, _ = clusters()
    expected = softmax(mlp(read_weights("out"), (x - x.mean(0)) / x.std(0)))
    np.save("one.npy", x[0].astype(np.float64))
    np.testing.assert_allclose(
        predict(trainer, "out", "x.npy", "one.npy"), [*expected, expected[0]], atol=1e-5
    )
    np.save("narrow.npy", x[:, :4])
    trainer.refuses("predict", "out", "narrow.npy", says=["narrow.npy", "5"])
    with conversation(trainer, "out", "--probabilities") as ask:
        for i, bad in enumerate(["", "1,2", "1,2,3,4,5,6", "1,2,nan,4,5", "1,2,1e300,4,5"]):
            assert "error:" in ask(bad)
            assert numbers_in(ask(", ".join(map(str, x[i])))) == pytest.approx(expected[i], abs=1e-5)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_folded_norms_give_the_results_of_eval(trainer: Trainer, layout: str) -> None:
    shape = (3, 6, 5) if layout == "nchw" else (6, 5, 3)
    x, labels = clusters(30, shape)
    x = (30 * x + 128).clip(0, 255).astype(np.uint8)
    shared = {"residual": {"body": ["batch_norm"]}}  # its input has another reader, so it cannot be folded
    model = [
        *[
            {"conv": {"filters": 4, "bias": False}},
            "batch_norm",
            "relu",
            {"conv": {"filters": 4, "kernel": 1}},
        ],
        *[shared, "flatten", {"dense": 6}, {"batch_norm": {"scale": False}}, {"dropout": 0.5}, *LINEAR[1:]],
    ]
    config = write_config(
        data=npy_data(x, labels, layout=layout, val=0), model=model, batch_size=10, epochs=4
    )
    trainer.run(config, "--out", "out")
    found = predict(trainer, "out", "x.npy")
    loss = -np.log(found[np.arange(30), labels]).mean()
    assert loss == pytest.approx(trainer.eval("out", "--split", "train")["loss"], rel=1e-5)
    with conversation(trainer, "out", "--probabilities") as ask:
        assert numbers_in(ask(",".join(map(str, x[0].flat)))) == pytest.approx(found[0], abs=1e-5)
