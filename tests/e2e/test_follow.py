"""Training on a folder that gains files."""

import io
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support import (
    HANG_SECONDS,
    Result,
    assert_same_weights,
    files_under,
    read_preprocessing,
    read_safetensors,
    read_weights,
    write_config,
    write_file,
)
from tables import predict

pytestmark = pytest.mark.many_runs

WAITING = "waiting at step"


def archive(count=100, seed=0, *, flipped=False, save=np.savez, **arrays):
    x = np.random.default_rng(seed).standard_normal((count, 4), "f4")
    content = io.BytesIO()
    save(content, **{"x": x, "y": 1 * ((x[:, 0] > 0) != flipped), **arrays})
    return content.getvalue()


def arrive(name, content):
    write_file("arriving", content).rename(f"games/{name}.npz")


def config(keep=1000, reuse=2, **keys):
    Path("games").mkdir(exist_ok=True)
    data = {"type": "npy", "path": "games", "follow": {"keep": keep, "reuse": reuse}, **keys}
    model = [{"dense": 8}, "batch_norm", "tanh", {"dropout": 0.1}, {"dense": "$classes"}]
    return write_config(
        data=data, model=model, optimizer={"type": "adam", "lr": 0.02}, batch_size=10, steps=10**6
    )


def until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def saved(name="step"):
    path = Path("out/last.safetensors")
    return int(read_safetensors(path)[0][f"state.{name}"]) if path.exists() else None


class Follower:
    def __init__(self, process):
        self.process = process

    def says(self, text):
        until(lambda: text in Path("stderr").read_text() or self.process.poll() is not None)
        assert text in Path("stderr").read_text()

    def rests_at(self, step):
        """A run that is kept waiting saves."""
        until(lambda: (saved() or 0) >= step or self.process.poll() is not None)
        assert saved() == step, Path("stderr").read_text()

    def finish(self, how=None):
        if how:
            self.process.send_signal(how)
        return Result(self.process.wait(), Path("stdout").read_text(), Path("stderr").read_text())


@contextmanager
def following(trainer, *more):
    with (
        open("stdout", "w") as stdout,
        open("stderr", "w") as stderr,
        trainer.spawn(
            "run", "net.yaml", "--out", "out", "--json", *more, stdout=stdout, stderr=stderr
        ) as process,
    ):
        yield Follower(process)


@pytest.mark.parametrize("devices", ["cpu", "[cpu,cpu]"])
def test_it_waits_for_files_and_draws_from_the_newest(trainer, devices):
    config(keep=300, reuse=10, classes=2)
    with following(trainer, f"device={devices}", "micro_batch=3") as run:
        run.says("waiting for the first")
        arrive("b", archive(300))
        run.rests_at(300)
        run.says(f"{WAITING} 300")
        np.save("probe.npy", np.float32([[2, 0, 0, 0], [-2, 0, 0, 0]]))
        assert predict(trainer, "out", "probe.npy", field="label").tolist() == ["1", "0"]
        arrive("a", archive(400, 1, flipped=True))
        run.rests_at(700)
        assert predict(trainer, "out", "probe.npy", field="label").tolist() == ["0", "1"]
        result = run.finish(signal.SIGTERM)
    assert (result.status, result.event("done")["reason"]) == (143, "interrupted")


def test_only_the_newest_samples_are_kept(trainer):
    config(keep=25, normalize="auto")
    for number in range(12):
        arrive(
            f"game{number}",
            archive(x=np.full((10, 4), number, "f4") + np.arange(10)[:, None] / 100, y=np.arange(10) % 2),
        )
        os.utime(f"games/game{number}.npz", (1000, 1000))  # so the names decide
    assert trainer.run("net.yaml", "steps=6", "--out", "out").event("start")["train_samples"] == 25
    kept = np.concatenate([9 + np.arange(5, 10) / 100, 10 + np.arange(10) / 100, 11 + np.arange(10) / 100])
    assert read_preprocessing("out")["inputs"]["mean"] == pytest.approx([kept.mean()] * 4)


def test_files_that_are_unfinished_or_bad_cost_only_themselves(trainer):
    config(classes=2)
    arrive("first", archive())
    late = archive(seed=1)
    bad = {
        "shape": archive(x=np.zeros((100, 5))),
        "class": archive(y=np.arange(100) % 3),
        "nan": archive(x=np.full((100, 4), np.nan)),
        "bytes": archive(x=np.zeros((100, 4), "u1")),
        "short": archive(y=np.zeros(7)),
        "junk": b"not an archive",
    }
    with following(trainer) as run:
        run.rests_at(20)
        write_file("games/late.npz", late[:500])
        for name, content in bad.items():
            arrive(name, content)
        for name in [*bad, "late"]:
            run.says(f"games/{name}.npz")
        with open("games/late.npz", "ab") as file:
            file.write(late[500:])
        run.rests_at(40)
        assert run.finish(signal.SIGUSR1).event("done")["reason"] == "paused"
    assert saved("follow.arrived") == 200


def test_each_file_counts_once_however_it_comes(trainer):
    config(classes=2)
    arrive("first", archive())
    with following(trainer) as run:
        run.rests_at(20)
        write_file("games/.hidden.npz", archive())
        write_file("games/notes.txt", "hello")
        write_file("games/new.tmp.npz", archive(save=np.savez_compressed, x=np.ones((4, 100)).T))
        run.rests_at(40)
        Path("games/new.tmp.npz").rename("games/new.npz")
        os.link(write_file("elsewhere", archive()), "games/linked.npz")
        write_file("games/first.npz", archive(50))
        run.rests_at(70)
        assert "left out" not in run.finish(signal.SIGINT).stderr
    assert not files_under(trainer.env["TRAINER_DATA"])


def test_skip_keeps_the_good_samples_of_a_file(trainer):
    x = np.arange(40, dtype="f4").reshape(10, 4)
    x[[0, 4, 5, 9], 1] = np.nan
    config()
    arrive("holes", archive(10, x=x, y=np.arange(10) % 2))
    trainer.refuses("run", "net.yaml", says=["holes.npz", "sample 0", "data.on_error=skip"])
    trainer.run("net.yaml", "data.on_error=skip", "steps=1", "--out", "out")
    assert read_preprocessing("out")["inputs"]["mean"] == pytest.approx(x[[1, 2, 3, 6, 7, 8]].mean(0))


@pytest.mark.parametrize("devices", ["cpu", "[cpu,cpu]"])
def test_on_an_unchanged_folder_a_resume_is_exact(trainer, devices):
    config(keep=150, reuse=4, weight="w")
    for number in range(3):
        arrive(str(number), archive(seed=number, w=np.linspace(0, 1, 100)))
    command = ("net.yaml", "steps=60", f"device={devices}")
    trainer.run(*command, "--out", "whole")
    trainer.run(*command, "--out", "out", "--stop-after", "22 steps")
    trainer.run(*command, "--out", "out", "--resume")
    assert_same_weights(read_weights("out"), read_weights("whole"))


def test_a_resume_counts_only_the_files_that_are_new(trainer):
    config()
    arrive("a", archive())
    trainer.run("net.yaml", "--out", "out", "--stop-after", "15 steps")
    arrive("b", archive(50, 1))
    with following(trainer, "--resume") as run:
        run.rests_at(30)
        run.finish(signal.SIGTERM)
    assert saved("follow.arrived") == 150


def test_a_time_limit_ends_the_wait(trainer):
    write_file("held.npz", archive(seed=5))
    config(keep=50, val="held.npz")
    arrive("a", archive())
    run = trainer.run("net.yaml", "--out", "out", "--stop-after", "1s")
    assert run.event("done")["reason"] == "paused"
    assert run.column("epoch", "step") == [5, 10, 15, 20][: run.event("done")["step"] // 5]
    assert trainer.eval("out")["samples"] == 100


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        (["data.val=0.1"], "can be held out"),
        (["data.limit=5"], "data.follow"),
        (["data.limit=5", "data.augment=resized_crop"], "data.limit: this cannot be used"),
        (["data.augment=resized_crop"], "resized_crop cannot be used"),
        (["data.shuffle=false"], "data.follow"),
        (["data.path=absent"], "cannot follow"),
        (["data.inputs=board"], "no array 'board'"),
        (["data.follow.reuse=0"], "reuse"),
        (["data.type=images"], "needs type: npy"),
    ],
)
def test_what_cannot_be_followed_is_refused(trainer, overrides, says):
    config()
    arrive("a", archive())
    trainer.refuses("run", "net.yaml", *overrides, says=[says])


def test_check_does_not_wait(trainer):
    trainer.refuses("check", config(), says=["no whole .npz file yet"])
