"""A run's reports and folder, and how it fails."""

import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import (
    Trainer,
    assert_same_weights,
    clusters,
    pooled_nan,
    read_metrics,
    read_safetensors,
    read_weights,
    write_arrays,
    write_file,
)

pytestmark = pytest.mark.many_runs


def test_a_small_network_learns(trainer: Trainer, net: str) -> None:
    trainer.run(net, "epochs=10", "optimizer.lr=0.02", "--out", "run")
    write_arrays(*clusters(300, seed=1), "new_")
    assert trainer.eval("run", "new_x.npy", "data.labels=new_y.npy")["accuracy"] > 0.9


def test_an_epoch_cut_short_by_steps_is_reported(trainer: Trainer, net: str) -> None:
    epochs = trainer.run(net, "steps=17").events("epoch")
    assert [(event["epoch"], event["step"]) for event in epochs] == [(1, 7), (2, 14), (3, 17)]
    assert all(event["val_loss"] > 0 for event in epochs)


@pytest.mark.parametrize(
    ("every", "steps"),
    [
        ("6 steps", [6, 12, 18, 24]),
        ("9steps", [9, 18, 27]),
        ("2 epochs", [14, 28]),
        ("25%", [7, 14, 21, 28]),
        ("2h", []),
    ],
)
def test_progress_comes_once_in_each_interval(
    trainer: Trainer, net: str, every: str, steps: list[int]
) -> None:
    assert trainer.run(net, "epochs=4", f"report.every={every}").column("progress", "step") == steps


def test_a_timed_interval_throttles_progress(trainer: Trainer, net: str) -> None:
    result = trainer.run(
        net, "epochs=100000000", "data.val=0", "batch_size=1", "report.every=0.05s", "--stop-after", "0.3s"
    )
    assert 1 <= len(result.events("progress")) <= result.event("done")["seconds"] / 0.05


def test_progress_covers_the_steps_since_the_row_before_it(trainer: Trainer, net: str) -> None:
    """The first epoch ends at step 9."""
    arguments = (net, "epochs=2", "batch_size=12")
    each = trainer.run(*arguments, "report.every=1 step")
    fours = trainer.run(*arguments, "report.every=4 steps")
    for field in ("train_loss", "train_accuracy"):
        values = np.array(each.column("progress", field))
        means = [values[begin:end].mean() for begin, end in [(0, 4), (4, 8), (9, 12), (12, 16)]]
        assert fours.column("progress", field) == pytest.approx(means)
        assert fours.column("epoch", field) == pytest.approx(values.reshape(2, 9).mean(1))


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_metrics_csv_has_a_row_for_each_report(trainer: Trainer, net: str, loss: str) -> None:
    result = trainer.run(net, "epochs=2", "report.every=3 steps", f"loss={loss}", "--out", "run")
    events, rows = result.events("progress", "epoch"), read_metrics("run")
    assert len(rows) == 6
    for event, row in zip(events, rows, strict=True):
        assert next(iter(row.items())) == ("event", event["event"])
        numbers = {key: float(text) for key, text in row.items() if text and key != "event"}
        assert numbers == pytest.approx({key: float(event[key]) for key in event.keys() - {"event"}})


@pytest.mark.parametrize("monitor", ["val_loss", "val_accuracy"])
def test_best_holds_the_weights_of_the_best_validation(trainer: Trainer, net: str, monitor: str) -> None:
    inputs, labels = clusters(60, seed=1)
    labels[:25] = (labels[:25] + 1) % 3  # wrong labels, which a surer model pays more for
    place = write_arrays(inputs, labels, "val_")
    arguments = (net, f"data.val={place}", f"monitor={monitor}", "optimizer.lr=0.01", "epochs=12")
    values = trainer.run(*arguments, "--out", "run").column("epoch", monitor)
    best = values.index(min(values) if monitor == "val_loss" else max(values)) + 1
    assert best < 12
    trainer.run(*arguments, "--stop-after", f"{best} epochs", "--out", "paused")
    assert_same_weights(read_safetensors("run/best.safetensors")[0], read_weights("paused"))
    assert trainer.eval("run")[monitor.removeprefix("val_")] == pytest.approx(values[best - 1])


def test_without_validation_there_is_no_best(trainer: Trainer, net: str) -> None:
    epoch = trainer.run(net, "data.val=0", "--out", "run").event("epoch")
    assert epoch.get("val_loss") is None
    assert not Path("run/best.safetensors").exists()
    assert trainer.eval("run", "--split", "train")["checkpoint"] == "run/last.safetensors"


def test_a_checkpoint_describes_itself(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "run")
    tensors, metadata = read_safetensors("run/last.safetensors")
    assert {"format_version", "config", "preprocessing", "data_fingerprint", "checksum"} <= set(metadata)
    assert Path("run/config.yaml").read_text().endswith(metadata["config"])
    assert tensors["state.step"] == 7
    assert {values.dtype for values in read_weights("run").values()} == {np.dtype(np.float32)}


def test_folders_are_numbered_past_the_highest(trainer: Trainer, net: str) -> None:
    assert [trainer.run(net).event("done")["out"] for _ in range(2)] == ["runs/net-1", "runs/net-2"]
    shutil.rmtree("runs/net-1")
    Path("runs/net-wide-7").mkdir()
    assert trainer.run(net).event("done")["out"] == "runs/net-3"


def test_out_may_be_new_or_hold_other_files_but_no_run(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "deep/er/run/")
    notes = write_file("kept/notes.txt", "mine")
    trainer.run(net, "--out", "kept")
    before = Path("kept/last.safetensors").read_bytes()
    trainer.refuses("run", net, "seed=1", "--out", "kept", says=["kept", "--resume"])
    assert (notes.read_text(), Path("kept/last.safetensors").read_bytes()) == ("mine", before)


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_users_own_config_yaml_is_never_overwritten(trainer: Trainer, net: str, flags: list[str]) -> None:
    shutil.copy(net, "config.yaml")
    trainer.refuses("run", "config.yaml", "--out", ".", *flags, says=["--out"])
    assert Path("config.yaml").read_text() == Path(net).read_text()


def test_a_folder_in_use_is_refused(trainer: Trainer, net: str) -> None:
    with trainer.live_run(net, "epochs=20", "--out", "run") as live:
        live.reach(1)
        trainer.refuses("run", net, "--out", "run", "--resume", says=["run", "in use"])
        assert live.finish().event("done")["reason"] == "completed"


def test_divergence_is_a_failure_that_saves_no_bad_weights(trainer: Trainer, net: str) -> None:
    arguments = ("loss=mse", "optimizer={type: sgd, lr: 3}", "model=[dense: 1]", "data.val=0", "epochs=100")
    result = trainer.run(net, *arguments, "checkpoint.every=2 steps", "--out", "run", status=1)
    assert result.event("done")["reason"] == "diverged"
    assert result.event("done")["step"] < 700
    assert "optimizer.lr" in result.stderr
    assert all(np.isfinite(values).all() for values in read_safetensors("run/last.safetensors")[0].values())


@pytest.mark.parametrize("shape", [(1, 6, 6), (6, 1)])
def test_max_pooling_hides_no_nan(trainer: Trainer, shape: tuple[int, ...]) -> None:
    assert trainer.run(pooled_nan(shape), status=1).event("done")["reason"] == "diverged"


def test_a_failed_save_keeps_the_earlier_checkpoint(trainer: Trainer, net: str) -> None:
    arguments = (net, "model.0.dense=2000", "data.val=0", "epochs=2", "--resume")
    trainer.run(*arguments, "--out", "whole")
    trainer.run(*arguments, "--out", "run", "--stop-after", "3 steps")
    names, saved = sorted(os.listdir("run")), Path("run/last.safetensors").read_bytes()
    failed = trainer.run(
        *arguments, "--out", "run", status=1, limits={resource.RLIMIT_FSIZE: len(saved) // 2}
    )
    assert "last.safetensors" in failed.stderr
    assert (sorted(os.listdir("run")), Path("run/last.safetensors").read_bytes()) == (names, saved)
    trainer.run(*arguments, "--out", "run")
    assert_same_weights(read_weights("run"), read_weights("whole"))


def test_data_cut_during_a_run_is_an_error(trainer: Trainer, net: str) -> None:
    write_arrays(*clusters(160, (16_000,)))
    with trainer.live_run(net, "epochs=100", "--out", "run") as live:
        live.reach(1)
        os.truncate("x.npy", 1000)
        result = live.finish()
    assert result.status in (1, 2)
    assert "x.npy" in result.stderr


@pytest.mark.optimized(reason="ASan reserves terabytes of address space")
def test_a_model_too_large_for_memory_is_refused_with_the_numbers(trainer: Trainer, net: str) -> None:
    arguments = ("run", net, "device=cpu", "model.0.dense={units: 15000, repeat: 2}")
    trainer.refuses(
        *arguments, status=2, limits={resource.RLIMIT_AS: 1 << 30}, says=["out of memory", "3.4 GB", "free"]
    )
    assert not Path("runs").exists()
