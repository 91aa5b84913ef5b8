"""Several processes train one model as one process does."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from launching import NOISY, cpus, forked_and_mpi, launch, on_ranks, only_error, scores, start
from support import (
    MLP,
    Result,
    Trainer,
    assert_same_weights,
    clusters,
    files_under,
    npy_data,
    parse_event,
    read_metrics,
    read_weights,
    write_arrays,
    write_config,
)

pytestmark = pytest.mark.many_runs


SGD = {"type": "sgd", "lr": 0.05, "momentum": 0.9}


def assert_equal_to_one_process(trainer: Trainer, config: str, count: int, mpi: bool = False) -> Result:
    alone = trainer.run(config, "--out", "alone")
    together = launch(trainer, on_ranks(count, mpi, "run", config, "--out", "together"))
    assert together.event("start")["ranks"] == count
    assert scores(together) == pytest.approx(scores(alone), rel=1e-4, abs=1e-6)
    assert together.event("done")["reason"] == alone.event("done")["reason"]
    for which in ("last", "best"):
        assert_same_weights(read_weights("together", which), read_weights("alone", which), 2e-5)
    assert {path.name for path in files_under("together") if "tfevents" not in path.name} == {
        path.name for path in files_under("alone") if "tfevents" not in path.name
    }
    assert len(read_metrics("together")) == len(read_metrics("alone"))
    return together


# The result is that of one process


@pytest.mark.parametrize(
    ("count", "settings"),
    [
        (2, {"model": [{"dense": 8}, "tanh", {"dropout": 0.3}, {"dense": "$classes"}]}),
        (3, {"micro_batch": 2, "optimizer": {**SGD, "clip_norm": 0.1}}),
        (3, {"ema": 0.9, "optimizer": {"type": "adamw", "lr": 0.01}, "validate_every": "3 steps"}),
        (3, {"freeze": {"until": "dense2", "epochs": 1}}),
        (5, {"batch_size": 3, "epochs": 1}),
        (3, {"epochs": 50, "early_stop": {"patience": 2, "min_delta": 0.05}}),
        (3, {"loss": "mse"}),
    ],
)
def test_ranks_equal_one_process(trainer: Trainer, count: int, settings: dict[str, Any]) -> None:
    """An epoch's last batch has two samples, which leaves a third rank without any."""
    usual = {"model": MLP, "optimizer": SGD, "batch_size": 16, "epochs": 2}
    config = write_config(data=npy_data(*clusters(100), val=0.18), **usual | settings)
    result = assert_equal_to_one_process(trainer, config, count)
    assert result.event("done")["reason"] == ("early_stop" if "early_stop" in settings else "completed")


@pytest.mark.parametrize("flip", ["flip", {"flip": "alternate"}])
def test_each_sample_is_augmented_as_in_one_process(trainer: Trainer, flip: Any) -> None:
    data = npy_data(*clusters(60, (3, 8, 8)), layout="nchw", augment=[{"shift": 2}, flip, {"cutout": 3}])
    model = [{"conv": 4}, "tanh", "flatten", {"dense": "$classes"}]
    config = write_config(data=data, model=model, optimizer=SGD, batch_size=13, micro_batch=3, epochs=2)
    assert_equal_to_one_process(trainer, config, 3)


@forked_and_mpi
def test_gradients_in_several_buckets(trainer: Trainer, mpi: bool) -> None:
    """With a fixed layer between two buckets, accumulation, and a rank left empty."""
    model = [{"dense": 520}, "tanh", {"dense": 520}, {"dense": {"units": 520, "lr_scale": 0}}, "tanh"]
    model += [{"residual": {"body": [{"dense": 520}, "tanh"]}}, {"dense": "$classes"}]
    data = npy_data(*clusters(20), val=0.3)
    config = write_config(data=data, model=model, optimizer=SGD, batch_size=12, micro_batch=2, epochs=2)
    assert_equal_to_one_process(trainer, config, 3, mpi)


@pytest.mark.parametrize(
    ("count", "width", "shuffle"), [(4000, 700, True), (4000, 700, False), (600, 4200, True)]
)
def test_data_that_is_not_read_whole(trainer: Trainer, count: int, width: int, shuffle: bool) -> None:
    """In windows of blocks, and for wide samples one by one."""
    inputs, labels = clusters(count, (width,))
    data = npy_data(inputs, np.random.default_rng(0).permutation(labels), shuffle=shuffle)
    optimizer = {"type": "sgd", "lr": 1e-3}
    config = write_config(data=data, model=[{"dense": "$classes"}], optimizer=optimizer, batch_size=250)
    assert_equal_to_one_process(trainer, config, 3)


@pytest.mark.parametrize("left_over", [0, 1, 2, 3])
def test_batch_norm_sees_a_share_and_never_one_sample(trainer: Trainer, left_over: int) -> None:
    """So three ranks train like one process that has passes of the same samples."""
    config = write_config(
        data=npy_data(*clusters(24 + left_over), val=0), model=NOISY, optimizer=SGD, batch_size=12, epochs=2
    )
    trainer.run(config, "micro_batch=4", "--out", "alone")
    result = trainer.run(config, cpus(3), "--out", "together")
    assert result.stderr.count("batch norm sees one pass of up to 4 samples") == 1
    found, expected = (
        {
            name: values
            for name, values in read_weights(run).items()
            if "batch_norm1.weight" in name or "dense" in name
        }
        for run in ("together", "alone")
    )
    assert_same_weights(found, expected, 2e-5)


@pytest.mark.parametrize("samples", [1, 2, 41])
def test_validation_counts_each_sample_once(trainer: Trainer, samples: int) -> None:
    data = npy_data(*clusters(), val=write_arrays(*clusters(samples, seed=1), "val_"))
    config = write_config(data=data, model=NOISY, batch_size=12, steps=5, validate_every="2 steps", ema=0.5)
    result = trainer.run(config, cpus(3), "--out", "out")
    assert result.column("validation", "samples") == [samples, samples]
    best = min(result.events("validation", "epoch"), key=lambda event: event["val_loss"])
    alone = trainer.eval("out")
    assert (alone["samples"], alone["accuracy"]) == (samples, pytest.approx(best["val_accuracy"]))
    assert alone["loss"] == pytest.approx(best["val_loss"], rel=1e-5)


@pytest.mark.optimized(reason="the sanitizer keeps freed memory")
def test_no_rank_holds_more_than_another(trainer: Trainer) -> None:
    model = [{"dense": 2000}, {"dense": 2000}, {"dense": "$classes"}]
    config = write_config(data=npy_data(*clusters()), model=model, batch_size=54, steps=10**9)
    with start(trainer, on_ranks(3, False, "run", config)) as job:
        job.reach(4)
        statuses = [Path(f"/proc/{rank}/status").read_text() for rank in job.ranks]
    peaks = [1024 * int(status.split("VmHWM:")[1].split()[0]) for status in statuses]
    planned = parse_event(job.lines.splitlines()[0])["memory_bytes"]
    assert planned == trainer.check(config, cpus(3))["memory_bytes"]
    assert min(peaks) > planned > 64e6
    assert max(peaks) - min(peaks) < 16e6  # one more copy of the weights


# The other things that a run does


def test_divergence_is_said_once(trainer: Trainer, net: str) -> None:
    arguments = ("loss=mse", "optimizer={type: sgd, lr: 1e6}", "epochs=9")
    result = trainer.run(net, cpus(3), *arguments, status=1)
    assert result.event("done")["reason"] == "diverged"
    assert "training diverged" in only_error(result)


@forked_and_mpi
def test_lr_find(trainer: Trainer, net: str, mpi: bool) -> None:
    alone = trainer("lr-find", "--json", net, "optimizer=sgd", "--out", "alone").event("lr_find")
    together = launch(trainer, on_ranks(3, mpi, "lr-find", net, "optimizer=sgd")).event("lr_find")
    assert together["losses"][:90] == pytest.approx(alone["losses"][:90], rel=1e-3)
    assert together["suggested_lr"] == alone["suggested_lr"]
    assert Path(together["page"]).is_file()


def test_background_validation(trainer: Trainer, net: str) -> None:
    result = trainer.run(net, cpus(2), "report={every: 7 steps, validate: cpu}", "--out", "out")
    background, epoch = result.event("validation"), result.event("epoch")
    assert (background["background"], background["step"], background["samples"]) == (True, 7, 12)
    assert background["val_loss"] == pytest.approx(epoch["val_loss"], rel=1e-5)
    assert trainer.run(net, cpus(2), "--out", "out", "--resume").event("done")["step"] == 7
    assert [row["event"] for row in read_metrics("out")].count("validation") == 1


def test_rank_0_keeps_the_time_for_all(trainer: Trainer, net: str) -> None:
    timers = ("report.every=0.001s", "checkpoint.every=0.02s", "--stop-after", "0.2s")
    trainer.run(net, cpus(3), "steps=1", "--out", "timed")  # however slow the machine, there is a step
    done = trainer.run(net, cpus(3), "steps=1000000000", *timers, "--out", "timed", "--resume").event("done")
    assert done["reason"] == "paused"
    trainer.run(net, cpus(3), f"steps={done['step']}", "--out", "counted")
    assert_same_weights(read_weights("timed"), read_weights("counted"))


def test_sweep_over_numbers_of_devices(trainer: Trainer, net: str) -> None:
    result = trainer("sweep", "--json", net, "device=cpu,[cpu,cpu]", "memory_limit=1KB,1GB", "--train")
    trials = result.events("trial")
    assert [trial["status"] for trial in trials] == 2 * ["out_of_memory", "ok"]
    assert trials[3]["val_loss"] == pytest.approx(trials[1]["val_loss"], rel=1e-4)
    assert "error" not in result.stderr
    timed = trainer("sweep", "--json", net, cpus(2), "batch_size=1").event("trial")
    assert timed["status"] == "ok"
    assert timed["samples_per_s"] > 0
