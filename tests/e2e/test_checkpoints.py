"""Starting from saved weights, and files that are damaged."""

import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import reference
from support import (
    Tensors,
    Trainer,
    assert_same_weights,
    clusters,
    read_preprocessing,
    read_weights,
    write_arrays,
    write_file,
    write_safetensors,
)

START = reference.random_mlp(5, 3)
STILL = ("optimizer.lr=0", "steps=1", "--out", "run")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_of_any_width_are_loaded(trainer: Trainer, net: str, dtype: str) -> None:
    stored = {name: values.astype(dtype) for name, values in START.items()}
    stored["dense1.bias"][:2] = [1e-7, 60_000]  # subnormal and nearly the largest, in half precision
    result = trainer.run(net, f"weights={write_safetensors('start.safetensors', stored)}", *STILL)
    assert_same_weights(read_weights("run"), {name: values.astype("f4") for name, values in stored.items()})
    assert "normalisation" in result.stderr


def test_bfloat16_is_loaded(trainer: Trainer, net: str) -> None:
    bits = {name: values.view(np.uint32) >> 16 for name, values in START.items()}
    path = write_safetensors(
        "start.safetensors", {name: values.astype("u2") for name, values in bits.items()}
    )
    trainer.run(net, f"weights={path}", *STILL)
    assert_same_weights(
        read_weights("run"), {name: (values << 16).view("f4") for name, values in bits.items()}
    )


def test_a_run_folder_brings_its_best_weights_and_normalisation(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "base")
    inputs, labels = clusters()
    write_arrays(3 * inputs + 1, labels)
    assert trainer.run(net, "weights=base", *STILL).event("start")["step"] == 0
    assert_same_weights(read_weights("run"), read_weights("base", "best"))
    assert read_preprocessing("run")["inputs"] == read_preprocessing("base")["inputs"]


def test_a_regression_model_starts_with_the_answers_that_it_gave(trainer: Trainer, net: str) -> None:
    inputs, _ = clusters()
    targets = 1000 * inputs[:, 0] + 50_000
    write_arrays(inputs, targets)
    trainer.run(net, "loss=mse", "--out", "base")
    place = write_arrays(inputs[targets > 50_000], targets[targets > 50_000], "high_")
    data = ("data.path=high_x.npy", "data.labels=high_y.npy", f"data.val={place}")
    epoch = trainer.run(net, "loss=mse", "weights=base", *data, *STILL).event("epoch")
    before = trainer.eval("base", "high_x.npy", "data.labels=high_y.npy")
    assert epoch["val_rmse"] == pytest.approx(before["rmse"], rel=1e-5)


def test_skipped_layers_keep_their_initial_values(trainer: Trainer, net: str) -> None:
    trainer.run(net, "optimizer.lr=0", "--out", "fresh")
    extras = {"aux.0.weight": np.ones(2), "state.step": np.array(9.0), "bn.num_batches_tracked": np.array(3)}
    other_head = reference.random_mlp(5, 10)
    path = write_safetensors("start.safetensors", other_head | extras)
    trainer.run(net, f"weights={{from: {path}, skip: [dense2, aux]}}", *STILL)
    body = {name: values for name, values in other_head.items() if name.startswith("dense1.")}
    assert_same_weights(read_weights("run"), read_weights("fresh") | body)


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("tensors", "skip", "says"),
    [
        ({name: START[name] for name in list(START)[:3]}, "", ["dense2.bias", "skip"]),
        (START | {"dense1.weight": np.ones((5, 8))}, "", ["dense1.weight", "5x8", "8x5"]),
        (START | {"dense3.weight": np.ones(1)}, "", ["dense3.weight", "skip"]),
        (START | {"dense1.bias": np.ones(8, np.int64)}, "", ["dense1.bias", "I64"]),
        (START, "dense", ["'dense'", "dense1"]),
    ],
    ids=["missing", "misshapen", "unused", "integers", "part-of-a-name"],
)
def test_weights_that_do_not_fit_are_named(
    trainer: Trainer, net: str, command: str, tensors: Tensors, skip: str, says: list[str]
) -> None:
    path = write_safetensors("start.safetensors", tensors)
    trainer.refuses(command, net, f"weights={{from: {path}, skip: [{skip}]}}", says=says)
    assert not Path("runs").exists()


def test_weights_that_are_not_finite_are_refused(trainer: Trainer, net: str) -> None:
    path = write_safetensors("start.safetensors", START | {"dense2.bias": np.array([0, np.nan, 0])})
    trainer.refuses("run", net, f"weights={path}", says=[path, "dense2.bias"])


def test_bare_weights_cannot_be_scored(trainer: Trainer) -> None:
    trainer.refuses(
        "eval", write_safetensors("bare.safetensors", START), says=["bare.safetensors", "weights="]
    )


def with_header(header: bytes) -> bytes:
    return struct.pack("<Q", len(header)) + header


DAMAGES: dict[str, tuple[Callable[[bytes], bytes], str]] = {
    "empty": (lambda content: b"", "empty"),
    "cut-header": (lambda content: content[:100], "cut short"),
    "cut-tensors": (lambda content: content[:-1], "cut short"),
    "longer": (lambda content: content + bytes(8), "checksum"),
    "one-bit": (lambda content: content[:-4] + bytes([content[-4] ^ 1]) + content[-3:], "checksum"),
    "edited-config": (lambda content: content.replace(b"relu", b"tanh"), "checksum"),
    "no-checksum": (lambda content: content.replace(b'"checksum"', b'"checksun"'), "checksum"),
    "deep-header": (lambda content: with_header(b'{"a":' * 100_000), "header"),
    "no-offsets": (lambda content: with_header(b'{"a":{"dtype":"F32","shape":[]}}'), "'a' is malformed"),
    "wrong-size": (
        lambda content: with_header(b'{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,0]}}'),
        "does not match its size",
    ),
    "pytorch-zip": (lambda content: b"PK\x03\x04" + bytes(100), "safetensors.torch"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_is_refused_everywhere(trainer: Trainer, net: str, damage: str) -> None:
    trainer.run(net, "--out", "run", "--stop-after", "3 steps")
    change, problem = DAMAGES[damage]
    last = "run/last.safetensors"
    content = change(Path(last).read_bytes())
    write_file(last, content)
    trainer.refuses("eval", last, says=[last, problem])
    trainer.refuses("run", net, f"weights={last}", says=[last, problem])
    trainer.refuses("run", net, "--out", "run", "--resume", says=[last, problem])
    assert Path(last).read_bytes() == content
