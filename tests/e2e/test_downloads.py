"""Downloads that go wrong, from a loopback server. One that succeeds needs the official bytes."""

import hashlib
import io
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support import (
    LINEAR,
    Trainer,
    fake_pets,
    fake_set,
    files_under,
    read_settings,
    serving,
    write_config,
    write_file,
)

WANTED, OFFICIAL_BYTES = "t10k-labels-idx1-ubyte.gz", 4542
WRONG = bytes(OFFICIAL_BYTES)


class Mirror(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []


class Handler(BaseHTTPRequestHandler):
    """The first folder of the path says what goes wrong."""

    server: Mirror

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        fault = self.path.split("/")[1]
        if fault == "busy" or "Range" in self.headers:
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.end_headers()
            return
        moves = {"moved": f"/wrong/{WANTED}", "circular": self.path}
        body = {"wrong": WRONG, "short": WRONG[:1000], "cut": WRONG[:1000], "long": 500 * WRONG}.get(
            fault, b""
        )
        self.send_response(302 if fault in moves else 200 if body else 404)
        if fault in moves:
            self.send_header("Location", moves[fault])
        self.send_header("Content-Length", str(OFFICIAL_BYTES if fault == "cut" else len(body)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@pytest.fixture
def mirror() -> Iterator[Mirror]:
    with serving(Mirror()) as server:
        yield server


@pytest.fixture
def folder(data_home: Path) -> Path:
    """MNIST's folder, with every file but WANTED."""
    path = fake_set("mnist").write(data_home / "mnist", gzipped=True)
    (path / WANTED).unlink()
    return path


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("wrong", hashlib.sha256(WRONG).hexdigest()),
        ("moved", hashlib.sha256(WRONG).hexdigest()),
        ("short", "1,000 of 4,542"),
        ("cut", "503, after 6 tries"),
        ("busy", "503, after 6 tries"),
        ("long", "more than"),
        ("missing", "404"),
        ("circular", "redirects"),
    ],
)
def test_a_bad_download_leaves_no_file(
    trainer: Trainer, mirror: Mirror, folder: Path, fault: str, problem: str
) -> None:
    before = files_under(folder)
    address = f"{mirror.address}/{fault}"
    trainer.refuses("fetch", "mnist", env={"TRAINER_MIRROR": address}, says=[f"{address}/{WANTED}", problem])
    assert files_under(folder) == before
    assert {Path(request).name for request in mirror.requests} == {WANTED}


@pytest.mark.usefixtures("folder")
def test_every_mirror_is_tried_in_order(trainer: Trainer, mirror: Mirror, dead_mirror: str) -> None:
    mirrors = f"{mirror.address}/missing/ {dead_mirror},{mirror.address}/wrong"
    trainer.refuses("fetch", "mnist", env={"TRAINER_MIRROR": mirrors}, says=["404", dead_mirror, "SHA-256"])
    assert mirror.requests == [f"/missing/{WANTED}", f"/wrong/{WANTED}"]


@pytest.mark.parametrize(
    ("command", "kind", "names"),
    [
        ("fetch cifar100", "cifar100", ["cifar-100-binary.tar.gz"]),
        ("fetch pets", "pets", ["images.tar.gz"]),
        ("run pets_resnet18 weights=none", "pets", ["images.tar.gz", "data.path"]),
        ("fetch shakespeare", "shakespeare", ["input.txt"]),
        ("run cifar10_vgg16", "cifar10", ["cifar-10-binary.tar.gz"]),
        ("run mnist_mlp", "mnist", [f"{name}.gz" for name in fake_set("mnist").files]),
    ],
)
def test_offline_the_error_says_which_files_to_put_where(
    trainer: Trainer, data_home: Path, command: str, kind: str, names: list[str]
) -> None:
    trainer.refuses(*command.split(), says=[str(data_home / kind), *names])
    assert not files_under(data_home)
    assert not Path("runs").exists()


def test_nothing_is_downloaded_for_a_check_or_a_set_that_is_there(
    trainer: Trainer, mirror: Mirror, data_home: Path
) -> None:
    trainer.env["TRAINER_MIRROR"] = mirror.address
    trainer.check("mnist_mlp")
    fake_set("mnist").write(data_home / "mnist")
    fetched = trainer("fetch", "mnist", "--json").event("fetch")
    assert (fetched["path"], fetched["train_samples"], fetched["test_samples"]) == (
        str(data_home / "mnist"),
        50,
        20,
    )
    assert mirror.requests == []


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("model=[flaten, dense: 10]", "flaten"),
        ("weights=gone.safetensors", "gone"),
        ("device=cuda:99", "cuda:99"),
    ],
)
def test_a_mistake_in_the_config_is_found_before_a_download(
    trainer: Trainer, mirror: Mirror, override: str, named: str
) -> None:
    trainer.refuses("run", "mnist_mlp", override, env={"TRAINER_MIRROR": mirror.address}, says=[named])
    assert mirror.requests == []


# data.source


def write_tar(path: Path, files: dict[str, bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


@pytest.fixture
def pets(trainer: Trainer, mirror: Mirror) -> str:
    trainer.env["TRAINER_MIRROR"] = f"{mirror.address}/short"
    data = {"type": "images", "source": "pets", "label": r"(.+)_\d+", "size": 8, "on_error": "skip", "val": 0}
    return write_config(data=data, model=LINEAR)


def test_a_source_is_unpacked_once_and_supplies_the_path(
    trainer: Trainer, mirror: Mirror, data_home: Path, pets: str
) -> None:
    write_tar(data_home / "pets/images.tar.gz", fake_pets())
    assert trainer.run(pets, "--out", "out").event("start")["train_samples"] == 6
    assert "path" not in read_settings("out")["data"]
    write_file(data_home / "pets/images.tar.gz", "no longer read")
    assert trainer.eval("out", "--split", "train")["samples"] == 6
    assert trainer.check("out/config.yaml")["layers"][-1]["shape"] == [2]
    assert mirror.requests == []


def test_fetch_gets_every_part_of_a_source(trainer: Trainer, mirror: Mirror, pets: str) -> None:
    folder = Path("own").resolve()
    write_tar(folder / "images.tar.gz", fake_pets())
    trainer.refuses("fetch", "pets", "data.path=own", says=["1,000 of 19,173,078"])
    assert mirror.requests == ["/short/annotations.tar.gz"]
    write_tar(folder / "annotations.tar.gz", {"annotations/trimaps/Abyssinian_10.png": b"mask"})
    fetched = trainer("fetch", "pets", "data.path=own", "--json").event("fetch")
    assert (fetched["path"], fetched["masks"]) == (f"{folder}/images", f"{folder}/annotations/trimaps")
    assert f"data.masks is {folder}/annotations/trimaps" in trainer("fetch", "pets", "data.path=own").stdout
    assert (folder / "annotations/trimaps/Abyssinian_10.png").read_bytes() == b"mask"


def test_a_source_is_not_downloaded_needlessly(
    trainer: Trainer, mirror: Mirror, data_home: Path, pets: str
) -> None:
    check = trainer.check(pets)
    assert (check["train_samples"], check["input"], check["layers"][-1]["shape"]) == (7390, [3, 8, 8], [37])
    trainer.refuses("check", pets, "--data", says=["trainer fetch pets"])
    trainer.refuses("check", pets, "data.label=(.)", says=["trainer fetch pets"])
    trainer.refuses("run", pets, "model=[flaten]", says=["flaten"])
    trainer.refuses("run", pets, "data.source=pet", says=["did you mean 'pets'"])
    trainer.refuses("run", pets, "data.source=shakespeare", says=["text, not images"])
    trainer.refuses("run", pets, "data.source=none", says=["'path' is missing"])
    for name, content in fake_pets().items():
        write_file(name, content)
    assert trainer.run(pets, "data.path=images").event("start")["train_samples"] == 6
    assert (mirror.requests, (data_home / "pets").exists()) == ([], False)


def test_a_source_supplies_a_corpus_and_masks(trainer: Trainer, mirror: Mirror, data_home: Path) -> None:
    trainer.env["TRAINER_MIRROR"] = mirror.address
    assert trainer.check("shakespeare_gpt")["layers"][-1]["shape"] == [64, 66]
    assert trainer.check("pets_unet")["layers"][-1]["shape"] == [3, 64, 64]
    trainer.refuses("check", "shakespeare_gpt", "data.tokens=word", says=["trainer fetch shakespeare"])
    write_file(data_home / "shakespeare/input.txt", 1000 * "to be ")
    assert trainer.check("shakespeare_gpt")["train_samples"] > 0
    trainer.refuses("run", "pets_unet", "data.path=own", says=["annotations/trimaps", "data.masks"])
    assert mirror.requests == []
