"""Instruction sets, threads and memory on the CPU."""

import os
import re
from pathlib import Path

import pytest

from support import (
    BINARY,
    Trainer,
    assert_same_weights,
    clusters,
    npy_data,
    read_weights,
    write_config,
)

pytestmark = pytest.mark.many_runs

NEEDED_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "fma"},
    "avx512": {"avx512f", "avx512dq", "avx512bw", "avx512vl"},
    "neon": {"asimd"},
}


@pytest.fixture
def conv_net() -> str:
    """Wide enough for Winograd, and smooth, so that rounding cannot flip a unit on or off."""
    body = [{"conv": {"filters": 64, "padding": 1}}, "batch_norm", "gelu"]
    return write_config(
        data=npy_data(*clusters(36, (3, 12, 12)), augment=[{"shift": 2}, "flip"]),
        model=[
            *body,
            {"residual": {"body": body}},
            {"avg_pool": 3},
            "dropout",
            "flatten",
            {"dense": "$classes"},
        ],
        optimizer={"type": "sgd", "lr": 0.01, "momentum": 0.9, "clip_norm": 5},
        batch_size=12,
        device="cpu",
    )


@pytest.mark.parametrize("isa", NEEDED_FLAGS)
def test_instruction_sets_agree(trainer: Trainer, conv_net: str, isa: str) -> None:
    if not NEEDED_FLAGS[isa] <= set(Path("/proc/cpuinfo").read_text().split()):
        trainer.refuses("run", conv_net, env={"TRAINER_ISA": isa}, says=["TRAINER_ISA", isa])
        return
    trainer.run(conv_net, "--out", "default")
    trainer.run(conv_net, "--out", "chosen", env={"TRAINER_ISA": isa})
    assert_same_weights(read_weights("chosen"), read_weights("default"), 2e-5)


def test_an_unknown_instruction_set_is_refused(trainer: Trainer) -> None:
    trainer.refuses("devices", env={"TRAINER_ISA": "mmx"}, says=["TRAINER_ISA", "mmx", "portable"])


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_agree_closely_and_repeat_exactly(trainer: Trainer, conv_net: str, threads: int) -> None:
    trainer.run(conv_net, "threads=1", "--out", "one")
    for out in ("several", "again"):
        trainer.run(conv_net, f"threads={threads}", "--out", out)
    assert_same_weights(read_weights("several"), read_weights("one"), 2e-5)
    assert_same_weights(read_weights("again"), read_weights("several"))


def test_fewer_threads_than_asked_for_still_do_all_the_work(trainer: Trainer, conv_net: str) -> None:
    trainer.run(conv_net, "threads=1", "--out", "one")
    trainer.run(conv_net, "threads=4", "--out", "limited", env={"OMP_THREAD_LIMIT": "2"})
    assert_same_weights(read_weights("limited"), read_weights("one"), 2e-5)


CPUS = sorted(os.sched_getaffinity(0))


def cpus_of_threads(trainer: Trainer, *arguments: str) -> set[tuple[int, ...]]:
    """The different sets of CPUs that the threads of a run, on all its ranks, may use."""
    with trainer.live_run(*arguments, "steps=1000000000") as live:
        live.reach(1)
        first = live.process.pid
        assert Path(f"/proc/{first}/comm").read_text() == f"{BINARY.name}\n"
        ranks = [str(first), *Path(f"/proc/{first}/task/{first}/children").read_text().split()]
        threads = [int(task.name) for rank in ranks for task in Path(f"/proc/{rank}/task").iterdir()]
        return {tuple(sorted(os.sched_getaffinity(thread))) for thread in threads}


@pytest.mark.parametrize(
    "binding",
    [
        {"OMP_PROC_BIND": "true"},
        {"OMP_PROC_BIND": "master", "OMP_PLACES": "threads"},
        {"OMP_PROC_BIND": "false", "OMP_PLACES": f"{{{CPUS[0]}}}"},
        {"OMP_PLACES": "cores"},
        {"GOMP_CPU_AFFINITY": " ".join(map(str, CPUS))},
    ],
)
def test_openmp_binding_pins_no_thread_or_rank(trainer: Trainer, net: str, binding: dict[str, str]) -> None:
    del trainer.env["OMP_NUM_THREADS"]
    usual = trainer.run(net).event("start")["threads"]
    trainer.env |= binding
    assert trainer.run(net).event("start")["threads"] == usual
    assert cpus_of_threads(trainer, net, "threads=2", "device=[cpu,cpu]") == {tuple(CPUS)}


@pytest.mark.parametrize("binding", [{"OMP_PLACES": f"{{{CPUS[-1]}}}"}, {"GOMP_CPU_AFFINITY": str(CPUS[-1])}])
def test_openmp_places_choose_the_cpus(trainer: Trainer, net: str, binding: dict[str, str]) -> None:
    trainer.env |= binding
    assert cpus_of_threads(trainer, net, "threads=2") == {(CPUS[-1],)}


def test_the_thread_limit_caps_automatic_threads(trainer: Trainer, net: str) -> None:
    env = {"OMP_NUM_THREADS": "2", "OMP_THREAD_LIMIT": "1"}
    assert trainer.run(net, env=env).event("start")["threads"] == 1


def test_micro_batches_plan_less_memory(trainer: Trainer, conv_net: str) -> None:
    whole, parts = trainer.check(conv_net), trainer.check(conv_net, "micro_batch=3")
    assert parts["activation_bytes"] < whole["activation_bytes"]


def peak_kilobytes(pid: int) -> int:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes)


@pytest.mark.optimized(reason="ASan holds on to freed memory")
def test_peak_memory_after_a_thousand_steps_is_that_after_ten(trainer: Trainer) -> None:
    # Ten steps take in a validation and a save, and batches this large have filled every buffer by then.
    config = write_config(
        data=npy_data(*clusters(512, (3, 32, 32)), val=0.5, augment=["flip"]),
        model=[
            {"avg_pool": 4},
            {"conv": 8},
            "batch_norm",
            "relu",
            "dropout",
            "flatten",
            {"dense": "$classes"},
        ],
        batch_size=64,
        steps=1100,
        device="cpu",
    )
    with trainer.live_run(config, "checkpoint.every=8 steps") as live:
        live.reach(10)
        early = peak_kilobytes(live.process.pid)
        live.reach(1000)
        assert peak_kilobytes(live.process.pid) - early < 256
