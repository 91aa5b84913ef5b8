"""sweep and lr-find."""

import csv
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import (
    BINARY,
    MLP,
    ROOT,
    Trainer,
    assert_same_weights,
    clusters,
    files_under,
    npy_data,
    parse_event,
    read_weights,
    write_config,
)

pytestmark = pytest.mark.many_runs


def table(folder: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(folder, "sweep.csv").read_text().splitlines()))


def test_a_timing_has_rows_that_work_fail_and_do_not_fit(trainer: Trainer, net: str) -> None:
    grid = ("device=cpu,cuda", "batch_size=2,100", "model.0.dense=2000", "memory_limit=1MB")
    result = trainer("sweep", net, *grid, "--out", "out", "--json")
    trials = result.events("trial")
    assert [(*trial["settings"].values(), trial["status"]) for trial in trials] == [
        ("cpu", 2, "ok"),
        ("cpu", 100, "out_of_memory"),
        ("cuda", 2, "failed"),
        ("cuda", 100, "failed"),
    ]
    assert trials[0]["epoch_seconds"] == pytest.approx(108 / trials[0]["samples_per_s"])
    assert trials[0]["memory_bytes"] <= 1 << 20 < trials[1]["memory_bytes"]
    assert trials[1]["samples_per_s"] is None
    assert result.event("sweep")["advice"].startswith("use device=cpu batch_size=2: ")
    rows = table("out")
    assert [row["status"] for row in rows] == [trial["status"] for trial in trials]
    assert float(rows[0]["samples_per_s"]) == pytest.approx(trials[0]["samples_per_s"])
    assert {path.name for path in files_under("out")} == {"sweep.csv", "sweep.html", "sweep.json"}
    assert "use device=cpu batch_size=2: " in Path("out/sweep.html").read_text()
    trainer.refuses("sweep", net, *grid, "--out", "out", says=["already holds a sweep"])


def test_a_batch_is_split_only_when_asked(trainer: Trainer, net: str) -> None:
    grid = ("batch_size=100", "model.0.dense=2000", "memory_limit=1MB", "micro_batch=auto")
    trial = trainer("sweep", net, *grid, "--train", "--json").event("trial")
    assert trial["status"] == "ok"
    assert trial["micro_batch"] < 100


def test_train_makes_whole_runs_and_picks_by_the_monitor(trainer: Trainer, net: str) -> None:
    optimizers = "optimizer={type: sgd, lr: 1e30},{type: adam, lr: 0.05},sgd"
    models = "model=[dense: 4, dense: $classes]"
    result = trainer("sweep", net, optimizers, models, "epochs=2", "--train", "--out", "out", "--json")
    wild, good, slow = result.events("trial")
    assert good["settings"] == {"optimizer": {"type": "adam", "lr": 0.05}}
    assert (wild["status"], wild["reason"]) == ("failed", "diverged")
    assert good["val_loss"] < slow["val_loss"]
    assert result.event("sweep")["best_settings"] == good["settings"]
    score = trainer.eval(good["out"])
    assert (good["val_loss"], good["val_accuracy"]) == pytest.approx((score["loss"], score["accuracy"]))
    assert float(table("out")[1]["val_loss"]) == pytest.approx(good["val_loss"])
    released = (
        "status device samples_per_s epoch_seconds memory_bytes seconds val_loss val_accuracy out message"
    )
    added = "val_balanced_accuracy val_f1 val_auc val_baseline"
    assert " ".join(table("out")[1]) == f"optimizer {released} {added}"

    advised = shlex.split(result.event("sweep")["advice"].removeprefix("use ").partition(": it had")[0])
    trainer.run(net, *advised, models, "epochs=2", "--out", "alone")
    assert_same_weights(read_weights("alone"), read_weights(good["out"]))


def test_lists_are_values_and_the_table_is_aligned(trainer: Trainer, net: str) -> None:
    lines = trainer("sweep", net, "optimizer.betas=[0.5, 0.9],[0.9,0.99]", "--train").stdout.splitlines()
    assert [line.split("  ")[0] for line in lines[:3]] == ["optimizer.betas", "[0.5, 0.9]", "[0.9, 0.99]"]
    assert len({len(line) for line in lines[:3]}) == 1
    assert lines[-1].startswith("use optimizer.betas='[0.")
    assert len(table("runs/net-sweep-1")) == 2


def test_a_mistake_that_all_trials_share_is_an_error(trainer: Trainer, net: str) -> None:
    trainer.refuses("sweep", net, "batchsize=1,2", says=["batch_size"])
    trainer.refuses("sweep", net, "batch_size=1,,2", says=["a value is missing"])
    trainer.refuses("sweep", net, says=["nothing to sweep"])
    assert not Path("runs").exists()
    assert "gone.npy" in trainer("sweep", net, "batch_size=1,2", "data.path=gone.npy", status=2).stderr


def test_an_interrupt_keeps_the_rows_so_far(trainer: Trainer, net: str) -> None:
    arguments = ("sweep", net, "epochs=1,100000000,2", "--train", "--out", "out", "--json")
    with trainer.spawn(*arguments, stdout=subprocess.PIPE) as process:
        assert process.stdout
        assert parse_event(process.stdout.readline().decode())["status"] == "ok"
        process.send_signal(signal.SIGINT)
        assert parse_event(process.stdout.read().decode())["best_settings"] == {"epochs": 1}
        assert process.wait() == 130
    assert [row["epochs"] for row in table("out")] == ["1"]


def test_the_script_passes_on_sizes_and_flags(trainer: Trainer, net: str) -> None:
    command = [str(ROOT / "scripts/sweep_batch_size.sh"), net, "8", "64", "--train", "--out", "a b"]
    subprocess.run(command, env={**trainer.env, "TRAINER": str(BINARY)}, check=True, capture_output=True)
    assert [(row["batch_size"], row["status"]) for row in table("a b")] == [("8", "ok"), ("64", "ok")]


@pytest.mark.parametrize(("optimizer", "least", "most"), [("sgd", 0.01, 0.5), ("adam", 0.001, 0.05)])
def test_lr_find_suggests_a_rate_that_learns(
    trainer: Trainer, net: str, optimizer: str, least: float, most: float
) -> None:
    rate = trainer("lr-find", net, f"optimizer={optimizer}", "--json").event("lr_find")["suggested_lr"]
    assert least <= rate <= most
    result = trainer.run(net, f"optimizer={{type: {optimizer}, lr: {rate}}}", "epochs=15")
    assert result.column("epoch", "val_accuracy")[-1] > 0.9


def test_lr_find_stops_at_divergence_and_disturbs_no_run(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "run")
    before = {path: path.read_bytes() for path in files_under("run")}
    arguments = ("lr-find", net, "loss=mse", "optimizer=sgd", "--out", "run")
    found = trainer(*arguments, "--json").event("lr_find")
    rates = np.array(found["rates"])
    assert found["diverged"]
    assert found["suggested_lr"] < rates[-1] < 10
    assert rates == pytest.approx(np.geomspace(1e-7, 10, 120)[: len(rates)])
    assert f"try optimizer.lr={found['suggested_lr']:.2g}" in trainer(*arguments).stdout
    assert files_under("run") - set(before) == {Path("run/lr-find.html")}
    assert {path: path.read_bytes() for path in before} == before


def test_lr_find_is_not_misled_by_a_short_batch_with_larger_passes(trainer: Trainer) -> None:
    """160 samples are passes of 50, 50 and 60."""
    config = write_config(data=npy_data(*clusters(160, classes=40), val=0), model=MLP, batch_size=100)
    whole, split = (
        trainer("lr-find", config, f"micro_batch={size}", "--json").event("lr_find") for size in (100, 64)
    )
    assert split["losses"][:40] == pytest.approx(whole["losses"][:40], rel=1e-4)


def test_advice_compares_only_what_can_be_compared(trainer: Trainer, net: str) -> None:
    timed = trainer("sweep", net, "optimizer.lr=0.01,0.1", "--json").event("sweep")
    assert timed["best_settings"] is None
    assert "--train" in timed["advice"]
    trained = trainer("sweep", net, "loss=mse,mae", "model.2.dense=1", "--train", "--json")
    best = min(trained.events("trial"), key=lambda trial: trial["val_rmse"])
    assert trained.event("sweep")["best_settings"] == best["settings"]
    assert "val_rmse" in trained.event("sweep")["advice"]
