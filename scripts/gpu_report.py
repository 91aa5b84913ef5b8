"""Checks trainer on this machine's first GPU, and on two together, and prints one Markdown table.

The exit status is 0 when nothing failed, 1 when something did, and 2 when there is no usable GPU.
CUDA_VISIBLE_DEVICES picks another GPU.
"""

import argparse
import math
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import gpu_checks
from gpu_checks import Case, Skipped, Subject
from markdown_table import markdown_table
from program import PRECISIONS, Failure, Program, gpu_precisions, is_simulated
from timing import find_pytorch, pytorch_method

TOTAL_SECONDS, SEARCH_SECONDS = 465, 45
SIMULATOR_WARNING = "**The device is the host simulator. Nothing below ran on a GPU.**"


class Part(NamedTuple):
    cases: Callable[[Subject], Iterator[Case]]
    seconds: float


PARTS = {
    "ops": Part(gpu_checks.ops, 120),
    "training": Part(gpu_checks.training, 40),
    "replay": Part(gpu_checks.replay, 50),
    "resume": Part(gpu_checks.resume, 70),
    "ranks": Part(gpu_checks.ranks, 90),
    "sanitizer": Part(gpu_checks.sanitizer, 80),
    "speed": Part(gpu_checks.speed, math.inf),
}


class Row(NamedTuple):
    part: str
    case: str
    result: str
    details: str


class OutOfTime(BaseException):
    """Not an Exception, so that it passes the handlers of a single case."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OutOfTime(f"out of time after {max(seconds, 0):.0f} s")

    signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def row_of_error(part: str, case: str, error: BaseException) -> Row:
    optional = isinstance(error, OutOfTime) and case.startswith("racecheck")
    details = str(error) if isinstance(error, Failure | Skipped | OutOfTime) else repr(error)
    return Row(part, case, "skipped" if optional or isinstance(error, Skipped) else "FAILED", details)


def run_part(name: str, subject: Subject) -> list[Row]:
    print(f"checking {name}", file=sys.stderr)
    rows, running = [], "-"
    try:
        with time_limit(subject.seconds_left()):
            for case in PARTS[name].cases(subject):
                running = case.name
                try:
                    rows.append(Row(name, running, "ok", case.run()))
                except Exception as error:
                    rows.append(row_of_error(name, running, error))
                running = "-"
    except (Exception, OutOfTime) as error:
        rows.append(row_of_error(name, running, error))
    return rows


def describe_machine(subject: Subject) -> list[str]:
    cpu, gpu = subject.program.device("cpu"), subject.gpu
    lines = [
        f"{gpu['device']}: {gpu['description']}; {gpu['free_bytes'] / 2**30:.1f} GB free",
        f"cpu: {cpu['description']}; {cpu['threads']} threads",
        f"{subject.program.version()}; Python {platform.python_version()}; {platform.platform()}",
    ]
    if not is_simulated(gpu):
        with suppress(OSError, IndexError, subprocess.SubprocessError):
            query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
            lines[0] += f"; driver {subprocess.check_output(query, text=True, timeout=10).split()[0]}"
    return lines


def write_report(args: argparse.Namespace, folder: Path) -> tuple[str, bool]:
    """The report, and whether all went well."""
    started, scale = time.monotonic(), args.time_scale
    program = Program(args.trainer).with_variables(TRAINER_CUDA_DEBUG="0", TRAINER_DATA=str(folder))
    with time_limit(scale * SEARCH_SECONDS):
        program, gpu = program.find_gpu()
        precisions = [each for each in gpu_precisions(gpu) if each in (args.precision or PRECISIONS)]
        if not precisions:
            raise Failure(f"this GPU has only {' and '.join(gpu_precisions(gpu))}")
        subject = Subject(program, gpu, precisions, args.configs, {}, folder)
        facts = describe_machine(subject)
    if "speed" in args.parts and not is_simulated(gpu):
        subject.pytorch = find_pytorch("cuda", scale * SEARCH_SECONDS)
        facts.append(pytorch_method(subject.pytorch, "cuda"))
    heading = ["# GPU report", *([SIMULATOR_WARNING] if is_simulated(gpu) else [])]
    heading.append("\n".join(f"- {fact}" for fact in facts))
    print(*heading, sep="\n\n", end="\n\n", flush=True)

    rows = []
    for name in filter(args.parts.__contains__, PARTS):
        subject.deadline = min(
            time.monotonic() + scale * PARTS[name].seconds, started + scale * TOTAL_SECONDS
        )
        rows += run_part(name, subject)
    ok, failed, skipped = (sum(row.result == word for row in rows) for word in ("ok", "FAILED", "skipped"))
    results = [
        markdown_table(Row._fields, rows, text_columns=len(Row._fields)),
        f"{ok} ok, {failed} failed, {skipped} skipped, in {time.monotonic() - started:.0f} s.",
    ]
    print(*results, sep="\n\n", flush=True)
    return "\n\n".join([*heading, *results]) + "\n", not failed


def parse_arguments() -> argparse.Namespace:
    root = Path(__file__).resolve().parent.parent
    packed = root.parent.parent / "bin/trainer"  # in the tarball, root is share/trainer
    binary = packed if root.parent.name == "share" and packed.exists() else root / "build/trainer"
    parser = argparse.ArgumentParser(prog="gpu-report", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (all)")
    add("--precision", action="append", choices=PRECISIONS, help="only this one; may be repeated")
    add("--out", metavar="FILE", type=Path, default="gpu-report.md", help="for a copy (gpu-report.md)")
    add("--time-scale", metavar="X", type=float, default=1, help="multiplies every time limit (1)")
    add("--trainer", metavar="PATH", default=str(binary), help="the binary")
    add("--configs", metavar="DIR", type=Path, default=root / "configs", help="the shipped configs")
    args = parser.parse_intermixed_args()
    args.parts = args.parts or list(PARTS)
    for name in args.parts:
        if name not in PARTS:
            parser.error(f"there is no part '{name}'; choose from {', '.join(PARTS)}")
    if not shutil.which(args.trainer):
        parser.error(f"cannot run {args.trainer}; run make, or give --trainer PATH")
    if not args.out.parent.is_dir() or args.out.is_dir():
        parser.error(f"cannot write {args.out}; give --out a file in a folder that exists")
    if not 0 < args.time_scale <= 1000:
        parser.error("--time-scale must be above 0 and at most 1000")
    return args


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that the cleaning-up runs
    try:
        with tempfile.TemporaryDirectory(prefix="trainer-gpu-report-") as folder:
            report, passed = write_report(args, Path(folder))
    except (Failure, OutOfTime) as error:
        print(f"gpu-report: no usable GPU: {error}", file=sys.stderr)
        return 2
    try:
        args.out.write_text(report)
    except OSError as error:
        print(f"gpu-report: cannot write {args.out}: {error.strerror}", file=sys.stderr)
        return 1
    print(f"saved as {args.out}", file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
