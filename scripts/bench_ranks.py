#!/usr/bin/env python3
"""Times one process with one thread beside several one-thread ranks, and prints a Markdown table.

All train with the same global batch, on generated data. They take turns, and each figure is the median of the
rounds. Two ranks should train ResNet-18 at least 1.7 times as fast as one process.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from command_line import ROOT, add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program
from workloads import WORKLOADS, config_for, write_data

MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
ONE_MACHINE = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}


@dataclass
class Side:
    name: str
    program: Program
    device: str = "cpu"
    rates: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)

    def measure(self, settings: list[str], steps: int, out: Path) -> None:
        """The first report is left out of the speed, because its steps touch fresh memory."""
        length = [f"steps={2 * steps}", f"report.every={steps} steps"]
        outcome = self.program.run("run", *settings, *length, f"device={self.device}", "--out", str(out))
        shutil.rmtree(out)
        spent = outcome.events("done")[0]["time"]
        self.rates.append(outcome.events("progress")[-1]["samples_per_s"])
        self.shares.append(
            spent["communication"] / (spent["communication"] + spent["compute"] + spent["data_wait"])
        )

    def cells(self, alone: "Side") -> list[str]:
        ratio = median(own / theirs for own, theirs in zip(self.rates, alone.rates, strict=True))
        return [self.name, f"{median(self.rates):,.1f}", f"{ratio:.2f}", f"{median(self.shares):.1%}"]


def make_sides(binary: str, ranks: int) -> list[Side]:
    listed = Side(f"{ranks} ranks, device list", Program(binary), f"[{','.join(ranks * ['cpu'])}]")
    launched = Side(f"{ranks} ranks, mpirun", Program(binary, ONE_MACHINE, (*MPIRUN, "-n", str(ranks))))
    if not shutil.which("mpirun"):
        print("MPI is left out: there is no mpirun", file=sys.stderr)
    return [Side("one process", Program(binary)), listed, *([launched] if shutil.which("mpirun") else [])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workload", nargs="?", default="cifar10_resnet18", choices=WORKLOADS, help="(cifar10_resnet18)")
    add_trainer_option(parser)
    add("--configs", metavar="DIR", type=Path, default=ROOT / "configs", help="the shipped configs (configs)")
    add("--ranks", metavar="N", type=int, default=2, help="each needs a core of its own (2)")
    add("--rounds", metavar="N", type=int, default=3, help="turns for each side (3)")
    add("--steps", metavar="N", type=int, default=4, help="timed in each turn, after as many to warm up (4)")
    args = parser.parse_args()
    if args.ranks < 2 or args.rounds < 1 or args.steps < 1:
        parser.error("--ranks must be 2 or more, and --rounds and --steps 1 or more")
    return args


def main() -> None:
    args = parse_arguments()
    sides = make_sides(args.trainer, args.ranks)
    print(f"- {sides[0].program.device('cpu')['description']}")
    print(f"- {sides[0].program.version()}, {args.workload}, one thread in each process")
    print(f"- medians of {args.rounds} x {args.steps} steps, in turns\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="trainer-bench-") as name:
        folder = Path(name)
        settings = [config_for(args.workload, args.configs, folder), "--json", "threads=1", "data.val=0"]
        settings += write_data(WORKLOADS[args.workload].data, folder)
        for _ in range(args.rounds):
            for side in sides:
                side.measure(settings, args.steps, folder / "run")
    heads = ["training on", "samples/s", "ratio", "communication"]
    print(markdown_table(heads, [side.cells(sides[0]) for side in sides], text_columns=1))


if __name__ == "__main__":
    run_script(main)
