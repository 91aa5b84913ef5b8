"""Every test runs in a scratch folder, with its own data folder and a mirror that refuses connections."""

import os
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import BINARY, MLP, SANITIZED, Trainer, clusters, npy_data, write_config


def pytest_report_header() -> str:
    return f"trainer: {BINARY}"


def pytest_runtest_setup(item: pytest.Item) -> None:
    if SANITIZED and (mark := item.get_closest_marker("optimized")):
        pytest.skip(mark.kwargs["reason"])


@pytest.fixture(scope="session")
def dead_mirror() -> Iterator[str]:
    """A loopback port that stays bound, so nothing else can take it, and never listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}/"


@pytest.fixture
def data_home(tmp_path: Path) -> Path:
    return tmp_path / "data-home"


@pytest.fixture(autouse=True)
def trainer(tmp_path: Path, data_home: Path, dead_mirror: str, monkeypatch: pytest.MonkeyPatch) -> Trainer:
    """One thread by default, which keeps small runs quick on a busy machine. No proxy is passed on."""
    if not BINARY.is_file():
        pytest.exit(f"there is no {BINARY}; run make, or set TRAINER", 2)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    passed_on = (
        "PATH",
        "LD_",
        "ASAN_",
        "LSAN_",
        "UBSAN_",
        "TSAN_",
        "GCOV_",
        "CUDA_",
        "ONEDNN_",
        "TRAINER_ISA",
    )
    env = {name: value for name, value in os.environ.items() if name.startswith(passed_on)}
    env.update(HOME=str(tmp_path / "home"), TERM="xterm", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    env.update(OMP_WAIT_POLICY="passive")  # other tests share the cores, and can use what spinning would take
    env.update(TRAINER_DATA=str(data_home), TRAINER_MIRROR=dead_mirror, HF_ENDPOINT=dead_mirror)
    return Trainer(env)


@pytest.fixture
def net() -> str:
    """net.yaml: a 5-8-3 perceptron on `clusters()`, with 108 training samples and 7 steps an epoch."""
    return write_config(data=npy_data(*clusters()), model=MLP, batch_size=16)
