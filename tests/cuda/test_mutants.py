"""The simulator has teeth: each deliberate fault in mutants/ fails a check that the real plug-in passes."""

import subprocess

import pytest

from support import BINARY, ROOT, assert_same_weights, read_weights

MUTANTS = sorted(path.stem for path in (ROOT / "tests/cuda/mutants").glob("*.sed"))


def matches_the_cpu(gpu, config, plugin, seed):
    env = {**gpu.env, "TRAINER_CUDA_PLUGIN": plugin, "CUDASIM_SEED": str(seed)}
    command = [BINARY, "run", config, "device=cuda", "--out", f"gpu-{seed}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode != 2, done.stderr  # it must at least have loaded
    try:
        assert done.returncode == 0
        assert_same_weights(read_weights(f"gpu-{seed}"), read_weights("cpu"), 2e-5)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("mutant", MUTANTS)
def test_the_fault_is_noticed(gpu, request, mutant):
    config = request.getfixturevalue("wide_net" if mutant.startswith("no-wait") else "convnet")
    gpu.run(config, "device=cpu", "--out", "cpu")
    assert matches_the_cpu(gpu, config, gpu.env["TRAINER_CUDA_PLUGIN"], 9)
    plugin = str(BINARY.parent / f"cudasim/mutants/{mutant}.so")
    assert not all(matches_the_cpu(gpu, config, plugin, seed) for seed in range(4))
