"""Times trainer and PyTorch in turns.

A child's peak memory starts from its parent's, so only the PyTorch processes import anything large.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from program import Program
from workloads import WORKLOADS, Job, config_for, write_data

CUDA_START_SECONDS = 4  # allowed for trainer to start and to save, each round
SETUP_SECONDS = 300  # allowed for anything but compiling, before a process is taken to hang
WORKER = str(Path(__file__).with_name("torch_worker.py"))


class Setup(NamedTuple):
    program: Program
    configs: Path
    device: str
    precisions: list[str]
    threads: int
    pytorch: dict[str, Any]  # from find_pytorch
    rounds: int
    seconds: float  # timed in each turn
    budget: float  # seconds for all workloads; torch.compile gets what the timings leave
    compile_limit: float | None = None  # seconds for each torch.compile, whatever the budget


def reap(process: subprocess.Popen[str]) -> float:
    """Waits for a process, and returns its peak resident memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / 1024


class Side:
    """One way of training one workload, and its results."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.rates: list[float] = []
        self.utilizations: list[float] = []
        self.peak_mb = 0.0
        self.problem = ""

    def measure(self, seconds: float) -> None:
        raise NotImplementedError

    def median(self) -> float:
        return median(self.rates) if self.rates and not self.problem else 0

    def speed(self) -> str:
        return self.problem or f"{self.median():,.{1 if self.median() < 1000 else 0}f}"

    def ratio(self, other: "Side") -> str:
        return f"{self.median() / other.median():.2f}" if self.median() and other.median() else "-"

    def share_of_peak(self) -> str:
        raise NotImplementedError

    def utilization(self) -> str:
        return f"{median(self.utilizations):.0%}" if self.utilizations else "-"


class Trainer(Side):
    def __init__(self, job: Job, program: Program, folder: Path) -> None:
        super().__init__(job)
        self.program, self.out = program, folder / "run"
        self.settings = [job.config, "--json"]
        self.settings += [*write_data(WORKLOADS[job.workload].data, folder), "data.val=0"]
        self.settings += [f"device={job.device}", f"precision={job.precision}", f"threads={job.threads}"]
        self.command = ["run", *self.settings, "--out", str(self.out)]
        self.command += ["steps=1000000000", "report.every=0.25s", "--stop-after", f"{SETUP_SECONDS}s"]

    def share_of_peak(self) -> str:
        """Its products a second, counted as direct convolutions, over the rate of a large matrix product."""
        lines = self.program.run("check", *self.settings, "--profile").stdout.splitlines()
        if len(lines) != 2 or not self.median():
            return "-"
        check, profile = map(json.loads, lines)
        return f"{self.median() * check['training_flops'] / profile['peak_flops_per_s']:.0%}"

    def measure(self, seconds: float) -> None:
        """Pauses the run once it has trained for long enough after its first report, which is left out."""
        batch, step, samples, spent, pausing = 0, 0, 0, 0.0, False
        with self.program.start(*self.command) as process:
            for event in map(json.loads, process.stdout or []):
                if event["event"] == "start":
                    batch = event["batch_size"]
                elif event["event"] == "progress":
                    fresh, step = (event["step"] - step) * batch if step else 0, event["step"]
                    samples += fresh
                    spent += fresh / event["samples_per_s"]
                    if fresh and event.get("gpu_utilization") is not None:
                        self.utilizations.append(event["gpu_utilization"])
                    if samples and spent >= seconds and not pausing:
                        os.kill(process.pid, signal.SIGUSR1)
                        pausing = True
            self.peak_mb = max(self.peak_mb, reap(process))
        shutil.rmtree(self.out, ignore_errors=True)
        if process.returncode == 0 and samples:
            self.rates.append(samples / spent)
        else:
            self.problem = "failed"


class PyTorch(Side):
    """Keeps its process between rounds, idle, so that it starts and compiles only once."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, WORKER, json.dumps(job)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that the compiler's helpers end with it
        )

    def answer(self, since: float, limit: float) -> float:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], max(0, since + limit - time.monotonic()))[0]:
            self.problem = f"timed out ({limit:.0f} s)"
        elif line := self.process.stdout.readline():
            return float(line)
        else:
            self.problem = "failed"
        self.close()
        return 0

    def measure(self, seconds: float) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # the missing answer reports it
            os.write(self.process.stdin.fileno(), f"{seconds}\n".encode())
        self.rates.append(self.answer(time.monotonic(), seconds + SETUP_SECONDS))

    def close(self) -> None:
        if self.process.returncode is None:
            with self.process:
                os.killpg(self.process.pid, signal.SIGKILL)
                self.peak_mb = reap(self.process)


def pytorch_forms(job: Job) -> list[list[Job]]:
    """For each PyTorch column, the forms of which it shows the fastest."""
    convolves = WORKLOADS[job.workload].convolves
    last = job._replace(channels_last=convolves)
    if job.device == "cuda":
        return [[last], [last._replace(compiled=True)]]
    return [[last, job] if convolves else [job]]


def compare(trainers: list[Trainer], setup: Setup, compile_limit: float) -> list[list[Side]]:
    """A row for each trainer: it, and the fastest side of each PyTorch column."""
    with ExitStack() as stack:

        def start(job: Job) -> PyTorch:
            side = PyTorch(job)
            stack.callback(side.close)
            return side

        rows = [
            [
                [start(job) for job in forms]
                for forms in pytorch_forms(trainer.job)
                if "missing" not in setup.pytorch
            ]
            for trainer in trainers
        ]
        for side in (side for row in rows for column in row for side in column):
            side.answer(side.started, compile_limit if side.job.compiled else SETUP_SECONDS)
        for _ in range(setup.rounds):
            for trainer, row in zip(trainers, rows, strict=True):
                for each in [trainer, *(side for column in row for side in column)]:
                    if not each.problem:
                        each.measure(setup.seconds)
                for column in row:  # a form that is far behind is not worth more rounds
                    best = max(side.median() for side in column)
                    column[:] = [side for side in column if side.median() >= 0.8 * best]
    return [
        [trainer, *(max(column, key=Side.median) for column in row)]
        for trainer, row in zip(trainers, rows, strict=True)
    ]


def find_pytorch(device: str, limit: float = SETUP_SECONDS) -> dict[str, Any]:
    """What PyTorch says of itself; under "missing", why it cannot be timed."""
    try:
        answer = subprocess.check_output([sys.executable, WORKER], text=True, timeout=limit)
    except subprocess.SubprocessError:
        return {"missing": "it fails to start"}
    found = dict(json.loads(answer.splitlines()[-1]))
    if device == "cuda" and "version" in found and "cuda" not in found:
        found["missing"] = f"version {found['version']} finds no CUDA device"
    return found


def pytorch_method(pytorch: dict[str, Any], device: str) -> str:
    if "missing" in pytorch:
        return f"PyTorch is left out: {pytorch['missing']}"
    forms = (
        f"{pytorch['cuda']}, TF32 off, autocast for 16 bits, channels-last, cudnn.benchmark, "
        "compiled with reduce-overhead"
        if device == "cuda"
        else "eager, fp32, the faster of contiguous and channels-last"
    )
    return f"PyTorch {pytorch['version']}, on one batch in memory: {forms}, fused optimizer"


def benchmark(setup: Setup, workloads: list[str], folder: Path) -> Iterator[list[Side]]:
    """A row for each workload and precision, as soon as it is known."""
    deadline = time.monotonic() + setup.budget
    timing_seconds = len(setup.precisions) * setup.rounds * (3 * setup.seconds + CUDA_START_SECONDS)
    for index, name in enumerate(workloads):
        print(f"timing {name}", file=sys.stderr)
        config = config_for(name, setup.configs, folder)
        jobs = [Job(name, config, setup.device, precision, setup.threads) for precision in setup.precisions]
        trainers = [Trainer(job, setup.program, folder) for job in jobs]
        spare = max(0, (deadline - time.monotonic()) / (len(workloads) - index) - timing_seconds)
        yield from compare(trainers, setup, spare if setup.compile_limit is None else setup.compile_limit)
