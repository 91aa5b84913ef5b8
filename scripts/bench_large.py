#!/usr/bin/env python3
"""Times recompute and shard beside the same job without them, and prints a Markdown table.

The sides take turns, on generated data, and each figure is the median of the rounds. A deep residual network
should take a third of the memory under recompute, for at most 40% more time.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from command_line import add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program

RESIDUAL = """
data: {type: npy, path: images.npy, labels: labels.npy, val: 0}
blocks:
  unit: [residual: [conv3, batch_norm, relu, conv3, batch_norm], relu]
  conv3: [conv: {filters: 64, padding: same, bias: false}]
model: [conv3, batch_norm, relu, unit: {repeat: 50}, global_avg_pool, dense: $classes]
batch_size: 16
"""
DENSE = """
data: {type: npy, path: rows.npy, labels: labels.npy, val: 0}
blocks: {unit: [dense: 1024, relu]}
model: [unit: {repeat: 33}, dense: $classes]
optimizer: adam
batch_size: 1024
device: [cpu, cpu]
threads: 1
"""
JOBS = {
    "101 convolutions on 32x32 images": (
        RESIDUAL,
        ["recompute=off", "recompute=all", "memory_limit=440MB micro_batch=16"],
    ),
    "32 dense layers of 1,024, on two ranks": (DENSE, ["shard=off", "shard=optimizer", "shard=all"]),
}
SAMPLES = 8192


def measure(program: Program, config: Path, setting: str, steps: int) -> tuple[int, float]:
    """Its memory, and the seconds for a sample. The first report is left out: it touches fresh memory."""
    out = config.with_name("out")
    length = [f"steps={2 * steps}", f"report.every={steps} steps"]
    outcome = program.run("run", str(config), *setting.split(), *length, "--json", "--out", str(out))
    shutil.rmtree(out)
    return outcome.events("start")[0]["memory_bytes"], 1 / outcome.events("progress")[-1]["samples_per_s"]


def compare(program: Program, config: Path, settings: list[str], rounds: int, steps: int) -> list[list[str]]:
    results = [[measure(program, config, setting, steps) for setting in settings] for _ in range(rounds)]
    rows = []
    for side, setting in enumerate(settings):
        memory, plain = results[0][side][0], results[0][0][0]
        time = median(turn[side][1] / turn[0][1] for turn in results)
        rows.append([f"`{setting}`", f"{memory / 2**20:,.0f}", f"{memory / plain:.2f}", f"{time:.2f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trainer_option(parser)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    random, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "images.npy", random.integers(256, size=(SAMPLES, 3, 32, 32), dtype=np.uint8))
        np.save(folder / "rows.npy", random.standard_normal((SAMPLES, 64), np.float32))
        np.save(folder / "labels.npy", np.arange(SAMPLES) % 10)
        for job, (text, settings) in JOBS.items():
            config = folder / "job.yaml"
            config.write_text(text)
            found = compare(Program(options.trainer), config, settings, options.rounds, options.steps)
            rows += [[job if side == 0 else "", *row] for side, row in enumerate(found)]
    print(markdown_table(["job", "setting", "MB on a device", "memory", "time"], rows, text_columns=2))


if __name__ == "__main__":
    run_script(main)
