"""The plug-in as nvcc builds it."""

import re


def test_the_real_plugin_loads_and_names_what_the_driver_lacks(gpu):
    """The simulator's driver reports a GPU, but is nothing that NVIDIA's runtime can work with."""
    result = gpu("devices", env={"TRAINER_CUDA_PLUGIN": ""})
    assert re.search("cuda:0 cannot be used: .*driver", result.stderr)
