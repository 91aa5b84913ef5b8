#!/usr/bin/env python3
"""Times trainer beside PyTorch on generated data, and prints a Markdown table.

trainer reads, shuffles and augments its samples from disk; PyTorch trains on one batch that is already in
memory. Each figure is the median of the rounds. On the CPU they take turns; on a GPU this is the speed
part of the GPU report.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import gpu_tables
from chart import ratio_chart, scaling_chart
from command_line import ROOT, add_trainer_option, run_script
from cpu_timing import share_of_peak, take_turns
from gpu_timing import Session, gpu_jobs
from markdown_table import markdown_table
from program import Event, Failure, Program
from timing import Timing, Trainer, find_pytorch, pytorch_method
from workloads import CPU_WORKLOADS, GPU_WORKLOADS, GROUPS, WORKLOADS, Job, config_for, missing_config


def write_chart(pairs: dict[str, list[Timing]], where: str, path: Path | None) -> None:
    timed = {name: pair for name, pair in pairs.items() if len(pair) == 2 and all(x.rates for x in pair)}
    ratios = {name: ours.median() / theirs.median() for name, (ours, theirs) in timed.items()}
    notes = {name: f"{ours.median():,.0f} samples/s" for name, (ours, _) in timed.items()}
    if path and ratios:
        path.write_text(ratio_chart(f"Training speed over PyTorch's on {where} (log scale)", ratios, notes))


def bench_cpu(args: argparse.Namespace, program: Program, with_pytorch: bool, folder: Path) -> bool:
    pairs, rows = {}, []
    for name in args.workloads:
        print(f"timing {name}", file=sys.stderr)
        job = Job(name, config_for(name, args.configs, folder), "cpu", args.precision, args.threads)
        trainer = Trainer(job, program, folder)
        ours, *theirs = pairs[name] = take_turns(trainer, with_pytorch, args.rounds, args.seconds)
        for timing in pairs[name]:
            if timing.problem:
                print(f"{name}: {timing.reason}", file=sys.stderr)
        row = [name, ours.speed(), share_of_peak(trainer)]
        row += [text for timing in theirs for text in (timing.speed(), ours.ratio(timing))]
        rows.append(row + ["-" if timing.problem else f"{timing.peak_mb:,.0f}" for timing in pairs[name]])
    heads = ["workload", "trainer samples/s", "of peak", "trainer peak MB"]
    if with_pytorch:
        heads[3:] = ["PyTorch samples/s", "ratio", "trainer peak MB", "PyTorch peak MB"]
    print(markdown_table(heads, rows, text_columns=1))
    write_chart(pairs, f"{args.threads} CPU threads", args.chart)
    return not any(ours.problem for ours, *_ in pairs.values())


def bench_threads(args: argparse.Namespace, program: Program, folder: Path) -> bool:
    """trainer alone, on 1, 2, 4, ... threads in turns."""
    counts = sorted({args.threads, *(2**power for power in range(args.threads.bit_length()))})
    gains = {}
    for name in args.workloads:
        print(f"timing {name}", file=sys.stderr)
        config = config_for(name, args.configs, folder)
        sides = [
            Trainer(Job(name, config, "cpu", args.precision, count), program, folder) for count in counts
        ]
        for side in args.rounds * sides:
            side.measure(args.seconds)
            if side.timing.problem:
                raise Failure(f"{name}: {side.timing.reason}")
        gains[name] = [side.timing.median() / sides[0].timing.median() for side in sides]
    rows = [[name, *(f"{gain:.2f}" for gain in own)] for name, own in gains.items()]
    print(markdown_table(["speed over one thread's", *map(str, counts)], rows, text_columns=1))
    if args.chart:
        args.chart.write_text(scaling_chart("Training speed over one thread's (log scales)", counts, gains))
    return True


def bench_gpu(
    args: argparse.Namespace, program: Program, gpu: Event, with_pytorch: bool, folder: Path
) -> bool:
    session = Session(
        program, gpu, args.configs, folder, with_pytorch, math.inf, args.seconds, args.rounds, args.threads
    )
    session.run(gpu_jobs(args.workloads, [], gpu))
    print(*gpu_tables.summary(session.results), sep="\n\n")
    pairs = {result.name(): [result.tuned, gpu_tables.best_peer(result)] for result in session.results}
    write_chart(pairs, "a GPU", args.chart)
    return not any(result.has_failed() for result in session.results)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join([*WORKLOADS, *GROUPS])}")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add_trainer_option(parser)
    add("--configs", metavar="DIR", type=Path, default=ROOT / "configs", help="the shipped configs (configs)")
    add("--threads", metavar="N", type=int, help="for both sides (what trainer would choose)")
    add(
        "--precision",
        choices=["fp32", "bf16"],
        default="fp32",
        help="on the CPU; bf16 is autocast in PyTorch",
    )
    add("--rounds", metavar="N", type=int, help="for each side (3 on the CPU, 2 with CUDA)")
    add("--seconds", metavar="S", type=float, help="timed in each round (2.5 on the CPU, 1 with CUDA)")
    add("--chart", metavar="FILE", type=Path, help="also draw the ratios, as SVG")
    add("--scaling", action="store_true", help="time trainer alone, on every power of two up to --threads")
    args = parser.parse_args()
    cuda = args.device == "cuda"
    asked = [name for word in args.workloads for name in GROUPS.get(word, [word])]
    args.workloads = asked or (list(GPU_WORKLOADS) if cuda else CPU_WORKLOADS)
    args.rounds = (Session.rounds if cuda else 3) if args.rounds is None else args.rounds
    args.seconds = (Session.seconds if cuda else 2.5) if args.seconds is None else args.seconds
    for name in args.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(WORKLOADS)}")
        if config := missing_config(name, args.configs):
            parser.error(f"there is no {config} in {args.configs}; give --configs DIR")
    if cuda and (args.scaling or args.precision != "fp32"):
        parser.error("--scaling and --precision are for the CPU")
    if args.rounds < 1 or args.seconds <= 0 or (args.threads is not None and args.threads < 1):
        parser.error("--rounds, --seconds and --threads must be above 0")
    return args


def bench(args: argparse.Namespace) -> bool:
    program, gpu = (
        Program(args.trainer).find_gpu() if args.device == "cuda" else (Program(args.trainer), None)
    )
    args.threads = args.threads or program.device("cpu")["threads"]
    if args.scaling:
        with tempfile.TemporaryDirectory(prefix="trainer-bench-") as folder:
            return bench_threads(args, program, Path(folder))
    pytorch = find_pytorch(args.device)
    for line in program.run("devices").stdout.splitlines():
        print(f"- {line.strip()}")
    print(f"- {program.version()}, from disk, with the config's augmentation")
    print(f"- {pytorch_method(pytorch, args.device, args.precision)}")
    print(f"- threads: {args.threads}; medians of {args.rounds} x {args.seconds:g} s or more\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="trainer-bench-") as folder:
        if gpu:
            return bench_gpu(args, program, gpu, "missing" not in pytorch, Path(folder))
        return bench_cpu(args, program, "missing" not in pytorch, Path(folder))


if __name__ == "__main__":
    run_script(lambda: 0 if bench(parse_arguments()) else 1)
