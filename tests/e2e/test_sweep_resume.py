"""Sweeps that are paused, killed and started again."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import (
    HANG_SECONDS,
    Event,
    Result,
    Trainer,
    assert_same_weights,
    clusters,
    read_weights,
    write_arrays,
    write_file,
)

pytestmark = pytest.mark.many_runs

GRID = ("optimizer.lr=1e-9,0.05,1e-4", "epochs=12", "--train", "--json")
CLOCKED = {"samples_per_s", "epoch_seconds", "seconds", "out"}


def figures(result: Result) -> list[Event]:
    return [{key: trial[key] for key in trial.keys() - CLOCKED} for trial in result.events("trial")]


class Held:
    """A sweep with a trial that waits to write its first page."""

    def __init__(self, process: "subprocess.Popen[bytes]", folder: Path) -> None:
        self.process, self.folder = process, folder

    def trial(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    def finish(self) -> Result:
        (self.folder / "report.html.partial").read_bytes()
        stdout, stderr = self.process.communicate()
        return Result(self.process.returncode, stdout.decode(), stderr.decode())


@contextmanager
def held_in(trainer: Trainer, net: str, number: int, *more: str) -> Iterator[Held]:
    """The trial's first page goes to a pipe, so it waits there, about to train, until `finish` reads that."""
    trainer("sweep", net, *GRID, *more, "--out", "out")
    for later in range(number, 4):
        shutil.rmtree(f"out/trial-{later}")
    forget_rows_from(number)
    folder = Path(f"out/trial-{number}")
    folder.mkdir()
    os.mkfifo(folder / "report.html.partial")
    command = ("sweep", net, *GRID, *more, "--out", "out", "--resume")
    with trainer.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        deadline = time.monotonic() + HANG_SECONDS
        while not (folder / "events.out.tfevents.trainer").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        yield Held(process, folder)


def forget_rows_from(number: int) -> None:
    """As if the sweep had been killed in that trial."""
    record = json.loads(Path("out/sweep.json").read_text())
    write_file("out/sweep.json", json.dumps(record | {"trials": record["trials"][: number - 1]}))


@pytest.mark.parametrize(
    ("sent", "to_trial", "status", "reason", "device"),
    [
        (signal.SIGUSR1, False, 0, "paused", "cpu"),
        (signal.SIGUSR1, False, 0, "paused", "[cpu,cpu]"),
        (signal.SIGUSR1, True, 0, "paused", "cpu"),
        (signal.SIGTERM, False, 143, "interrupted", "cpu"),
        (signal.SIGTERM, True, 143, "interrupted", "cpu"),
    ],
)
def test_a_stopped_sweep_goes_on_to_the_same_rows(
    trainer: Trainer, net: str, sent: int, to_trial: bool, status: int, reason: str, device: str
) -> None:
    more = (f"device={device}",)
    whole = trainer("sweep", net, *GRID, *more, "--out", "whole")
    with held_in(trainer, net, 2, *more) as held:
        signal_and_wait(held.trial() if to_trial else held.process.pid, sent)
        stopped = held.finish()
    assert (stopped.status, stopped.event("sweep")["reason"]) == (status, reason)
    assert figures(stopped) == figures(whole)[:1]
    assert "only 1 of the 3 trials ended" in stopped.event("sweep")["advice"]
    resumed = trainer("sweep", net, *GRID, *more, "--out", "out", "--resume")
    assert figures(resumed) == figures(whole)
    assert resumed.event("sweep") == whole.event("sweep") | {"out": "out"}
    assert_same_weights(read_weights("out/trial-2"), read_weights("whole/trial-2"))


def signal_and_wait(process: int, sent: int) -> None:
    """Until its handler has run, and it sleeps again."""
    os.kill(process, sent)
    while not {"ShdPnd:\t0000000000000000", "State:\tS (sleeping)"} <= set(
        Path(f"/proc/{process}/status").read_text().splitlines()
    ):
        time.sleep(0.01)


def test_a_row_has_the_best_validation_from_before_the_pause(trainer: Trainer, net: str) -> None:
    inputs, labels = clusters(60, seed=1)
    worsening = f"data.val={write_arrays(inputs, (labels + 1) % 3, 'v')}"
    whole = trainer("sweep", net, *GRID, worsening, "--out", "out")
    shutil.copy("out/trial-2/config.yaml", "second.yaml")
    shutil.rmtree("out/trial-2")
    paused = trainer.run("second.yaml", "--out", "out/trial-2", "--stop-after", "45 steps")
    assert paused.event("done")["best_step"] == 8
    forget_rows_from(2)
    resumed = trainer("sweep", net, *GRID, worsening, "--out", "out", "--resume")
    assert figures(resumed) == figures(whole)
    assert all(rate > 0 for rate in resumed.column("trial", "samples_per_s"))


def test_a_sweep_with_no_row_yet_is_not_started_over(trainer: Trainer, net: str) -> None:
    with held_in(trainer, net, 1) as held:
        signal_and_wait(held.process.pid, signal.SIGUSR1)
        (event,) = held.finish().events()
    assert (event["best_settings"], event["trials"], event["reason"]) == (None, 0, "paused")
    Path("out/sweep.csv").unlink()
    trainer.refuses("sweep", net, *GRID, "--out", "out", says=["already holds a sweep", "--resume"])
    Path("out/sweep.json").unlink()
    trainer.refuses("sweep", net, *GRID, "--out", "out", says=["already holds a sweep"])
    trainer.refuses("sweep", net, *GRID, "--out", "out", "--resume", says=["cannot resume", "sweep.json"])


@pytest.mark.parametrize("grid", [GRID, ("batch_size=4,8", "--json")])
def test_one_command_can_be_queued_again(trainer: Trainer, net: str, grid: tuple[str, ...]) -> None:
    first = trainer("sweep", net, *grid, "--resume")
    assert trainer("sweep", net, "seed=1,2", "--train", "--json", "--resume").event("sweep")["out"][-1] == "2"
    table = Path("runs/net-sweep-1/sweep.csv").read_text()
    assert trainer("sweep", net, *grid, "--resume").stdout == first.stdout
    assert Path("runs/net-sweep-1/sweep.csv").read_text() == table


def test_a_failed_trial_is_pointed_out_and_tried_again(trainer: Trainer, net: str) -> None:
    command = ("sweep", net, "data.path=x.npy,later.npy", "--train", "--json", "--out", "out", "--resume")
    assert trainer(*command).event("sweep")["advice"].endswith("but 1 of the 2 trials failed")
    shutil.copy("x.npy", "later.npy")
    assert trainer(*command).column("trial", "status") == ["ok", "ok"]


def test_only_the_same_sweep_is_resumed(trainer: Trainer, net: str) -> None:
    again = ("--out", "out", "--resume")
    trainer("sweep", net, *GRID, *again)
    forget_rows_from(3)
    shutil.rmtree("out/trial-3")
    trainer.refuses("sweep", net, *GRID[:2], *again, says=["started with --train"])
    trainer.refuses(
        "sweep", net, "optimizer.lr=1e-9,0.1,1e-4", *GRID[1:], *again, says=["other keys or values"]
    )
    trainer.refuses("sweep", net, *GRID, "seed=1", *again, says=["seed is", "the sweep has"])
    write_arrays(*clusters(seed=1))
    trainer.refuses("sweep", net, *GRID, *again, says=["is not the data that it was trained on"])
    for damaged in ("{", "[]", '{"config": "a: 1", "trials": 3}'):
        write_file("out/sweep.json", damaged)
        trainer.refuses("sweep", net, *GRID, *again, says=["sweep.json is damaged"])


def test_a_config_that_is_edited_meanwhile_stops_the_sweep(trainer: Trainer, net: str) -> None:
    with held_in(trainer, net, 2) as held:
        write_file(net, Path(net).read_text() + "seed: 5\n")
        result = held.finish()
    assert (result.status, len(result.events("trial"))) == (2, 2)
    assert "the config was changed during the sweep: seed is" in result.stderr
