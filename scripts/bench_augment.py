#!/usr/bin/env python3
"""Measures how many augmented photos of 224 pixels a second one core of the host can hand to a GPU.

It needs no GPU. A run on one CPU thread does the device's part on that thread, so the CPU time of the other
threads is the host's part. The photos are in the page cache, and the upload is not counted.
"""

import argparse
import json
import tempfile
from pathlib import Path

from command_line import add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program

PHOTOS, BATCH, WARM_STEPS = 512, 32, 8
SIZES = [(500, 375), (375, 500), (500, 333), (640, 360)]
EVERYTHING = "color_jitter, trivial_augment, rotate: 15, flip: both, erase, mixup: 0.2, cutmix: 1"
RECIPES = ["flip", "resized_crop, flip", "resized_crop: 0.35, flip", f"resized_crop, {EVERYTHING}"]
CONFIG = f"""
data: {{type: images, path: photos, size: 224, val: 0, normalize: imagenet}}
model: [global_avg_pool, dense: $classes]
batch_size: {BATCH}
device: cpu
threads: 1
report: {{every: 1 step}}
"""


def write_photos(folder: Path) -> None:
    """What they show makes no difference to the host."""
    for number in range(PHOTOS):
        width, height = SIZES[number % len(SIZES)]
        path = folder / f"photos/{number % 3}/{number}.ppm"
        path.parent.mkdir(parents=True, exist_ok=True)
        row = bytes((number + place) % 256 for place in range(3 * width))
        path.write_bytes(f"P6 {width} {height} 255\n".encode() + row * height)


def thread_seconds(process: int) -> dict[int, float]:
    tasks = Path(f"/proc/{process}/task").iterdir()
    return {int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}


def measure(program: Program, folder: Path, recipe: str, steps: int) -> list[str]:
    arguments = [str(folder / "net.yaml"), f"data.augment=[{recipe}]", f"steps={2 * (WARM_STEPS + steps)}"]
    readings: list[tuple[int, dict[int, float]]] = []
    with program.start("run", *arguments, "--out", tempfile.mkdtemp(dir=folder), "--json") as process:
        assert process.stdout
        for event in map(json.loads, process.stdout):
            if event["event"] == "progress" and event["step"] >= WARM_STEPS + len(readings) * steps:
                readings.append((event["step"], thread_seconds(process.pid)))
            if len(readings) == 2:
                break
    (first, before), (last, after) = readings
    each = {task: (after[task] - before[task]) / ((last - first) * BATCH) for task in before}
    device = each.pop(process.pid)
    host = sum(each.values())
    return [recipe, f"{1e6 * host:.0f}", f"{1 / host:,.0f}", f"{1e6 * device:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trainer_option(parser)
    parser.add_argument("--steps", type=int, default=100, help=f"of {BATCH} photos, for each recipe")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = Program(arguments.trainer, {"TRAINER_DATA": name})
        write_photos(folder)
        (folder / "net.yaml").write_text(CONFIG)
        rows = [measure(program, folder, recipe, arguments.steps) for recipe in RECIPES]
    heads = ["augment", "host: µs a photo", "photos a second", "the rest of a step on a CPU: µs a photo"]
    print(markdown_table(heads, rows, text_columns=1))


if __name__ == "__main__":
    run_script(main)
