"""Pauses, signals and kills, after which a run must end with the same bits."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from support import (
    MLP,
    Trainer,
    assert_same_weights,
    clusters,
    npy_data,
    read_metrics,
    read_safetensors,
    read_weights,
    write_arrays,
    write_config,
    write_file,
)

pytestmark = pytest.mark.many_runs


@pytest.fixture
def busy_net() -> str:
    """Uses every kind of state and randomness, for 70 steps with 7 to an epoch."""
    return write_config(
        data=npy_data(*clusters(60, (3, 8, 8)), augment=[{"shift": 2}, "flip", {"cutout": 2}]),
        model=[{"conv": 4}, "batch_norm", "relu", {"dropout": 0.2}, "flatten", {"dense": "$classes"}],
        optimizer={"type": "adamw", "lr": 0.01},
        schedule="one_cycle",
        batch_size=8,
        epochs=10,
    )


def assert_same_run(found: str, expected: str) -> None:
    for which in ("last", "best"):
        assert_same_weights(read_weights(found, which), read_weights(expected, which))
    rows, expected_rows = read_metrics(found), read_metrics(expected)
    assert [(row["event"], row["step"]) for row in rows] == [
        (row["event"], row["step"]) for row in expected_rows
    ]
    for key in ("lr", "train_loss", "train_accuracy", "val_loss", "val_accuracy"):
        values = [float(row[key] or 0) for row in rows]
        assert values == pytest.approx([float(row[key] or 0) for row in expected_rows], rel=1e-8), key


@pytest.mark.parametrize(
    "overrides",
    [[], ["threads=2"], ["micro_batch=3"], ["optimizer=sgd"], ["optimizer=rmsprop", "schedule=cosine"]],
    ids=lambda overrides: "-".join(overrides) or "plain",
)
def test_pauses_change_nothing(trainer: Trainer, busy_net: str, overrides: list[str]) -> None:
    arguments = (busy_net, "report.every=4 steps", *overrides)
    trainer.run(*arguments, "--out", "whole")
    for span, step in [("1 step", 1), ("10steps", 10), ("2 epochs", 14), ("50%", 35), ("3 steps", 35)]:
        done = trainer.run(*arguments, "--out", "parts", "--resume", "--stop-after", span).event("done")
        assert (done["reason"], done["step"]) == ("paused", step)
    assert trainer.run(*arguments, "--out", "parts", "--resume").event("done")["reason"] == "completed"
    assert_same_run("parts", "whole")
    seconds = [float(row["seconds"]) for row in read_metrics("parts")]
    assert seconds == sorted(seconds)


@pytest.mark.parametrize(
    ("sent", "status", "reason"),
    [
        (signal.SIGINT, 130, "interrupted"),
        (signal.SIGTERM, 143, "interrupted"),
        (signal.SIGUSR1, 0, "paused"),
    ],
)
def test_a_signal_saves_and_stops(
    trainer: Trainer, busy_net: str, sent: int, status: int, reason: str
) -> None:
    trainer.run(busy_net, "report.every=1 step", "--out", "whole")
    with trainer.live_run(busy_net, "--out", "parts") as live:
        live.reach(10)
        result = live.finish(sent)
    assert (result.status, result.event("done")["reason"]) == (status, reason)
    assert read_safetensors("parts/last.safetensors")[0]["state.step"] == result.event("done")["step"]
    trainer.run(busy_net, "report.every=1 step", "--out", "parts", "--resume")
    assert_same_run("parts", "whole")


def test_a_closed_pipe_saves_and_stops(trainer: Trainer, busy_net: str) -> None:
    with trainer.live_run(busy_net, "--out", "run") as live:
        live.reach(10)
        live.close_pipe()
        assert live.finish().status == 128 + signal.SIGPIPE
    assert 10 <= read_safetensors("run/last.safetensors")[0]["state.step"] < 70


@pytest.mark.parametrize("every", ["1 step", "5 steps", "1h"])
def test_kills_change_nothing(trainer: Trainer, busy_net: str, every: str) -> None:
    trainer.run(busy_net, "report.every=1 step", "--out", "whole")
    arguments = (busy_net, f"checkpoint.every={every}", "--out", "parts", "--resume")
    for step in (2, 12, 26):
        with trainer.live_run(*arguments) as live:
            live.reach(step)
            assert live.finish(signal.SIGKILL).status == -signal.SIGKILL
    resumed_at = trainer.run(*arguments, "report.every=1 step").event("start")["step"]
    assert every == "1h" or resumed_at >= 25
    assert_same_run("parts", "whole")
    assert {path.name for path in Path("parts").iterdir()} == {path.name for path in Path("whole").iterdir()}


@pytest.mark.parametrize("shape", [(150_001, 16), (301, 8000)], ids=["small-records", "large-records"])
def test_a_large_shuffled_file_resumes_exactly(trainer: Trainer, shape: tuple[int, int]) -> None:
    random = np.random.default_rng(0)
    data = npy_data(random.random(shape, np.float32), random.integers(0, 3, shape[0]))
    config = write_config(
        data=data, model=MLP, batch_size=shape[0] // 43, epochs=2, report={"every": "1 step"}
    )
    trainer.run(config, "--out", "whole")
    arguments = (config, "--out", "parts", "--resume")
    for span in ("3 steps", "1 epoch"):
        trainer.run(*arguments, "--stop-after", span)
    with trainer.live_run(*arguments, "checkpoint.every=4 steps") as live:
        live.reach(50)
        live.finish(signal.SIGKILL)
    trainer.run(*arguments, "--stop-after", "95%")
    trainer.run(*arguments)
    assert_same_run("parts", "whole")


def test_log_rows_past_the_checkpoint_are_dropped(trainer: Trainer, busy_net: str) -> None:
    arguments = (busy_net, "report.every=3 steps", "--resume")
    trainer.run(*arguments, "--out", "parts", "--stop-after", "10 steps")
    earlier = Path("parts/last.safetensors").read_bytes()
    trainer.run(*arguments, "--out", "parts", "--stop-after", "30 steps")
    write_file("parts/last.safetensors", earlier)
    trainer.run(*arguments, "--out", "parts")
    trainer.run(*arguments, "--out", "whole")
    assert_same_run("parts", "whole")


def test_a_finished_run_only_reports_done(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--resume")
    before = {path: path.read_bytes() for path in Path("runs/net-1").iterdir()}
    again = trainer.run(net, "--resume")
    assert [event["event"] for event in again.events()] == ["start", "done"]
    assert (again.event("done")["reason"], again.event("done")["step"]) == ("completed", 7)
    assert {path: path.read_bytes() for path in Path("runs").glob("*/*")} == before


def test_without_out_the_newest_run_of_the_same_config_goes_on(trainer: Trainer, net: str) -> None:
    for seed in (1, 1, 2):
        trainer.run(net, f"seed={seed}", "--stop-after", "2 steps")
    starts = [trainer.run(net, f"seed={seed}", "--resume").event("start") for seed in (1, 3)]
    assert [(start["out"], start["step"]) for start in starts] == [("runs/net-2", 2), ("runs/net-4", 0)]


def test_a_run_can_be_lengthened(trainer: Trainer, net: str) -> None:
    trainer.run(net, "epochs=3", "--out", "whole")
    trainer.run(net, "--out", "parts")
    assert trainer.run(net, "steps=21", "--out", "parts", "--resume").column("epoch", "epoch") == [2, 3]
    assert_same_run("parts", "whole")


def test_an_epoch_cut_by_steps_is_whole_once_the_run_is_lengthened(trainer: Trainer, net: str) -> None:
    trainer.run(net, "epochs=2", "--out", "whole")
    trainer.run(net, "steps=10", "--out", "parts")
    assert trainer.run(net, "epochs=2", "--out", "parts", "--resume").column("epoch", "step") == [14]
    assert_same_weights(read_weights("parts"), read_weights("whole"))


def test_machine_and_report_settings_may_change(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "whole")
    trainer.run(net, "--out", "parts", "--stop-after", "3 steps")
    changes = ("device=cpu", "threads=2", "micro_batch=4", "report.every=1 step", "checkpoint.every=1h")
    result = trainer.run(net, *changes, "--out", "parts", "--resume")
    assert result.column("progress", "step") == [4, 5, 6, 7]
    assert_same_weights(read_weights("parts"), read_weights("whole"), 1e-5)


def test_the_same_settings_in_other_words_are_no_change(trainer: Trainer, net: str) -> None:
    trainer.run(net, "schedule={type: cosine, warmup: 2 steps}", "--out", "run", "--stop-after", "3 steps")
    same = ("optimizer={type: Adam, lr: 1e-3}", "data.val=0.10", "data.path=./x.npy", "data.shuffle=True")
    result = trainer.run(net, *same, "schedule={warmup: 2steps, type: cosine}", "--out", "run", "--resume")
    assert result.event("start")["step"] == 3


def test_a_stored_config_resumes_its_own_run(trainer: Trainer, busy_net: str) -> None:
    trainer.run(busy_net, "--out", "run", "--stop-after", "3 steps")
    assert trainer.run("run/config.yaml", "--out", "run", "--resume").event("start")["step"] == 3


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("seed=1", "seed"),
        ("batch_size=8", "batch_size"),
        ("optimizer.lr=0.1", "optimizer.lr"),
        ("schedule=cosine", "schedule"),
        ("model.1=tanh", "model"),
        ("data.val=0.5", "data.val"),
        ("data.shuffle=false", "data.shuffle"),
        ("loss.label_smoothing=0.1", "loss.label_smoothing"),
        ("monitor=val_accuracy", "monitor"),
    ],
)
def test_any_other_change_is_refused_by_name(trainer: Trainer, net: str, override: str, named: str) -> None:
    trainer.run(net, "--out", "run", "--stop-after", "3 steps")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    trainer.refuses("run", net, override, "--out", "run", "--resume", says=[named])
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


@pytest.mark.parametrize("edited", ["x.npy", "y.npy", "val_x.npy"])
def test_other_data_is_refused_by_name(trainer: Trainer, net: str, edited: str) -> None:
    arguments = (net, f"data.val={write_arrays(*clusters(9), 'val_')}", "--out", "run", "--resume")
    trainer.run(*arguments, "--stop-after", "3 steps")
    values = np.load(edited)
    values.flat[-1] = 0
    np.save(edited, values)
    trainer.refuses("run", *arguments, says=["data", edited if "val" in edited else ".npy"])


@pytest.mark.parametrize("val", [0.1, {"path": "x.npy", "labels": "y.npy"}], ids=["fraction", "files"])
def test_a_project_that_has_moved_resumes(trainer: Trainer, val: object) -> None:
    Path("old").mkdir()
    write_arrays(*clusters(), "old/")
    write_config(
        "old/net.yaml", data={"type": "npy", "path": "x.npy", "labels": "y.npy", "val": val}, model=MLP
    )
    trainer.run("old/net.yaml", "--out", "old/run", "--stop-after", "2 steps")
    Path("old").rename("new")
    assert trainer.run("new/net.yaml", "--out", "new/run", "--resume").event("start")["step"] == 2


def test_a_resume_does_not_need_the_weights_that_the_run_began_with(trainer: Trainer, net: str) -> None:
    trainer.run(net, "data.val=0.5", "--out", "base")
    trainer.run(net, "weights=base", "--out", "whole")
    trainer.run(net, "weights=base", "--out", "parts", "--stop-after", "3 steps")
    shutil.rmtree("base")
    trainer.run(net, "weights=base", "--out", "parts", "--resume")
    assert_same_run("parts", "whole")


def test_a_key_that_an_older_release_lacked_takes_its_default(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--stop-after", "2 steps")
    stored = Path("runs/net-1/config.yaml")
    lines = stored.read_text().splitlines(keepends=True)
    older = [line for line in lines if not line.strip().startswith(("ema:", "drop_last:"))]
    assert len(older) == len(lines) - 2
    stored.write_text("".join(older))
    assert trainer.run(net, "--resume", "--stop-after", "3 steps").event("start")["step"] == 2
