"""A small table, ways to save it, and what a perceptron should make of it."""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reference import mlp
from support import MLP, Array, Trainer, read_weights, write_config, write_file

Table = list[list[str]]

HEADER = ["größe", "colour", "price", "kind"]
COLOURS = ["red", "dark green", "café au lait"]


def sample_table(count: int = 40, seed: int = 0) -> Table:
    """With its header. The classes take turns, starting with the last by name."""
    random = np.random.default_rng(seed)
    return [HEADER.copy()] + [
        [f"{random.normal(i % 3):.2f}", COLOURS[i // 2 % 3], f"{random.uniform(500, 9000):.1f}", "cab"[i % 3]]
        for i in range(count)
    ]


def as_text(table: Table, separator: str = ",", end: str = "\n", cell: Callable[[str], str] = str) -> str:
    return "".join(separator.join(map(cell, row)) + end for row in table)


def columns(table: Table, *places: int) -> Table:
    return [[row[place] for place in places] for row in table]


def with_column(table: Table, name: str, cells: Sequence[object], place: int = 0) -> Table:
    return [[*row[:place], str(cell), *row[place:]] for row, cell in zip(table, [name, *cells], strict=True)]


def with_cell(table: Table, line: int, column: int, text: str) -> Table:
    """Lines and columns count from 1."""
    changed = [row.copy() for row in table]
    changed[line - 1][column - 1] = text
    return changed


def save(content: Table | str | bytes, path: str = "t.csv") -> str:
    return str(write_file(path, as_text(content) if isinstance(content, list) else content))


def table_config(content: Table | str | bytes, **keys: Any) -> str:
    data = {"type": "csv", "path": save(content), "target": "kind", "val": 0, **keys}
    return write_config(data=data, model=MLP, optimizer={"type": "adam", "lr": 0.02}, batch_size=16, epochs=2)


def predict(trainer: Trainer, *arguments: str, field: str = "probabilities") -> Array:
    return np.array(trainer("predict", "--json", *arguments).column("prediction", field))


def parse_csv(text: str) -> Table:
    return list(csv.reader(io.StringIO(text)))


def encode(training: Table, table: Table) -> Array:
    """The model's inputs for `table`. Both have the sample's columns, and a blank is missing."""
    parts = []
    for place in range(3):
        known, cells = ([row[place] for row in rows[1:]] for rows in (training, table))
        if place == 1:
            categories = sorted(dict.fromkeys(known), key=lambda name: not name)
            parts.append(np.array([[cell == name for name in categories] for cell in cells], float))
        else:
            mean = np.mean([float(cell) for cell in known if cell])
            scale = np.std([float(cell or mean) for cell in known]) or 1
            parts.append(np.array([[(float(cell or mean) - mean) / scale] for cell in cells]))
    return np.hstack(parts)


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def outputs(run: str, training: Table, table: Table) -> Array:
    return mlp(read_weights(run), encode(training, table))
