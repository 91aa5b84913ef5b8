"""Times trainer and PyTorch on the CPU, in turns, because a shared machine's speed drifts."""

from contextlib import ExitStack, closing
from typing import NamedTuple

from program import Failure
from timing import PyTorch, Timing, Trainer
from workloads import WORKLOADS


class Layout(NamedTuple):
    """PyTorch keeps its process between rounds, idle, so that it starts only once."""

    process: PyTorch
    timing: Timing

    def wait_until_built(self) -> None:
        try:
            self.process.receive()
        except Failure as failure:
            self.timing.fail(failure)

    def measure(self, seconds: float) -> None:
        try:
            self.timing.rates += self.process.ask("time", False, False, seconds, 1)
        except Failure as failure:
            self.timing.fail(failure)


def take_turns(trainer: Trainer, with_pytorch: bool, rounds: int, seconds: float) -> list[Timing]:
    """trainer's timing, and that of the faster of PyTorch's layouts."""
    choices = [True, False] if WORKLOADS[trainer.job.workload].convolves else [False]
    jobs = [trainer.job._replace(channels_last=each) for each in choices if with_pytorch]
    with ExitStack() as stack:
        layouts = [Layout(stack.enter_context(closing(PyTorch(job))), Timing()) for job in jobs]
        for layout in layouts:
            layout.wait_until_built()
        for _ in range(rounds):
            sides: list[Trainer | Layout] = [trainer, *layouts]
            for side in sides:
                if not side.timing.problem:
                    side.measure(seconds)
            # A layout that is far behind is not worth more rounds.
            best = max((layout.timing.median() for layout in layouts), default=0)
            layouts = [layout for layout in layouts if layout.timing.median() >= 0.8 * best]
    if not layouts:
        return [trainer.timing]
    process, timing = max(layouts, key=lambda layout: layout.timing.median())
    timing.peak_mb = process.peak_mb
    return [trainer.timing, timing]


def share_of_peak(trainer: Trainer) -> str:
    """Its products a second, counted as direct convolutions, over the rate of a large matrix product."""
    if trainer.timing.problem:
        return "-"
    check, profile = trainer.profile()
    return f"{trainer.timing.median() * check['training_flops'] / profile['peak_flops_per_s']:.0%}"
