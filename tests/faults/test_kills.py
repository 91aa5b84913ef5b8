"""Runs that are killed again and again, at seeded places, and must still end in the same bytes."""

import random
import signal
from collections import Counter
from pathlib import Path

import pytest
from faulty import Fault, Faulty
from sweeping import Case, read_files, restore

from support import clusters, npy_data, write_config

KILLS = 50  # for each of the four recipes
RECIPES = {
    "adamw": ["checkpoint.every=1 step"],
    "sgd-in-passes": ["checkpoint.every=5 steps", "optimizer=sgd", "micro_batch=3"],
    "average-on-two-threads": ["checkpoint.every=3 steps", "ema=0.9", "threads=2"],
    "frozen-at-first": ["validate_every=4 steps", "freeze={until: dense1, epochs: 2}"],
}


@pytest.mark.release
@pytest.mark.parametrize("recipe", RECIPES)
def test_random_kills_change_nothing(faulty: Faulty, recipe: str) -> None:
    """The run uses every kind of state and randomness, for 35 steps with 7 to an epoch."""
    config = write_config(
        data=npy_data(*clusters(60, (3, 8, 8)), augment=[{"shift": 2}, "flip", {"cutout": 2}]),
        model=[{"conv": 4}, "batch_norm", "relu", {"dropout": 0.2}, "flatten", {"dense": "$classes"}],
        optimizer={"type": "adamw", "lr": 0.01},
        schedule="one_cycle",
        report={"every": "2 steps"},
        batch_size=8,
        epochs=5,
        device="cpu",
    )
    case = Case(faulty, ["run", config, *RECIPES[recipe], "--out", "kept/out", "--resume"])
    chance, landed = random.Random(recipe), Counter[str]()
    while landed.total() < KILLS:
        restore(case.before)
        while landed.total() < KILLS:  # until a resume gets to its end before its kill comes
            (kind,) = chance.choices(["write", "sync", "rename", "allocation"], [5, 2, 1, 2])
            fault = Fault(kind, "kill", chance.randint(1, case.clean.counts[kind] // 2))
            outcome = faulty(*case.arguments, fault=fault)
            assert outcome.status == (-signal.SIGKILL if outcome.call else 0), (fault, outcome.stderr)
            case.check_files(read_files())
            if not outcome.call:
                break
            landed[Path(outcome.target).name] += 1
        case.check_recovery()
    assert landed["last.safetensors.partial"], landed
    assert landed["metrics.csv"] + landed["events.out.tfevents.trainer"], landed
