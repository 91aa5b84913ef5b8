#!/usr/bin/env python3
"""Times trainer beside PyTorch on generated data, and prints a Markdown table.

trainer reads, shuffles and augments its samples from disk; PyTorch trains on one batch that is already in
memory. They take turns, and each figure is the median of the rounds.
"""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chart import ratio_chart
from markdown_table import markdown_table
from program import Failure, Program, gpu_precisions, half_precision
from timing import Setup, Side, benchmark, find_pytorch, pytorch_method
from workloads import CUDA_WORKLOADS, GROUPS, WORKLOADS, shipped_config

CUDA_BUDGET_SECONDS = 280


def cells(row: list[Side]) -> list[str]:
    ours, cuda = row[0], row[0].job.device == "cuda"
    texts = [ours.job.workload, *([ours.job.precision] if cuda else []), ours.speed()]
    texts += [ours.utilization() if cuda else ours.share_of_peak()]
    texts += [text for side in row[1:] for text in (side.speed(), ours.ratio(side))]
    return texts + ["-" if side.problem else f"{side.peak_mb:,.0f}" for side in row]


def print_table(rows: list[list[Side]], device: str) -> None:
    names = ["trainer", *(["PyTorch eager", "torch.compile"] if device == "cuda" else ["PyTorch"])]
    names = names[: len(rows[0])]
    labels = ["workload", "precision"] if device == "cuda" else ["workload"]
    heads = [*labels, "trainer samples/s", "GPU busy" if device == "cuda" else "of peak"]
    heads += [head for name in names[1:] for head in (f"{name} samples/s", "ratio")]
    heads += [f"{name} peak {'host ' if device == 'cuda' else ''}MB" for name in names]
    print(markdown_table(heads, list(map(cells, rows)), text_columns=len(labels)))


def write_chart(rows: list[list[Side]], setup: Setup, path: Path) -> None:
    pairs = {
        row[0].job.workload: row[:2] for row in rows if len(row) > 1 and row[0].median() and row[1].median()
    }
    ratios = {name: ours.median() / theirs.median() for name, (ours, theirs) in pairs.items()}
    notes = {name: f"{ours.median():,.0f} samples/s" for name, (ours, _) in pairs.items()}
    if ratios:
        where = f"{setup.threads} CPU threads" if setup.device == "cpu" else "a GPU"
        path.write_text(ratio_chart(f"Training speed over PyTorch's on {where} (log scale)", ratios, notes))


def print_setup(setup: Setup) -> None:
    for line in setup.program.run("devices").stdout.splitlines():
        print(f"- {line.strip()}")
    print(f"- {setup.program.version()}, from disk, with the config's augmentation")
    print(f"- {pytorch_method(setup.pytorch, setup.device)}")
    print(f"- threads: {setup.threads}; medians of {setup.rounds} x {setup.seconds:g} s or more, in turns")
    print(flush=True)


def parse_arguments() -> argparse.Namespace:
    root = Path(__file__).resolve().parent.parent
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join([*WORKLOADS, *GROUPS])}")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--trainer", metavar="PATH", default=str(root / "build/trainer"), help="the binary (build/trainer)")
    add("--configs", metavar="DIR", type=Path, default=root / "configs", help="the shipped configs (configs)")
    add("--threads", metavar="N", type=int, help="for both sides (what trainer would choose)")
    add("--rounds", metavar="N", type=int, default=3, help="turns for each side (3)")
    add("--seconds", metavar="S", type=float, help="timed in each turn (2.5 on the CPU, 1 with CUDA)")
    add("--compile-limit", metavar="S", type=float, help="for each torch.compile (a share of 5 minutes)")
    add("--chart", metavar="FILE", type=Path, help="also draw the ratios, as SVG")
    args = parser.parse_args()
    cuda = args.device == "cuda"
    asked = [name for word in args.workloads for name in GROUPS.get(word, [word])]
    args.workloads = asked or (CUDA_WORKLOADS if cuda else list(WORKLOADS))
    args.seconds = (1 if cuda else 2.5) if args.seconds is None else args.seconds
    for name in args.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(WORKLOADS)}")
        config = shipped_config(name, args.configs)
        if not WORKLOADS[name].config and not config.is_file():
            parser.error(f"there is no {config.name} in {args.configs}; give --configs DIR")
    if not shutil.which(args.trainer):
        parser.error(f"cannot run {args.trainer}; run make, or give --trainer PATH")
    if args.rounds < 1 or args.seconds <= 0 or (args.threads is not None and args.threads < 1):
        parser.error("--rounds, --seconds and --threads must be above 0")
    return args


def make_setup(args: argparse.Namespace) -> Setup:
    program, precisions = Program(args.trainer), ["fp32"]
    if args.device == "cuda":
        program, gpu = program.find_gpu()
        precisions.append(half_precision(gpu_precisions(gpu)))
    return Setup(
        program,
        args.configs,
        args.device,
        precisions,
        args.threads or program.device("cpu")["threads"],
        find_pytorch(args.device),
        args.rounds,
        args.seconds,
        CUDA_BUDGET_SECONDS,
        args.compile_limit,
    )


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that the cleaning-up runs
    try:
        setup = make_setup(args)
    except Failure as failure:
        print(f"bench.py: {failure}", file=sys.stderr)
        return 2
    print_setup(setup)
    with tempfile.TemporaryDirectory(prefix="trainer-bench-") as folder:
        rows = list(benchmark(setup, args.workloads, Path(folder)))
        print_table(rows, args.device)
    if args.chart:
        write_chart(rows, setup, args.chart)
    return 1 if any(row[0].problem for row in rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
