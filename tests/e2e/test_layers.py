"""What a comparison with PyTorch cannot show: initial values, random draws, and ways to cut up a run."""

import numpy as np
import pytest

from large import JOBS, assert_same_state
from launching import cpus
from support import clusters, npy_data, read_weights, write_config

HEAD = {"dense": "$classes"}


def test_names_shapes_and_initial_values(trainer):
    model = [
        {"conv": {"filters": 400, "kernel": 2}},
        *("class_token", "rms_norm", "layer_scale", {"layer_scale": 0.25}),
        {"residual": {"body": [{"layer_scale": {"init": 2, "name": "own"}}], "init": 0.1}},
        *({"gru": 4}, "first", HEAD),
    ]
    trainer.run(write_config(data=npy_data(*clusters(24, (6, 5))), model=model, steps=0), "--out", "out")
    weights = read_weights("out")
    assert weights["conv1.weight"].shape == (400, 5, 2)
    assert weights["gru1.weight_ih_l0"].shape == (12, 400)
    assert weights["class_token1.weight"].std() == pytest.approx(0.02, rel=0.15)
    assert "rms_norm1.bias" not in weights
    starts = {"rms_norm1.weight": 1, "layer_scale1.gamma": 1e-5, "layer_scale2.gamma": 0.25, "own.gamma": 2}
    for name, value in starts.items():
        np.testing.assert_array_equal(weights[name], np.full(400, value, np.float32))


def test_drop_path_takes_whole_samples_and_others_in_each_step(trainer):
    """Sample i has only input i, so column i of the first weight changes just where it was kept."""
    count = 400
    data = npy_data(np.eye(count, dtype=np.float32), np.arange(count) % 2, val=0, normalize="none")
    model = [{"dense": 6}, {"drop_path": 0.25}, HEAD]
    config = write_config(data=data, model=model, optimizer={"type": "sgd", "lr": 1}, batch_size=count)
    weights = []
    for steps in range(3):
        trainer.run(config, f"steps={steps}", "data.shuffle=false", "--out", f"after{steps}")
        weights.append(read_weights(f"after{steps}")["dense1.weight"])
    kept = np.diff(weights, axis=0) != 0
    assert (kept == kept[:, :1]).all()
    assert kept.mean() == pytest.approx(0.75, abs=0.05)
    assert (kept[0] & kept[1]).mean() == pytest.approx(0.75**2, abs=0.07)


@pytest.mark.parametrize("job", ["recurrent", "transformer", "vision_transformer"])
def test_passes_ranks_and_a_pause_change_nothing(trainer, job):
    command = (JOBS[job](), "optimizer={type: sgd, lr: 0.05}")
    trainer.run(*command, "--out", "whole")
    trainer.run(*command, cpus(2), "micro_batch=2", "--out", "parts")
    assert_same_state("parts", "whole", 1e-5)
    trainer.run(*command, "--out", "paused", "--stop-after", "3 steps")
    trainer.run(*command, "--out", "paused", "--resume")
    assert_same_state("paused", "whole")
