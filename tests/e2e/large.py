"""Small jobs that have between them every kind of state, for the tests of recompute and shard."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sequences import prose, sentences
from support import Where, clusters, npy_data, read_safetensors, write_config, write_file

ADAM = {"type": "adam", "lr": 0.01}
HEAD = {"dense": "$classes"}


def convolutional() -> str:
    """Batch norm, dropout, augmentation, a gate, an average and a thaw. Its last batch has 3 samples."""
    images, labels = clusters(44, (3, 8, 8))
    conv = {"conv": {"filters": 8, "padding": 1}}
    unit = {"residual": [conv, "batch_norm", "silu", {"dropout": 0.1}]}
    model = [
        conv,
        "batch_norm",
        "relu",
        unit,
        unit,
        {"max_pool": 2},
        unit,
        {"conv": {"filters": 4, "kernel": 1, "name": "late"}},
    ]
    return write_config(
        data=npy_data(images, labels, val=0.2, augment=[{"shift": 1}, "flip"]),
        model=[*model, "flatten", {"dense": 9}, "gelu", HEAD],
        optimizer=ADAM, ema=0.5, freeze={"until": "late", "epochs": 1}, batch_size=16, epochs=3,
    )  # fmt: skip


def recurrent() -> str:
    """Carried state, dropped weights and a tied decoder."""
    data = {"type": "text", "path": str(write_file("corpus.txt", prose(50))), "context": 6, "stateful": True}
    lstm = {"lstm": {"units": 10, "weight_dropout": 0.3}}
    model: list[Any] = [
        {"embedding": {"size": 10, "name": "words"}},
        lstm,
        {"dropout": 0.2},
        lstm,
        {"gru": {"units": 10, "weight_dropout": 0.3}},
        {"residual": [{"conv": {"filters": 10, "padding": "causal"}}]},
        lstm,
    ]
    decoder = {"dense": {"units": "$classes", "tie": "words"}}
    return write_config(data=data, model=[*model, decoder], optimizer=ADAM, batch_size=5, epochs=2)


def transformer() -> str:
    """Padded texts, whose passes differ in length from rank to rank."""
    rows = "".join(f"{text},{len(text) % 2}\n" for text in sentences(41, longest=40))
    data = {"type": "csv", "path": str(write_file("t.csv", "text,y\n" + rows)), "text": "text", "target": "y"}
    block = [
        {"residual": ["layer_norm", {"attention": {"heads": 2}}]},
        {"residual": ["layer_norm", {"dense": 24}, "gelu", {"dense": 8}]},
    ]
    mixer = {"residual": [{"conv": {"filters": 8, "padding": "same"}}]}
    model = [{"embedding": 8}, "position_embedding", *block, mixer, *block, "global_avg_pool", HEAD]
    return write_config(
        data=data, model=model, optimizer={"type": "sgd", "lr": 0.1, "momentum": 0.9}, batch_size=7, epochs=2
    )


def transformer_xl() -> str:
    """A memory that takes two windows to fill, and one that is shorter than a window."""
    data = {"type": "text", "path": str(write_file("corpus.txt", prose(50))), "context": 6, "stateful": True}
    relative = {"heads": 2, "causal": True, "position": "relative", "dropout": 0.1}
    blocks = [{"residual": ["layer_norm", {"attention": relative | {"memory": n}}]} for n in (9, 4, 9)]
    optimizer = {"type": "sgd", "lr": 0.1, "momentum": 0.9}
    model = [{"embedding": 8}, *blocks, HEAD]
    return write_config(data=data, model=model, optimizer=optimizer, batch_size=5, epochs=2)


def llama() -> str:
    """Rotary positions and grouped keys."""
    data = {"type": "text", "path": str(write_file("corpus.txt", prose(50))), "context": 6}
    options = {"heads": 4, "key_heads": 2, "causal": True, "position": "rotary", "bias": False}
    block = {"residual": ["rms_norm", {"attention": options}]}
    optimizer = {"type": "sgd", "lr": 0.1, "momentum": 0.9}
    return write_config(
        data=data, model=[{"embedding": 8}, block, block, HEAD], optimizer=optimizer, batch_size=5, epochs=2
    )


def vision_transformer() -> str:
    """Patches, a class token, scaled branches that are dropped at random, and a gated MLP."""
    ending = [{"layer_scale": 0.5}, {"drop_path": 0.3}]
    gated = {"multiply": [[{"dense": 12}, {"gelu": "tanh"}], [{"dense": 12}]]}
    block = [
        {"residual": ["rms_norm", {"attention": {"heads": 2}}, *ending]},
        {"residual": ["rms_norm", gated, {"dense": 8}, *ending]},
    ]
    stem = [{"conv": {"filters": 8, "kernel": 2, "stride": 2}}, "to_sequence", "class_token"]
    return write_config(
        data=npy_data(*clusters(30, (3, 8, 8)), val=0.2),
        model=[*stem, "position_embedding", *block, *block, "first", HEAD],
        optimizer={"type": "sgd", "lr": 0.05, "momentum": 0.9}, batch_size=7, epochs=2,
    )  # fmt: skip


JOBS: dict[str, Callable[[], str]] = {
    job.__name__: job
    for job in (convolutional, recurrent, transformer, transformer_xl, llama, vision_transformer)
}


def assert_same_state(run: Where, other: Where, tolerance: float = 0) -> None:
    """Weights, statistics, moments, averages and carried state of both checkpoints; by default, exactly."""
    for name in ("last", "best"):
        found, expected = (read_safetensors(f"{folder}/{name}.safetensors")[0] for folder in (run, other))
        assert list(found) == list(expected)
        for key, values in expected.items():
            if values.dtype == np.float32 and tolerance:
                np.testing.assert_allclose(found[key], values, rtol=tolerance, atol=tolerance, err_msg=key)
            elif values.dtype == np.float32:
                assert found[key].tobytes() == values.tobytes(), key
