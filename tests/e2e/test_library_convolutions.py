"""Kernels and strides past 32x32 go to oneDNN, which must not fall back on its slow reference code."""

import platform
import re

import pytest

from support import clusters, npy_data, write_config

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="oneDNN has few fast kernels elsewhere"
)


@pytest.mark.parametrize("window", [{"kernel": 33}, {"kernel": 2, "stride": 33}])
def test_every_direction_gets_a_fast_algorithm(trainer, window):
    model = [
        {"conv": {"filters": 16, "kernel": 1}},
        {"conv": {"filters": 16, **window}},
        "flatten",
        {"dense": 3},
    ]
    config = write_config(data=npy_data(*clusters(6, (3, 35, 35))), model=model, batch_size=2)
    kernels = trainer("check", config, "device=cpu", "--profile", "--json").event("profile")["kernels"]
    algorithms = {kernel["ops"]: kernel["algorithm"] for kernel in kernels if kernel["layer"] == "conv2"}
    assert algorithms.keys() == {"conv", "conv_backward"}
    for name in " + ".join(algorithms.values()).split(" + "):
        assert name.startswith("oneDNN ")
        assert not re.search(r"\bref\b", name)
