"""Runs the trainer binary for the benchmark and the GPU report."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

Event = dict[str, Any]
PRECISIONS = ["fp32", "tf32", "bf16", "fp16"]


class Failure(Exception):
    """Something went wrong, and the message says what."""


class TimedOut(Failure):
    """A process was ended, or never started, for lack of time."""


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def events(self, name: str) -> list[Event]:
        events = (json.loads(line) for line in self.stdout.splitlines() if line.startswith("{"))
        return [event for event in events if event["event"] == name]

    def notes(self) -> list[str]:
        return re.findall(r"^note: (.*)", self.stderr, re.MULTILINE)

    def problem(self) -> str:
        _, label, error = self.stderr.partition("error: ")
        ending = f"exit status {self.status}" if self.status >= 0 else signal.strsignal(-self.status)
        last_line = self.stderr.strip().rpartition("\n")[2]
        return error.strip() if label else f"{ending}: {last_line}".strip(": ")


def kill(process: "subprocess.Popen[str]") -> None:
    """Ends the leader of a session, with its children."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def signals_held() -> Iterator[None]:
    """SIGINT and SIGTERM take effect when the block ends. A mask would pass to a child, so none is set."""
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


@dataclass(frozen=True)
class Program:
    binary: str
    variables: dict[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()  # a tool to run it under

    def with_variables(self, **variables: str) -> "Program":
        return replace(self, variables=self.variables | variables)

    @contextmanager
    def start(
        self, *arguments: str, stderr: int | IO[str] | None = None, limit: float | None = None
    ) -> Iterator["subprocess.Popen[str]"]:
        """A process that ends with the block or after `limit` seconds, and takes its children along."""
        expired = threading.Event()
        with ExitStack() as cleanup:
            with signals_held():  # or one could come when the process runs and nothing is set to end it
                process = subprocess.Popen(
                    [*self.launcher, self.binary, *arguments],
                    env=os.environ | self.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                )
                cleanup.callback(kill, cleanup.enter_context(process))

            def expire() -> None:
                expired.set()
                kill(process)

            if limit is not None:
                timer = threading.Timer(limit, expire)
                cleanup.callback(timer.cancel)
                timer.start()
            yield process
        if expired.is_set():
            raise TimedOut(f"trainer was stopped after {limit:.0f} s")

    def attempt(self, *arguments: str, limit: float | None = None) -> Outcome:
        with self.start(*arguments, stderr=subprocess.PIPE, limit=limit) as process:
            stdout, stderr = process.communicate()
        return Outcome(process.returncode, stdout, stderr)

    def run(self, *arguments: str, limit: float | None = None) -> Outcome:
        outcome = self.attempt(*arguments, limit=limit)
        if outcome.status:
            raise Failure(outcome.problem())
        return outcome

    def version(self) -> str:
        return self.run("--version").stdout.strip()

    def device(self, name: str) -> Event:
        return self.run("devices", "--json", f"device={name}").events("device")[0]

    def find_gpu(self) -> tuple["Program", Event]:
        """The first GPU, and this program with the NVIDIA wheels of this Python at the end of its path."""
        wheels = [str(folder) for root in sys.path for folder in sorted(Path(root).glob("nvidia/*/lib"))]
        if not wheels:
            return self, self.device("cuda")
        folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *wheels])
        helped = self.with_variables(LD_LIBRARY_PATH=":".join(folders))
        gpu = helped.device("cuda")
        # cuDNN's name does not say which CUDA it is for, so wheels for another CUDA would bring a wrong one.
        runtime = re.search(r"runtime (\d+)", gpu["description"])
        if runtime and not any(Path(folder, f"libcudart.so.{runtime[1]}").exists() for folder in wheels):
            with suppress(Failure):
                return self, self.device("cuda")
        return helped, gpu


def is_simulated(gpu: Event) -> bool:
    return bool(gpu["description"].startswith("Simulated"))


def capability(gpu: Event) -> int:
    architecture = re.search(r"sm_(\d+)", gpu["description"])
    return int(architecture[1]) if architecture else 80


def gpu_precisions(gpu: Event) -> list[str]:
    return ["fp32", "fp16"] if capability(gpu) < 80 else PRECISIONS


def nearest_precision(precision: str, gpu: Event) -> str:
    """What someone who wants `precision` for its speed would use on this card."""
    if capability(gpu) < 70 or "GTX" in gpu["description"]:  # no tensor cores
        return "fp32"
    return {"tf32": "fp32", "bf16": "fp16"}.get(precision, precision) if capability(gpu) < 80 else precision
