"""Ranks on simulated GPUs train the model that one process would, and fail as one."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from launching import two_programs
from support import (
    BINARY,
    HANG_SECONDS,
    Result,
    assert_same_weights,
    clusters,
    for_release,
    npy_data,
    read_weights,
    write_arrays,
    write_config,
)

TWO, THREE = "device=[cuda:0,cuda:1]", "device=[cuda:0,cuda:1,cuda:2]"
# Shared memory and loopback only.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


@pytest.fixture
def gpus(gpu):
    gpu.env["CUDASIM_DEVICES"] = "3"
    return gpu


def perceptron(samples, batch_size, hidden=(8,)):
    layers = [layer for units in hidden for layer in ({"dense": units}, "tanh")]
    return write_config(
        data=npy_data(*clusters(samples), val=write_arrays(*clusters(5, seed=1), "val-")),
        model=[*layers, {"dense": "$classes"}],
        optimizer={"type": "sgd", "lr": 0.05, "momentum": 0.9, "clip_norm": 1},
        batch_size=batch_size,
        epochs=3,
        precision="fp32",
    )


def mpirun(gpus, *arguments, status=0, second=()):
    """Two ranks, of which the second has these further variables."""
    command = [str(BINARY), "run", "--json", *map(str, arguments)]
    command = MPIRUN + two_programs(command, ["env", *second, *command])
    done = subprocess.run(command, env=gpus.env, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == status, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def assert_equals_one_process(gpus, config, result):
    alone = gpus.run(config, "device=cpu", "--out", "alone")
    assert_same_weights(read_weights("ranks"), read_weights("alone"), 2e-5)
    for loss in ("train_loss", "val_loss"):
        np.testing.assert_allclose(result.events("epoch")[-1][loss], alone.events("epoch")[-1][loss], 1e-4)


@pytest.mark.parametrize(
    ("samples", "batch_size", "overrides", "env"),
    [
        pytest.param(22, 10, [THREE], {}, id="an empty rank"),
        pytest.param(32, 11, [TWO], {"CUDASIM_SEED": "1"}, id="a short batch that is full for one rank"),
        pytest.param(25, 11, [TWO, "micro_batch=2"], {"CUDASIM_SEED": "2"}, id="accumulation"),
        pytest.param(22, 10, [THREE], {"TRAINER_CUDA_DEBUG": "1"}, id="debugging"),
    ],
)
def test_listed_gpus_equal_one_process(gpus, samples, batch_size, overrides, env):
    config = perceptron(samples, batch_size)
    result = gpus.run(config, *overrides, "--out", "ranks", env=env)
    assert result.event("start")["ranks"] == overrides[0].count("cuda")
    assert_equals_one_process(gpus, config, result)


@pytest.mark.release
def test_buckets_are_summed_during_the_backward_pass(gpus, trace):
    config = perceptron(5, 4, hidden=(520, 520))
    result = gpus.run(config, TWO, "--out", "ranks")
    assert_equals_one_process(gpus, config, result)
    Path("trace.txt").unlink()
    mpirun(gpus, config, "device=cuda", "steps=1", second=["CUDASIM_TRACE="])
    calls = [line.split()[0] for line in trace()]
    *_, first, last = (place for place, call in enumerate(calls) if call == "ncclAllReduce")
    assert {"cublasGemmEx", "cublasLtMatmul"} & set(calls[first:last])
    assert "cudaStreamSynchronize" not in calls[first:last]


def test_mpirun_gives_each_rank_its_gpu(gpus):
    config = perceptron(21, 10)
    result = mpirun(gpus, config, "--out", "ranks")
    assert (result.event("start")["device"], result.event("start")["ranks"]) == ("cuda:0", 2)
    assert_equals_one_process(gpus, config, result)


@pytest.mark.release
def test_a_run_resumes_on_other_numbers_of_gpus(gpus):
    job = (perceptron(22, 10), "freeze={until: dense2, epochs: 1}")
    for device, stop in ((TWO, "2 steps"), ("device=cuda", "4 steps"), (THREE, "1h")):
        gpus.run(*job, device, "--out", "ranks", "--resume", "--stop-after", stop)
    gpus.run(*job, "device=cpu", "--out", "alone")
    assert_same_weights(read_weights("ranks"), read_weights("alone"), 2e-5)


def test_an_overflow_on_one_rank_skips_the_update_on_all(gpus):
    """From a scale of 2**15 down, only the error of the last sample, which is rank 1's, can overflow."""
    inputs = np.float32([[0.01], [-0.01], [0.02], [3000]])
    config = write_config(
        data=npy_data(inputs, np.float32([1, -1, -1, 1]), val=0, normalize="none", shuffle=False),
        model=[{"dense": {"units": 1, "bias": False}}],
        loss="mse",
        optimizer={"type": "sgd", "lr": 1e-8},
        precision="fp16",
        steps=16,
        report={"every": "1 step"},
    )
    scales = gpus.run(config, TWO, "--out", "ranks").column("progress", "loss_scale")
    # As over ranks, gradients that are summed over passes are fp32, and overflow later than fp16 ones.
    alone = gpus.run(config, "device=cuda", "micro_batch=2", "--out", "alone")
    assert scales == alone.column("progress", "loss_scale")
    assert scales[:3] == [2**15, 2**14, 2**13]
    assert scales[-1] == scales[-2]
    assert_same_weights(read_weights("ranks"), read_weights("alone"), 1e-5)


def test_what_nccl_takes_is_not_counted_as_free(gpus):
    job = (perceptron(8, 4, hidden=(4000, 4000)), "steps=1")
    room = gpus("devices", "--json", "device=cuda").event("device")["free_bytes"]
    needed = gpus.check(*job, TWO)["memory_bytes"]
    env = {"CUDASIM_MEMORY": str((8 << 30) - room + needed + (8 << 20))}
    gpus.refuses("run", *job, TWO, says=["out of memory: this needs"], env=env)


def test_only_ranks_need_nccl(gpus, net):
    gpus.env["TRAINER_NCCL"] = "./absent.so"
    gpus.run(net, "device=cuda", "steps=1", "--out", "alone")
    gpus.check(net, TWO)
    result = gpus.refuses("run", net, TWO, says=["need NCCL", "absent.so"])
    assert result.stderr.count("error: ") == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("devices", "variable", "says"),
    [
        ("1", "CUDASIM_SEED=0", "the same GPU as rank 0"),
        ("2", "TRAINER_NCCL=libm.so.6", "NCCL 2.13 or later"),
        ("2", "TRAINER_CUDA_DEBUG=1", "TRAINER_CUDA_DEBUG is not the same"),
    ],
)
def test_a_rank_that_cannot_join_is_named(gpus, net, devices, variable, says):
    gpus.env["CUDASIM_DEVICES"] = devices
    (error,) = mpirun(gpus, net, "device=cuda", status=2, second=[variable]).stderr.split("error: ")[1:]
    assert error.startswith("rank 1 on ")
    assert says in error


@pytest.mark.parametrize("device", [for_release("0"), "1"])
@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ({"CUDASIM_FAULT_AT": "12"}, "cudaErrorIllegalAddress"),
        ({"CUDASIM_LINK_FAULT_AT": "5"}, "link is down"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job_and_spares_the_checkpoint(gpus, net, device, fault, says):
    job = (net, TWO, "--out", "run")
    gpus.run(*job, "--stop-after", "1 step")
    before = Path("run/last.safetensors").read_bytes()
    result = gpus.run(*job, "--resume", status=1, env={**fault, "CUDASIM_FAULT_DEVICE": device})
    assert says in result.stderr
    assert ("error: rank 1 on " in result.stderr) == (device == "1")
    assert "cudasim:" not in result.stderr
    assert Path("run/last.safetensors").read_bytes() == before


def test_what_nccl_logs_stays_out_of_the_json(gpus, net):
    result = gpus.run(net, TWO, "steps=1", env={"NCCL_DEBUG": "INFO"})
    assert result.stderr.count("NCCL INFO") == 2
    assert result.events()[-1]["event"] == "done"


def test_a_rank_takes_a_gpu_that_it_can_see(gpus):
    """Under Slurm's --gpu-bind, a machine's third rank may see only two GPUs."""
    gpus.env["CUDASIM_DEVICES"] = "2"
    command = [*MPIRUN, "-n", "3", BINARY, "run", perceptron(8, 4), "device=cuda"]
    done = subprocess.run(command, env=gpus.env, capture_output=True, text=True, timeout=HANG_SECONDS)
    # Here all three see the same two, so the third comes to the first one's.
    assert "error: rank 2 on " in done.stderr
    assert "the same GPU as rank 0" in done.stderr


@pytest.mark.release
def test_rank_0_chooses_the_kernels_for_all(gpus, data_home):
    """Each device has its own random timings, and the ranks' shares of a batch are unequal."""
    job = (perceptron(32, 11), THREE)
    gpus.run(*job, "--out", "whole", env={"CUDASIM_TIMING_SEED": "1"})
    for rank in ("1", "2"):  # these would fault in a trial, which takes hundreds of kernels
        shutil.rmtree(data_home / "tuning")
        env = {"CUDASIM_TIMING_SEED": "1", "CUDASIM_FAULT_AT": "100", "CUDASIM_FAULT_DEVICE": rank}
        gpus.run(*job, "--out", f"parts{rank}", "--stop-after", "1 step", env=env)
    shutil.rmtree(data_home / "tuning")
    gpus.run(*job, "--out", "parts2", "--resume", env={"CUDASIM_TIMING_SEED": "2"})
    assert_same_weights(read_weights("parts2"), read_weights("whole"))
