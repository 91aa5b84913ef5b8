"""A small model with two inputs, shared weights and three outputs, and its data."""

import numpy as np

from support import write_config

MODEL = [
    {"dense": {"units": 8, "name": "tower", "from": "mine", "as": "a"}},
    {"dense": {"units": 8, "share": "tower", "from": "theirs", "as": "b"}},
    {"add": {"from": ["a", "b"], "weighted": True}},
    {"tanh": {"as": "trunk"}},
    {"dense": {"units": 3, "as": "move"}},
    {"dense": {"units": 2, "from": "trunk", "as": "tags"}},
    {"dense": {"units": 1, "from": "trunk", "as": "value"}},
]
OUTPUTS = {
    "move": {"loss": {"class_weights": "balanced", "focal": 1}},
    "tags": {"loss": {"type": "binary_cross_entropy", "missing": "ignore"}},
    "value": {"target": "result", "loss": {"type": "mse", "missing": "ignore"}, "weight": 0.5},
}


def game_arrays(count=60, seed=0):
    chance = np.random.default_rng(seed)
    mine, theirs = chance.normal(size=(2, count, 5)).astype("f4")
    both = mine + theirs
    return {
        "mine": mine,
        "theirs": theirs,
        "move": np.array(["left", "right", "stay"])[both[:, :3].argmax(1)],
        "tags": np.where(chance.random((count, 2)) < 0.2, np.nan, both[:, 3:] > 0),
        "result": np.where(chance.random(count) < 0.3, np.nan, 10 + 3 * both[:, 0]),
        "trust": 2 * chance.random(count),
    }


def game_config(**settings):
    np.savez("games.npz", **game_arrays())
    data = {"type": "npy", "path": "games.npz", "inputs": ["mine", "theirs"], "weight": "trust", "val": 0.2}
    usual = {"data": data, "model": MODEL, "outputs": OUTPUTS, "batch_size": 14, "epochs": 3}
    return write_config(**{**usual, "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9}, **settings})
