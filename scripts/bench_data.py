#!/usr/bin/env python3
"""Measures tables at scale, the latency of `predict -`, and the cost of background validation."""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from command_line import add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program

COLUMNS = 50
BLOCK_ROWS = 20_000
HEADER = ",".join(f"x{column}" for column in range(COLUMNS))
MIXED_HEADER = "order_id,day,city,shop,price,count,width,height,remark"


def numeric_row(chance: random.Random) -> str:
    values = [chance.gauss(0, 1) for _ in range(COLUMNS)]
    return ",".join(f"{value:.4f}" for value in values) + f",{int(values[0] > values[1])}\n"


def mixed_row(chance: random.Random) -> str:
    cells = [
        f"A{chance.randrange(10**8)}",
        f"2023-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        chance.choice(["Oslo", "Lima", "Zürich", ""]),
        f"shop {chance.randrange(300)}",
        f"${90 * chance.random():.2f}",
        chance.choice(["1", "2", "30", "NA"]),
        f"{chance.random():.5f}",
        f"{chance.random():.5f}",
        chance.choice(['"late, but whole"', '"left at\nthe door"', "none"]),
    ]
    return ",".join(cells) + f",{chance.choice(['yes', 'no'])}\r\n"


def write_table(
    path: Path, rows: int, header: str = HEADER, make_row: Callable[[random.Random], str] = numeric_row
) -> None:
    """One block of rows, again and again, because Python writes numbers slower than trainer reads them."""
    chance = random.Random(0)
    block = "".join(make_row(chance) for _ in range(BLOCK_ROWS)).encode()
    with path.open("wb") as file:
        file.write(f"{header},y\n".encode())
        for _ in range(rows // BLOCK_ROWS):
            file.write(block)
        os.fsync(file.fileno())


def table_run(table: Path, out: Path) -> list[str]:
    keys = [f"data.path={table}", "data.target=y", "batch_size=2048", "epochs=1", "device=cpu"]
    return ["run", "tabular_mlp", *keys, "--out", str(out), "--json"]


class Timing(NamedTuple):
    to_start: float
    in_all: float
    peak_mb: float


def time_run(program: Program, arguments: list[str]) -> Timing:
    """VmHWM is read while the run lives, since the peak that wait4 gives would include this Python's."""
    began, to_start, peak_kb = time.perf_counter(), 0.0, 0
    with program.start(*arguments, "report.every=0.05s") as process:
        assert process.stdout
        for line in process.stdout:
            to_start = to_start or time.perf_counter() - began
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = max([peak_kb, *(int(row.split()[1]) for row in status.splitlines() if "VmHWM" in row)])
            assert "event" in json.loads(line)
        if process.wait():
            raise SystemExit(process.returncode)
    return Timing(to_start, time.perf_counter() - began, peak_kb / 1024)


def time_preparation(program: Program, folder: Path, keys: list[str]) -> tuple[float, float]:
    """The seconds that preparing takes, and those of the rest of a first start.

    The second start finds the records, which are the largest entry, but not the statistics and splits.
    """
    seconds = []
    for kept in (1, 0):
        began = time.perf_counter()
        program.run("check", "tabular_mlp", "data.target=y", "device=cpu", *keys)
        seconds.append(time.perf_counter() - began)
        for entry in sorted(folder.glob("prepared/*"), key=lambda path: -path.stat().st_size)[kept:]:
            entry.unlink()
    return seconds[0] - seconds[1], seconds[1]


def measure_preparation(program: Program, folder: Path, options: argparse.Namespace) -> None:
    """The ways take turns, and each figure is the median of three."""
    ways = {"one thread": (program, "threads=1"), "all threads": (program, "threads=auto")}
    if options.peer:
        ways["peer"] = (replace(program, binary=str(options.peer.resolve())), "threads=auto")
    table, rows, lines = folder / "large.csv", min(options.rows, 2_000_000), []
    for name, header, make_row, count, keys in [
        ("numeric", HEADER, numeric_row, rows // 3, []),
        ("mixed", MIXED_HEADER, mixed_row, rows * 2 // 3, ["data.id=order_id"]),
    ]:
        write_table(table, max(count, BLOCK_ROWS), header, make_row)
        megabytes = table.stat().st_size / 1e6
        times: dict[str, list[tuple[float, float]]] = {way: [] for way in ways}
        for way, (runner, threads) in 3 * list(ways.items()):
            times[way].append(time_preparation(runner, folder, [f"data.path={table}", threads, *keys]))
        medians = {way: list(map(statistics.median, zip(*times[way], strict=True))) for way in ways}
        for way, (own, rest) in medians.items():
            figures = [f"{megabytes / own:.0f}", f"{medians['one thread'][0] / own:.2f}"]
            lines.append([f"{name}, {megabytes:.0f} MB", way, *figures, f"{own:.2f}", f"{rest:.2f}"])
        table.unlink()
    heads = ["table", "way", "MB/s", "over one thread", "s to prepare", "s for the rest of the start"]
    print(markdown_table(heads, lines, text_columns=2))


def measure_scale(program: Program, folder: Path, options: argparse.Namespace) -> None:
    lines = []
    for count in (options.rows // 10, options.rows):
        table = folder / "large.csv"
        write_table(table, count)
        megabytes = table.stat().st_size / 1e6
        first, second = (time_run(program, table_run(table, folder / f"{count}-{n}")) for n in (1, 2))
        figures = [f"{megabytes:,.0f}", f"{first.to_start:.1f}", f"{megabytes / first.to_start:.0f}"]
        figures += [f"{first.in_all:.1f}", f"{second.to_start:.2f}", f"{second.in_all:.1f}"]
        lines.append([f"{count:,}", *figures, f"{max(first.peak_mb, second.peak_mb):.0f}"])
        table.unlink()
        program.run("cache", "clear")
    heads = ["rows", "MB", "first run: s to start", "MB/s", "s in all", "second run: s to start", "s in all"]
    print(markdown_table([*heads, "peak MB"], lines, text_columns=0))


def measure_latency(program: Program, folder: Path, _options: argparse.Namespace) -> None:
    write_table(folder / "small.csv", BLOCK_ROWS)
    program.run(*table_run(folder / "small.csv", folder / "small"))
    rows = [line.rpartition(b",")[0] + b"\n" for line in (folder / "small.csv").read_bytes().splitlines()]
    command, launches, trips = [program.binary, "predict", str(folder / "small"), "-"], [], []
    for _ in range(10):
        began = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdin
            assert process.stdout
            into, out = process.stdin.fileno(), process.stdout.fileno()
            os.write(into, rows[0] + rows[1])
            assert os.read(out, 4096).startswith(b"1,")
            launches.append(time.perf_counter() - began)
            for row in rows[2:5000]:
                began = time.perf_counter()
                os.write(into, row)
                os.read(out, 4096)
                trips.append(time.perf_counter() - began)
    slow = statistics.quantiles(trips, n=100)[-1]
    print(f"round trip: median {statistics.median(trips) * 1e6:.1f} us, 99th percentile {slow * 1e6:.1f} us")
    print(f"launch to first answer: median {statistics.median(launches) * 1e3:.0f} ms")


def measure_background(program: Program, folder: Path, _options: argparse.Namespace) -> None:
    """One thread trains, so that a core is spare, and validates 1,000 samples ten times as often as usual."""
    keys = ["threads=1", "device=cpu", "report.every=1s", "--stop-after", "5s", "--json"]
    rates: dict[str, list[float]] = {"off": [], "cpu": []}
    for turn in range(7):
        for where in sorted(rates, reverse=bool(turn % 2)):
            out = str(folder / f"{where}-{turn}")
            outcome = program.run("run", "quickstart", f"report.validate={where}", "--out", out, *keys)
            last = outcome.events("progress")[-1]
            rates[where].append(last["step"] / last["seconds"])
    ratios = sorted(on / off for on, off in zip(rates["cpu"], rates["off"], strict=True))
    spread = f"{ratios[0]:.3f} to {ratios[-1]:.3f}"
    print(f"speed with background validation over without: median {statistics.median(ratios):.3f} ({spread})")


PARTS: dict[str, Callable[[Program, Path, argparse.Namespace], None]] = {
    "prepare": measure_preparation,
    "scale": measure_scale,
    "latency": measure_latency,
    "background": measure_background,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    add_trainer_option(parser)
    parser.add_argument("--peer", type=Path, help="another build, to prepare the same tables")
    parser.add_argument("--rows", type=int, default=30_000_000, help="which take 0.6 KB of disk each")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        program = Program(arguments.trainer, {"TRAINER_DATA": folder})
        for part in arguments.parts or PARTS:
            PARTS[part](program, Path(folder), arguments)


if __name__ == "__main__":
    run_script(main)
