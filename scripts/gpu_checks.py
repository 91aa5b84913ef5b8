"""The parts of the GPU report. Each yields its cases, so that one failure costs only one row."""

import json
import math
import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from program import Event, Failure, Outcome, Program, gpu_precisions, half_precision, is_simulated
from timing import Setup, Side, Trainer, benchmark
from workloads import CUDA_WORKLOADS, Job, config_for, write_npy

SAMPLES, SHAPE, CLASSES = 100, (3, 8, 8), 4
STEPS, PAUSE_STEP, SANITIZED_STEPS = 24, 9, 7  # an epoch is 6 steps, the last with a short batch
LOSS_TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "bf16": 2e-2, "fp16": 5e-3}
# Rounding can tip the choice of max_pool or relu, so CPU and GPU are compared without them.
SMOOTH = {
    "vars": {"act": ["silu"], "pool": [{"avg_pool": 2}]},
    "optimizer": {"type": "sgd", "lr": 0.03, "momentum": 0.9, "clip_norm": 1},
}
SHARP = {
    "vars": {"act": ["relu"], "pool": [{"max_pool": 2}]},
    "optimizer": {"type": "adamw", "lr": 0.003, "clip_norm": 1},
}
MODEL = [
    {"conv": {"filters": 8, "padding": "same"}},
    "batch_norm",
    "$act",
    "$pool",
    {"residual": [{"conv": {"filters": 8, "padding": "same", "bias": False}}, "batch_norm"]},
    "$act",
    "flatten",
    {"dense": 16},
    "$act",
    {"dropout": 0.2},
    {"dense": "$classes"},
]
NO_SIMULATED_SPEED = "the simulator's speed says nothing about a GPU's"
TWO_GPUS, SHARED_WORKLOAD = "[cuda:0,cuda:1]", "cifar10_resnet18"
# Batch norm would see only each GPU's part of the batch. The wide layer fills a bucket of gradients.
SHARED_MODEL = [MODEL[0], "$act", "flatten", {"dense": 520}, *MODEL[-3:]]
# racecheck is slow, and NVIDIA's own kernels are not ours to mend.
NVIDIA_KERNELS = ["cudnn", "cublas", "cutlass", "xmma", "nvjet"]
SANITIZER_OPTIONS = {
    "memcheck": [
        "--report-api-errors",
        "no",
    ],  # trainer checks its own calls, and libraries probe with theirs
    "racecheck": [word for name in NVIDIA_KERNELS for word in ("--kernel-name-exclude", f"kns={name}")],
}


class Skipped(Exception):
    """A case cannot run here, and the message says why."""


class Case(NamedTuple):
    name: str
    run: Callable[[], str]  # returns what it found, or raises Failure or Skipped


class Run(NamedTuple):
    folder: Path
    outcome: Outcome

    def losses(self) -> list[float]:
        found = [event["train_loss"] for event in self.outcome.events("progress")]
        found += [event["val_loss"] for event in self.outcome.events("epoch")]
        if None in found:
            raise Failure("a loss is not finite")
        return found

    def tensors(self) -> dict[str, bytes]:
        """Weights and training state, apart from timings and the lengths of the logs that hold them."""
        content = (self.folder / "last.safetensors").read_bytes()
        end = 8 + int.from_bytes(content[:8], "little")
        header, body = json.loads(content[8:end]), content[end:]
        return {
            name: body[slice(*entry["data_offsets"])]
            for name, entry in header.items()
            if not name.endswith(("__metadata__", ".seconds", ".data_wait", ".bytes"))
            and not name.startswith("state.time.")
        }


@dataclass
class Subject:
    """The program and GPU under test."""

    program: Program
    gpu: Event
    precisions: list[str]
    configs: Path
    pytorch: dict[str, Any]
    folder: Path
    deadline: float = math.inf  # of the present part, on time.monotonic's clock

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @cached_property
    def data(self) -> dict[str, Any]:
        """Noisy images whose class shows in their colour, which augmentation leaves alone."""
        chance, pixels = random.Random(0), math.prod(SHAPE[1:])
        labels = bytes(index % CLASSES for index in range(SAMPLES))
        planes = (
            bytes(chance.randrange(192) + 64 * (channel == label) for _ in range(pixels))
            for label in labels
            for channel in range(SHAPE[0])
        )
        write_npy(self.folder / "images.npy", "|u1", (SAMPLES, *SHAPE), planes)
        write_npy(self.folder / "labels.npy", "|u1", (SAMPLES,), [labels])
        place = {"path": "images.npy", "labels": "labels.npy"}
        return {"type": "npy", **place, "layout": "nchw", "augment": [{"shift": 1}, "flip", {"cutout": 2}]}

    def train(
        self, recipe: dict[str, Any], *arguments: str, program: Program | None = None, out: Path | None = None
    ) -> Run:
        config = self.folder / "small.yaml"
        settings = {
            "data": self.data,
            "model": MODEL,
            "batch_size": 16,
            "steps": STEPS,
            "schedule": "cosine",
            "device": "cuda",
            "report": {"every": "1000 steps"},  # a span of time would make the saved tallies vary
        }
        config.write_text(json.dumps(settings | recipe))
        out = out or Path(tempfile.mkdtemp(dir=self.folder))
        return Run(
            out, (program or self.program).run("run", str(config), "--json", "--out", str(out), *arguments)
        )

    def contrasting_precisions(self) -> list[str]:
        """fp32 and one of 16 bits, unless some were asked for."""
        every = self.precisions == gpu_precisions(self.gpu)
        return ["fp32", half_precision(self.precisions)] if every else self.precisions

    def each_precision(self, check: Callable[["Subject", str], str]) -> Iterator[Case]:
        return (Case(precision, partial(check, self, precision)) for precision in self.precisions)


def within(found: list[float], expected: list[float], tolerance: float) -> str:
    if not found or len(found) != len(expected):
        raise Failure(f"{len(found)} losses were reported, against {len(expected)}")
    gap = max(abs(one - other) for one, other in zip(found, expected, strict=True))
    summary = f"losses differ by up to {gap:.1e} ({tolerance:.0e} allowed)"
    if gap > tolerance:
        raise Failure(summary)
    return summary


def same_bits(one: Run, other: Run) -> str:
    ours, theirs = one.tensors(), other.tensors()
    names = sorted(ours.keys() | theirs.keys())
    if different := [name for name in names if ours.get(name) != theirs.get(name)]:
        raise Failure(f"{len(different)} of {len(names)} tensors differ, first {different[0]}")
    return f"all {len(names)} tensors have the same bits after {STEPS} steps"


def check_ops(subject: Subject, precision: str) -> str:
    outcome = subject.program.attempt("devices", "--check", "--json", "device=cuda", f"precision={precision}")
    checks = outcome.events("op_check")
    if failed := [check for check in checks if not check["ok"]]:
        raise Failure(f"{', '.join(check['op'] for check in failed)}; the first: {failed[0]['problem']}")
    if outcome.status or not checks:
        raise Failure(f"after {len(checks)} ops: {outcome.problem()}")
    cases, worst = sum(check["cases"] for check in checks), max(checks, key=lambda check: check["error"])
    return f"{len(checks)} ops, {cases} cases; largest error {worst['error']:.1e}, in {worst['op']}"


def ops(subject: Subject) -> Iterator[Case]:
    return subject.each_precision(check_ops)


def training(subject: Subject) -> Iterator[Case]:
    expected = subject.train(SMOOTH, "report.every=1 step", "device=cpu").losses()

    def check(subject: Subject, precision: str) -> str:
        found = subject.train(SMOOTH, "report.every=1 step", f"precision={precision}").losses()
        summary = within(found, expected, LOSS_TOLERANCES[precision])
        return f"GPU against CPU, {STEPS} steps from {found[0]:.2f} to {found[STEPS - 1]:.2f}: {summary}"

    return subject.each_precision(check)


def check_replay(subject: Subject, precision: str) -> str:
    stepwise = subject.program.with_variables(TRAINER_CUDA_DEBUG="1")
    runs = (
        subject.train(SHARP, f"precision={precision}", program=each) for each in (subject.program, stepwise)
    )
    return f"graphs against single launches: {same_bits(*runs)}"


def replay(subject: Subject) -> Iterator[Case]:
    return subject.each_precision(check_replay)


def check_resume(subject: Subject, precision: str) -> str:
    paused = subject.train(SHARP, f"precision={precision}", "--stop-after", f"{PAUSE_STEP} steps")
    if (step := paused.outcome.events("done")[0]["step"]) != PAUSE_STEP:
        raise Failure(f"the run paused at step {step}, not {PAUSE_STEP}")
    resumed = subject.train(SHARP, f"precision={precision}", "--resume", out=paused.folder)
    return f"paused against unbroken: {same_bits(resumed, subject.train(SHARP, f'precision={precision}'))}"


def check_move(subject: Subject) -> str:
    checkpoint = str(subject.train(SHARP).folder / "last.safetensors")
    cpu, gpu = (
        [
            event["loss"]
            for event in subject.program.run("eval", checkpoint, "--json", f"device={device}").events("eval")
        ]
        for device in ("cpu", "cuda")
    )
    return f"a GPU checkpoint evaluated on both: {within(cpu, gpu, LOSS_TOLERANCES['fp32'])}"


def resume(subject: Subject) -> Iterator[Case]:
    yield from subject.each_precision(check_resume)
    yield Case("to the CPU", partial(check_move, subject))


def check_two_gpus(subject: Subject, precision: str) -> str:
    # 90 samples in batches of 17 are shared unevenly, and leave a short batch.
    recipe = SMOOTH | {"model": SHARED_MODEL, "batch_size": 17, "precision": precision}
    two, one = (
        subject.train(recipe, "report.every=1 step", f"device={device}").losses()
        for device in (TWO_GPUS, "cuda:0")
    )
    return f"two GPUs against one, {STEPS} steps: {within(two, one, LOSS_TOLERANCES[precision])}"


def measure_speed_up(subject: Subject, precision: str) -> str:
    if is_simulated(subject.gpu):
        raise Skipped(NO_SIMULATED_SPEED)
    config = config_for(SHARED_WORKLOAD, subject.configs, subject.folder)
    threads, batch = subject.program.device("cpu")["threads"], 256

    def rate(device: str, batch_size: int) -> float:
        side = Trainer(
            Job(SHARED_WORKLOAD, config, device, precision, threads), subject.program, subject.folder
        )
        side.command += [f"batch_size={batch_size}"]
        side.measure(2)
        if side.problem:
            raise Failure("trainer failed; its message is on stderr")
        return side.median()

    one, halved, doubled = rate("cuda:0", batch), rate(TWO_GPUS, batch), rate(TWO_GPUS, 2 * batch)
    return (
        f"{SHARED_WORKLOAD}, {precision}: one GPU does {one:,.0f} samples/s in batches of {batch}; "
        f"two do {halved / one:.2f}x that, and {doubled / one:.2f}x with {batch} each"
    )


def ranks(subject: Subject) -> Iterator[Case]:
    second = subject.program.attempt("devices", "--json", "device=cuda:1")
    if second.status:
        raise Skipped(f"it takes two GPUs, but {second.problem()}")
    precisions = subject.contrasting_precisions()
    for precision in precisions:
        yield Case(precision, partial(check_two_gpus, subject, precision))
    yield Case("speed-up", partial(measure_speed_up, subject, precisions[-1]))


def find_sanitizer() -> str | None:
    toolkits = filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda"])
    folders = [*os.get_exec_path(), *(f"{root}/bin" for root in toolkits)]
    return shutil.which("compute-sanitizer", path=":".join(folders))


def check_sanitized(subject: Subject, sanitizer: str, tool: str, precision: str) -> str:
    log = subject.folder / f"{tool}-{precision}.log"
    log.touch()
    launcher = (
        sanitizer,
        "--tool",
        tool,
        "--error-exitcode",
        "99",
        "--log-file",
        str(log),
        *SANITIZER_OPTIONS[tool],
    )
    program = replace(subject.program, launcher=launcher).with_variables(TRAINER_CUDA_DEBUG="1")

    def findings() -> list[str]:
        lines = (line.strip("= ") for line in log.read_text(errors="replace").splitlines())
        return [line for line in lines if line not in ("", "COMPUTE-SANITIZER")]

    try:
        run = subject.train(SHARP, f"precision={precision}", f"steps={SANITIZED_STEPS}", program=program)
    except Failure as failure:
        refusal = "first instrumented API call" if is_simulated(subject.gpu) else "Device not supported"
        if any(refusal in line for line in findings()):
            raise Skipped("compute-sanitizer does not support this device") from failure
        raise Failure("; ".join([*findings()[:4], str(failure)])) from failure
    if not run.outcome.events("done"):
        raise Failure("; ".join(["the run did not finish", *findings()[:4]]))
    return "; ".join([f"{SANITIZED_STEPS} steps", *findings()[-1:]])


def sanitizer(subject: Subject) -> Iterator[Case]:
    path = find_sanitizer()
    if not path:
        raise Skipped("compute-sanitizer is not installed")
    # tf32 runs the same kernels of ours as fp32, and fp16 adds loss scaling to those of bf16.
    precisions = [each for each in subject.precisions if each in ("fp32", "fp16")] or subject.precisions[:1]
    for tool in SANITIZER_OPTIONS:
        for precision in precisions:
            yield Case(f"{tool}, {precision}", partial(check_sanitized, subject, path, tool, precision))


def describe_speed(row: list[Side]) -> str:
    ours = row[0]
    if ours.problem:
        raise Failure("trainer failed; its message is on stderr")
    texts = [f"{ours.speed()} samples/s" + (f", GPU {ours.utilization()} busy" if ours.utilizations else "")]
    for name, side in zip(["eager PyTorch", "compiled"], row[1:], strict=False):
        texts.append(
            f"{name} {side.problem}" if side.problem else f"{ours.ratio(side)}x {name} ({side.speed()})"
        )
    return "; ".join(texts)


def speed(subject: Subject) -> Iterator[Case]:
    if is_simulated(subject.gpu):
        raise Skipped(NO_SIMULATED_SPEED)
    precisions = subject.contrasting_precisions()
    budget, threads = 0.85 * subject.seconds_left(), subject.program.device("cpu")["threads"]
    rounds = 3 if budget > 250 else 2 if budget > 150 else 1
    setup = Setup(
        subject.program, subject.configs, "cuda", precisions, threads, subject.pytorch, rounds, 1, budget
    )
    for row in benchmark(setup, CUDA_WORKLOADS, subject.folder):
        yield Case(f"{row[0].job.workload}, {row[0].job.precision}", partial(describe_speed, row))
