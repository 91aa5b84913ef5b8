"""Lines that are already waiting share a pass, and get the answers that they would have got alone."""

import json
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from games import game_config
from live_server import PIPES, SAMPLES, as_lines
from photos import photo_config, write_classes
from sequences import HEAD, corpus_config, prose, sentences
from support import Trainer, clusters, npy_data, write_config, write_file
from tables import as_text, sample_table, table_config

pytestmark = pytest.mark.many_runs

Case = tuple[str, list[str]]  # a config, and lines for its model


def images() -> Case:
    x, labels = clusters(45, (3, 6, 7))
    conv = {"conv": {"filters": 16, "padding": "same"}}
    model = [conv, "batch_norm", "relu", conv, "flatten", HEAD]
    return write_config(data=npy_data(x, labels, layout="nchw"), model=model), as_lines(x)


def several_inputs() -> Case:
    return game_config(), as_lines(clusters(45, (10,))[0])


def table() -> Case:
    return table_config(sample_table()), as_text(sample_table(45, 1)).splitlines()


def series() -> Case:
    lines = ["level,wind", *(f"{n % 7},{n % 5}" for n in range(45))]
    data = {"type": "csv", "path": str(write_file("s.csv", "\n".join(lines))), "target": "level", "window": 3}
    return write_config(data=data, model=[{"lstm": 4}, "last", HEAD], loss="mse"), lines


def texts() -> Case:
    """The late ones outgrow what was planned at first."""
    write_file("t.csv", "text,kind\n" + "".join(f"{line},{i % 2}\n" for i, line in enumerate(sentences(40))))
    data = {"type": "csv", "path": "t.csv", "text": "text", "target": "kind", "context": 200}
    model = [{"embedding": 6}, {"lstm": 5}, "last", HEAD]
    return write_config(data=data, model=model), sentences(30, 1) + sentences(15, 2, longest=200)


def prompts() -> Case:
    return corpus_config(prose()), sentences(45, 1)


def photos() -> Case:
    write_classes("photos", each=12)
    return photo_config(), sorted(map(str, Path("photos").rglob("*.bmp")))


def answers_to_file(trainer: Trainer, *arguments: str) -> list[object]:
    """All of a file is waiting. Each answer is its text, with approximate numbers in their places."""
    with (
        open("lines.txt", "rb") as lines,
        trainer.spawn("predict", "out", "-", "--json", *arguments, **{**PIPES, "stdin": lines}) as process,
    ):
        out, error = process.communicate()
    assert process.returncode == 0, error
    return [json.loads(line, parse_float=Roughly) for line in out.splitlines()]


class Roughly(float):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and float(self) == pytest.approx(float(other), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("case", [images, several_inputs, table, series, texts, prompts, photos])
def test_a_batch_gives_the_answers_of_lone_lines(trainer: Trainer, case: Callable[[], Case]) -> None:
    config, lines = case()
    trainer.run(config, "--out", "out")
    for place, bad in [(5, "a zero \0"), (6, ""), (17, "1,what")]:
        lines.insert(place, bad)
    write_file("lines.txt", "\r\n".join(lines))
    alone = answers_to_file(trainer, "micro_batch=1")
    assert len(alone) == len(lines) - (case in (table, series))
    assert "zero byte" in str(alone[5 - (case in (table, series))])
    assert sum("'prediction'" in str(answer) for answer in alone) >= 24
    for most in ("auto", 13):
        assert answers_to_file(trainer, f"micro_batch={most}") == alone


def test_waiting_lines_are_answered_together_and_half_a_line_holds_none_back(
    trainer: Trainer, net: str
) -> None:
    trainer.run(net, "--out", "out")
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)  # which keeps writes apart
    lines = "".join(f"{line}\n" for line in as_lines(SAMPLES[:20]))
    with (
        ours,
        theirs,
        trainer.spawn("predict", "out", "-", stdin=subprocess.PIPE, stdout=theirs, bufsize=0) as process,
    ):
        assert process.stdin
        for sent, numbers in [
            (f"{lines}1,2,", range(1, 21)),
            ("3,4,5\r", [21]),
            (f"\n{lines}", range(22, 42)),
        ]:
            process.stdin.write(sent.encode())
            rows = [row.split(",") for row in ours.recv(1 << 16).decode().splitlines()]
            assert [int(number) for number, _label, _probability in rows] == list(numbers)


def test_memory_for_a_few_lines_is_enough_for_many(trainer: Trainer) -> None:
    x, labels = clusters(100, (1, 32, 32))
    model = [{"conv": 32}, "relu", {"conv": 32}, "global_avg_pool", HEAD]
    trainer.run(write_config(data=npy_data(x, labels), model=model, steps=1), "--out", "out")
    write_file("lines.txt", "\n".join(as_lines(x)))
    assert answers_to_file(trainer, "memory_limit=3MB") == answers_to_file(trainer)


def test_numbers_are_read_and_printed_exactly(trainer: Trainer) -> None:
    data = npy_data(*clusters(shape=(1,)), normalize="none")
    trainer.run(write_config(data=data, model=[HEAD]), "--out", "out")
    chance = np.random.default_rng(0)
    values = (chance.normal(size=500) * 10.0 ** chance.integers(-30, 30, 500)).astype(np.float32)
    spelled = {"0": "0", "-0": "-0", "+.5": "0.5", " 1200\t": "1200", "1e-4": "0.0001", "0.00001": "1e-05"}
    spelled |= {"123456789": "123456790", "1E9": "1e+09", "-0.1": "-0.1", "1.234": "1.234"}
    bad = ["1 234", "1'234", "1.234.567", "1e", "e", "-", "nan", "0x10", "1e999", "1e39"]
    with trainer.spawn("predict", "out", "-", "--layer", "input", **PIPES) as process:
        out, _ = process.communicate("\n".join([*spelled, *bad, *map(str, values)]).encode())
    cells = [line.partition(",")[2] for line in out.decode().splitlines()]
    assert cells[: len(spelled)] == list(spelled.values())
    assert all("error: " in cell for cell in cells[len(spelled) : -len(values)])
    np.testing.assert_array_equal(np.array(cells[-len(values) :], np.float32), values)
