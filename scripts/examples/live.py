"""What the examples share: a run that trains on arriving samples, and a server that follows it."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Answer = dict[str, Any]

BUILT = Path(__file__).resolve().parents[2] / "build" / "trainer"


def peak_megabytes(process: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0


class Server:
    """`trainer predict RUN -`, which answers each line with one."""

    AT_ONCE = 128  # few enough to fit a pipe, or each side could wait for the other to read

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin
        assert process.stdout
        self.questions, self.answers = process.stdin, process.stdout

    def ask(self, lines: Sequence[str]) -> list[Answer]:
        """Lines that are written together are answered as one batch."""
        answers: list[Answer] = []
        for first in range(0, len(lines), self.AT_ONCE):
            batch = lines[first : first + self.AT_ONCE]
            print("\n".join(batch), file=self.questions, flush=True)
            answers += [json.loads(self.answers.readline()) for _ in batch]
        return answers


class Experiment:
    """A folder with a config, its samples and its runs. Each process gets one thread."""

    def __init__(self, description: str | None, config: str, minutes: float, out: str) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "--minutes", type=float, default=minutes, help=f"the most to learn for ({minutes})"
        )
        parser.add_argument("--out", type=Path, default=out, help=f"a new folder for all files ({out})")
        parser.add_argument(
            "--trainer",
            default=str(BUILT) if BUILT.exists() else "trainer",
            help="the program; by default the one built here, or else the installed one",
        )
        arguments = parser.parse_args()
        if arguments.out.exists():
            parser.error(f"{arguments.out} exists; remove it, or choose another --out")
        self.folder: Path = arguments.out
        self.trainer: str = arguments.trainer
        self.began, self.seconds = time.monotonic(), 60 * float(arguments.minutes)
        self.files = 0
        self.training: subprocess.Popen[str] | None = None
        self.peaks: dict[str, float] = {}
        (self.folder / "samples").mkdir(parents=True)
        (self.folder / "config.yaml").write_text(config)

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def check_training(self) -> None:
        if self.training and self.training.poll() is not None:
            sys.exit("the training has ended early")

    def goes_on(self) -> bool:
        self.check_training()
        return self.elapsed() < self.seconds

    def add_samples(self, **arrays: Any) -> None:
        """The file is renamed into place, so that it is never seen half written."""
        self.files += 1
        np.savez(self.folder / "arriving.npz", **arrays)
        (self.folder / "arriving.npz").rename(self.folder / "samples" / f"{self.files}.npz")
        (self.folder / "samples" / f"{self.files - 100}.npz").unlink(missing_ok=True)  # it was read long ago

    def run_command(self, run: str, *overrides: str) -> list[str | Path]:
        return [
            self.trainer,
            "run",
            self.folder / "config.yaml",
            "threads=1",
            *overrides,
            "--out",
            self.folder / run,
        ]

    def save_untrained(self, run: str) -> None:
        subprocess.run(self.run_command(run, "steps=0"), stdout=subprocess.DEVNULL, check=True)

    @contextmanager
    def train(self, run: str) -> Iterator[None]:
        """The block starts at the first checkpoint. The signal at its end saves the newest weights."""
        with subprocess.Popen(self.run_command(run), stdout=subprocess.DEVNULL, text=True) as self.training:
            try:
                while not (self.folder / run / "last.safetensors").exists():
                    self.check_training()
                    time.sleep(0.01)
                yield
                self.peaks["training"] = peak_megabytes(self.training.pid)
            finally:
                self.training.terminate()

    @contextmanager
    def serve(self, run: str) -> Iterator[Server]:
        command = [self.trainer, "predict", str(self.folder / run), "-", "--follow", "--json", "threads=1"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Server(process)
                self.peaks["predicting"] = max(self.peaks.get("predicting", 0), peak_megabytes(process.pid))
            finally:
                process.terminate()

    def report(self, result: str) -> None:
        peaks = {**self.peaks, "this script": peak_megabytes(os.getpid())}
        print(result)
        print(f"time: {self.elapsed():.0f} s")
        print(
            "peak memory:", ", ".join(f"{megabytes:.0f} MB for {name}" for name, megabytes in peaks.items())
        )
