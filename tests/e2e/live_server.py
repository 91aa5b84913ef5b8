"""Talks to `predict - --follow`, and changes the checkpoint under it."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from support import Array, Event, Result, Trainer, Where, clusters, npy_data, write_config

PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
LAST = Path("live/last.safetensors")
SAMPLES, LABELS = clusters()
MODEL = [{"dense": 8}, "batch_norm", "relu", "batch_norm", {"dense": "$classes"}]  # only one norm is folded


def as_lines(samples: Array) -> list[str]:
    return [",".join(map(str, sample.flat)) for sample in samples]


def train_to(trainer: Trainer, steps: int, *overrides: str) -> str:
    """Gives the run's folder."""
    config = write_config(data=npy_data(SAMPLES, LABELS), model=MODEL, optimizer={"type": "sgd", "lr": 0.1})
    trainer.run(config, f"steps={steps}", *overrides, "--out", f"at{steps}")
    return f"at{steps}"


def publish(run: Where) -> None:
    """As a run does."""
    LAST.parent.mkdir(exist_ok=True)
    Path(shutil.copy(Path(run, LAST.name), "live/partial")).rename(LAST)


@dataclass
class Server:
    questions: IO[bytes]
    answers: IO[bytes]
    notes: IO[bytes]

    def ask(self, count: int = 1) -> list[Event]:
        """About the first samples, all at once."""
        self.questions.write("".join(f"{line}\n" for line in as_lines(SAMPLES[:count])).encode())
        self.questions.flush()
        return [json.loads(self.answers.readline()) for _ in range(count)]

    def ask_until(self, step: int, count: int = 1) -> list[Event]:
        while (answers := self.ask(count))[0]["step"] != step:
            pass
        return answers

    def next_note(self) -> str:
        return self.notes.readline().decode()


@contextmanager
def following(trainer: Trainer, *arguments: str) -> Iterator[Server]:
    """The server must end well, and say nothing that the test did not read."""
    with trainer.spawn("predict", "live", "-", "--follow", "--json", *arguments, **PIPES) as process:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        yield Server(process.stdin, process.stdout, process.stderr)
        process.stdin.close()
        out, error = process.stdout.read().decode(), process.stderr.read().decode()
        assert Result(process.wait(), out, error) == Result(0, "", "")
