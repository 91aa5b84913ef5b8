#!/usr/bin/env python3
"""Times trainer beside PyTorch on generated data, and prints a Markdown table.

trainer reads, shuffles and augments its samples from disk; PyTorch trains on one batch that is already in
memory. They take turns, and each figure is the median of the rounds.
"""

# A child's peak memory starts from its parent's, so only the PyTorch processes import anything large.
import argparse
import json
import math
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

CUDA_BUDGET_SECONDS = 280
CUDA_START_SECONDS = 4  # allowed for trainer to start and to save, each round
SETUP_SECONDS = 300  # allowed for anything but compiling, before a process is taken to hang


class Data(NamedTuple):
    name: str
    samples: int
    shape: tuple[int, ...]
    classes: int


class Workload(NamedTuple):
    data: Data
    convolves: bool = False
    tabular_batch: int = 0  # otherwise the workload is the shipped config of its name


CIFAR = Data("colour", 50_000, (3, 32, 32), 10)
MNIST = Data("grey", 60_000, (1, 28, 28), 10)
TABLE = Data("table", 204_800, (50,), 2)
WORKLOADS = {
    "cifar10_vgg16": Workload(CIFAR, convolves=True),
    "cifar10_resnet18": Workload(CIFAR, convolves=True),
    "fashion_mnist_cnn": Workload(MNIST, convolves=True),
    "quickstart": Workload(MNIST, convolves=True),
    "mnist_mlp": Workload(MNIST),
    "tabular_32": Workload(TABLE, tabular_batch=32),
    "tabular_2048": Workload(TABLE, tabular_batch=2048),
}
# The quickest to compile goes first, and leaves its spare time to the others.
CUDA_WORKLOADS = ["tabular_32", "cifar10_vgg16", "cifar10_resnet18"]
TABULAR_CONFIG = """\
data: {type: npy}
model: [dense: 32, relu, dense: 32, relu, dense: 2]
optimizer: {type: adam, lr: 3e-4}
"""


class Job(NamedTuple):
    """What one process trains."""

    workload: str
    config: str
    device: str
    precision: str
    threads: int
    channels_last: bool = False
    compiled: bool = False


def describe_pytorch() -> dict[str, Any]:
    try:
        import peer  # noqa: F401
        import torch
    except (ImportError, OSError) as error:
        return {"missing": str(error)}
    if not torch.cuda.is_available():
        return {"version": torch.__version__}
    cudnn_version: Callable[[], int | None] = torch.backends.cudnn.version
    return {
        "version": torch.__version__,
        "cuda": f"CUDA {torch.version.cuda}, cuDNN {cudnn_version()}",
        "capability": torch.cuda.get_device_capability()[0],
    }


def pytorch_step(job: Job) -> tuple[Callable[[], None], int]:
    """A function that takes one training step, and its batch size."""
    import peer
    import torch

    torch.set_flush_denormal(True)  # one batch is soon learnt by heart, and tiny gradients must not slow it
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
    config, data = peer.load_config(Path(job.config)), WORKLOADS[job.workload].data
    batch = config.get("batch_size", 32)
    network: Any = peer.Network(config, data.shape, data.classes).to(job.device)
    inputs = torch.randn(batch, *data.shape, device=job.device)
    labels = torch.randint(data.classes, (batch,), device=job.device)
    if job.channels_last:
        network.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    loss, optimizer = peer.make_loss(config), peer.make_optimizer(config, network, fused=True)
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(job.precision)
    scaler = torch.amp.GradScaler(job.device) if job.precision == "fp16" else None

    def eager(x: torch.Tensor, y: torch.Tensor) -> Any:
        if half is None:
            return loss(network(x), y)
        with torch.autocast(job.device, half):
            return loss(network(x), y)

    forward: Any = torch.compile(eager, mode="reduce-overhead") if job.compiled else eager

    def step() -> None:
        if job.compiled:
            mark_step_begin: Callable[[], None] = torch.compiler.cudagraph_mark_step_begin
            mark_step_begin()
        optimizer.zero_grad()
        if scaler is None:
            forward(inputs, labels).backward()
            optimizer.step()
        else:
            scaler.scale(forward(inputs, labels)).backward()
            scaler.step(optimizer)
            scaler.update()

    return step, batch


def serve_pytorch(job: Job) -> None:
    """Says when it is ready, then answers each number of seconds on stdin with samples per second."""
    import torch

    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints is not an answer
    step, batch = pytorch_step(job)

    def clock() -> float:
        if job.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def speed(seconds: float, fewest_steps: int) -> float:
        start, steps = clock(), 0
        while steps < fewest_steps or time.perf_counter() - start < seconds:
            step()
            steps += 1
        return steps * batch / (clock() - start)

    if job.compiled:
        speed(0, 4)  # compiles, then records the CUDA graphs
    print(0, file=answers)
    for turn, line in enumerate(sys.stdin):
        if turn == 0:  # not before, because cudnn.benchmark needs the device to itself
            speed(0.3, 5 if job.device == "cuda" else 1)
        print(speed(float(line), 2), file=answers)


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
        self.peak_mb = 0.0
        self.problem = ""

    def measure(self, seconds: float) -> None:
        raise NotImplementedError

    def median(self) -> float:
        rates = sorted(self.rates)
        return (
            (rates[len(rates) // 2] + rates[(len(rates) - 1) // 2]) / 2 if rates and not self.problem else 0
        )


class Trainer(Side):
    def __init__(self, job: Job, binary: str, folder: Path) -> None:
        super().__init__(job)
        inputs, labels = write_data(WORKLOADS[job.workload].data, folder)
        self.out = folder / "run"
        self.command = [binary, "run", job.config, "--json", "--out", str(self.out)]
        self.command += ["data.type=npy", f"data.path={inputs}", f"data.labels={labels}", "data.val=0"]
        self.command += [f"device={job.device}", f"precision={job.precision}", f"threads={job.threads}"]
        self.command += ["steps=1000000000", "report.every=0.25s", "--stop-after", f"{SETUP_SECONDS}s"]

    def measure(self, seconds: float) -> None:
        """Pauses the run once it has trained for long enough after its first report, which is left out."""
        batch, step, samples, spent, pausing = 0, 0, 0, 0.0, False
        with subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True) as process:
            for event in map(json.loads, process.stdout or []):
                if event["event"] == "start":
                    batch = event["batch_size"]
                elif event["event"] == "progress":
                    fresh, step = (event["step"] - step) * batch if step else 0, event["step"]
                    samples += fresh
                    spent += fresh / event["samples_per_s"]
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
            [sys.executable, __file__, "--serve", json.dumps(job)],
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


def write_npy(path: Path, dtype: str, shape: tuple[int, ...], make_row: Callable[[], bytes]) -> None:
    """Draws rows from a small stock, which is quick and keeps this process small."""
    header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    stock = [make_row() for _ in range(256)]
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode())
        file.writelines(random.choice(stock) for _ in range(shape[0]))
        file.flush()
        os.fsync(file.fileno())  # or it is written back during a timing


def write_data(data: Data, folder: Path) -> tuple[Path, Path]:
    inputs, labels = folder / f"{data.name}.npy", folder / f"{data.name}_labels.npy"
    if not inputs.exists():
        shape, size = (data.samples, *data.shape), math.prod(data.shape)
        if len(data.shape) == 3:
            write_npy(inputs, "|u1", shape, lambda: random.randbytes(size))
        else:
            write_npy(
                inputs, "<f4", shape, lambda: bytes(array("f", (random.gauss(0, 1) for _ in range(size))))
            )
        write_npy(labels, "|u1", shape[:1], lambda: bytes([random.randrange(data.classes)]))
    return inputs, labels


def config_for(name: str, configs: Path, folder: Path) -> str:
    batch = WORKLOADS[name].tabular_batch
    path = (folder if batch else configs) / f"{name}.yaml"
    if batch:
        path.write_text(f"{TABULAR_CONFIG}batch_size: {batch}\n")
    return str(path)


def pytorch_forms(job: Job) -> list[list[Job]]:
    """For each PyTorch column, the forms of which it shows the fastest."""
    convolves = WORKLOADS[job.workload].convolves
    last = job._replace(channels_last=convolves)
    if job.device == "cuda":
        return [[last], [last._replace(compiled=True)]]
    return [[last, job] if convolves else [job]]


def compare(
    trainers: list[Trainer], with_pytorch: bool, args: argparse.Namespace, compile_limit: float
) -> list[list[Side]]:
    """A row for each trainer: it, and the fastest side of each PyTorch column."""
    with ExitStack() as stack:

        def start(job: Job) -> PyTorch:
            side = PyTorch(job)
            stack.callback(side.close)
            return side

        rows = [
            [[start(job) for job in forms] for forms in pytorch_forms(trainer.job) if with_pytorch]
            for trainer in trainers
        ]
        for side in (side for row in rows for column in row for side in column):
            side.answer(side.started, compile_limit if side.job.compiled else SETUP_SECONDS)
        for _ in range(args.rounds):
            for trainer, row in zip(trainers, rows, strict=True):
                for each in [trainer, *(side for column in row for side in column)]:
                    if not each.problem:
                        each.measure(args.seconds)
                for column in row:  # a form that is far behind is not worth more rounds
                    best = max(side.median() for side in column)
                    column[:] = [side for side in column if side.median() >= 0.8 * best]
    return [
        [trainer, *(max(column, key=Side.median) for column in row)]
        for trainer, row in zip(trainers, rows, strict=True)
    ]


def cells(row: list[Side]) -> list[str]:
    ours = row[0]
    texts = [ours.job.workload, *([ours.job.precision] if ours.job.device == "cuda" else [])]
    for side in row:
        texts.append(side.problem or f"{side.median():,.{1 if side.median() < 1000 else 0}f}")
        if side is not ours:
            texts.append(f"{ours.median() / side.median():.2f}" if ours.median() and side.median() else "-")
    return texts + ["-" if side.problem else f"{side.peak_mb:,.0f}" for side in row]


def print_table(rows: list[list[Side]], device: str) -> None:
    names = ["trainer", *(["PyTorch eager", "torch.compile"] if device == "cuda" else ["PyTorch"])]
    names = names[: len(rows[0])]
    labels = ["workload", "precision"] if device == "cuda" else ["workload"]
    heads = [*labels, "trainer samples/s"]
    heads += [head for name in names[1:] for head in (f"{name} samples/s", "ratio")]
    heads += [f"{name} peak {'host ' if device == 'cuda' else ''}MB" for name in names]
    lines = [heads, *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + ("-" if i < len(labels) else ":") for i, width in enumerate(widths)])
    for line in lines:
        padded = (
            text.ljust(widths[i]) if i < len(labels) else text.rjust(widths[i]) for i, text in enumerate(line)
        )
        print(f"| {' | '.join(padded)} |")


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def half_precision(pytorch: dict[str, Any]) -> str:
    capability = pytorch.get("capability")
    if capability is None:
        with suppress(OSError, ValueError, IndexError, subprocess.CalledProcessError):
            capability = float(
                output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()[0]
            )
    return "fp16" if capability is not None and capability < 8 else "bf16"


def find_pytorch(device: str) -> dict[str, Any]:
    """What PyTorch says of itself; under "missing", why it cannot be timed."""
    try:
        found = dict(json.loads(output_of(sys.executable, __file__, "--describe").splitlines()[-1]))
    except subprocess.CalledProcessError:
        return {"missing": "it fails to start"}
    if device == "cuda" and "version" in found and "cuda" not in found:
        found["missing"] = f"version {found['version']} finds no CUDA device"
    return found


def print_setting(args: argparse.Namespace, pytorch: dict[str, Any], threads: int) -> None:
    for line in output_of(args.trainer, "devices").splitlines():
        print(f"- {line.strip()}")
    print(f"- {output_of(args.trainer, '--version')}, from disk, with the config's augmentation")
    if "missing" in pytorch:
        print(f"- PyTorch is left out: {pytorch['missing']}")
    else:
        forms = (
            f"{pytorch['cuda']}, TF32 off, autocast for 16 bits, channels-last, cudnn.benchmark, "
            "compiled with reduce-overhead"
            if args.device == "cuda"
            else "eager, fp32, the faster of contiguous and channels-last"
        )
        print(f"- PyTorch {pytorch['version']}, on one batch in memory: {forms}, fused optimizer")
    print(
        f"- threads: {threads}; medians of {args.rounds} x {args.seconds:g} s or more, in turns\n", flush=True
    )


def parse_arguments() -> argparse.Namespace:
    root = Path(__file__).resolve().parent.parent
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--trainer", metavar="PATH", default=str(root / "build/trainer"), help="the binary (build/trainer)")
    add("--configs", metavar="DIR", type=Path, default=root / "configs", help="the shipped configs (configs)")
    add("--threads", metavar="N", type=int, help="for both sides (what trainer would choose)")
    add("--rounds", metavar="N", type=int, default=3, help="turns for each side (3)")
    add("--seconds", metavar="S", type=float, help="timed in each turn (2.5 on the CPU, 1 with CUDA)")
    add("--compile-limit", metavar="S", type=float, help="for each torch.compile (a share of 5 minutes)")
    add("--serve", help=argparse.SUPPRESS)
    add("--describe", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve or args.describe:
        return args
    cuda = args.device == "cuda"
    args.workloads = args.workloads or (CUDA_WORKLOADS if cuda else list(WORKLOADS))
    args.seconds = (1 if cuda else 2.5) if args.seconds is None else args.seconds
    for name in args.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(WORKLOADS)}")
        if not WORKLOADS[name].tabular_batch and not (args.configs / f"{name}.yaml").is_file():
            parser.error(f"there is no {name}.yaml in {args.configs}; give --configs DIR")
    if not shutil.which(args.trainer):
        parser.error(f"cannot run {args.trainer}; run make, or give --trainer PATH")
    if args.rounds < 1 or args.seconds <= 0 or (args.threads is not None and args.threads < 1):
        parser.error("--rounds, --seconds and --threads must be above 0")
    return args


def benchmark(args: argparse.Namespace, folder: Path) -> list[list[Side]]:
    deadline = time.monotonic() + CUDA_BUDGET_SECONDS
    devices = map(json.loads, output_of(args.trainer, "devices", "--json").splitlines())
    threads = args.threads or next(device["threads"] for device in devices if device.get("device") == "cpu")
    pytorch = find_pytorch(args.device)
    precisions = ["fp32", half_precision(pytorch)] if args.device == "cuda" else ["fp32"]
    print_setting(args, pytorch, threads)
    timing_seconds = len(precisions) * args.rounds * (3 * args.seconds + CUDA_START_SECONDS)
    rows = []
    for index, name in enumerate(args.workloads):
        print(f"timing {name}", file=sys.stderr)
        config = config_for(name, args.configs, folder)
        jobs = [Job(name, config, args.device, precision, threads) for precision in precisions]
        trainers = [Trainer(job, args.trainer, folder) for job in jobs]
        share = (deadline - time.monotonic()) / (len(args.workloads) - index)
        compile_limit = max(0, share - timing_seconds) if args.compile_limit is None else args.compile_limit
        rows += compare(trainers, "missing" not in pytorch, args, compile_limit)
    return rows


def main() -> int:
    args = parse_arguments()
    if args.describe:
        print(json.dumps(describe_pytorch()))
        return 0
    if args.serve:
        serve_pytorch(Job(*json.loads(args.serve)))
        return 0
    random.seed(0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that the cleaning-up runs
    with tempfile.TemporaryDirectory(prefix="trainer-bench-") as folder:
        rows = benchmark(args, Path(folder))
    print_table(rows, args.device)
    return 1 if any(row[0].problem for row in rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
