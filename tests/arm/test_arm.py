"""The ARM build, which is TRAINER, beside this machine's own, which is NATIVE_TRAINER."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import (
    ROOT,
    Trainer,
    assert_same_weights,
    clusters,
    npy_data,
    read_safetensors,
    read_weights,
    write_config,
)

INPUTS = ROOT / "tests" / "released" / "inputs"


def assert_trains_alike(trainer: Trainer, *arguments: str) -> None:
    """What comes from the data alone must be equal, and the weights as close as between x86's kernels."""
    native = [os.environ["NATIVE_TRAINER"], "run", *arguments, "--out", "native"]
    subprocess.run(native, env=trainer.env, check=True, capture_output=True, timeout=60)
    trainer.run(*arguments, "--out", "arm")
    found, expected = (read_safetensors(f"{out}/last.safetensors")[1] for out in ("arm", "native"))
    for key in ("data_fingerprint", "preprocessing"):
        assert found[key] == expected[key]
    assert_same_weights(read_weights("arm"), read_weights("native"), 2e-5)


def test_neon_is_the_default(trainer: Trainer) -> None:
    assert ", neon, " in trainer("devices", "device=cpu").stdout
    assert ", portable, " in trainer("devices", "device=cpu", env={"TRAINER_ISA": "portable"}).stdout
    trainer.refuses("devices", env={"TRAINER_ISA": "avx2"}, says=["TRAINER_ISA", "lacks"])


@pytest.mark.parametrize("config", sorted(path.name for path in INPUTS.glob("*.yaml")))
def test_each_kind_of_data_trains_alike(trainer: Trainer, config: str) -> None:
    shutil.copytree(INPUTS, Path.cwd(), dirs_exist_ok=True)
    # The gradient of attention's key bias is pure rounding, which RMSprop blows up differently on each CPU.
    assert_trains_alike(trainer, config, *(["optimizer.type=sgd"] if config == "series.yaml" else []))


@pytest.mark.parametrize("workers", ["threads=2", "device=[cpu,cpu]"])
def test_convolutions_train_alike(trainer: Trainer, workers: str) -> None:
    """Patches, Winograd and the direct method; smooth, so that rounding cannot flip a unit on or off."""
    block = [{"conv": {"filters": 32, "padding": 1}}, "batch_norm", "gelu"]
    pointwise = {"conv": {"filters": 18, "kernel": 1}}
    config = write_config(
        data=npy_data(*clusters(36, (3, 12, 12)), augment=[{"shift": 2}, "flip"]),
        model=[*block, *block, pointwise, {"avg_pool": 3}, "dropout", "flatten", {"dense": "$classes"}],
        optimizer={"type": "sgd", "lr": 0.01, "momentum": 0.9, "clip_norm": 5},
        batch_size=12,
        device="cpu",
    )
    assert_trains_alike(trainer, config, workers)


def test_a_product_that_x86_leaves_to_onednn_trains_alike(trainer: Trainer) -> None:
    config = write_config(
        data=npy_data(*clusters(600, (512,))),
        model=[{"dense": 512}, "tanh", {"dense": "$classes"}],
        optimizer={"type": "sgd", "lr": 0.1},
        batch_size=512,
        device="cpu",
    )
    assert_trains_alike(trainer, config, "steps=1")


def test_initial_weights_are_the_same_bits(trainer: Trainer, net: str) -> None:
    assert_trains_alike(trainer, net, "optimizer.type=sgd", "optimizer.lr=1e-30", "steps=1")
    found, expected = read_weights("arm"), read_weights("native")
    drawn = [name for name in expected if name.endswith(".weight") and name.startswith("dense")]
    assert drawn
    assert_same_weights({name: found[name] for name in drawn}, {name: expected[name] for name in drawn})
