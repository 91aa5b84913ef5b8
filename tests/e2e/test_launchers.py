"""Under mpirun, Slurm and torchrun, processes join one job or are refused, and never run as copies."""

import shutil
from pathlib import Path

import pytest

from launching import (
    ENDLESS,
    MPI_ENV,
    MPIRUN,
    copy_to_far,
    cpus,
    in_folders,
    launch,
    needs_mpi,
    on_ranks,
    only_error,
    start,
)
from support import BINARY, Trainer, assert_same_weights, read_weights

pytestmark = pytest.mark.many_runs


@needs_mpi
def test_only_rank_0_needs_the_folder_and_the_weights(trainer: Trainer, net: str) -> None:
    trainer.run(net, "seed=1", "--out", "start")
    copy_to_far(net, "x.npy", "y.npy")
    before = set(Path("far").iterdir())
    arguments = [net, "weights=start", "--resume", "--out", "out"]
    launch(trainer, in_folders(*2 * [[*arguments, "--stop-after", "3 steps"]]))
    assert launch(trainer, in_folders(arguments, arguments)).event("start")["step"] == 3
    assert set(Path("far").iterdir()) == before
    trainer.run(net, "weights=start", "--out", "alone")
    assert_same_weights(read_weights("out"), read_weights("alone"), 2e-5)


@needs_mpi
def test_processes_that_cannot_join_do_not_run_as_copies(trainer: Trainer, net: str) -> None:
    shutil.copy(BINARY, "lone-trainer")
    result = launch(trainer, [*MPIRUN, "-n", "2", "./lone-trainer", "run", net], status=2)
    assert "the MPI plug-in is missing" in result.stderr
    env = MPI_ENV | {"SLURM_STEP_NUM_TASKS": "2"}
    trainer.refuses("run", net, env=env, says=["started 2 processes, but MPI sees 1", "--mpi=pmix"])
    swept = launch(trainer, on_ranks(2, True, "sweep", net, "seed=1,2"), status=2)
    assert "without mpirun" in only_error(swept)
    assert not Path("runs").exists()
    assert trainer.run(net, env=env | {"TRAINER_MPI": "off"}).event("start")["ranks"] == 1


@pytest.mark.parametrize("count", [1, 2])
def test_mpi_is_loaded_only_for_several_launched_processes(trainer: Trainer, net: str, count: int) -> None:
    """An sbatch script is one process, whatever number of tasks it was granted."""
    with start(trainer, on_ranks(count, False, "run", net, *ENDLESS), SLURM_NTASKS="4") as job:
        job.reach(1)
        assert len(job.ranks) == count
        assert not any("libmpi" in Path(f"/proc/{rank}/maps").read_text() for rank in job.ranks)


@needs_mpi
def test_a_launcher_with_one_process(trainer: Trainer, net: str) -> None:
    result = launch(trainer, [*MPIRUN, "-n", "1", str(BINARY), "run", net, "--out", "launched"])
    assert "completed at step 7" in result.stdout
    assert "\x1b" not in result.stdout  # mpirun gives it a terminal, but the table goes to a pipe
    trainer.run(net, "--out", "plain")
    assert_same_weights(read_weights("launched"), read_weights("plain"))


SLURM_SHELL = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": "1"}
NO_PLUGIN = {"TRAINER_MPI_PLUGIN": "gone.so"}
TORCHRUN = {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0", "TORCHELASTIC_RUN_ID": "none"}


@pytest.mark.parametrize("mpi", [{}, {"PMI_SIZE": "4", "PMI_RANK": "0"}, {"PMIX_RANK": "0"}])
def test_a_run_typed_inside_srun_pty_is_one_process(trainer: Trainer, net: str, mpi: dict[str, str]) -> None:
    result = trainer.run(net, env=SLURM_SHELL | NO_PLUGIN | mpi)
    assert result.event("start")["ranks"] == 1
    assert "4 of Slurm's tasks" in result.stderr


@pytest.mark.parametrize(
    "script",
    [
        'SLURM_TASK_PID=$$ exec "$@"',
        'SLURM_TASK_PID=$$ "$@"; exit',
        'SLURM_PROCID=1 "$@"',
        'OMPI_COMM_WORLD_SIZE=2 "$@"',
        'PMI_SIZE=2 MPI_LOCALNRANKS=2 "$@"',
    ],
    ids=["srun", "srun with a wrapper", "another task", "Open MPI", "MPICH"],
)
def test_a_launcher_inside_srun_pty_still_counts(trainer: Trainer, net: str, script: str) -> None:
    command = ["setsid", "--wait", "sh", "-c", script, "-", str(BINARY), "run", net]
    assert "a launcher started several" in launch(trainer, command, 2, **SLURM_SHELL | NO_PLUGIN).stderr


@pytest.mark.parametrize(
    "env",
    [
        TORCHRUN,
        TORCHRUN | {"SLURM_STEP_NUM_TASKS": "2"},
        TORCHRUN | SLURM_SHELL,
        {"WORLD_SIZE": "2", "RANK": "1"},
    ],
)
def test_torchrun_does_not_start_copies(trainer: Trainer, net: str, env: dict[str, str]) -> None:
    trainer.refuses("run", net, env=env, says=["torchrun", "2 processes", "device=[", "TRAINER_MPI=off"])
    assert not Path("runs").exists()
    for alone in {"TRAINER_MPI": "off"}, {"WORLD_SIZE": "1", "SLURM_STEP_NUM_TASKS": "1"}:
        assert trainer.run(net, env=env | alone).event("start")["ranks"] == 1


@needs_mpi
def test_a_wrapper_may_set_pytorchs_variables_under_mpirun(trainer: Trainer, net: str) -> None:
    result = launch(trainer, on_ranks(2, True, "run", net), WORLD_SIZE="2", RANK="0")
    assert result.event("start")["ranks"] == 2


@needs_mpi
def test_a_rank_without_a_count_does_not_run_as_a_copy(trainer: Trainer, net: str) -> None:
    trainer.refuses("run", net, env=MPI_ENV | {"PMI_ID": "2"}, says=["at least 3 processes, but MPI sees 1"])


def test_open_mpi_5s_quick_kill_is_noted_once(trainer: Trainer, net: str) -> None:
    assert trainer.run(net, cpus(2), env={"PRTE_LAUNCHED": "1"}).stderr.count("SIGUSR1 to pause") == 1
    assert "SIGUSR1" not in trainer.run(net, cpus(2)).stderr
