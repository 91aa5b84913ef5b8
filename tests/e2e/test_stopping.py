"""When a run validates, what it keeps, and when it stops."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest

from support import (
    Result,
    Trainer,
    assert_same_weights,
    files_under,
    read_metrics,
    read_safetensors,
    read_weights,
    write_config,
    write_file,
    write_safetensors,
)

pytestmark = pytest.mark.many_runs


def validations(result: Result) -> list[dict[str, float]]:
    return [event for event in result.events("validation", "epoch") if "val_loss" in event]


@pytest.fixture
def scripted() -> str:
    """One bias, which falls 0.2 an epoch: the validation losses are 0.47, 0.27, 0.07, 0.13 and 0.33."""
    write_file("train.csv", "x,y\n0,-1\n0,-1\n0,-1\n0,-1\n0,1\n0,3\n")
    write_file("val.csv", "x,y\n0,-0.67\n")
    data = {"type": "csv", "path": "train.csv", "val": "val.csv", "target": "y"}
    rate = 0.2 * 3 / np.std([-1, -1, -1, -1, 1, 3])  # the gradient is 1/3, in standardised units
    zeros = {"dense1.weight": np.zeros((1, 1), np.float32), "dense1.bias": np.zeros(1, np.float32)}
    return write_config(
        data=data,
        model=[{"dense": 1}],
        weights=write_safetensors("zeros.safetensors", zeros),
        loss="mae",
        optimizer={"type": "sgd", "lr": float(rate)},
        epochs=20,
    )


@pytest.mark.parametrize(
    ("span", "steps"),
    [("5 steps", [5, 10, 15, 20, 21]), ("2 epochs", [14, 21]), ("33%", [7, 14, 21]), ("9 epochs", [21])],
)
def test_validate_every_and_the_end(trainer: Trainer, net: str, span: str, steps: list[int]) -> None:
    result = trainer.run(net, "epochs=3", f"validate_every={span}")
    assert [event["step"] for event in validations(result)] == steps
    assert result.column("epoch", "step") == [7, 14, 21]
    assert result.column("validation", "step") == [step for step in steps if step % 7]


def test_best_and_patience_survive_resumes(trainer: Trainer, scripted: str) -> None:
    arguments = (scripted, "early_stop.patience=2", "--out", "run", "--resume")
    first = trainer.run(*arguments, "--stop-after", "3 epochs")
    assert first.column("epoch", "val_loss") == pytest.approx([0.47, 0.27, 0.07], abs=1e-5)
    best = Path("run/best.safetensors").read_bytes()
    worse = trainer.run(*arguments, "--stop-after", "4 epochs")
    assert (worse.event("epoch")["val_loss"], worse.event("epoch")["best"]) == (
        pytest.approx(0.13, abs=1e-5),
        False,
    )
    done = trainer.run(*arguments).event("done")
    assert (done["reason"], done["step"], done["best_step"]) == ("early_stop", 5, 3)
    assert Path("run/best.safetensors").read_bytes() == best

    last = Path("run/last.safetensors").read_bytes()
    again = trainer.run(*arguments, "epochs=50")
    assert [event["event"] for event in again.events()] == ["start", "done"]
    assert again.event("done")["reason"] == "early_stop"
    assert Path("run/last.safetensors").read_bytes() == last
    assert [row["step"] for row in read_metrics("run")] == ["1", "2", "3", "4", "5"]


@pytest.mark.parametrize(("min_delta", "patience", "step"), [(0.1, 1, 4), (0.3, 1, 2), (0.3, 2, 5)])
def test_small_gains_count_only_together_but_still_pick_best(
    trainer: Trainer, scripted: str, min_delta: float, patience: int, step: int
) -> None:
    done = trainer.run(scripted, f"early_stop={{patience: {patience}, min_delta: {min_delta}}}").event("done")
    assert (done["reason"], done["step"], done["best_step"]) == ("early_stop", step, min(step, 3))


def test_early_stop_may_watch_another_metric(trainer: Trainer, net: str) -> None:
    result = trainer.run(net, "epochs=200", "early_stop={patience: 4, monitor: val_accuracy}")
    accuracies, losses = result.column("epoch", "val_accuracy"), result.column("epoch", "val_loss")
    assert result.event("done")["reason"] == "early_stop"
    assert accuracies.index(max(accuracies)) == len(accuracies) - 5
    assert losses.index(min(losses)) == len(losses) - 1
    assert result.event("done")["best_step"] == result.event("done")["step"]


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        (["monitor=val_acc"], ["monitor", "val_accuracy"]),
        (["monitor=val_rmse"], ["monitor", "only val_loss, val_accuracy"]),
        (["loss=mse", "early_stop={patience: 1, monitor: val_accuracy}"], ["early_stop.monitor", "val_rmse"]),
        (["early_stop.min_delta=0.1"], ["patience"]),
        (["early_stop=2", "data.val=0"], ["early_stop", "validation data"]),
        (["validate_every=10s"], ["validate_every", "steps"]),
    ],
)
def test_mistakes_are_refused(trainer: Trainer, net: str, overrides: list[str], says: list[str]) -> None:
    trainer.refuses("run", net, *overrides, says=says)


def test_divergence_names_the_checkpoint_that_it_leaves(trainer: Trainer, net: str) -> None:
    wild = (net, "loss=mse", "model=[dense: 1]", "optimizer={type: sgd, lr: 3}", "checkpoint.every=2 steps")
    result = trainer.run(*wild, "epochs=99", "--out", "run", status=1)
    saved = read_safetensors("run/last.safetensors")[0]
    assert result.event("done")["reason"] == "diverged"
    assert 0 < saved["state.step"] <= result.event("done")["step"]
    assert f"last.safetensors is from step {saved['state.step']:.0f}" in result.stderr
    assert "optimizer.lr" in result.stderr
    assert all(np.isfinite(values).all() for values in read_weights("run").values())


def test_a_shorter_length_leaves_a_paused_run_alone(trainer: Trainer, net: str) -> None:
    trainer.run(net, "epochs=5", "--out", "run", "--stop-after", "10 steps")
    before = {path: path.read_bytes() for path in files_under("run") if path.suffix != ".html"}
    result = trainer.run(net, "steps=5", "--out", "run", "--resume")
    assert [event["event"] for event in result.events()] == ["start", "done"]
    assert {path: path.read_bytes() for path in before} == before


def test_pauses_between_validations_repeat_no_row(trainer: Trainer, net: str) -> None:
    arguments = (net, "epochs=2", "validate_every=3 steps", "report.every=2 steps", "--resume", "--out")
    trainer.run(*arguments, "whole")
    for steps in (3, 4, 7, 14):
        trainer.run(*arguments, "paused", "--stop-after", f"{steps} steps")
    whole, paused = (
        [(row["event"], row["step"], row["val_loss"], row["best"]) for row in read_metrics(run)]
        for run in ("whole", "paused")
    )
    assert paused == whole
    assert_same_weights(read_weights("paused", "best"), read_weights("whole", "best"))


@pytest.mark.parametrize("name", ["config.yaml", "best.safetensors", "last.safetensors"])
def test_a_full_disk_keeps_the_old_file(trainer: Trainer, net: str, name: str) -> None:
    arguments = (net, "epochs=3", "--resume", "--out")
    trainer.run(*arguments, "whole")
    trainer.run(*arguments, "run", "--stop-after", "1 epoch")
    before = Path("run", name).read_bytes()
    Path("run", f"{name}.partial").symlink_to("/dev/full")
    result = trainer.run(*arguments, "run", status=1)
    assert f"{name}: No space left" in result.stderr
    assert Path("run", name).read_bytes() == before
    trainer.run(*arguments, "run")
    assert [row["step"] for row in read_metrics("run")] == ["7", "14", "21"]
    for which in ("last", "best"):
        assert_same_weights(read_weights("run", which), read_weights("whole", which))


def test_a_log_that_reaches_the_size_limit_is_mended_by_a_resume(trainer: Trainer, net: str) -> None:
    arguments = (net, "steps=200", "report.every=1 step", "--out", "run", "--resume")
    result = trainer.run(*arguments, status=1, limits={resource.RLIMIT_FSIZE: 20_000})
    assert re.search(r"error: cannot write run/(events|metrics).*File too large", result.stderr)
    trainer.run(*arguments)
    steps = [int(row["step"]) for row in read_metrics("run") if row["event"] == "progress"]
    assert steps == list(range(1, 201))


def test_the_end_says_where_the_time_went(trainer: Trainer, net: str) -> None:
    done = trainer.run(net, "epochs=3").event("done")
    assert sum(done["time"].values()) == pytest.approx(done["seconds"])
    assert min(done["time"][part] for part in ("validation", "saving")) > 0
    assert re.search(
        r"time: compute \d+%, waiting for data \d+%, validation \d+%, saving", trainer("run", net).stdout
    )


def test_the_page_has_the_last_confusion_matrix_and_the_time(trainer: Trainer, net: str) -> None:
    arguments = (net, "epochs=2", "data.val=0.5", "--out", "run", "--resume")
    trainer.run(*arguments)
    trainer.run(*arguments)
    page = Path("run/report.html").read_text()
    cells = re.findall(r'<td class="(?:hit|miss)"[^>]*>([^<]+)', page)
    expected = np.ravel(trainer.eval("run/last.safetensors")["confusion"])
    assert [0 if cell == "&middot;" else int(cell) for cell in cells] == list(expected)
    assert "Where the time went" in page
