"""Times trainer and four forms of PyTorch on a GPU, within a deadline.

Nothing is timed while anything else runs. Compiling takes most of the time, so the jobs go in groups, as
large as the cores and the memory allow, whose PyTorch processes compile together.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from program import Event, Program, TimedOut, nearest_precision
from timing import FAILED, TIMED_OUT, TOO_LARGE, PyTorch, Timing, Trainer
from workloads import GPU_WORKLOADS, WORKLOADS, Job, config_for

# Limits for one process of trainer, one request to PyTorch, and one group's compiling.
TRAINER_SECONDS, PYTORCH_SECONDS, COMPILE_SECONDS = 180, 90, 240
# Guesses at what a job takes without compiling, on each side. They only decide how the time is shared.
USUAL_TRAINER_SECONDS, USUAL_PYTORCH_SECONDS = 20, 15
USUAL_COMPILE_SECONDS = 90
# Guesses at a PyTorch process's needs: of the host, and of the card beside three times trainer's tensors.
HOST_BYTES, CONTEXT_BYTES = 5 << 30, 1 << 30


class Form(NamedTuple):
    compiled: bool
    graphed: bool


FORMS = {
    "eager": Form(compiled=False, graphed=False),
    "eager graph": Form(compiled=False, graphed=True),
    "compiled": Form(compiled=True, graphed=False),
    "compiled graph": Form(compiled=True, graphed=True),
}


@dataclass
class Result:
    job: Job
    tuned: Timing = field(default_factory=Timing)  # its first start tunes, and the later ones are cached
    untuned: Timing = field(default_factory=Timing)
    profile: Event = field(default_factory=dict)
    peers: dict[str, Timing] = field(default_factory=dict)  # by form
    peer_kernels: list[dict[str, Any]] = field(default_factory=list)  # of the best form
    problems: dict[str, Timing] = field(default_factory=dict)  # of the two profiles

    def name(self) -> str:
        return f"{self.job.workload}, {self.job.precision}"

    def best_form(self) -> str | None:
        timed = [form for form, timing in self.peers.items() if timing.rates]
        return max(timed, key=lambda form: self.peers[form].median(), default=None)

    def has_failed(self) -> bool:
        """Whether trainer did. PyTorch's failures are not ours."""
        timings = [self.tuned, self.untuned, self.problems.get("profile", Timing())]
        return any(timing.problem == FAILED for timing in timings)

    def peer_bytes(self) -> float:
        start = self.tuned.start or self.untuned.start
        passes = start["batch_size"] / start["micro_batch"] if start else 0
        return float(CONTEXT_BYTES + 3 * passes * start.get("memory_bytes", 0))


@contextmanager
def blaming(timing: Timing) -> Iterator[None]:
    """Whatever goes wrong costs only this timing."""
    try:
        yield
    except Exception as error:
        timing.fail(error)


def gpu_jobs(workloads: list[str], precisions: list[str], gpu: Event) -> list[tuple[str, str]]:
    """Each workload in `precisions`, or without any in its usual ones, as nearly as the card has them."""
    pairs = (
        (name, precision if precisions else nearest_precision(precision, gpu))
        for name in workloads
        for precision in precisions or GPU_WORKLOADS.get(name, ["bf16"])
    )
    return list(dict.fromkeys(pairs))


@dataclass
class Session:
    program: Program
    gpu: Event
    configs: Path
    folder: Path
    with_pytorch: bool
    deadline: float  # on time.monotonic's clock
    seconds: float = 1  # timed in each round
    rounds: int = 2
    threads: int | None = None
    time_scale: float = 1  # for the limit of each step
    on_progress: Callable[[], object] = lambda: None
    results: list[Result] = field(default_factory=list)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def check_time_left(self) -> None:
        if self.seconds_left() < 1:
            raise TimedOut("no time was left")

    def limit(self, most: float) -> float:
        """The seconds allowed for a step that should take `most` beside its timed rounds."""
        self.check_time_left()
        return min(self.time_scale * most + self.seconds * self.rounds, self.seconds_left())

    def run(self, jobs: list[tuple[str, str]]) -> None:
        cpu = self.program.device("cpu")
        self.cores = cpu["threads"]
        largest_group = min(self.cores // 2, cpu["free_bytes"] // HOST_BYTES)
        for name, precision in jobs:
            config, threads = config_for(name, self.configs, self.folder), self.threads or self.cores
            self.results.append(
                Result(Job(name, config, "cuda", precision, threads, WORKLOADS[name].convolves))
            )
        group: list[Result] = []
        for index, result in enumerate(self.results):
            jobs_after = len(jobs) - index - 1
            with blaming(result.tuned):
                self.time_trainer(result)
            self.on_progress()
            if not self.with_pytorch or not (result.tuned.rates or result.untuned.rates):
                continue
            if group and sum(each.peer_bytes() for each in [*group, result]) > self.gpu["free_bytes"]:
                self.time_pytorch(group, jobs_after + 1)
                group = []
            group.append(result)
            needed = USUAL_TRAINER_SECONDS + USUAL_COMPILE_SECONDS + (len(group) + 1) * USUAL_PYTORCH_SECONDS
            if len(group) >= largest_group or self.seconds_left() < needed:
                self.time_pytorch(group, jobs_after)
                group = []
        if group:
            self.time_pytorch(group, 0)

    def time_trainer(self, result: Result) -> None:
        self.check_time_left()
        print(f"timing {result.name()}", file=sys.stderr)
        # A cache of its own, or the first start would find the choices that another job made.
        cache = self.folder / f"cache-{result.job.workload}-{result.job.precision}"
        program = self.program.with_variables(TRAINER_DATA=str(cache))
        untuned, tuned = (Trainer(result.job, program, self.folder, f"tune={x}") for x in ("off", "auto"))
        result.untuned, result.tuned = untuned.timing, tuned.timing
        # This goes first, so that preparing the data and loading the libraries do not count as tuning.
        with blaming(result.untuned):
            untuned.measure(self.seconds, self.limit(TRAINER_SECONDS))
        for _ in range(self.rounds):
            if not result.tuned.problem:
                tuned.measure(self.seconds, self.limit(TRAINER_SECONDS))
        if result.tuned.problem not in (TOO_LARGE, TIMED_OUT):
            with blaming(result.problems.setdefault("profile", Timing())):
                result.profile = tuned.profile(self.limit(TRAINER_SECONDS))[1]

    def time_pytorch(self, group: list[Result], jobs_after: int) -> None:
        print(f"timing PyTorch on {'; '.join(result.name() for result in group)}", file=sys.stderr)
        with ExitStack() as stack:
            peers = [stack.enter_context(closing(Peer(result, self, len(group)))) for result in group]
            for peer in peers:
                peer.wait_until_built()
            for peer in peers:
                peer.measure("eager")
                peer.measure("eager graph")
            # torch.compile leaves an LSTM to the same cuDNN call, or unrolls it for minutes.
            compilers = [peer for peer in peers if not WORKLOADS[peer.result.job.workload].is_recurrent]
            reserved = jobs_after * (USUAL_TRAINER_SECONDS + USUAL_PYTORCH_SECONDS)
            # The first group is the most important, so it may take time that the last would need.
            least = USUAL_COMPILE_SECONDS if group[0] is self.results[0] else 0
            self.compile(compilers, max(least, self.seconds_left() - reserved))
            for peer in compilers:
                peer.measure("compiled")
                peer.measure("compiled graph")
            for peer in peers:  # last, because a process stays slower once it has been profiled
                peer.profile()

    def compile(self, peers: list["Peer"], seconds: float) -> None:
        """After a failure here, neither compiled form is tried."""
        for peer in peers:
            peer.result.peers |= {form: Timing() for form in FORMS if FORMS[form].compiled}
            with blaming(peer.result.peers["compiled"]):
                if seconds < USUAL_COMPILE_SECONDS / 3:
                    raise TimedOut("the time for compiling went to other workloads")
                peer.revive()
        ready = [peer for peer in peers if not peer.result.peers["compiled"].problem]
        for peer in ready:
            peer.process.send("warm_up", True)
        seconds = min(seconds, self.time_scale * COMPILE_SECONDS, max(0, self.seconds_left()))
        for peer in ready:
            with blaming(peer.result.peers["compiled"]):
                peer.process.receive(seconds)
        for peer in peers:
            if peer.result.peers["compiled"].problem:
                peer.result.peers["compiled graph"] = peer.result.peers["compiled"]


class Peer:
    """PyTorch's side of one job. One process serves every form, until a form's failure ends it."""

    def __init__(self, result: Result, session: Session, group_size: int) -> None:
        self.result, self.session = result, session
        self.compile_threads = str(max(1, session.cores // group_size))
        self.start()

    def start(self) -> None:
        self.process = PyTorch(self.result.job, TORCHINDUCTOR_COMPILE_THREADS=self.compile_threads)

    def close(self) -> None:
        self.process.close()

    def wait_until_built(self) -> None:
        with blaming(self.result.peers.setdefault("eager", Timing())):
            self.process.receive(self.session.limit(PYTORCH_SECONDS))

    def revive(self) -> None:
        limit = self.session.limit(PYTORCH_SECONDS)
        if not self.process.is_alive():
            self.start()
            self.process.receive(limit)
            if self.result.peers["eager"].rates:  # so that cudnn.benchmark chooses with the card to itself
                self.process.ask("warm_up", False, limit=self.session.limit(PYTORCH_SECONDS))

    def measure(self, form: str) -> None:
        session, timing = self.session, self.result.peers.setdefault(form, Timing())
        if not timing.problem:
            with blaming(timing):
                self.revive()
                request = ("time", *FORMS[form], session.seconds, session.rounds)
                timing.rates = self.process.ask(*request, limit=session.limit(PYTORCH_SECONDS))
        session.on_progress()

    def profile(self) -> None:
        if best := self.result.best_form():
            with blaming(self.result.problems.setdefault("PyTorch's profile", Timing())):
                self.revive()
                limit = self.session.limit(PYTORCH_SECONDS)
                self.result.peer_kernels = self.process.ask("kernels", FORMS[best].compiled, limit=limit)
        self.close()
        self.session.on_progress()
