"""The simulator has teeth: each deliberate fault in mutants/ fails a check that the real plug-in passes."""

import re
import subprocess

import pytest

from support import BINARY, ROOT, assert_same_weights, read_weights

MUTANTS = sorted(path.stem for path in (ROOT / "tests/cuda/mutants").glob("*.sed"))
OF_RANKS = ["no-wait-for-gradients", "no-wait-for-sums"]
OF_TUNING = ["faulty-candidate", "no-wait-between-branches"]  # see test_tuning.py


def matches_the_cpu(gpu, config, plugin, seed):
    env = {**gpu.env, "TRAINER_CUDA_PLUGIN": plugin, "CUDASIM_SEED": str(seed)}
    command = [BINARY, "run", config, "device=cuda", "tune=off", "--out", f"gpu-{seed}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode != 2, done.stderr  # it must at least have loaded
    try:
        assert done.returncode == 0
        assert_same_weights(read_weights(f"gpu-{seed}"), read_weights("cpu"), 2e-5)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("mutant", [mutant for mutant in MUTANTS if mutant not in OF_RANKS + OF_TUNING])
def test_the_fault_is_noticed(gpu, request, mutant):
    config = request.getfixturevalue("wide_net" if mutant.startswith("no-wait") else "convnet")
    gpu.run(config, "device=cpu", "--out", "cpu")
    assert matches_the_cpu(gpu, config, gpu.env["TRAINER_CUDA_PLUGIN"], 9)
    plugin = str(BINARY.parent / f"cudasim/mutants/{mutant}.so")
    assert not all(matches_the_cpu(gpu, config, plugin, seed) for seed in range(4))


@pytest.mark.parametrize("mutant", OF_RANKS)
def test_an_unordered_sum_is_noticed(gpu, net, mutant):
    """One step, because a second would be captured, and that fails for less than a race."""
    job = (net, "device=[cuda:0,cuda:1]", "steps=1")
    gpu.env["CUDASIM_DEVICES"] = "2"
    gpu.run(*job)
    env = {**gpu.env, "TRAINER_CUDA_PLUGIN": str(BINARY.parent / f"cudasim/mutants/{mutant}.so")}
    done = subprocess.run([BINARY, "run", *job], env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode != 0
    assert re.search("cudasim: race: .*ncclAllReduce", done.stderr)
