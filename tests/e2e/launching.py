"""How tests start several ranks. MPI stays on this machine."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from support import BINARY, HANG_SECONDS, Result, Trainer, parse_event, read_safetensors

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPI_ENV = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_orte_execute_quiet": "1",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
# Open MPI 5 refuses the loopback interface on a machine that has another.
if "(Open MPI) 4" in subprocess.getoutput("mpirun --version"):
    MPI_ENV["OMPI_MCA_oob_tcp_if_include"] = "lo"

needs_mpi = pytest.mark.optimized(reason="the sanitized build has no MPI plug-in")


def cpus(count: int) -> str:
    return f"device=[{','.join(count * ['cpu'])}]"


NOISY = [{"dense": 8}, "batch_norm", "relu", {"dropout": 0.2}, {"dense": "$classes"}]
ENDLESS = ("steps=1000000000", "checkpoint.every=50 steps", "report.every=20 steps")
forked_and_mpi = pytest.mark.parametrize("mpi", [False, pytest.param(True, marks=needs_mpi)])


def on_ranks(count: int, mpi: bool, *arguments: str) -> list[str]:
    command = [str(BINARY), *arguments, "--json"]
    return [*MPIRUN, "-n", str(count), *command] if mpi else [*command, cpus(count)]


def two_programs(first: list[str], second: list[str]) -> list[str]:
    """A shell chooses by rank, because the mpirun of Open MPI 5.0.7 can crash when it is given two."""
    script = f'[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec {shlex.join(first)}; exec {shlex.join(second)}'
    return ["-n", "2", "sh", "-c", script]


def in_folders(first: list[str], second: list[str]) -> list[str]:
    """Rank 0 works in this folder, and rank 1 in `far`, as if on another machine."""
    run = [str(BINARY), "run", "--json"]
    return MPIRUN + two_programs([*run, *first], ["env", "--chdir=far", *run, *second])


def copy_to_far(*names: str) -> None:
    Path("far").mkdir()
    for name in names:
        shutil.copy(name, "far")


def stat_of(process: int) -> list[str]:
    """The state, the parent and so on; nothing once the process has gone."""
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return []


def is_alive(process: int) -> bool:
    return stat_of(process)[:1] not in ([], ["Z"])


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Job:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        self.process, self.stdout, self.lines = process, process.stdout, ""
        self.ranks: list[int] = []

    def reach(self, step: int) -> None:
        """Also finds the process of each rank."""
        for line in self.stdout:
            self.lines += line
            if parse_event(line)["step"] >= step:
                return self.find_ranks()
        raise AssertionError(f"the run ended before step {step}: {self.finish()}")

    def find_ranks(self) -> None:
        parent = self.process.pid
        children = [int(n) for n in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]
        self.ranks = children if Path(f"/proc/{parent}/exe").resolve() != BINARY else [parent, *children]

    def finish(self) -> Result:
        stdout = self.lines + self.stdout.read()
        status = self.process.wait()
        wait_for(lambda: not any(map(is_alive, self.ranks)))
        self.ranks = []
        return Result(status, stdout, Path("stderr").read_text())


@contextmanager
def start(trainer: Trainer, command: list[str], **env: str) -> Iterator[Job]:
    # An alarm that outlasts exec ends a job that hangs.
    with (
        Path("stderr").open("w") as stderr,
        subprocess.Popen(
            command,
            env=trainer.env | MPI_ENV | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            preexec_fn=lambda: signal.alarm(HANG_SECONDS),
        ) as process,
    ):
        job = Job(process)
        try:
            yield job
        finally:
            for rank in filter(is_alive, job.ranks):
                os.kill(rank, signal.SIGKILL)
            process.kill()


def launch(trainer: Trainer, command: list[str], status: int = 0, **env: str) -> Result:
    with start(trainer, command, **env) as job:
        result = job.finish()
    assert result.status == status, result.stderr
    return result


def only_error(result: Result) -> str:
    (error,) = (line for line in result.stderr.splitlines() if line.startswith("error: "))
    return error


def scores(result: Result) -> list[Any]:
    fields = ("step", "train_loss", "train_accuracy", "val_loss", "val_accuracy", "best")
    return [float(event.get(field, 0)) for event in result.events("epoch", "validation") for field in fields]


def saved_step() -> int:
    return int(read_safetensors("out/last.safetensors")[0]["state.step"])
