"""Validation on another thread. `make test-races` runs this file under ThreadSanitizer too."""

import math
import signal
from pathlib import Path

import pytest

from support import (
    Event,
    Result,
    Trainer,
    assert_same_weights,
    clusters,
    npy_data,
    read_metrics,
    read_safetensors,
    read_weights,
    write_config,
)

WATCHED = ("report.validate=cpu", "report.every=5 steps")


@pytest.fixture
def net() -> str:
    """84 training samples in 6 steps an epoch, and 36 for validation."""
    model = [{"dense": 8}, "batch_norm", "relu", {"dropout": 0.2}, {"dense": "$classes"}]
    return write_config(data=npy_data(*clusters(), val=0.3), model=model, batch_size=16, epochs=5, threads=1)


def snapshots(result: Result) -> list[Event]:
    return [event for event in result.events("validation") if event["background"]]


@pytest.mark.parametrize("extra", ["ema=off", "ema=0.9", "loss=mse"])
def test_it_scores_its_snapshot_and_changes_nothing(trainer: Trainer, net: str, extra: str) -> None:
    watched = trainer.run(net, extra, *WATCHED, "--out", "watched")
    full = {event["step"]: event for event in trainer.run(net, extra, "validate_every=1 step").events()[1:-1]}
    scores = ("val_loss", "val_rmse", "val_mae") if extra == "loss=mse" else ("val_loss", "val_accuracy")
    assert snapshots(watched)[0]["step"] == 5
    for seen in snapshots(watched):
        assert (seen["device"], seen["samples"], seen["step"] % 5) == ("cpu", 36, 0)
        for score in scores:
            assert seen[score] == pytest.approx(full[seen["step"]][score], rel=1e-5)
    trainer.run(net, extra, "--out", "plain")
    for which in ("last", "best"):
        assert_same_weights(read_weights("watched", which), read_weights("plain", which))


def test_the_last_snapshot_is_reported_before_done_and_never_picks_best(trainer: Trainer, net: str) -> None:
    arguments = (net, *WATCHED, "report.samples=9", "--out", "run", "--resume", "--stop-after", "5 steps")
    result = trainer.run(*arguments)
    assert [event["event"] for event in result.events()] == ["start", "progress", "validation", "done"]
    assert result.event("validation")["samples"] == 9
    assert not Path("run/best.safetensors").exists()
    assert read_safetensors("run/last.safetensors")[0]["state.best_step"] == 0
    trainer.run(*arguments)
    assert [row["event"] for row in read_metrics("run")] == ["progress", "validation"]


def test_an_interval_is_skipped_while_it_is_busy(trainer: Trainer, net: str) -> None:
    """A snapshot is thousands of times the work of a step."""
    write_config(data=npy_data(*clusters(20000), val=0.99), model=[{"dense": "$classes"}], batch_size=1)
    slow = ("report={every: 1 step, validate: cpu, samples: 20000}", "threads=1")
    steps = [seen["step"] for seen in snapshots(trainer.run(net, *slow, "--stop-after", "150 steps"))]
    assert steps[0] == 1
    assert steps == sorted(set(steps))
    assert len(steps) < 150


def test_a_signal_stops_it_too(trainer: Trainer, net: str) -> None:
    with trainer.live_run(net, "report.validate=cpu", "epochs=1000") as run:
        run.reach(20)
        result = run.finish(signal.SIGTERM)
    assert (result.status, result.events()[-1]["reason"]) == (143, "interrupted")


def test_auto_is_off_on_the_cpu(trainer: Trainer, net: str) -> None:
    assert not trainer.run(net, "report.every=1 step", "epochs=1").events("validation")


def test_a_full_memory_limit_neither_refuses_it_nor_changes_the_passes(trainer: Trainer, net: str) -> None:
    limit = 1024
    for _ in range(4):  # the loaders' buffers shrink with the limit
        limit = math.ceil(trainer.check(net, f"memory_limit={limit}KB")["memory_bytes"] / 1024)
    result = trainer.run(net, f"memory_limit={limit}KB", *WATCHED)
    assert result.event("start")["micro_batch"] == 16
    assert snapshots(result)
    assert "more than memory_limit leaves" in result.stderr


def test_what_it_cannot_do_is_refused(trainer: Trainer, net: str) -> None:
    trainer.refuses("run", net, *WATCHED, "data.val=0", says=["report.validate", "data.val is 0"])
    trainer.refuses("run", net, "report.validate=tpu", says=["report.validate", "cpu", "off"])
    assert not Path("runs").exists()
