"""Run folders that releases wrote, which every later build must score, export and resume.

v1 has the runs of `inputs` by release 0.1.0. Likewise v1-0.2.0 has those of `inputs-0.2.0`, which store
what that release added to format 1.
"""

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


def inputs_of(recording):
    _, dash, release = recording.name.partition("-")
    return RELEASED / f"inputs{dash}{release}"


@pytest.fixture(params=RUNS)
def recorded(request):
    """The run is in ./run, beside its config and data."""
    folder = RELEASED / request.param
    shutil.copytree(inputs_of(folder.parent), ".", dirs_exist_ok=True)
    shutil.copytree(folder / "run", "run")
    return folder


def paused():
    return "run/fold-1" if Path("run/fold-1").exists() else "run"


def moved(section, key="data"):
    """Overrides for the paths in it, which were those of the machine that recorded the run."""
    if isinstance(section, dict):
        return [override for name, value in section.items() for override in moved(value, f"{key}.{name}")]
    return [f"{key}={Path(section).name}"] if str(section).startswith("/") else []


def moved_data():
    return moved(read_settings("run")["data"])


def assert_holds(found, recorded, tolerance, key="eval"):
    """Later builds may add fields."""
    if isinstance(recorded, dict):
        for name in recorded.keys() - {"checkpoint", "data", "advice", "metrics"}:
            assert_holds(found[name], recorded[name], tolerance, name)
    elif isinstance(recorded, list):
        for own, other in zip(found, recorded, strict=True):
            assert_holds(own, other, tolerance, key)
    else:
        assert found == (
            pytest.approx(recorded, rel=tolerance) if isinstance(recorded, float) else recorded
        ), key


def figures(rows):
    return [
        {key: float(text) for key, text in row.items() if key not in CLOCKED and text and not text.isalpha()}
        for row in rows
    ]


def test_this_format_version_is_recorded(trainer, net):
    trainer.run(net, "--out", "out")
    version = read_safetensors("out/last.safetensors")[1]["format_version"]
    assert any(RELEASED.glob(f"v{version}/*/run")) or any(RELEASED.glob(f"v{version}-*/*/run"))
    for recording in RELEASED.glob("v*"):
        configs = sorted(path.stem for path in inputs_of(recording).glob("*.yaml"))
        assert sorted(path.parent.name for path in recording.glob("*/run")) == configs


def test_it_scores_as_it_did(trainer, recorded):
    result = trainer("eval", paused(), *moved_data(), "--json")
    assert "is not the data" not in result.stderr
    assert_holds(result.event("eval"), json.loads((recorded / "eval.json").read_text()), 1e-5)
    trainer("export", paused(), "model.onnx")


@pytest.mark.parametrize("cpu", [{}, OLDEST_CPU], ids=["this CPU", "the oldest CPU"])
@pytest.mark.parametrize("stored_config", [False, True])
def test_it_resumes_to_the_same_end(trainer, recorded, stored_config, cpu):
    trainer.env.update(cpu)
    config = ["run/config.yaml", *moved_data()] if stored_config else [f"{recorded.name}.yaml"]
    weights = read_settings("run").get("weights")
    if isinstance(weights, dict):  # unlike data, they may not move, but need not exist
        config.append(f"weights={weights['from']}")
    before = Path(paused(), "metrics.csv").read_text()
    result = trainer.run(*config, "--out", "run", "--resume")
    assert result.column("start", "step")[0] == 7
    assert set(result.column("done", "reason")) == {"completed"}
    assert Path(paused(), "metrics.csv").read_text().startswith(before)
    finished = figures(csv.DictReader((recorded / "finished.csv").read_text().splitlines()))
    assert figures(read_metrics(paused())) == [pytest.approx(row, rel=1e-4) for row in finished]
    if (recorded / "finished.json").exists():
        assert_holds(
            trainer.eval("run", *moved_data()), json.loads((recorded / "finished.json").read_text()), 1e-4
        )
