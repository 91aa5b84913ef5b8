"""Several inputs, outputs and losses on the simulated GPU."""

import numpy as np
import pytest

from games import OUTPUTS, game_config
from support import assert_same_weights, for_release, read_weights


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [
        (["precision=fp32"], 2e-5),
        (["precision=fp32", "tune=off", "micro_batch=5"], 2e-5),
        (["precision=fp32", "device=[cuda:0,cuda:1]"], 2e-5),
        (["precision=fp16"], 0.005),
        for_release(["precision=bf16"], 0.03),
    ],
)
def test_training_matches_the_cpu(gpu, overrides, tolerance):
    config = game_config()
    on_gpu = gpu.run(config, "device=cuda", *overrides, "--out", "gpu", env={"CUDASIM_DEVICES": "2"})
    on_cpu = gpu.run(config, "device=cpu", "--out", "cpu")
    for name in ("train_loss", *(f"val_{output}_loss" for output in OUTPUTS)):
        np.testing.assert_allclose(on_gpu.column("epoch", name), on_cpu.column("epoch", name), rtol=tolerance)
    assert_same_weights(read_weights("gpu"), read_weights("cpu"), tolerance)


def test_a_resume_repeats_the_bits_and_answers_are_the_cpus(gpu):
    config = game_config(device="cuda")
    gpu.run(config, "--out", "whole")
    gpu.run(config, "--out", "parts", "--stop-after", "5 steps")
    gpu.run(config, "--out", "parts", "--resume")
    assert_same_weights(read_weights("parts"), read_weights("whole"))
    answers = [
        gpu("predict", "whole", "games.npz", "--raw", "--json", f"device={device}")
        for device in ("cuda", "cpu")
    ]
    for name in OUTPUTS:
        values = [
            [outputs[name]["values"] for outputs in own.column("prediction", "outputs")] for own in answers
        ]
        np.testing.assert_allclose(*values, atol=1e-5)
