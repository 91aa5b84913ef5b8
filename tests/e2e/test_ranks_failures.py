"""A rank that is lost or mistaken ends the whole job, with one error."""

import fcntl
import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from launching import (
    ENDLESS,
    copy_to_far,
    cpus,
    forked_and_mpi,
    in_folders,
    launch,
    needs_mpi,
    on_ranks,
    only_error,
    saved_step,
    start,
    wait_for,
)
from support import MLP, Trainer, clusters, files_under, npy_data, write_arrays, write_config, write_file

pytestmark = pytest.mark.many_runs


# Ranks that are lost


@pytest.mark.parametrize(
    ("mpi", "rank", "number", "status", "says"),
    [
        (False, 2, signal.SIGKILL, 1, "was killed"),
        (False, 0, signal.SIGKILL, -signal.SIGKILL, None),
        (False, 1, signal.SIGSTOP, 1, "rank_timeout"),
        (False, 0, signal.SIGSTOP, 1, "rank_timeout"),
        pytest.param(True, 1, signal.SIGKILL, 137, None, marks=needs_mpi),
        pytest.param(True, 2, signal.SIGSTOP, 1, "rank_timeout", marks=needs_mpi),
    ],
)
def test_a_lost_rank_ends_the_job(
    trainer: Trainer, net: str, mpi: bool, rank: int, number: int, status: int, says: str | None
) -> None:
    timeout = "rank_timeout=1s" if number == signal.SIGSTOP else "rank_timeout=1h"
    with start(trainer, on_ranks(3, mpi, "run", net, *ENDLESS, timeout, "--out", "out")) as job:
        job.reach(60)
        os.kill(job.ranks[rank], number)
        result = job.finish()
    assert result.status == status
    if says:
        assert only_error(result).startswith(f"error: rank {rank} on ")
        assert says in only_error(result)
    step = saved_step()
    resumed = trainer.run(net, f"steps={step + 1}", "--out", "out", "--resume")
    assert resumed.event("start")["step"] == step >= 50


def test_a_rank_that_lives_but_is_stuck_is_named(trainer: Trainer, net: str) -> None:
    """Nobody reads rank 0's results."""
    with start(trainer, on_ranks(2, False, "run", net, *ENDLESS, "rank_timeout=1s")) as job:
        fcntl.fcntl(job.stdout, fcntl.F_SETPIPE_SZ, 4096)
        job.process.wait()
        result = job.finish()
    assert result.status == 1
    assert only_error(result).startswith("error: rank 0 on ")
    assert "has kept the others waiting" in only_error(result)


@forked_and_mpi
def test_data_that_fails_during_the_run_gives_one_error(trainer: Trainer, mpi: bool) -> None:
    config = write_config(data=npy_data(*clusters(600, (4200,)), val=0), model=MLP)
    with start(trainer, on_ranks(3, mpi, "run", config, *ENDLESS)) as job:
        job.reach(1)
        os.truncate("x.npy", 128)
        result = job.finish()
    assert result.status == 2
    assert "x.npy" in only_error(result)


def test_a_lone_failure_leaves_background_validation_its_memory(trainer: Trainer) -> None:
    """Only ASan is sure to notice a thread that reads the frame of a function which has returned."""
    val = write_arrays(*clusters(1_000_000), prefix="val-")
    config = write_config(data=npy_data(*clusters(), val=val), model=MLP, batch_size=4)
    busy = ["report.validate=cpu", "report.samples=1000000", "validate_every=1000000 steps"]
    # With that option, GCC does not align frames for wide vectors.
    env = {"ASAN_OPTIONS": "detect_stack_use_after_return=1", "TRAINER_ISA": "portable"}
    with start(trainer, on_ranks(2, False, "run", config, *ENDLESS, *busy, "--out", "out"), **env) as job:
        job.reach(1)
        wait_for(lambda: block_saves("out"))
        result = job.finish()
    assert result.status == 1
    assert "out/" in only_error(result)


def block_saves(run: str) -> bool:
    """Only rank 0 finds that it cannot save. False while a save has the name."""
    try:
        os.mkdir(f"{run}/last.safetensors.partial")
    except FileExistsError:
        return False
    return True


def test_a_slow_preparation_is_no_hang_and_is_made_once(trainer: Trainer, data_home: Path) -> None:
    write_file("table.csv", "a,b,kind\n" + "".join(f"{i % 7},{i % 5},k{i % 2}\n" for i in range(60)))
    config = write_config(data={"type": "csv", "path": "table.csv", "target": "kind"}, model=MLP)
    trainer.run(config)
    prepared = files_under(data_home)
    (lock,) = data_home.rglob(".lock")
    for path in prepared:
        path.unlink()
    with lock.open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        with start(trainer, on_ranks(3, False, "run", config, "rank_timeout=1s")) as job:
            wait_for(lambda: "waiting for another trainer" in Path("stderr").read_text())
            time.sleep(2)
            # A lock is listed again, under another number, if the list changes while it is read.
            numbers = re.findall(rf"^(\d+):.*:{lock.stat().st_ino} ", Path("/proc/locks").read_text(), re.M)
            assert numbers.count(numbers[0]) == 2  # ours and rank 0's
            held.close()
            result = job.finish()
    assert (result.status, result.event("done")["reason"]) == (0, "completed")
    assert files_under(data_home) == prepared


# Mistakes


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["batch_size=0"], "batch_size"),
        (["model=[dense: 7]"], "$classes"),
        (["data.path=gone.npy"], "gone.npy"),
        (["weights=gone.safetensors"], "gone.safetensors"),
        (["memory_limit=1KB"], "out of memory"),
        (["data.val=0", "report.validate=cpu"], "needs validation data"),
        (["--out", "x.npy"], "is a file"),
    ],
)
def test_a_mistake_is_said_once(trainer: Trainer, net: str, arguments: list[str], says: str) -> None:
    result = trainer.refuses("run", net, cpus(3), *arguments, says=[says])
    assert not only_error(result).startswith("error: rank")
    assert not Path("runs").exists()


@needs_mpi
@pytest.mark.parametrize(
    ("first", "second", "says"),
    [
        (["--fast"], ["--fast"], "has no flag --fast"),
        ([], ["--fast"], "--fast"),
        ([], ["batch_size=0"], "batch_size"),
        ([], ["optimizer.lr=0.5"], "optimizer.lr is"),
        ([], ["--stop-after", "2 steps"], "--stop-after"),
        ([], ["data.path=gone.npy"], "gone.npy"),
        ([], ["data.path=other.npy"], "is not the data that rank 0 has"),
        ([], ["memory_limit=1KB"], "out of memory"),
    ],
)
def test_a_mistake_on_one_rank(
    trainer: Trainer, net: str, first: list[str], second: list[str], says: str
) -> None:
    copy_to_far(net, "x.npy", "y.npy")
    other = np.load("x.npy")
    other[-1, -1] += 1
    np.save("far/other.npy", other)
    result = launch(trainer, in_folders([net, *first], [net, *second]), status=2)
    assert result.stdout == ""
    assert says in only_error(result)
    assert only_error(result).startswith("error: rank 1 on ") == (first != second)
