"""What `precision: auto` takes, and what 16 bits change in a step."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support import (
    LINEAR,
    ROOT,
    assert_same_weights,
    clusters,
    npy_data,
    read_safetensors,
    read_weights,
    write_config,
    write_file,
)

T4 = {"CUDASIM_ARCH": "75"}


def config_for(kind):
    if kind == "text":
        data = {"type": "text", "path": str(write_file("a.txt", "a b c d e " * 40)), "context": 4}
        model = [{"embedding": 8}, {"dense": "$classes"}]
        return write_config(data=data, model=model, steps=4, tune="off")
    inputs, labels = clusters(40, {"table": (5,), "series": (6, 2)}.get(kind, (3, 8, 8)))
    if kind == "regression":
        data = npy_data(inputs, inputs[:, 0, 0, :2])
        return write_config(data=data, model=["flatten", {"dense": 2}], loss="mse", steps=4, tune="off")
    return write_config(data=npy_data(inputs, labels), model=LINEAR, steps=4, tune="off")


@pytest.mark.parametrize(
    ("kind", "on_h100", "on_t4"),
    [
        ("images", "bf16", "fp16"),
        ("text", "bf16", "fp16"),
        ("table", "tf32", "fp32"),
        ("series", "tf32", "fp32"),
        ("regression", "tf32", "fp32"),
    ],
)
def test_auto_suits_the_card_and_the_task(gpu, kind, on_h100, on_t4):
    config = config_for(kind)
    assert gpu.run(config, "device=cuda", env=T4).event("start")["precision"] == on_t4
    on_cpu = gpu.run(config, "device=cpu")
    assert (on_cpu.event("start")["precision"], on_cpu.stderr.count("has no")) == ("fp32", 0)
    assert on_h100 in gpu("run", config, "device=cuda").stdout.splitlines()[0]


@pytest.mark.parametrize(("device", "env", "kept"), [("cuda", T4, "fp16"), ("cpu", {}, "fp32")])
def test_a_paused_run_keeps_its_precision(gpu, device, env, kept):
    run = (config_for("images"), "--out", "run", "--resume")
    gpu.run(*run, f"device={device}", "--stop-after", "1 step", env=env)
    gpu.refuses(
        "run", *run, "device=cuda", "precision=bf16", says=[f"precision is 'bf16', but the run has {kept}"]
    )
    for setting, stop in (("auto", "2 steps"), (kept, "3 steps"), ("auto", "1h")):
        resumed = gpu.run(*run, "device=cuda", f"precision={setting}", "--stop-after", stop)
        assert resumed.event("start")["precision"] == kept


def test_a_spell_on_the_cpu_does_not_change_it(gpu):
    gpu.env["TRAINER_ISA"] = "portable"  # which has no bf16
    run = (config_for("images"), "--out", "run", "--resume")
    for device, stop, used in (
        ("cuda", "1 step", "bf16"),
        ("cpu", "2 steps", "fp32"),
        ("cuda", "1h", "bf16"),
    ):
        assert gpu.run(*run, f"device={device}", "--stop-after", stop).event("start")["precision"] == used


@pytest.mark.parametrize(
    "recorded", sorted((ROOT / "tests/released/v1").iterdir()), ids=lambda path: path.name
)
def test_a_run_from_before_auto_goes_on_in_fp32(gpu, recorded):
    shutil.copytree(ROOT / "tests/released/inputs", ".", dirs_exist_ok=True)
    shutil.copytree(recorded / "run", "run")
    result = gpu.run(f"{recorded.name}.yaml", "device=cuda", "--out", "run", "--resume")
    assert (result.event("start")["precision"], result.event("done")["reason"]) == ("fp32", "completed")


def test_scores_are_in_fp32_unless_asked_otherwise(gpu):
    gpu.run(config_for("images"), "device=cuda", "--out", "run")
    on_cpu = gpu.eval("run", "device=cpu")["loss"]
    assert gpu.eval("run", "device=cuda")["loss"] == pytest.approx(on_cpu, rel=1e-6)
    assert gpu.eval("run", "device=cuda", "precision=bf16")["loss"] != pytest.approx(on_cpu, rel=1e-6)


def test_no_step_converts_a_weight_or_a_gradient(gpu, trace, convnet):
    """Gradients of two types cut the update into runs, which tuning joins again."""

    def launches(precision):
        Path("trace.txt").unlink(missing_ok=True)
        gpu.run(
            convnet,
            "device=cuda",
            f"precision={precision}",
            "steps=2",
            "data.val=0",
            env={"CUDASIM_SKIP_WORK": "1"},
        )
        calls = [line.split()[0] for line in reversed(trace())]
        step = calls[calls.index("cudaStreamEndCapture") : calls.index("cudaStreamBeginCapture")]
        return step.count("cudaLaunchKernelEx")

    assert launches("bf16") <= launches("tf32")


@pytest.mark.release
def test_padding_is_not_in_checkpoints_or_counts(gpu, convnet):
    runs = [
        gpu.run(convnet, "precision=bf16", f"device={device}", "--out", device) for device in ("cuda", "cpu")
    ]
    assert runs[0].event("start")["parameters"] == runs[1].event("start")["parameters"]
    on_gpu, on_cpu = (read_safetensors(f"{run}/last.safetensors")[0] for run in ("cuda", "cpu"))
    assert {name: np.shape(x) for name, x in on_gpu.items()} == {
        name: np.shape(x) for name, x in on_cpu.items()
    }
    assert on_gpu["dense2.weight"].shape == (3, 7)
    assert_same_weights(read_weights("cuda"), read_weights("cpu"), 0.02)


def test_validation_rounds_the_averaged_weights_and_training_its_own(gpu, convnet):
    job = (convnet, "precision=bf16", "ema=0.9", "tune=off", "report.validate=off")
    often = gpu.run(*job, "device=cuda", "validate_every=1 step", "--out", "often")
    gpu.run(*job, "device=cuda", "--out", "seldom")
    assert_same_weights(read_weights("often"), read_weights("seldom"))
    on_cpu = gpu.run(*job, "device=cpu")
    np.testing.assert_allclose(
        often.column("epoch", "val_loss"), on_cpu.column("epoch", "val_loss"), atol=0.01
    )
