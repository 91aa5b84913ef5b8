"""TensorBoard's own reader must find in a run's folder the numbers that the run reported."""

import json
import signal
import subprocess
import time
from collections import defaultdict

import pytest
from pairing import TRAINER, random_inputs, random_labels
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def write_job(lab, **settings):
    data = {
        "type": "npy",
        "path": lab.save("x", random_inputs(60, (5,))),
        "labels": lab.save("y", random_labels(60)),
    }
    config = {"data": data, "model": [{"dense": "$classes"}], "batch_size": 8, "threads": 1, "device": "cpu"}
    (lab.folder / "job.yaml").write_text(json.dumps(config | {"report": {"every": "1 step"}} | settings))
    return "run", "job.yaml"


def read_scalars(folder):
    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    assert reader.file_version == 2
    return {tag: reader.Scalars(tag) for tag in reader.Tags()["scalars"]}


def reported(events):
    """Each tag's steps and values."""
    points = defaultdict(list)
    for event in events:
        kind = event["event"]
        prefix = "progress/" if kind == "progress" else "background/" if event.get("background") else ""
        for field, value in event.items():
            wanted = field.startswith("val_") if kind == "validation" else kind in ("progress", "epoch")
            if wanted and field != "step" and type(value) in (int, float):
                points[prefix + field].append((event["step"], value))
    return points


def assert_same_points(scalars, points):
    assert [scalar.step for scalar in scalars] == [step for step, _ in points]
    assert [scalar.value for scalar in scalars] == pytest.approx([value for _, value in points], rel=1e-7)


@pytest.mark.parametrize(("loss", "score"), [("cross_entropy", "accuracy"), ("mse", "rmse")])
def test_every_number_arrives(lab, loss, score):
    began = time.time()
    points = reported(lab.call(*write_job(lab, loss=loss, epochs=30), "--out", "run"))
    scalars = read_scalars(lab.folder / "run")
    assert scalars.keys() == points.keys() >= {"val_loss", f"val_{score}", f"progress/train_{score}", "lr"}
    for tag in points:
        assert_same_points(scalars[tag], points[tag])
    assert began <= scalars["lr"][0].wall_time <= time.time()


def test_a_kill_and_a_resume_repeat_no_point(lab):
    job = write_job(lab, steps=700, checkpoint={"every": "90 steps"})
    points = reported(lab.call(*job, "--out", "whole"))
    command = [TRAINER, *job, "--out", "parts", "--json"]
    # The pipe fills long before the run's end, so the kill always finds it going.
    with subprocess.Popen(command, cwd=lab.folder, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if json.loads(line)["step"] >= 100)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (path,) = (lab.folder / "parts").glob("events.out.tfevents.*")
    path.write_bytes(path.read_bytes() + b"half a record")
    assert lab.call(*job, "--out", "parts", "--resume")[0]["step"] >= 90
    scalars = read_scalars(lab.folder / "parts")
    for tag in ("progress/train_loss", "train_loss", "val_loss"):
        assert_same_points(scalars[tag], points[tag])


def test_a_file_that_was_cut_goes_on_from_its_last_whole_record(lab):
    job = (*write_job(lab, steps=6), "--out", "run", "--resume")
    lab.call(*job, "--stop-after", "3 steps")
    (path,) = (lab.folder / "run").glob("events.out.tfevents.*")
    path.write_bytes(path.read_bytes()[:-10])
    lab.call(*job)
    assert [scalar.step for scalar in read_scalars(lab.folder / "run")["progress/lr"]] == [1, 2, 4, 5, 6]


@pytest.mark.parametrize("torn", [0, 5, 30])
def test_a_running_tensorboard_follows_a_resume(lab, torn):
    """It has read past the checkpoint, and perhaps into a record that a power cut left unfinished."""
    job = (*write_job(lab, steps=30), "--out", "run", "--resume")
    folder = lab.folder / "run"
    lab.call(*job, "--stop-after", "3 steps")
    early = (folder / "last.safetensors").read_bytes()
    lab.call(*job, "--stop-after", "25 steps")
    (folder / "last.safetensors").write_bytes(early)
    path = folder / "events.out.tfevents.trainer"
    path.write_bytes(path.read_bytes()[: -torn or None])
    plain = EventAccumulator(str(folder)).Reload()
    served = plugin_event_accumulator.EventAccumulator(str(folder), {"tensors": 0}, {"scalars": 0}).Reload()
    for end in (10, 30):
        lab.call(*job, "--stop-after", f"{end} steps")
        assert [point.step for point in plain.Reload().Scalars("progress/lr")] == [*range(1, end + 1)]
        assert [point.step for point in served.Reload().Tensors("progress/lr")] == [*range(1, end + 1)]
    assert read_scalars(folder)["val_loss"] == plain.Scalars("val_loss")
