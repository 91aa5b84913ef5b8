"""A job of several ranks pauses, saves and resumes as one."""

import os
import signal

import pytest

from launching import (
    ENDLESS,
    NOISY,
    cpus,
    forked_and_mpi,
    launch,
    needs_mpi,
    on_ranks,
    saved_step,
    scores,
    start,
)
from support import MLP, Event, Trainer, assert_same_weights, clusters, npy_data, read_weights, write_config

pytestmark = pytest.mark.many_runs


@forked_and_mpi
def test_a_pause_changes_no_bit(trainer: Trainer, mpi: bool) -> None:
    """Nor does MPI in place of a device list, because both add in the order of the ranks."""
    model = [{"dense": 301}, *NOISY]
    config = write_config(data=npy_data(*clusters()), model=model, batch_size=16, epochs=3, ema=0.9)
    command = on_ranks(3, mpi, "run", config, "--resume")
    trainer.run(config, cpus(3), "--out", "whole")
    launch(trainer, [*command, "--out", "paused", "--stop-after", "10 steps"])
    assert launch(trainer, [*command, "--out", "paused"]).event("start")["step"] == 10
    for which in ("last", "best"):
        assert_same_weights(read_weights("paused", which), read_weights("whole", which))


def test_resume_on_other_numbers_of_ranks(trainer: Trainer, net: str) -> None:
    whole = trainer.run(net, "epochs=3", "--out", "whole")
    for count, step in [(2, 3), (1, 9), (4, 16), (3, 21)]:
        result = trainer.run(net, "epochs=3", cpus(count), "--resume", "--stop-after", f"{step} steps")
        assert (result.event("start")["ranks"], result.event("done")["step"]) == (count, step)
    assert_same_weights(read_weights("runs/net-1"), read_weights("whole"), 2e-5)
    assert scores(result) == pytest.approx(scores(whole)[-6:], rel=1e-4)


@pytest.mark.parametrize(
    ("mpi", "rank", "number", "status"),
    [
        (False, 0, signal.SIGINT, 130),
        (False, 1, signal.SIGTERM, 143),
        (False, 2, signal.SIGUSR1, 0),
        pytest.param(True, 2, signal.SIGTERM, 143, marks=needs_mpi),
        pytest.param(True, None, signal.SIGUSR1, 0, marks=needs_mpi),
    ],
)
def test_one_signal_stops_all(
    trainer: Trainer, net: str, mpi: bool, rank: int | None, number: int, status: int
) -> None:
    with start(trainer, on_ranks(3, mpi, "run", net, *ENDLESS, "--out", "out")) as job:
        job.reach(10)
        os.kill(job.process.pid if rank is None else job.ranks[rank], number)
        result = job.finish()
    done: Event = result.event("done")
    assert (result.status, done["reason"]) == (status, "interrupted" if status else "paused")
    assert saved_step() == done["step"]


@needs_mpi
def test_ending_the_launcher_saves(trainer: Trainer) -> None:
    """mpirun takes no more output from then on, so this run has little."""
    config = write_config(
        data=npy_data(*clusters(1_000_000, (1,)), val=0), model=MLP, batch_size=2, epochs=99
    )
    command = on_ranks(2, True, "run", config, "--out", "out")
    with start(trainer, command, OMPI_MCA_odls_base_sigkill_timeout="1") as job:
        job.reach(0)
        job.process.terminate()
        job.finish()
    assert saved_step() % 500_000 > 0
