"""Sweeps over seeds, and over settings that are drawn at random."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support import Trainer, read_settings, write_config

pytestmark = pytest.mark.many_runs

TRAIN = ("--train", "--out", "out")


def test_seeds_share_a_split_and_are_averaged(trainer: Trainer, net: str) -> None:
    config = write_config("own.yaml", include=net, seed=7)
    result = trainer("sweep", config, "seed=1,2", "optimizer.lr=1e-4,0.05,0.0501", *TRAIN, "--json")
    event = result.event("sweep")
    assert [read_settings(f"out/trial-{n}")["data"]["seed"] for n in (1, 6)] == [7, 7]
    assert [mean["trials"] for mean in event["means"]] == [[1, 4], [2, 5], [3, 6]]
    losses = np.reshape(result.column("trial", "val_loss"), (2, 3))
    assert [mean["val_loss"] for mean in event["means"]] == pytest.approx(losses.mean(0))
    assert [mean["spread"]["val_loss"] for mean in event["means"]] == pytest.approx(losses.std(0, ddof=1))
    assert event["best_settings"] == event["means"][losses.mean(0).argmin()]["settings"]
    assert list(event["best_settings"]) == ["optimizer.lr"]
    assert event["within_spread"]

    text, page = trainer("sweep", "out", "--resume").stdout, Path("out/sweep.html").read_text()
    for shown in (text, page):
        assert f"{losses.mean(0)[0]:#.4g} ± " in shown
        assert "within the spread" in shown
    order = [
        page.index(title) for title in (">step</text>", "Over the seeds", ">Trials<", "Samples a second")
    ]
    assert order == sorted(order)


@pytest.mark.parametrize(("given", "used"), [("data.seed=5", 5), ("data.seed=null", None)])
def test_seeds_alone_recommend_nothing(trainer: Trainer, net: str, given: str, used: int | None) -> None:
    event = trainer("sweep", net, "seed=1,2", given, *TRAIN, "--json").event("sweep")
    assert read_settings("out/trial-2")["data"].get("seed") == used
    assert event["best_settings"] is None
    assert "over 2 seeds" in event["advice"]


def test_a_setting_that_lost_a_seed_is_not_recommended(trainer: Trainer, net: str) -> None:
    grid = ("optimizer.lr=0.05,1e-4", "seed=1,2")
    assert not trainer("sweep", net, *grid, *TRAIN, "--json").event("sweep")["within_spread"]
    record = json.loads(Path("out/sweep.json").read_text())
    record["trials"][0] |= {"status": "failed", "reason": "diverged"}
    Path("out/sweep.json").write_text(json.dumps(record))
    event = trainer("sweep", "out", "--resume", "--json").event("sweep")
    assert event["best_settings"] == {"optimizer.lr": 1e-4}
    assert "optimizer.lr=0.05 had" in event["advice"]


def drawn(trainer: Trainer, net: str, *grid: str) -> list[dict[str, Any]]:
    """Each trial is refused at once, for want of data, so the draws cost nothing."""
    trainer("sweep", net, *grid, "data.path=../gone..npy", "--out", "drawn", status=2)
    planned: list[dict[str, Any]] = json.loads(Path("drawn/sweep.json").read_text())["planned"]
    shutil.rmtree("drawn")
    return planned


def test_ranges_are_drawn_by_their_ends(trainer: Trainer, net: str) -> None:
    grid = (
        "optimizer.lr=1e-5..1e-1",
        "epochs=2..4",
        "optimizer.weight_decay=0.0..1.0",
        "ema=off,0.99..0.999",
    )
    settings = drawn(trainer, net, *grid, "--random", "30")
    rates, epochs, decays, averages = zip(*(setting.values() for setting in settings), strict=True)
    assert 1e-5 <= min(rates) < 1e-4 < np.median(rates) < 1e-2 < max(rates) <= 0.1
    assert set(epochs) == {2, 3, 4}
    assert 0.3 < np.median(decays) < 0.7
    assert "off" in averages
    assert all(0.99 <= average <= 0.999 for average in averages if average != "off")
    assert drawn(trainer, net, *grid, "--random", "3") == settings[:3]
    few = drawn(trainer, net, "epochs=1..3", "--random", "9")
    assert sorted(setting["epochs"] for setting in few) == [1, 2, 3]


def test_draws_are_crossed_with_seeds_and_can_be_added_to(
    trainer: Trainer, net: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    first = trainer("sweep", net, "seed=1,2", "optimizer.lr=1e-3..1", "--random", "1", *TRAIN, "--json")
    monkeypatch.chdir("out")
    more = trainer("sweep", ".", "--resume", "--random", "2", "--json")
    assert more.events("trial")[:2] == first.events("trial")
    assert [setting["seed"] for setting in more.column("trial", "settings")] == [1, 2, 1, 2]
    assert [mean["trials"] for mean in more.event("sweep")["means"]] == [[1, 2], [3, 4]]
    trainer.refuses("sweep", ".", "--resume", "--random", "1", says=["other keys or values"])
    trainer.refuses("sweep", ".", "epochs=1,2", "--resume", says=["only the folder"])


def test_mistakes_in_ranges_are_named(trainer: Trainer, net: str) -> None:
    for arguments, says in {
        "optimizer.lr=1e-4..1e-1": "needs --random",
        "optimizer.lr=1..0.1 --random 2": "from a lower number",
        "seed=1..3 epochs=1,2 --random 2": "seed=1,2,3",
        "seed=1,2 --random 2": "nothing to draw",
        "epochs=1,2 --random 1.5": "whole number",
        "epochs=1..9 epochs=2 --random 2": "undo",
    }.items():
        trainer.refuses("sweep", net, *arguments.split(), says=[says])
    assert not Path("runs").exists()
