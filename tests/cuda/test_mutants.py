"""The simulator has teeth: each fault in mutants/ shows as what it is, in a job that the real plug-in passes.

Both plug-ins get the same job and environment, and so the same order of streams and threads.
"""

import re
import signal
import subprocess

import numpy as np
import pytest

from support import BINARY, HANG_SECONDS, ROOT, assert_same_weights, read_weights

ONE_GPU = ("device=cuda", "tune=off")
# One step, because a second would be captured, and that fails for less than a race.
TWO_GPUS = ("device=[cuda:0,cuda:1]", "tune=off", "steps=1")
# Nothing but its own gradient reaches a weight in one step without clipping.
ONE_STEP = ("optimizer={type: sgd, lr: 0.5}", "steps=1")

# A mutant's job, and the race that the simulator must name.
RACES = {
    "no-wait-before-refill": ("wide_net", ONE_GPU, "the host changed a pinned buffer"),
    "no-wait-for-reader": ("wide_net", ONE_GPU, "cudaMemcpyAsync uses memory that cudaMemcpyAsync reads"),
    "no-wait-for-upload": ("wide_net", ONE_GPU, "cudaMemcpyAsync uses memory that cudaMemcpyAsync"),
    "no-wait-for-gradients": ("net", TWO_GPUS, "ncclAllReduce uses memory that cublasGemmEx writes"),
    "no-wait-for-sums": ("net", TWO_GPUS, ".* uses memory that ncclAllReduce (reads|writes)"),
}
# The tensors that a mutant must get wrong, and no others. The convolutions' biases have no gradient.
DENSE_WEIGHTS = {"dense1.weight", "dense2.weight"}
NORMS = {f"batch_norm{n}.{part}" for n in (1, 2) for part in ("weight", "bias")}
WRONG_TENSORS = {
    "no-transpose": DENSE_WEIGHTS,
    "no-barrier": DENSE_WEIGHTS | NORMS | {"dense1.bias", "dense2.bias", "conv1.weight", "conv2.weight"},
}
OF_TUNING = ["faulty-candidate", "no-wait-between-branches"]  # see test_tuning.py


def plugin(mutant):
    return {"TRAINER_CUDA_PLUGIN": str(BINARY.parent / f"cudasim/mutants/{mutant}.so")}


def errors_of(run):
    found, expected = read_weights(run), read_weights("cpu")
    return {name: np.abs(found[name] - values).max() for name, values in expected.items()}


def test_every_mutant_is_tested():
    mutants = {path.stem for path in (ROOT / "tests/cuda/mutants").glob("*.sed")}
    assert mutants == {*RACES, *WRONG_TENSORS, "tensor-cores-in-fp32", *OF_TUNING}


@pytest.mark.parametrize("mutant", RACES)
def test_a_missing_wait_is_reported_as_its_race(gpu, request, mutant):
    fixture, settings, race = RACES[mutant]
    job = (request.getfixturevalue(fixture), *settings)
    gpu.env["CUDASIM_DEVICES"] = "2"
    gpu.run(*job, "precision=fp32", "--out", "real")
    gpu.run(*job, "device=cpu", "--out", "cpu")
    assert_same_weights(read_weights("real"), read_weights("cpu"), 2e-5)
    command = [BINARY, "run", *job, "precision=fp32"]
    done = subprocess.run(
        command, env=gpu.env | plugin(mutant), capture_output=True, text=True, timeout=HANG_SECONDS
    )
    assert done.returncode in (-signal.SIGABRT, 1)  # rank 0 exits if another aborts first
    assert re.match(f"race: {race}", done.stderr.partition("cudasim: ")[2]), done.stderr


@pytest.mark.parametrize("mutant", WRONG_TENSORS)
def test_a_wrong_kernel_spoils_what_follows_from_it(gpu, convnet, mutant):
    job = (convnet, *ONE_STEP)
    gpu.run(*job, "device=cpu", "--out", "cpu")
    gpu.run(*job, *ONE_GPU, "--out", "real")
    gpu.run(*job, *ONE_GPU, "--out", "mutant", env=plugin(mutant))
    assert max(errors_of("real").values()) < 2e-5
    assert {name for name, error in errors_of("mutant").items() if not error < 2e-5} == WRONG_TENSORS[mutant]


def test_tensor_cores_in_fp32_are_planned_and_round(gpu, trace, convnet):
    job = (convnet, *ONE_STEP)
    gpu.run(*job, "device=cpu", "--out", "cpu")
    gpu.run(*job, *ONE_GPU, "--out", "real")
    assert not any("TENSOR_CORE" in line for line in trace())
    gpu.run(*job, *ONE_GPU, "--out", "mutant", env=plugin("tensor-cores-in-fp32"))
    assert any("TENSOR_CORE" in line for line in trace())
    real, mutant = (max(errors_of(run).values()) for run in ("real", "mutant"))
    assert real < 2e-6
    assert 10 * real < mutant < 2**-10  # TF32 keeps ten bits
