"""The checks of the GPU report. Each part yields its cases, so that one failure costs only one row."""

import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from program import Event, Failure, Outcome, Program, gpu_precisions, is_simulated, nearest_precision
from small_networks import NETWORKS, SHARED_CNN, SHARP, SMOOTH, Network, Settings
from timing import Trainer
from workloads import Job, config_for

STEPS, PAUSE_STEP, SANITIZED_STEPS = 24, 9, 7  # an epoch is 6 steps, the last with a short batch
LOSS_TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "bf16": 2e-2, "fp16": 5e-3}
NO_SIMULATED_SPEED = "the simulator's speed says nothing about a GPU's"
TWO_GPUS, SHARED_WORKLOAD = "[cuda:0,cuda:1]", "cifar10_resnet18"
# racecheck is slow, and NVIDIA's own kernels are not ours to mend.
NVIDIA_KERNELS = ["cudnn", "cublas", "cutlass", "xmma", "nvjet"]
SANITIZER_OPTIONS = {
    # trainer checks its own calls, and libraries probe with theirs.
    "memcheck": ["--report-api-errors", "no"],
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


@cache
def write_once(write_data: Callable[[Path], Settings], folder: Path) -> Settings:
    """A resume would take a file that was written again for other data."""
    return write_data(folder)


@dataclass
class Subject:
    """The program and GPU under test."""

    program: Program
    gpu: Event
    precisions: list[str]
    networks: list[str]
    configs: Path
    folder: Path
    deadline: float = math.inf  # of the present part, on time.monotonic's clock

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def train(
        self,
        network: Network,
        recipe: Settings,
        precision: str,
        *arguments: str,
        program: Program | None = None,
        out: Path | None = None,
    ) -> Run:
        """All runs share one cache of tuning, so a network's first run chooses for the rest."""
        config = self.folder / "small.yaml"
        settings = {
            "data": write_once(network.write_data, self.folder),
            "batch_size": 16,
            "steps": STEPS,
            "schedule": "cosine",
            "device": "cuda",
            "precision": precision,
            "tune": "auto",
            "report": {"every": "1000 steps"},  # a span of time would make the saved tallies vary
        }
        config.write_text(json.dumps(settings | recipe | network.settings))
        out = out or Path(tempfile.mkdtemp(dir=self.folder))
        return Run(
            out, (program or self.program).run("run", str(config), "--json", "--out", str(out), *arguments)
        )

    def contrasting_precisions(self) -> list[str]:
        """fp32 and the fastest, unless some were asked for."""
        if self.precisions != gpu_precisions(self.gpu):
            return self.precisions
        return list(dict.fromkeys(["fp32", nearest_precision("bf16", self.gpu)]))

    def cases(self, check: Callable[["Subject", Network, str], str]) -> Iterator[Case]:
        """The CNN in every precision, and the others in the one that they would be given."""
        for name in self.networks:
            for precision in self.precisions if name == "cnn" else [self.usual_precision(name)]:
                yield Case(f"{name}, {precision}", partial(check, self, NETWORKS[name], precision))

    def usual_precision(self, network: str) -> str:
        return self.contrasting_precisions()[0 if network == "mlp" else -1]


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
    plain, fast = (sum(check[key] for check in checks) for key in ("cases", "candidate_cases"))
    worst = max(checks, key=lambda check: check["error"])
    return (
        f"{len(checks)} ops, {plain} cases and {fast} of fast candidates; "
        f"largest error {worst['error']:.1e}, in {worst['op']}"
    )


def ops(subject: Subject) -> Iterator[Case]:
    return (Case(precision, partial(check_ops, subject, precision)) for precision in subject.precisions)


def check_training(
    subject: Subject, network: Network, precision: str, expected: Callable[[], list[float]]
) -> str:
    def compare(*arguments: str) -> str:
        found = subject.train(network, SMOOTH, precision, "report.every=1 step", *arguments).losses()
        summary = within(found, expected(), LOSS_TOLERANCES[precision])
        return f"GPU against CPU, {STEPS} steps from {found[0]:.2f} to {found[STEPS - 1]:.2f}: {summary}"

    try:
        return compare()
    except Failure as tuned:  # which of the two paths is at fault?
        try:
            compare("tune=off")
        except Failure as untuned:
            raise Failure(f"{tuned}; and with tune=off, {untuned}") from tuned
        raise Failure(f"{tuned}; but it passes with tune=off") from tuned


def losses_on_cpu(subject: Subject, network: Network) -> list[float]:
    return subject.train(network, SMOOTH, "fp32", "report.every=1 step", "device=cpu").losses()


def training(subject: Subject) -> Iterator[Case]:
    for name in subject.networks:
        expected = cache(partial(losses_on_cpu, subject, NETWORKS[name]))
        for precision in subject.precisions:
            yield Case(
                f"{name}, {precision}", partial(check_training, subject, NETWORKS[name], precision, expected)
            )


def check_replay(subject: Subject, network: Network, precision: str) -> str:
    stepwise = subject.program.with_variables(TRAINER_CUDA_DEBUG="1")
    runs = (subject.train(network, SHARP, precision, program=each) for each in (subject.program, stepwise))
    return f"graphs against single launches: {same_bits(*runs)}"


def replay(subject: Subject) -> Iterator[Case]:
    return subject.cases(check_replay)


def check_resume(subject: Subject, network: Network, precision: str) -> str:
    train = partial(subject.train, network, SHARP, precision)
    paused = train("--stop-after", f"{PAUSE_STEP} steps")
    if (step := paused.outcome.events("done")[0]["step"]) != PAUSE_STEP:
        raise Failure(f"the run paused at step {step}, not {PAUSE_STEP}")
    # With an empty cache, as on another host, the choices can come only from the checkpoint.
    elsewhere = subject.program.with_variables(TRAINER_DATA=tempfile.mkdtemp(dir=subject.folder))
    resumed = train("--resume", program=elsewhere, out=paused.folder)
    return f"paused against unbroken: {same_bits(resumed, train())}"


def check_move(subject: Subject) -> str:
    checkpoint = str(subject.train(NETWORKS["cnn"], SHARP, "fp32").folder / "last.safetensors")
    evaluate = partial(subject.program.run, "eval", checkpoint, "--json", "precision=fp32")
    cpu, gpu = (
        [event["loss"] for event in evaluate(f"device={device}").events("eval")] for device in ("cpu", "cuda")
    )
    return f"a GPU checkpoint evaluated on both: {within(cpu, gpu, LOSS_TOLERANCES['fp32'])}"


def resume(subject: Subject) -> Iterator[Case]:
    yield from subject.cases(check_resume)
    yield Case("to the CPU", partial(check_move, subject))


def check_two_gpus(subject: Subject, precision: str) -> str:
    # 90 samples in batches of 17 are shared unevenly, and leave a short batch.
    train = partial(subject.train, SHARED_CNN, SMOOTH, precision, "batch_size=17", "report.every=1 step")
    two, one = (train(f"device={device}").losses() for device in (TWO_GPUS, "cuda:0"))
    return f"two GPUs against one, {STEPS} steps: {within(two, one, LOSS_TOLERANCES[precision])}"


def measure_speed_up(subject: Subject, precision: str) -> str:
    if is_simulated(subject.gpu):
        raise Skipped(NO_SIMULATED_SPEED)
    config = config_for(SHARED_WORKLOAD, subject.configs, subject.folder)
    threads, batch = subject.program.device("cpu")["threads"], 256

    def rate(device: str, batch_size: int) -> float:
        job = Job(SHARED_WORKLOAD, config, device, precision, threads)
        trainer = Trainer(job, subject.program, subject.folder, f"batch_size={batch_size}")
        trainer.measure(2)
        if trainer.timing.problem:
            raise Failure(trainer.timing.reason)
        return trainer.timing.median()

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


def check_sanitized(subject: Subject, sanitizer: str, tool: str, network: str, precision: str) -> str:
    train = partial(subject.train, NETWORKS[network], SHARP, precision, f"steps={SANITIZED_STEPS}")
    train()  # to tune: under the tool that would be slow, and would choose other kernels than a real run
    log = subject.folder / f"{tool}-{network}-{precision}.log"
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
        run = train(program=program)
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
        for name in subject.networks:
            for precision in precisions if name == "cnn" else [subject.usual_precision(name)]:
                check = partial(check_sanitized, subject, path, tool, name, precision)
                yield Case(f"{tool}, {name}, {precision}", check)
