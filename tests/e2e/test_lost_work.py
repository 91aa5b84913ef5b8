"""Data, folders and logs that change while a run goes on, and checkpoints that must be readable."""

import os
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from event_files import shown_points
from support import (
    LINEAR,
    MLP,
    Trainer,
    assert_same_weights,
    clusters,
    fake_set,
    files_under,
    npy_data,
    read_safetensors,
    read_weights,
    write_arrays,
    write_config,
    write_file,
)

pytestmark = pytest.mark.many_runs

LONG = ("steps=300", "checkpoint.every=4 steps")
RANKS = pytest.mark.parametrize("device", ["device=cpu", "device=[cpu,cpu]"])


def overwrite(path: str, place: int = -1000) -> None:
    """Changes four bytes, in a way that leaves numbers finite."""
    with open(path, "r+b") as file:
        file.seek(place, os.SEEK_END if place < 0 else os.SEEK_SET)
        file.write(bytes(4))


def write_through_a_map() -> None:
    np.load("x.npy", mmap_mode="r+")[:] *= 2


def keep_the_times() -> None:
    before = os.stat("x.npy")
    overwrite("x.npy")
    os.utime("x.npy", ns=(before.st_atime_ns, before.st_mtime_ns))


def save_a_smaller_one() -> None:
    content = Path("x.npy").read_bytes()
    overwrite("x.npy", 200)
    os.truncate("x.npy", len(content) // 2)


@RANKS
@pytest.mark.parametrize("change", [write_through_a_map, keep_the_times, save_a_smaller_one])
def test_nothing_that_was_learned_from_changed_data_is_kept(
    trainer: Trainer, net: str, change: Callable[[], None], device: str
) -> None:
    original = Path("x.npy").read_bytes()
    trainer.run(net, *LONG, device, "--out", "whole")
    with trainer.live_run(net, *LONG, device, "--out", "run") as live:
        live.reach(10)
        change()
        result = live.finish()
    assert result.status == 2
    assert result.stderr.count("x.npy was changed while") == 1
    assert f"from step {read_safetensors('run/last.safetensors')[0]['state.step']:.0f}." in result.stderr
    Path("x.npy").write_bytes(original)
    trainer.run(net, *LONG, device, "--out", "run", "--resume")
    for which in ("last", "best"):
        assert_same_weights(read_weights("run", which), read_weights("whole", which))


@pytest.mark.parametrize("kind", ["npz", "validation", "large", "mnist", "cifar10"])
def test_every_file_that_is_read_in_place_is_watched(trainer: Trainer, kind: str) -> None:
    inputs, labels = clusters()
    if kind == "npz":
        np.savez("all.npz", x=inputs, y=labels)
        data, path, place = {"type": "npy", "path": "all.npz"}, "all.npz", 1000
    elif kind == "validation":
        data, path, place = (
            npy_data(inputs, labels, val=write_arrays(inputs + 1, labels, "v")),
            "vx.npy",
            1000,
        )
    elif kind == "large":  # the place lies in no piece that is hashed
        data, path, place = npy_data(np.ones((120, 80_000), "f4"), labels, normalize="none"), "x.npy", -1000
    else:
        fake_set(kind).write("set")
        name = "train-images-idx3-ubyte" if kind == "mnist" else "data_batch_3.bin"
        data, path, place = {"type": kind, "path": "set"}, f"set/{name}", 1000
    with trainer.live_run(write_config(data=data, model=LINEAR, batch_size=8), *LONG) as live:
        live.reach(2)
        overwrite(path, place)
        result = live.finish()
    assert (result.status, f"{path} was changed while" in result.stderr) == (2, True)


def replace_by_renaming() -> None:
    np.save("new.npy", np.zeros((3, 3)))
    os.rename("new.npy", "x.npy")


@pytest.mark.parametrize(
    "change",
    [
        lambda: os.utime("x.npy"),
        lambda: os.chmod("x.npy", 0o400),
        lambda: os.remove("x.npy"),
        replace_by_renaming,
        lambda: overwrite("tx.npy"),
        lambda: os.remove("run/.lock"),
    ],
    ids=["touch", "chmod", "rm", "mv", "the test split", "the lock"],
)
def test_what_leaves_its_samples_alone_costs_no_run(
    trainer: Trainer, net: str, change: Callable[[], None]
) -> None:
    job = (net, *LONG, f"data.test={write_arrays(*clusters(seed=1), 't')}")
    trainer.run(*job, "--out", "whole")
    with trainer.live_run(*job, "--out", "run") as live:
        live.reach(10)
        change()
        assert live.finish().status == 0
    assert_same_weights(read_weights("run"), read_weights("whole"))


def empty(folder: str) -> None:
    for path in Path(folder).iterdir():
        path.unlink()


@RANKS
@pytest.mark.parametrize("clear", [shutil.rmtree, empty, lambda path: os.rename(path, "aside")])
def test_a_suspended_run_leaves_a_newer_one_alone(
    trainer: Trainer, net: str, clear: Callable[[str], None], device: str
) -> None:
    with trainer.live_run(net, "steps=100000", device, "--out", "run") as old:
        old.reach(10)
        old.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, old.process.pid, os.WSTOPPED)
        clear("run")
        trainer.run(net, "seed=1", "--out", "run")
        newer = {path: path.read_bytes() for path in files_under("run")}
        result = old.finish(signal.SIGCONT)
    assert result.status == 1
    assert "cannot write" in result.stderr
    assert {path: path.read_bytes() for path in files_under("run")} == newer


def test_a_checkpoint_that_could_not_be_read_is_refused_before_training(trainer: Trainer) -> None:
    """Commas count towards a header's limit, so long words reach it sooner than 2 million short ones."""
    write_file("words.txt", " ".join(f"{number}{',' * 60}" for number in range(36_000)))
    data = {"type": "text", "path": "words.txt", "vocabulary": 36_000, "context": 2, "val": 0}
    config = write_config(data=data, model=[{"embedding": 1}, {"dense": "$classes"}], steps=1, batch_size=1)
    trainer.refuses("run", config, "--out", "run", says=["could not be read again", "data.vocabulary"])
    assert not Path("run").exists()
    trainer.run(config, "data.vocabulary=34000", "--out", "run")
    trainer("generate", "run", "--tokens", "1")


def losses_shown(folder: str) -> list[tuple[int, str, float]]:
    files = [path.read_bytes() for path in sorted(Path(folder).glob("events.out.tfevents.*"))]
    return [point for point in shown_points(files) if point[1].endswith("loss")]


@pytest.mark.parametrize("torn", [0, 9])
@pytest.mark.parametrize("saved", [True, False])
def test_tensorboards_file_is_never_cut(trainer: Trainer, saved: bool, torn: int) -> None:
    config = write_config(data=npy_data(*clusters()), model=MLP, steps=20, report={"every": "1 step"})
    job = (config, "--out", "run", "--resume")
    trainer.run(config, "--out", "whole")
    trainer.run(*job, "--stop-after", "3 steps")
    shutil.copy("run/last.safetensors", "early")
    trainer.run(*job, "--stop-after", "15 steps")
    if saved:
        os.rename("early", "run/last.safetensors")
    else:
        os.remove("run/last.safetensors")
    log = Path("run/events.out.tfevents.trainer")
    read_so_far = log.read_bytes()[: -torn or None]
    log.write_bytes(read_so_far)
    trainer.run(*job, "--stop-after", "6 steps")
    trainer.run(*job)
    assert log.read_bytes().startswith(read_so_far)
    assert len(list(Path("run").glob("events.out.tfevents.*"))) == (2 if torn else 1)
    assert losses_shown("run") == losses_shown("whole")
