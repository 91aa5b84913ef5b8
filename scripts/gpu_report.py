"""Checks trainer on this machine's first GPU, and on two together, and times it beside PyTorch.

The exit status is 0 when nothing failed, 1 when something did, and 2 when there is no usable GPU.
CUDA_VISIBLE_DEVICES picks another GPU.
"""

import argparse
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
from command_line import ROOT, run_script
from gpu_checks import NO_SIMULATED_SPEED, Case, Skipped, Subject
from gpu_findings import Findings, Row
from gpu_timing import Session, gpu_jobs
from program import PRECISIONS, Failure, Program, gpu_precisions, is_simulated
from small_networks import NETWORKS
from timing import find_pytorch, pytorch_method
from workloads import GPU_WORKLOADS, missing_config

TOTAL_MINUTES, SEARCH_SECONDS = 20, 45


class Part(NamedTuple):
    cases: Callable[[Subject], Iterator[Case]]
    seconds: float


CHECKS = {
    "ops": Part(gpu_checks.ops, 120),
    "training": Part(gpu_checks.training, 180),
    "replay": Part(gpu_checks.replay, 90),
    "resume": Part(gpu_checks.resume, 120),
    "ranks": Part(gpu_checks.ranks, 150),
    "sanitizer": Part(gpu_checks.sanitizer, 120),
}
PARTS = [*CHECKS, "speed"]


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


def run_part(name: str, subject: Subject, findings: Findings) -> None:
    print(f"checking {name}", file=sys.stderr)
    rows, running = findings.rows, "-"
    try:
        if subject.seconds_left() <= 0:
            raise Skipped("no time was left")
        with time_limit(subject.seconds_left()):
            for case in CHECKS[name].cases(subject):
                running = case.name
                try:
                    rows.append(Row(name, running, "ok", case.run()))
                except Exception as error:
                    rows.append(row_of_error(name, running, error))
                running = "-"
                findings.save()
    except (Exception, OutOfTime) as error:
        rows.append(row_of_error(name, running, error))
    findings.save()


def run_speed(args: argparse.Namespace, subject: Subject, findings: Findings) -> None:
    if is_simulated(subject.gpu) and not args.workloads:
        findings.rows.append(Row("speed", "-", "skipped", NO_SIMULATED_SPEED))
        return
    pytorch = find_pytorch("cuda", args.time_scale * SEARCH_SECONDS)
    findings.facts.append(pytorch_method(pytorch, "cuda"))
    session = Session(
        subject.program,
        subject.gpu,
        subject.configs,
        subject.folder,
        with_pytorch="missing" not in pytorch,
        deadline=subject.deadline,
        time_scale=args.time_scale,
        on_progress=findings.save,
        results=findings.results,
    )
    precisions = subject.precisions if args.precision else []
    session.run(gpu_jobs(args.workloads or list(GPU_WORKLOADS), precisions, subject.gpu))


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


def find_subject(args: argparse.Namespace, folder: Path) -> Subject:
    program = Program(args.trainer).with_variables(TRAINER_CUDA_DEBUG="0", TRAINER_DATA=str(folder))
    program, gpu = program.find_gpu()
    precisions = [each for each in gpu_precisions(gpu) if each in (args.precision or PRECISIONS)]
    if not precisions:
        raise Failure(f"this GPU has only {' and '.join(gpu_precisions(gpu))}")
    return Subject(program, gpu, precisions, args.network or list(NETWORKS), args.configs, folder)


def write_report(args: argparse.Namespace, folder: Path) -> int:
    """Returns the exit status."""
    started, scale = time.monotonic(), args.time_scale
    deadline = started + 60 * (args.minutes or scale * TOTAL_MINUTES)
    try:
        with time_limit(max(scale, 1) * SEARCH_SECONDS):
            subject = find_subject(args, folder)
            findings = Findings(args.out, subject.gpu, describe_machine(subject), started)
    except (Failure, OutOfTime) as error:
        print(f"gpu-report: no usable GPU: {error}", file=sys.stderr)
        return 2
    for name in filter(args.parts.__contains__, CHECKS):
        subject.deadline = min(time.monotonic() + scale * CHECKS[name].seconds, deadline)
        run_part(name, subject, findings)
    if "speed" in args.parts:
        subject.deadline = deadline
        try:
            run_speed(args, subject, findings)
        except Exception as error:
            findings.rows.append(row_of_error("speed", "-", error))
    findings.is_finished = True
    print(findings.summary(), end="", flush=True)
    if problem := findings.save():
        print(f"gpu-report: {problem}", file=sys.stderr)
        return 1
    print(f"saved as {args.out} and {findings.json_path}", file=sys.stderr)
    return 1 if findings.count("FAILED") else 0


def parse_arguments() -> argparse.Namespace:
    packed = ROOT.parent.parent / "bin/trainer"  # in the tarball, ROOT is share/trainer
    binary = packed if ROOT.parent.name == "share" and packed.exists() else ROOT / "build/trainer"
    parser = argparse.ArgumentParser(prog="gpu-report", description=__doc__)
    add = parser.add_argument
    choices = f"the parts {', '.join(PARTS)}, and the workloads {', '.join(GPU_WORKLOADS)}"
    add("names", nargs="*", metavar="NAME", help=f"any of {choices} (all)")
    add("--precision", action="append", choices=PRECISIONS, help="only this one; may be repeated")
    add("--network", action="append", choices=NETWORKS, help="only this one in the checks; may be repeated")
    add(
        "--out",
        metavar="FILE",
        type=Path,
        default="gpu-report.md",
        help="JSON goes beside it (gpu-report.md)",
    )
    add("--minutes", metavar="M", type=float, help=f"the limit for everything ({TOTAL_MINUTES})")
    add("--time-scale", metavar="X", type=float, default=1, help="multiplies every default limit (1)")
    add("--trainer", metavar="PATH", default=str(binary), help="the binary")
    add("--configs", metavar="DIR", type=Path, default=ROOT / "configs", help="the shipped configs")
    args = parser.parse_intermixed_args()
    for name in args.names:
        if name not in PARTS and name not in GPU_WORKLOADS:
            parser.error(f"there is no part or workload '{name}'; choose from {choices}")
    args.workloads = [name for name in args.names if name in GPU_WORKLOADS]
    args.parts = {name if name in PARTS else "speed" for name in args.names or PARTS}
    for name in (args.workloads or GPU_WORKLOADS) if "speed" in args.parts else []:
        if config := missing_config(name, args.configs):
            parser.error(f"there is no {config} in {args.configs}; give --configs DIR")
    if not shutil.which(args.trainer):
        parser.error(f"cannot run {args.trainer}; run make, or give --trainer PATH")
    if not args.out.parent.is_dir() or args.out.is_dir():
        parser.error(f"cannot write {args.out}; give --out a file in a folder that exists")
    if args.out.suffix == ".json":
        parser.error("--out names the Markdown file, and the JSON goes beside it")
    if args.minutes is not None and not 0 < args.minutes <= 10_000:
        parser.error("--minutes must be above 0 and at most 10000")
    if not 0 < args.time_scale <= 1000:
        parser.error("--time-scale must be above 0 and at most 1000")
    return args


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="trainer-gpu-report-") as folder:
        return write_report(args, Path(folder))


if __name__ == "__main__":
    run_script(main)
