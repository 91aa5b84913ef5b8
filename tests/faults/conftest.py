"""The end-to-end fixtures, and the fault server in their environment."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("fixtures", "support", "sweeping")

from faulty import Faulty  # noqa: E402
from scripted_hub import ScriptedHub  # noqa: E402

from fixtures import *  # noqa: E402, F403
from support import Trainer, serving  # noqa: E402


@pytest.fixture
def faulty(trainer: Trainer, tmp_path: Path) -> Iterator[Faulty]:
    """All that the program may change is under one folder: `kept/out`, and the caches beside it."""
    kept = tmp_path / "work/kept"
    kept.mkdir()
    trainer.env.update(TRAINER_DATA=str(kept / "data"), HF_HUB_CACHE=str(kept / "hub"))
    with Faulty(trainer.env) as server:
        yield server


@pytest.fixture
def hub(faulty: Faulty) -> Iterator[ScriptedHub]:
    with serving(ScriptedHub()) as server:
        faulty.env["HF_ENDPOINT"] = server.address
        yield server
