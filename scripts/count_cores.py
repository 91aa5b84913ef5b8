#!/usr/bin/env python3
"""Estimates how busy a training step would keep many cores, from the times of its pieces on one.

It knows nothing of memory bandwidth or of caches that cores share, so its figures are upper bounds.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from command_line import ROOT, add_trainer_option, run_script
from markdown_table import markdown_table
from program import Event, Program
from timing import Trainer
from workloads import Job, config_for

BARRIER_SECONDS = 3e-6


def name_of(binary: str, loop: Event) -> str:
    if not loop["address"]:
        return "oneDNN's products"
    command = ["addr2line", "--functions", "--inlines", "--basenames", "--exe", binary, hex(loop["address"])]
    *_, function, place = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    return f"{place.partition('.')[0]}: {function}"


def report(binary: str, title: str, cores: int, seconds: float, loops: list[Event]) -> None:
    serial = seconds - sum(loop["work"] for loop in loops)
    barriers = sum(loop["loops"] for loop in loops)
    step = serial + barriers * BARRIER_SECONDS + sum(loop["span"] for loop in loops)
    print(f"{title} on {cores} cores: {seconds / step:.1f} times one core's speed,", end=" ")
    print(f"{barriers:.0f} barriers a step, {serial / seconds:.2%} of the work outside any loop\n")
    rows = [
        [
            name_of(binary, loop),
            *(f"{loop[key]:.0f}" for key in ("loops", "pieces")),
            f"{loop['work'] / loop['span'] / cores:.0%}",
            f"{loop['span'] / step:.1%}",
        ]
        for loop in sorted(loops, key=lambda loop: -loop["span"])
        if loop["span"] > step / 100
    ]
    print(
        markdown_table(
            ["loop", "barriers", "pieces each", "cores busy", "of the step"], rows, text_columns=1
        ),
        "\n",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["cifar10_vgg16", "char_lstm", "char_gpt"])
    parser.add_argument("--cores", nargs="+", type=int, default=[16, 64])
    add_trainer_option(parser, "build/trainer-census")
    options = parser.parse_args()
    binary, configs = options.trainer, ROOT / "configs"
    program = Program(binary)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.workloads:
            config = config_for(name, configs, Path(folder))
            for cores in options.cores:
                settings = Trainer(Job(name, config, "cpu", "fp32", cores), program, Path(folder)).settings
                outcome = program.run("run", *settings, "steps=3", "--out", f"{folder}/{name}-{cores}")
                report(binary, name, cores, outcome.events("census")[0]["seconds"], outcome.events("loop"))


if __name__ == "__main__":
    run_script(main)
