"""Run folders that releases wrote, which every later build must score, export and resume."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from support import ROOT, read_metrics, read_safetensors, read_settings

RELEASED = ROOT / "tests" / "released"
RUNS = sorted(str(path.parent.relative_to(RELEASED)) for path in RELEASED.glob("v*/*/run"))
CLOCKED = {"seconds", "samples_per_s", "data_wait"}
# These kernels round differently, which shows up a recording that holds only on the machine that made it.
OLDEST_CPU = {"TRAINER_ISA": "portable", "ONEDNN_MAX_CPU_ISA": "SSE41"}


@pytest.fixture(params=RUNS)
def recorded(request):
    """The run is in ./run, beside its config and data."""
    folder = RELEASED / request.param
    shutil.copytree(RELEASED / "inputs", ".", dirs_exist_ok=True)
    shutil.copytree(folder / "run", "run")
    return folder


def moved_data():
    return f"data.path={Path(read_settings('run')['data']['path']).name}"


def figures(rows):
    return [
        {key: float(text) for key, text in row.items() if key not in CLOCKED and text and not text.isalpha()}
        for row in rows
    ]


def test_this_format_version_is_recorded(trainer, net):
    trainer.run(net, "--out", "out")
    version = read_safetensors("out/last.safetensors")[1]["format_version"]
    configs = sorted(path.stem for path in (RELEASED / "inputs").glob("*.yaml"))
    assert [name for name in RUNS if name.startswith(f"v{version}/")] == [f"v{version}/{c}" for c in configs]


def test_it_scores_as_it_did(trainer, recorded):
    result = trainer("eval", "run", moved_data(), "--json")
    assert "is not the data" not in result.stderr
    scores = result.event("eval")
    for key, value in json.loads((recorded / "eval.json").read_text()).items():
        if key not in ("checkpoint", "data"):
            assert scores[key] == (pytest.approx(value, rel=1e-5) if isinstance(value, float) else value), key
    trainer("export", "run", "model.onnx")


@pytest.mark.parametrize("cpu", [{}, OLDEST_CPU], ids=["this CPU", "the oldest CPU"])
@pytest.mark.parametrize("stored_config", [False, True])
def test_it_resumes_to_the_same_end(trainer, recorded, stored_config, cpu):
    trainer.env.update(cpu)
    config = ["run/config.yaml", moved_data()] if stored_config else [f"{recorded.name}.yaml"]
    before = Path("run/metrics.csv").read_text()
    result = trainer.run(*config, "--out", "run", "--resume")
    assert (result.event("start")["step"], result.event("done")["reason"]) == (7, "completed")
    assert Path("run/metrics.csv").read_text().startswith(before)
    finished = figures(csv.DictReader((recorded / "finished.csv").read_text().splitlines()))
    assert figures(read_metrics("run")) == [pytest.approx(row, rel=1e-4) for row in finished]
