"""The ids that trainer's pretrained tokenizers give, read from the copy that it prepares of its data."""

import csv
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

FILES = ["*config.json", "tokenizer.json", "special_tokens_map.json", "vocab.*", "merges.txt"]


class Probe:
    """A tokenizer's files with the weights of a model that does nothing, in a folder of their own."""

    def __init__(self, trainer: str | Path, files: Path, folder: Path, vocabulary: int) -> None:
        self.trainer, self.folder = Path(trainer).resolve(), folder
        (folder / "model").mkdir(parents=True)
        for pattern in FILES:
            for path in files.glob(pattern):
                shutil.copy(path, folder / "model")
        weights = {"embedding1.weight": np.zeros((vocabulary, 1), np.float32)}
        for name in ("model", "last"):
            save_file(weights, str(folder / f"model/{name}.safetensors"))

    def prepare(self, data: dict[str, Any], model: list[Any], *command: str) -> bytes:
        """Returns the records of the prepared copy, which end where the original's path starts."""
        config = {
            "data": data | {"tokens": "pretrained", "val": 0},
            "model": [{"embedding": 1}, *model, {"dense": "$classes"}],
            "weights": {"from": "model", "skip": ["dense1"]},
            "batch_size": 1,
            "device": "cpu",
            "threads": 1,
        }
        (self.folder / "job.yaml").write_text(json.dumps(config))
        with tempfile.TemporaryDirectory() as cache:
            done = subprocess.run(
                [self.trainer, command[0] if command else "check", "job.yaml", *command[1:]],
                cwd=self.folder,
                env=os.environ | {"TRAINER_DATA": cache},
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode:
                raise RuntimeError(done.stderr)
            largest = max((path for path in Path(cache).rglob("*") if path.is_file()), key=os.path.getsize)
            return largest.read_bytes().partition(bytes((self.folder / data["path"]).resolve()))[0]

    def corpus(self, text: str, *command: str) -> list[int]:
        (self.folder / "corpus.txt").write_bytes(text.encode())
        content = self.prepare({"type": "text", "path": "corpus.txt", "context": 8}, [], *command)
        return list(np.frombuffer(content, np.int32).tolist())

    def texts(self, texts: Sequence[str], context: int) -> list[list[int]]:
        with (self.folder / "texts.csv").open("w", newline="") as file:
            rows = [["text", "y"], *([text, "ab"[row % 2]] for row, text in enumerate(texts))]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
        data = {"type": "csv", "path": "texts.csv", "text": "text", "target": "y", "context": context}
        content = self.prepare(data, ["global_avg_pool"])
        records = np.frombuffer(content, np.float32).reshape(len(texts), -1)[:, :-1]
        return [record[~np.isnan(record)].astype(int).tolist() for record in records]
