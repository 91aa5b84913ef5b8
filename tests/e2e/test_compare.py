"""compare: runs side by side, from their folders alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, Event, Trainer, clusters, write_arrays, write_file

pytestmark = pytest.mark.many_runs


def compare(trainer: Trainer, *folders: str | Path) -> Event:
    return trainer("compare", *folders, "--out", "both", "--json").event("compare")


def column(event: Event, key: str) -> list[object]:
    return [run.get(key) for run in event["runs"]]


def page() -> str:
    return Path("both/compare.html").read_text()


def test_rows_have_the_best_validation_and_the_settings_that_differ(trainer: Trainer, net: str) -> None:
    marked = "<b>\x1b"
    trainer.run(net, "epochs=3", "optimizer.lr=0.05", "model.0.dense=4", "--out", "good")
    trainer.run(net, "epochs=3", "batch_size=8", "--stop-after", "2 epochs", "--out", marked)
    score = trainer.eval("good")
    Path("x.npy").unlink()

    event = compare(trainer, marked, "good/", "./good")
    slow, good = event["runs"]
    assert good["settings"] == {"model.0.dense": 4, "optimizer.lr": 0.05, "batch_size": 16}
    assert (good["val_loss"], good["val_accuracy"]) == pytest.approx((score["loss"], score["accuracy"]))
    assert (slow["status"], slow["step"], good["status"], good["step"]) == ("unfinished", 28, "completed", 21)
    assert (event["best"], event["comparable"], column(event, "best")) == ("good", True, [False, True])
    assert "&#60;b&#62;?" in page()
    assert marked not in page()
    assert ">epoch</text>" in page()

    lines = trainer("compare", marked, "good").stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["run", "<b>?", "*"]
    assert lines[-1].startswith("good has the best val_loss")
    assert Path("runs/compare/compare.html").exists()


def test_scores_of_other_samples_are_not_compared(trainer: Trainer, net: str) -> None:
    apart = f"data.val={write_arrays(*clusters(30, seed=1), 'val_')}"
    runs = {
        "first": [],
        "reseeded": ["seed=1"],
        "same_split": ["seed=2", "data.seed=0"],
        "larger": ["data.val=0.3"],
        "apart": [apart],
        "apart_reseeded": [apart, "seed=1"],
    }
    for name, overrides in runs.items():
        trainer.run(net, *overrides, "--out", name)
    np.save("x.npy", np.load("x.npy") + 1)
    trainer.run(net, "--out", "edited")

    event = compare(trainer, *runs, "edited")
    assert column(event, "split") == [1, 2, 1, 3, 4, 4, 5]
    assert (event["best"], event["comparable"]) == (None, False)
    assert sorted(run["split"] for run in event["runs"] if run["best"]) == [1, 4]
    for other, cause in (
        ("reseeded", "seed"),
        ("larger", "data.val"),
        ("edited", "their data (its contents, or how it is read)"),
    ):
        assert f"differ in {cause}; their scores cannot" in compare(trainer, "first", other)["advice"]
        assert f"differ in {cause};" in page()


def test_any_run_folder_has_a_row(trainer: Trainer, net: str) -> None:
    trainer.run(net, "data.val=0", "--out", "blind")
    trainer.run(net, "optimizer.lr=0", "early_stop=1", "epochs=9", "--out", "stopped")
    shutil.copytree("stopped", "damaged")
    write_file("damaged/last.safetensors", "not a checkpoint")
    write_file("unbegun/config.yaml", Path("blind/config.yaml").read_text())
    released = sorted((ROOT / "tests/released/v1").glob("*/run"))

    result = trainer("compare", "blind", "stopped", "damaged", "unbegun", *released, "--json")
    event = result.event("compare")
    assert "damaged/last.safetensors" in result.stderr
    assert column(event, "status")[:4] == ["completed", "early_stop", "unfinished", "unfinished"]
    assert column(event, "best_step") == [None, 7, 7, None, 5, 5, 5, 5]
    assert event["runs"][0]["train_loss"] > 0
    assert "rmse" in {metric["name"] for metric in event["runs"][5]["metrics"]}
    assert "tune" not in event["differing"]  # which the first release did not have
    assert "train loss" in trainer("compare", "blind", "unbegun").stdout


def test_sweeps_and_folds_stand_for_their_runs(trainer: Trainer, net: str) -> None:
    trainer("sweep", net, "optimizer.lr=0.05,1e-4", "data.seed=1,2", "--train", "--out", "swept")
    assert column(compare(trainer, "swept"), "run") == [f"swept/trial-{n}" for n in (1, 2, 3, 4)]
    for folder, rate in [("fast", 0.05), ("slow", 1e-4)]:
        trainer.run(net, "folds=2", f"optimizer.lr={rate}", "--out", folder)

    event = compare(trainer, "slow", "fast", "both")
    assert column(event, "fold_of") == ["slow", "slow", "fast", "fast"]
    assert (event["best"], event["comparable"]) == ("fast", True)
    losses = [run["val_loss"] for run in event["runs"][2:]]
    mean = event["means"][1]
    assert mean["val_loss"] == pytest.approx(np.mean(losses))
    assert mean["spread"]["val_loss"] == pytest.approx(np.std(losses, ddof=1))
    assert compare(trainer, "fast")["best"] is None


def test_what_is_no_run_is_refused(trainer: Trainer, net: str) -> None:
    write_file("odd/config.yaml", "epochz: 3")
    trainer.refuses("compare", "missing", says=["missing", "No such"])
    trainer.refuses("compare", net, says=["is a file"])
    trainer.refuses("compare", ".", says=["holds no run"])
    trainer.refuses("compare", "odd", says=["odd/config.yaml", "epochz"])
    trainer.refuses("compare", "odd", "seed=1", says=["seed=1"])
    assert not Path("runs").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_log_that_a_spreadsheet_saved_compares_as_before(trainer, net, encoding):
    trainer.run(net, "--out", "run")
    before = compare(trainer, "run")["runs"]
    header, *rows = Path("run/metrics.csv").read_text().splitlines()
    lines = [f"{header},durée", *(f"{row},1" for row in rows), ""]
    Path("run/metrics.csv").write_bytes("\r\n".join(lines).encode(encoding))
    assert "best_step" in before[0]
    assert compare(trainer, "run")["runs"] == before
