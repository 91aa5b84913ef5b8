#!/usr/bin/env python3
"""Measures `predict -` on a small convolutional network: lone requests, and 64 that wait together."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from command_line import add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program

WAITING, ROUNDS = 64, 300
CONFIG = """\
data: {type: npy, path: boards.npz, inputs: [board], layout: nchw, val: 0}
model:
  - conv: {filters: 16, padding: same}
  - relu
  - conv: {filters: 16, padding: same}
  - relu
  - flatten: {as: trunk}
  - dense: {units: 7, as: policy}
  - dense: {units: 1, from: trunk, as: value}
outputs: {policy: {loss: cross_entropy}, value: {loss: mse}}
epochs: 1
"""


def train(program: Program, folder: Path) -> list[bytes]:
    """Leaves a run in `folder`, and gives some requests for it."""
    chance = np.random.default_rng(0)
    boards = chance.integers(0, 2, (1024, 2, 6, 7)).astype(np.float32)
    np.savez(folder / "boards.npz", board=boards, policy=np.arange(1024) % 7, value=chance.normal(size=1024))
    (folder / "net.yaml").write_text(CONFIG)
    program.run("run", str(folder / "net.yaml"), "--out", str(folder / "run"))
    return [",".join(f"{cell:.0f}" for cell in board.flat).encode() + b"\n" for board in boards[:WAITING]]


def time_answers(into: int, out: int, questions: list[bytes]) -> float:
    """Each of `questions` is written once all the lines before it are answered."""
    counted = [(question, question.count(b"\n")) for question in questions]
    began = time.perf_counter()
    for question, lines in counted:
        os.write(into, question)
        while lines:
            answers = os.read(out, 1 << 16)
            assert answers, "the server has ended"
            lines -= answers.count(b"\n")
    return time.perf_counter() - began


def measure(command: list[str], requests: list[bytes]) -> list[str]:
    """The two ways take turns, so that a busy machine slows both alike."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin
        assert server.stdout
        pipes = server.stdin.fileno(), server.stdout.fileno()
        ways = requests, [b"".join(requests)]
        rounds = [[time_answers(*pipes, way) for way in ways] for _ in range(ROUNDS)]
    lone, waiting = (statistics.median(seconds) * 1e6 / WAITING for seconds in zip(*rounds, strict=True))
    return [f"{lone:.1f}", f"{waiting:.1f}", f"{waiting / lone:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for predict, such as threads=1")
    add_trainer_option(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = Program(arguments.trainer, {"TRAINER_DATA": folder})
        requests = train(program, Path(folder))
        command = [program.binary, "predict", f"{folder}/run", "-", *arguments.overrides]
        rows = [
            [f"`{flags}`", *measure([*command, *flags.split()], requests)]
            for flags in ("--probabilities", "--probabilities --follow", "--json", "--json --follow")
        ]
    print(markdown_table(["flags", "µs for a lone request", f"µs for each of {WAITING}", "ratio"], rows, 1))


if __name__ == "__main__":
    run_script(main)
