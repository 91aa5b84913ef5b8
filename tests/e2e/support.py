"""Runs the binary under test, and writes and reads the files that it works with."""

import csv
import fcntl
import gzip
import io
import json
import os
import resource
import struct
import subprocess
import tarfile
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import HTTPServer
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import pytest
import yaml
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TRAINER") or ROOT / "build" / "trainer").resolve()
SANITIZED = os.environ.get("TRAINER_SANITIZED") == "1"
HANG_SECONDS = 300

Array = NDArray[Any]
Tensors = dict[str, Array]
Event = dict[str, Any]
Where = str | Path


def for_release(*values: Any) -> Any:
    """A slow case of a test that only `make test-release` runs, because others cover nearly the same."""
    return pytest.param(*values, marks=pytest.mark.release)


def _refuse_constant(word: str) -> None:
    raise AssertionError(f"{word} is not JSON")


def parse_event(line: str) -> Event:
    event: Event = json.loads(line, parse_constant=_refuse_constant)
    assert "event" in event, line
    return event


@dataclass
class Result:
    """A finished command."""

    status: int
    stdout: str
    stderr: str

    def __post_init__(self) -> None:
        assert "Sanitizer" not in self.stderr, self.stderr
        assert "runtime error:" not in self.stderr, self.stderr

    def events(self, *names: str) -> list[Event]:
        """The JSON events with these names, or all of them."""
        events = map(parse_event, self.stdout.splitlines())
        return [event for event in events if not names or event["event"] in names]

    def event(self, name: str) -> Event:
        (only,) = self.events(name)
        return only

    def column(self, name: str, field: str) -> list[Any]:
        return [event[field] for event in self.events(name)]


class LiveRun:
    """A run that reports every step into a one-page pipe, so it stays within about 20 steps of its reader."""

    def __init__(self, process: "subprocess.Popen[bytes]", stdout: IO[bytes], stderr: IO[bytes]) -> None:
        self.process, self._stdout, self._stderr = process, stdout, stderr
        self._lines: list[str] = []

    def reach(self, step: int) -> None:
        for line in self._stdout:
            self._lines.append(line.decode())
            event = parse_event(self._lines[-1])
            if event["event"] == "progress" and event["step"] >= step:
                return
        raise AssertionError(f"the run ended before step {step}: {self.finish()}")

    def close_pipe(self) -> None:
        self._stdout.close()

    def finish(self, signal: int | None = None) -> Result:
        if signal is not None:
            self.process.send_signal(signal)
        rest = "" if self._stdout.closed else self._stdout.read().decode()
        status = self.process.wait()
        self._stderr.seek(0)
        return Result(status, "".join(self._lines) + rest, self._stderr.read().decode())


@dataclass
class Trainer:
    """Starts the binary in the working directory, with `env` as its whole environment."""

    env: dict[str, str]

    def __call__(
        self,
        *arguments: Where,
        status: int = 0,
        env: Mapping[str, str] | None = None,
        limits: Mapping[int, int] | None = None,
    ) -> Result:
        """Runs a command to its end and checks its exit status. `limits` maps RLIMIT_* to values."""

        def set_limits() -> None:
            for kind, most in (limits or {}).items():
                resource.setrlimit(kind, (most, most))

        done = subprocess.run(
            [BINARY, *arguments],
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HANG_SECONDS,
            preexec_fn=set_limits if limits else None,
        )
        result = Result(done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace"))
        assert result.status == status, f"exit status {result.status} from {arguments}:\n{result.stderr}"
        return result

    def run(self, *arguments: Where, **options: Any) -> Result:
        return self("run", "--json", *arguments, **options)

    def check(self, *arguments: Where, **options: Any) -> Event:
        return self("check", "--json", *arguments, **options).event("check")

    def eval(self, *arguments: Where, **options: Any) -> Event:
        return self("eval", "--json", *arguments, **options).event("eval")

    def refuses(self, *arguments: Where, says: Sequence[str], status: int = 2, **options: Any) -> Result:
        """Expects no results, and an error that holds each piece of text in `says`."""
        result = self(*arguments, status=status, **options)
        assert result.stdout == ""
        _, label, error = result.stderr.partition("error: ")
        assert label, result.stderr
        error = error.replace(f"{Path.cwd()}/", "")  # its name could hold any piece by chance
        for piece in says:
            assert piece in error, f"{piece!r} is not in: {error}"
        return result

    @contextmanager
    def spawn(self, *arguments: Where, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        """A process that is killed when it hangs or outlives the block. `options` go to Popen."""
        options = {"env": self.env, "stdin": subprocess.DEVNULL, **options}
        with subprocess.Popen([BINARY, *arguments], **options) as process:
            watchdog = threading.Timer(HANG_SECONDS, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                watchdog.join()
                process.kill()

    @contextmanager
    def live_run(self, *arguments: Where) -> Iterator[LiveRun]:
        reading, writing = os.pipe()
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
        command = ("run", "--json", "report.every=1 step", *arguments)
        with (
            open(reading, "rb", buffering=0) as stdout,
            tempfile.TemporaryFile() as stderr,
            self.spawn(*command, stdout=writing, stderr=stderr) as process,
        ):
            os.close(writing)
            yield LiveRun(process, stdout, stderr)


Server = TypeVar("Server", bound=HTTPServer)


@contextmanager
def serving(server: Server) -> Iterator[Server]:
    with server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


# Configs and arrays

MLP = [{"dense": 8}, "relu", {"dense": "$classes"}]
LINEAR = ["flatten", {"dense": "$classes"}]


def write_file(path: Where, content: str | bytes) -> Path:
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def files_under(folder: Where) -> set[Path]:
    """At any depth, apart from locks."""
    return {path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def write_config(path: Where = "net.yaml", **settings: Any) -> str:
    return str(write_file(path, yaml.safe_dump(settings, sort_keys=False)))


def write_arrays(inputs: Array, labels: Array, prefix: str = "") -> dict[str, str]:
    """Saves PREFIXx.npy and PREFIXy.npy, and gives them as a value for `data.val` or `data.test`."""
    place = {"path": f"{prefix}x.npy", "labels": f"{prefix}y.npy"}
    np.save(place["path"], inputs)
    np.save(place["labels"], labels)
    return place


def npy_data(inputs: Array, labels: Array, **keys: Any) -> dict[str, Any]:
    """Saves x.npy and y.npy, and gives a config's `data` for them."""
    return {"type": "npy", **write_arrays(inputs, labels), **keys}


def clusters(
    count: int = 120, shape: Sequence[int] = (5,), classes: int = 3, seed: int = 0
) -> tuple[Array, Array]:
    """Float32 samples around one centre for each class. The classes take turns, and `seed` sets the noise."""
    centres = np.random.default_rng(1000).normal(size=(classes, *shape))
    labels = np.arange(count) % classes
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    return (1.5 * centres[labels] + noise).astype(np.float32), labels


def pooled_nan(shape: Sequence[int]) -> str:
    """A config whose model overflows at the second value of each sample, and then pools it with the rest."""
    inputs = np.zeros((8, *shape), np.float32)
    inputs.reshape(8, -1)[:, 1] = 1e10
    model = [{"scale": 1e30}, {"residual": [{"scale": -1}]}, "global_max_pool", {"dense": "$classes"}]
    return write_config(
        data=npy_data(inputs, np.arange(8) % 2, normalize="none", val=0), model=model, steps=1
    )


# A run's files

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8"}


def read_safetensors(path: Where) -> tuple[Tensors, dict[str, str]]:
    """The tensors and the metadata. As the format demands, the tensors must tile the file."""
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__", {})
    tensors, position = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        assert begin == position
        values = np.frombuffer(content[start + begin : start + end], _DTYPES[entry["dtype"]])
        tensors[name], position = values.reshape(entry["shape"]), end
    assert start + position == len(content)
    return tensors, metadata


def write_safetensors(path: Where, tensors: Tensors) -> str:
    """An array of uint16 is written as the bits of BF16."""
    names = {np.dtype(code): name for name, code in _DTYPES.items()}
    header, body = {}, b""
    for name, values in tensors.items():
        offsets = [len(body), len(body) + values.nbytes]
        header[name] = {"dtype": names[values.dtype], "shape": values.shape, "data_offsets": offsets}
        body += values.tobytes()
    text = json.dumps(header).encode()
    return str(write_file(path, struct.pack("<Q", len(text)) + text + body))


def read_weights(run: Where, which: str = "last") -> Tensors:
    tensors, _ = read_safetensors(Path(run, f"{which}.safetensors"))
    return {name: values for name, values in tensors.items() if not name.startswith("state.")}


def read_preprocessing(run: Where) -> dict[str, Any]:
    _, metadata = read_safetensors(Path(run, "last.safetensors"))
    return dict(json.loads(metadata["preprocessing"]))


def read_settings(run: Where) -> dict[str, Any]:
    return dict(yaml.safe_load(Path(run, "config.yaml").read_bytes()))


def read_metrics(run: Where) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(run, "metrics.csv").read_text().splitlines()))


def assert_same_weights(found: Tensors, expected: Tensors, tolerance: float = 0) -> None:
    """Equal values, or with `tolerance` equal to within it, both absolute and relative."""
    assert sorted(found) == sorted(expected)
    for name in expected:
        assert found[name].shape == expected[name].shape, name
        np.testing.assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


# Small stand-ins for the published datasets


@dataclass
class FakeSet:
    """Images are uint8 [N, C, H, W], and `files` holds the official files' contents, unpacked."""

    train: tuple[Array, Array]
    test: tuple[Array, Array]
    files: dict[str, bytes]

    def write(self, folder: Where, *, gzipped: bool = False) -> Path:
        for name, content in self.files.items():
            if gzipped:
                write_file(Path(folder, f"{name}.gz"), gzip.compress(content, 1))
            else:
                write_file(Path(folder, name), content)
        return Path(folder)

    def write_tar(self, path: Where, inner_folder: str) -> Path:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for name, content in self.files.items():
                member = tarfile.TarInfo(f"{inner_folder}/{name}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        return write_file(path, gzip.compress(packed.getvalue(), 1))


def idx_bytes(values: Array) -> bytes:
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


def cifar_bytes(images: Array, *label_columns: Array) -> bytes:
    return np.column_stack([*label_columns, images.reshape(len(images), -1)]).astype(np.uint8).tobytes()


def fake_set(kind: str, train: int = 50, test: int = 20, seed: int = 0) -> FakeSet:
    """Random images for cifar10, cifar100, mnist or fashion_mnist. Each channel has its own range."""
    random = np.random.default_rng(seed)
    shape = (3, 32, 32) if kind.startswith("cifar") else (1, 28, 28)
    brightest = np.array([256, 180, 90])[: shape[0], None, None]
    images = random.integers(0, brightest, (train + test, *shape)).astype(np.uint8)
    labels = random.integers(0, 100 if kind == "cifar100" else 10, train + test).astype(np.uint8)
    halves = {"train": (images[:train], labels[:train]), "test": (images[train:], labels[train:])}
    files = {}
    if kind == "cifar10":
        for number, part in enumerate(np.array_split(np.arange(train), 5), 1):
            files[f"data_batch_{number}.bin"] = cifar_bytes(images[part], labels[part])
        files["test_batch.bin"] = cifar_bytes(*halves["test"])
    elif kind == "cifar100":
        files = {f"{half}.bin": cifar_bytes(x, y // 5, y) for half, (x, y) in halves.items()}
    else:
        for stem, (x, y) in zip(("train", "t10k"), halves.values(), strict=True):
            files[f"{stem}-images-idx3-ubyte"] = idx_bytes(x[:, 0])
            files[f"{stem}-labels-idx1-ubyte"] = idx_bytes(y)
    return FakeSet(halves["train"], halves["test"], files)


def fake_pets() -> dict[str, bytes]:
    """Like the official flat folder: six photos of two breeds, a damaged one, and a file that is no photo."""
    files = {"images/Abyssinian_100.mat": b"MATLAB", "images/great_pyrenees_4.jpg": b"\xff\xd8\xff"}
    for number in range(6):
        pixels = np.random.default_rng(number).integers(0, 256, (12, 16, 3), np.uint8)
        breed = ("Abyssinian", "great_pyrenees")[number % 2]
        files[f"images/{breed}_{number + 10}.jpg"] = b"P6 16 12 255\n" + pixels.tobytes()
    return files
