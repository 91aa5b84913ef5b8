"""The end-to-end fixtures, and a trainer whose GPU is the simulator."""

from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("fixtures", "support")

from fixtures import *  # noqa: E402, F403
from support import BINARY, Trainer, clusters, npy_data, write_config  # noqa: E402

SIMULATED = BINARY.parent / "cudasim"


@pytest.fixture
def gpu(trainer):
    env = {name: value for name, value in trainer.env.items() if name != "CUDA_VISIBLE_DEVICES"}
    plugin = SIMULATED / "trainer-cuda.so"
    return Trainer({**env, "LD_LIBRARY_PATH": str(SIMULATED), "TRAINER_CUDA_PLUGIN": str(plugin)})


@pytest.fixture
def trace(gpu):
    """Reads the simulator's list of API calls."""
    gpu.env["CUDASIM_TRACE"] = "trace.txt"
    return lambda: Path("trace.txt").read_text().splitlines()


@pytest.fixture
def convnet():
    """Every kind of op, on augmented bytes, with 5 steps an epoch of which the last is short."""
    images, labels = clusters(90, (3, 8, 8))
    augment = [{"shift": 1}, "flip", {"cutout": 2}]
    conv = {"conv": {"filters": 8, "padding": 1}}
    model = [conv, "batch_norm", "gelu", {"residual": [conv, "batch_norm"]}, "tanh", {"avg_pool": 2}]
    model += ["flatten", {"dropout": 0.2}, {"dense": 7}, "elu", {"dense": "$classes"}]
    return write_config(
        data=npy_data((128 + 30 * images).clip(0, 255).astype(np.uint8), labels, val=0.2, augment=augment),
        model=model,
        optimizer={"type": "sgd", "lr": 0.05, "momentum": 0.9, "clip_norm": 1},
        batch_size=16,
        epochs=3,
        precision="fp32",
    )


@pytest.fixture
def wide_net():
    """Batches of 0.8 MB, two to a buffer, so that 12 steps go round the double buffer three times."""
    data = npy_data(*clusters(96, (25_000,)), val=0, normalize="none")
    optimizer = {"type": "sgd", "lr": 1e-5}
    model = [{"dense": "$classes"}]
    return write_config(data=data, model=model, optimizer=optimizer, batch_size=8, precision="fp32")
