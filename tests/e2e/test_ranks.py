"""Several processes that train one model. A device list forks them, and MPI stays on this machine."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from launching import MPI_ENV, MPIRUN, cpus, needs_mpi
from support import (
    BINARY,
    HANG_SECONDS,
    MLP,
    Event,
    Result,
    Trainer,
    assert_same_weights,
    clusters,
    files_under,
    npy_data,
    parse_event,
    read_metrics,
    read_safetensors,
    read_weights,
    write_arrays,
    write_config,
    write_file,
)

pytestmark = pytest.mark.many_runs

SGD = {"type": "sgd", "lr": 0.05, "momentum": 0.9}
NOISY = [{"dense": 8}, "batch_norm", "relu", {"dropout": 0.2}, {"dense": "$classes"}]
ENDLESS = ("steps=1000000000", "checkpoint.every=50 steps", "report.every=20 steps")

forked_and_mpi = pytest.mark.parametrize("mpi", [False, pytest.param(True, marks=needs_mpi)])


def on_ranks(count: int, mpi: bool, *arguments: str) -> list[str]:
    command = [str(BINARY), *arguments, "--json"]
    return [*MPIRUN, "-n", str(count), *command] if mpi else [*command, cpus(count)]


def in_folders(first: list[str], second: list[str]) -> list[str]:
    """Rank 0 works in this folder, and rank 1 in `far`, as if on another machine."""
    first, second = (["-n", "1", str(BINARY), "run", "--json", *own] for own in (first, second))
    return [*MPIRUN, *first, ":", "--wdir", str(Path("far").resolve()), *second]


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


# Pauses and signals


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


def saved_step() -> int:
    return int(read_safetensors("out/last.safetensors")[0]["state.step"])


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


# Launchers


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
