"""Ranks that each keep a share of the model train it as ranks that keep all of it do."""

import subprocess

import pytest

from large import JOBS, assert_same_state
from launching import MPI_ENV, MPIRUN, cpus, needs_mpi
from support import (
    BINARY,
    HANG_SECONDS,
    assert_same_weights,
    clusters,
    for_release,
    npy_data,
    read_weights,
    write_config,
)

pytestmark = pytest.mark.many_runs

# The others' passes differ from rank to rank in the same ways as these do.
UNEVEN = ("convolutional", "recurrent", "transformer")

modes = pytest.mark.parametrize("mode", ["optimizer", "all"])
mostly_all = pytest.mark.parametrize("mode", [for_release("optimizer"), "all"])


@mostly_all
@pytest.mark.parametrize("job", JOBS)
def test_the_result_is_that_of_whole_copies(trainer, job, mode):
    """Without shards, a CPU projects few words before it looks them up, which rounds differently."""
    config = JOBS[job]()
    whole = trainer.run(config, cpus(3), "--out", "whole")
    parts = trainer.run(config, cpus(3), f"shard={mode}", "--out", "parts")
    assert_same_state("parts", "whole", 2e-4 if job == "recurrent" else 0)
    assert parts.column("epoch", "val_loss") == pytest.approx(whole.column("epoch", "val_loss"), rel=1e-5)
    trainer.run(config, cpus(3), f"shard={mode}", "recompute=all", "--out", "again")
    assert_same_state("again", "parts")


@mostly_all
@pytest.mark.parametrize("job", [job if job in UNEVEN else for_release(job) for job in JOBS])
def test_ranks_may_have_other_numbers_of_passes(trainer, job, mode):
    command = (
        JOBS[job](),
        cpus(3),
        "micro_batch=1",
        "optimizer={type: sgd, lr: 0.1, momentum: 0.5, clip_norm: 0.1}",
    )
    trainer.run(*command, "--out", "whole")
    trainer.run(*command, f"shard={mode}", "recompute=all", "--out", "parts")
    assert_same_state("parts", "whole", 1e-5)


@modes
@pytest.mark.parametrize("job", ["convolutional", "transformer"])
def test_muon_gives_the_result_of_whole_copies(trainer, job, mode):
    """Rescaling needs the length of the whole weight, and the last shares of a small one are padding."""
    command = (JOBS[job](), cpus(3), "optimizer={type: muon, rescale: true, weight_decay: 0.1}")
    trainer.run(*command, "--out", "whole")
    trainer.run(*command, f"shard={mode}", "--out", "parts", "--stop-after", "2 steps")
    trainer.run(*command, f"shard={mode}", "recompute=all", "--out", "parts", "--resume")
    assert_same_state("parts", "whole")


@modes
def test_muon_clips_and_accumulates_under_shards(trainer, mode):
    command = (JOBS["transformer"](), cpus(3), "micro_batch=1", "optimizer={type: muon, clip_norm: 0.1}")
    trainer.run(*command, "steps=3", "--out", "whole")
    trainer.run(*command, "steps=3", f"shard={mode}", "--out", "parts")
    assert_same_state("parts", "whole", 1e-5)


@pytest.fixture
def wide():
    """Some shares are larger than the pieces that they travel in."""
    model = [{"dense": 900}, "tanh", {"dense": 2000}, "tanh", {"dense": 5}, {"dense": "$classes"}]
    return write_config(
        data=npy_data(*clusters(40)),
        model=model,
        optimizer={"type": "sgd", "lr": 0.01, "momentum": 0.9},
        ema=0.5,
        batch_size=12,
        epochs=2,
    )


@mostly_all
def test_a_resume_is_exact_and_may_change_the_shards_and_the_ranks(trainer, wide, mode):
    trainer.run(wide, cpus(2), "--out", "whole")
    trainer.run(wide, cpus(2), f"shard={mode}", "--out", "parts", "--stop-after", "2 steps")
    trainer.run(wide, cpus(2), "--out", "parts", "--resume", "--stop-after", "4 steps")
    trainer.run(wide, cpus(2), f"shard={mode}", "--out", "parts", "--resume")
    assert_same_state("parts", "whole")
    trainer.run(wide, cpus(3), f"shard={mode}", "--out", "other", "--stop-after", "4 steps")
    assert "changes nothing" in trainer.run(wide, f"shard={mode}", "--out", "other", "--resume").stderr
    assert_same_state("other", "whole", 1e-5)


@needs_mpi
@mostly_all
def test_mpi_gives_the_bits_of_a_device_list(trainer, wide, mode):
    trainer.run(wide, cpus(3), "--out", "listed")
    command = [*MPIRUN, "-n", "3", BINARY, "run", wide, f"shard={mode}", "--out", "launched"]
    subprocess.run(command, env=trainer.env | MPI_ENV, check=True, capture_output=True, timeout=HANG_SECONDS)
    assert_same_state("launched", "listed")


def test_each_rank_keeps_only_its_share(trainer, net):
    command = (net, "model=[dense: {units: 512, repeat: 17}, dense: $classes]", "optimizer=adam", cpus(4))
    plans = {mode: trainer.check(*command, f"shard={mode}") for mode in ("off", "optimizer", "all")}
    array = 4 * plans["off"]["parameters"]
    saved = {
        mode: (plans["off"]["memory_bytes"] - plan["memory_bytes"]) / array for mode, plan in plans.items()
    }
    assert saved["optimizer"] == pytest.approx(2 * 3 / 4, abs=0.02)
    assert 4 * 3 / 4 - 5 / 16 < saved["all"] < 4 * 3 / 4  # a few of the 16 layers are whole at a time


def test_saved_weights_and_whitening_reach_their_shares(trainer):
    model = [{"conv": {"filters": 8, "kernel": 2, "init": "whiten"}}, "flatten", {"dense": "$classes"}]
    config = write_config(data=npy_data(*clusters(40, (3, 6, 6))), model=model, steps=0)
    trainer.run(config, "--out", "whole")
    trainer.run(config, cpus(3), "shard=all", "--out", "parts")
    trainer.run(config, cpus(2), "shard=all", "weights=parts", "seed=5", "--out", "loaded")
    assert_same_weights(read_weights("loaded"), read_weights("whole"))


def test_what_goes_wrong_ends_all_ranks(trainer, net):
    command = ("run", net, cpus(2), "shard=all")
    trainer.refuses(*command, "report.validate=cpu", says=["all the weights on one device"])
    trainer.run(net, "model=[dense: 3]", "--out", "other")
    trainer.refuses(*command, "weights=other", says=["dense1.weight"])
    assert "diverged" in trainer(*command, "optimizer.lr=1e30", "epochs=3", status=1).stderr
