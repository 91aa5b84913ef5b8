"""The examples know their games, and run from start to end."""

import importlib
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from support import BINARY, HANG_SECONDS, ROOT, Result, Trainer

pytestmark = pytest.mark.many_runs

EXAMPLES = ROOT / "scripts" / "examples"


def load(name: str, monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module(name)


def run_briefly(trainer: Trainer, name: str) -> str:
    command = [sys.executable, EXAMPLES / name, "--minutes", "0.03", "--out", "out", "--trainer", BINARY]
    done = subprocess.run(command, env=trainer.env, capture_output=True, text=True, timeout=HANG_SECONDS)
    result = Result(done.returncode, done.stdout, done.stderr)
    assert result.status == 0, result.stderr
    assert re.search(r"time: \d+ s\npeak memory: .*MB for training", result.stdout)
    return result.stdout


@pytest.mark.parametrize(
    ("columns", "result"),
    [
        ("0101010", -1),
        ("0011223", -1),
        ("01122323363", -1),
        ("65544343303", -1),
        ("001122", None),
        ("1000606050", -1),
        ("100006050", None),  # three at the top of a column, and one at the foot of the next
    ],
)
def test_connect_four_knows_a_line(columns: str, result: int | None, monkeypatch: pytest.MonkeyPatch) -> None:
    board = load("connect_four", monkeypatch).Board()
    for column in columns:
        assert board.result() is None
        board = board.after(int(column))
    assert board.result() == result


def test_the_search_takes_a_win_and_the_winner_gets_the_credit(monkeypatch: pytest.MonkeyPatch) -> None:
    example = load("connect_four", monkeypatch)
    board = example.Board()
    for column in (4, 1, 4, 1, 4, 0):
        board = board.after(column)
    (game,) = example.play(example.no_network, example.no_network, [board], explores=False)
    assert [visits.argmax() for _, visits in game.history] == [4]
    assert (game.result(0), game.result(1)) == (1, -1)
    mine, theirs = np.array(list(board.cells()), int).reshape(2, 7, 7)
    assert np.argwhere(mine).tolist() == [[4, 0], [4, 1], [4, 2]]
    assert np.argwhere(theirs).tolist() == [[0, 0], [1, 0], [1, 1]]


def test_a_push_moves_the_cart_and_tips_the_pole_back(monkeypatch: pytest.MonkeyPatch) -> None:
    found = load("cart_pole", monkeypatch).pushed(np.zeros((2, 4)), np.array([1, 0]))
    np.testing.assert_allclose(found, np.outer([1, -1], [0, 8 / 41, 0, -12 / 41]))


@pytest.mark.release
def test_connect_four_ends_with_its_match(trainer: Trainer) -> None:
    found = re.search(r"(\d+) won, (\d+) drawn, (\d+) lost", run_briefly(trainer, "connect_four.py"))
    assert found
    assert sum(map(int, found.groups())) == 100
    assert Path("out/run/last.safetensors").exists()


def test_cart_pole_ends_with_its_evaluation(trainer: Trainer) -> None:
    found = re.search(r"balanced for ([\d.]+) of 500", run_briefly(trainer, "cart_pole.py"))
    assert found
    assert 8 <= float(found[1]) <= 500
