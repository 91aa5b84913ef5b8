"""Made-up texts, and sequence models in NumPy that see one unpadded sample at a time."""

import subprocess
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml

from reference import dense
from support import (
    HANG_SECONDS,
    Array,
    Result,
    Tensors,
    Trainer,
    clusters,
    npy_data,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
)
from tables import softmax

WORDS = ["the", "The", "cat", "sat", "on", "a", "mat", "café", "naïve", "€5", "“so”", "good", "bad"]
HEAD = {"dense": "$classes"}
LANGUAGE_MODEL = [{"embedding": 6}, {"lstm": 5}, HEAD]

State = tuple[Array, Array]


def sentences(count: int, seed: int = 0, longest: int = 9) -> list[str]:
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(1, longest + 1))) for _ in range(count)]


def prose(lines: int = 40, seed: int = 0) -> str:
    return "".join(f"{line}\n" for line in sentences(lines, seed))


def tokenise(text: str, kind: str = "word") -> list[str]:
    return list(text) if kind == "char" else text.replace("\n", " <eos> ").split()


def most_frequent(tokens: Sequence[str], size: int = 30000) -> list[str]:
    return ["<unk>", *(token for token, _ in Counter(tokens).most_common(size - 1))]


def vocabulary(run: str) -> list[str]:
    return list(read_preprocessing(run)["text"]["vocabulary"])


def numbered(run: str, tokens: Sequence[str]) -> Array:
    index = {token: number for number, token in enumerate(vocabulary(run))}
    return np.array([index.get(token, 0) for token in tokens])


def corpus_config(content: str | bytes, model: Sequence[Any] = tuple(LANGUAGE_MODEL), **keys: Any) -> str:
    data = {"type": "text", "path": str(write_file("corpus.txt", content)), "context": 8, **keys}
    optimizer = {"type": "sgd", "lr": 0.5}
    return write_config("lm.yaml", data=data, model=list(model), optimizer=optimizer, batch_size=4)


def lstm(weights: Tensors, x: Array, state: State | None = None, suffix: str = "") -> tuple[Array, State]:
    """The outputs of lstm1 for x[time, features], and its final state."""
    w_ih, w_hh, b_ih, b_hh = (
        weights[f"lstm1.{name}_l0{suffix}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    hidden, cell = state or (np.zeros(w_hh.shape[1]),) * 2
    outputs = []
    for step in x.astype(np.float64):
        gates = (w_ih @ step + b_ih + w_hh @ hidden + b_hh).reshape(4, -1)
        admit, keep, _, show = 1 / (1 + np.exp(-gates))
        cell = keep * cell + admit * np.tanh(gates[2])
        hidden = show * np.tanh(cell)
        outputs.append(hidden)
    return np.array(outputs), (hidden, cell)


def next_token_probabilities(
    weights: Tensors, tokens: Array, state: State | None = None
) -> tuple[Array, State]:
    outputs, state = lstm(weights, weights["embedding1.weight"][tokens], state)
    return softmax(dense(weights, "dense1", outputs)), state


def token_losses(run: str, tokens: Sequence[str], context: int = 8, streams: int = 0) -> Array:
    """Of LANGUAGE_MODEL on each token but the first. Without `streams`, every window starts blank."""
    weights, numbers, losses = read_weights(run), numbered(run, tokens), []
    starts = np.arange(0, len(numbers) - 1, context)
    for stream in np.array_split(starts, streams or len(starts)):
        state = None
        for start in stream:
            window = numbers[start : start + context + 1]
            probabilities, state = next_token_probabilities(weights, window[:-1], state)
            losses += list(-np.log(probabilities[np.arange(len(window) - 1), window[1:]]))
    return np.array(losses)


def answers_to(trainer: Trainer, run: str, lines: Sequence[str]) -> Result:
    """Of `predict --json` to lines on standard input."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with trainer.spawn("predict", run, "-", "--json", **pipes) as process:
        out, error = process.communicate("".join(f"{line}\n" for line in lines).encode(), HANG_SECONDS)
    assert process.returncode == 0, error
    return Result(process.returncode, out.decode(), error.decode())


def config_for(kind: str, layers: str) -> str:
    """The corpus has 40 words. `layers` is YAML without its brackets."""
    words = [f"w{i % 40}" for i in range(400)]
    if kind == "corpus":
        data = {"type": "text", "path": str(write_file("corpus.txt", " ".join(words))), "context": 8}
    elif kind == "sentences":
        rows = "".join(f"{' '.join(words[i : i + 1 + i % 5])},{i % 2}\n" for i in range(40))
        path = write_file("texts.csv", f"text,label\n{rows}")
        data = {"type": "csv", "path": str(path), "text": "text", "target": "label"}
    else:
        data = npy_data(*clusters(24, (6, 5)))
    return write_config(data=data, model=yaml.safe_load(f"[{layers}]"))
