"""Times one job, in trainer or in a PyTorch process.

A child's peak memory starts from its parent's, so only the PyTorch processes import anything large.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from program import Event, Failure, Outcome, Program, TimedOut, kill
from workloads import WORKLOADS, Job, write_data

HANG_SECONDS = 300
WORKER = str(Path(__file__).with_name("torch_worker.py"))
FAILED, TOO_LARGE, TIMED_OUT = "failed", "does not fit", "out of time"


@dataclass
class Timing:
    """What was measured of one way to train one job."""

    rates: list[float] = field(default_factory=list)  # samples a second
    utilizations: list[float] = field(default_factory=list)
    data_waits: list[float] = field(default_factory=list)
    start_seconds: list[float] = field(default_factory=list)  # from each launch to the start event
    start: Event = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # trainer's own
    peak_mb: float = 0  # of the host
    problem: str = ""  # a word or two, for a table
    reason: str = ""

    def fail(self, error: Exception) -> None:
        self.reason = str(error) if isinstance(error, Failure) else repr(error)
        too_large = "out of memory" in self.reason
        self.problem = TIMED_OUT if isinstance(error, TimedOut) else TOO_LARGE if too_large else FAILED

    def median(self) -> float:
        return median(self.rates) if self.rates else 0

    def speed(self) -> str:
        rate = self.median()
        return f"{rate:,.{1 if rate < 1000 else 0}f}" if rate else self.problem or "-"

    def ratio(self, other: "Timing") -> str:
        return f"{self.median() / other.median():.2f}" if self.median() and other.median() else "-"


def reap(process: "subprocess.Popen[str]") -> float:
    """Waits for a process, and returns its peak resident memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / 1024


class Trainer:
    """Starts anew for each measurement."""

    def __init__(self, job: Job, program: Program, folder: Path, *overrides: str) -> None:
        self.job, self.program, self.out, self.timing = job, program, folder / "run", Timing()
        self.settings = [job.config, "--json", *write_data(WORKLOADS[job.workload].data, folder, job.device)]
        self.settings += ["data.val=0", f"device={job.device}", f"precision={job.precision}"]
        self.settings += [f"threads={job.threads}", *overrides]

    def profile(self, limit: float = HANG_SECONDS) -> tuple[Event, Event]:
        """The check and profile events."""
        outcome = self.program.run("check", *self.settings, "--profile", limit=limit)
        return outcome.events("check")[0], outcome.events("profile")[0]

    def measure(self, seconds: float, limit: float = HANG_SECONDS) -> None:
        try:
            self.timing.rates.append(self.train(seconds, limit))
        except Failure as failure:
            self.timing.fail(failure)
        finally:
            shutil.rmtree(self.out, ignore_errors=True)

    def train(self, seconds: float, limit: float) -> float:
        command = ["run", *self.settings, "--out", str(self.out), "steps=1000000000", "report.every=0.25s"]
        command += ["report.validate=off", "--stop-after", f"{HANG_SECONDS}s"]
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            with self.program.start(*command, stderr=errors, limit=limit) as process:
                rate = self.follow(process.stdout or [], seconds)
                if rate and self.job.device == "cpu":
                    os.kill(process.pid, signal.SIGUSR1)  # so that peak memory covers a checkpoint too
                elif rate:
                    kill(process)  # a large model's checkpoint takes longer than its timing
                list(process.stdout or [])
                self.timing.peak_mb = max(self.timing.peak_mb, reap(process))
            errors.seek(0)
            outcome = Outcome(process.returncode, "", errors.read())
        self.timing.notes += [note for note in outcome.notes() if note not in self.timing.notes]
        if not rate or (self.job.device == "cpu" and outcome.status):
            raise Failure(outcome.problem())
        return rate

    def follow(self, lines: Iterable[str], seconds: float) -> float:
        """The rate over `seconds` of reports after the first, or 0 if they end too soon."""
        launched, timing, step, samples, spent = time.monotonic(), self.timing, 0, 0, 0.0
        for event in (json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n"):
            if event["event"] == "start":
                timing.start = event
                timing.start_seconds.append(time.monotonic() - launched)
            elif event["event"] == "progress":
                fresh = (event["step"] - step) * timing.start["batch_size"] if step else 0
                step = event["step"]
                if not fresh:
                    continue
                samples += fresh
                spent += fresh / event["samples_per_s"]
                timing.data_waits.append(event["data_wait"])
                if event.get("gpu_utilization") is not None:
                    timing.utilizations.append(event["gpu_utilization"])
                if spent >= seconds:
                    return float(samples / spent)
        return 0


class PyTorch:
    """A process of torch_worker.py. A failure ends it, because CUDA may be unusable there afterwards."""

    def __init__(self, job: Job, **variables: str) -> None:
        self.peak_mb = 0.0
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, WORKER, json.dumps(job)],
            env=variables | os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
            start_new_session=True,  # so that the compiler's helpers end with it
        )
        self.send("build")

    def is_alive(self) -> bool:
        return self.process.returncode is None

    def send(self, *request: object) -> None:
        """Calls a method of the worker's Model, without waiting."""
        assert self.process.stdin
        self.asked = time.monotonic()
        with suppress(BrokenPipeError):  # the missing answer reports it
            os.write(self.process.stdin.fileno(), f"{json.dumps(request)}\n".encode())

    def receive(self, limit: float = HANG_SECONDS) -> Any:
        """The answer, if it comes within `limit` seconds of the request."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], max(0, self.asked + limit - time.monotonic()))[0]:
            self.close()
            raise TimedOut(f"PyTorch was stopped after {limit:.0f} s")
        answer = json.loads(self.process.stdout.readline() or "{}")
        if "value" in answer:
            return answer["value"]
        self.errors.seek(0)
        last_line = self.errors.read().strip().rpartition("\n")[2]
        self.close()
        raise Failure(answer.get("error") or f"PyTorch's process ended: {last_line}".strip(": "))

    def ask(self, *request: object, limit: float = HANG_SECONDS) -> Any:
        self.send(*request)
        return self.receive(limit)

    def close(self) -> None:
        if self.is_alive():
            with self.process, self.errors:
                kill(self.process)
                self.peak_mb = reap(self.process)


def find_pytorch(device: str, limit: float = HANG_SECONDS) -> dict[str, Any]:
    """What PyTorch says of itself; under "missing", why it cannot be timed."""
    try:
        answer = subprocess.check_output([sys.executable, WORKER], text=True, timeout=limit)
    except subprocess.SubprocessError:
        return {"missing": "it fails to start"}
    found = dict(json.loads(answer.splitlines()[-1]))
    if device == "cuda" and "version" in found and "cuda" not in found:
        found["missing"] = f"version {found['version']} finds no CUDA device"
    return found


def pytorch_method(pytorch: dict[str, Any], device: str, cpu_precision: str = "fp32") -> str:
    if "missing" in pytorch:
        return f"PyTorch is left out: {pytorch['missing']}"
    forms = (
        f"{pytorch['cuda']}, TF32 unless fp32, autocast for 16 bits, channels-last, cudnn.benchmark"
        if device == "cuda"
        else f"eager, {cpu_precision}, the faster of contiguous and channels-last"
    )
    return f"PyTorch {pytorch['version']}, on one batch in memory: {forms}, fused optimizer"
