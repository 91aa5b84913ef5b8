"""The op harness on the simulator, and cuDNN's real planner on the shipped models."""

import pytest

from support import for_release

# The shipped networks of convolutions, less the ResNets that only repeat the shapes of these.
SHIPPED = ["cifar10_fast", "cifar10_vgg16", "quickstart", "pets_resnet18", "pets_unet"]
SHIPPED += map(for_release, ["cifar10_resnet18", "fashion_mnist_cnn"])
SHIPPED += map(for_release, ["pets_resnet50", "pets_mobilenet_v3", "pets_efficientnet_b0", "pets_xception"])
DIRECTIONS = {"forward", "data", "filter"}


def test_every_op_matches_its_reference_in_the_usual_precision(gpu):
    checks = gpu("devices", "--check", "--json", "device=cuda", "precision=bf16").events("op_check")
    assert all(check["ok"] and check["cases"] > 0 for check in checks)
    assert {check["precision"] for check in checks} == {"bf16"}


@pytest.mark.release
def test_a_gpu_is_checked_on_the_cpus_cases_in_every_precision(gpu, trainer):
    checks = gpu("devices", "--check", "--json", "device=cuda").events("op_check")
    assert all(check["ok"] and check["cases"] > 0 for check in checks)
    assert {check["precision"] for check in checks} == {"fp32", "tf32", "bf16", "fp16"}
    on_cpu = trainer("devices", "--check", "--json").events("op_check")
    gpu_cases, cpu_cases = (
        [(check["op"], check["cases"]) for check in side if check["precision"] == "fp32"]
        for side in (checks, on_cpu)
    )
    assert gpu_cases == cpu_cases != []


@pytest.mark.parametrize(
    ("precision", "architecture"),
    [("fp32", 80), ("bf16", 90), for_release("fp32", 90), for_release("bf16", 80), for_release("fp16", 75)],
)
@pytest.mark.parametrize("config", SHIPPED)
def test_cudnn_plans_every_convolution(gpu, trace, config, precision, architecture):
    check = gpu.check(
        config, "device=cuda", f"precision={precision}", env={"CUDASIM_ARCH": str(architecture)}
    )
    convolutions = [layer for layer in check["layers"] if layer["type"] == "conv"]
    assert all(layer["algorithm"].startswith("cuDNN") for layer in convolutions)
    plans = [dict(f.split("=") for f in line.split()[1:]) for line in trace() if line.startswith("plan ")]
    assert {plan["type"] for plan in plans} <= {precision}
    for direction in DIRECTIONS:
        # A first layer needs no data gradient, and a fixed one takes that from the second too.
        assert sum(direction in plan["direction"] for plan in plans) >= len(convolutions) - 2
    for plan in plans:
        assert "NONDETERMINISTIC" not in plan["notes"]
        assert precision != "fp32" or "TENSOR_CORE" not in plan["notes"]
