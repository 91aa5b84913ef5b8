"""Release 0.1.0 paused the runs in tests/released/cells after 4 steps. It trained on an id, took prices
and dates for categories and 038 for 38, and forecast a series backwards. They go on by those rules."""

import shutil
from pathlib import Path

import pytest

from support import ROOT
from tables import parse_csv

FINAL_LOSS = {"cells": 0.5774425281, "newest_first": 1.470327522}  # of that release's runs without a pause


@pytest.fixture(params=FINAL_LOSS)
def name(request, trainer):
    shutil.copytree(ROOT / "tests/released/cells", ".", dirs_exist_ok=True)
    return request.param


def test_it_resumes_to_the_same_end(trainer, name):
    trainer.run(f"{name}.yaml", "--out", f"runs/{name}", "--resume", "--stop-after", "7 steps")
    result = trainer.run(f"{name}.yaml", "--out", f"runs/{name}", "--resume")
    assert result.column("epoch", "val_loss")[-1] == pytest.approx(FINAL_LOSS[name], rel=1e-4)


def test_it_answers_as_it_did(trainer, name):
    found = parse_csv(trainer("predict", f"runs/{name}", f"{name}.csv").stdout)[1:]
    expected = parse_csv(Path(f"{name}.answers.csv").read_text())[1:]
    assert [row[:-1] for row in found] == [row[:-1] for row in expected]
    assert [float(row[-1]) for row in found] == pytest.approx([float(row[-1]) for row in expected], abs=1e-5)


def test_its_weights_start_a_new_run(trainer, name):
    assert trainer.run(f"{name}.yaml", f"weights=runs/{name}").event("done")["reason"] == "completed"
