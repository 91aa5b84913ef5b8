"""What a run and `eval` say of a model: the baseline, the worst samples, and the page's account of `best`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detectors import detector_config, write_rectangles
from games import game_config
from launching import cpus, needs_mpi
from photos import photo_config, write_classes
from support import MLP, assert_same_weights, clusters, npy_data, read_weights, write_config
from tables import sample_table, table_config


def test_a_model_that_ignores_a_rare_class_is_told_so(trainer):
    inputs, labels = clusters(200)[0], (np.arange(200) % 20 == 0).astype(int)
    config = write_config(
        data=npy_data(0 * inputs, labels, val={"last": 0.5}), model=MLP, optimizer={"lr": 0.1}
    )
    done = trainer.run(config, "epochs=5", "--out", "out").event("done")
    scores = trainer.eval("out")
    assert (scores["accuracy"], scores["baseline"], scores["balanced_accuracy"], scores["auc"]) == (
        0.95,
        0.95,
        0.5,
        0.5,
    )
    assert "class_weights" in done["advice"] == scores["advice"]
    assert done["advice"] in " ".join(trainer("eval", "out").stdout.split())


def test_a_model_that_has_learnt_gets_no_advice(trainer, net):
    assert "advice" not in trainer.run(net, "optimizer.lr=0.05", "epochs=5").event("done")


def test_a_run_ends_with_the_scores_of_its_best_checkpoint(trainer, net):
    result = trainer.run(net, "optimizer.lr=1", "epochs=8", "--out", "out")
    done, best = result.event("done"), min(result.events("epoch"), key=lambda epoch: epoch["val_loss"])
    assert best["step"] < done["step"]
    assert done["best"] == {name: value for name, value in best.items() if name.startswith("val_")}
    assert trainer.run("out", "--resume").event("done")["best"] == pytest.approx(done["best"])
    assert f"validation at step {best['step']}" in Path("out/report.html").read_text()


@needs_mpi
def test_scores_are_the_same_on_any_number_of_ranks(trainer):
    config = game_config(optimizer={"type": "sgd", "lr": 0}, epochs=1)
    alone, together = (trainer.run(config, cpus(count)).event("done")["best"] for count in (1, 3))
    assert together == pytest.approx(alone, rel=1e-6)
    assert (together["val_move_auc"], together["val_tags_auc"]) == (
        alone["val_move_auc"],
        alone["val_tags_auc"],
    )


def test_the_worst_samples_are_those_of_highest_loss(trainer):
    trainer.run(table_config(sample_table(), val=0.5), "--out", "out")
    answers = trainer("predict", "out", "--split", "val", "--json").events("prediction")
    losses = [-np.log(answer["probabilities"]["abc".index(answer["truth"])]) for answer in answers]
    worst = trainer.eval("out", "--worst", "3", "batch_size=7")["worst"]
    for found, place in zip(worst, np.argsort(losses)[::-1][:3], strict=True):
        assert found["loss"] == pytest.approx(losses[place], rel=1e-5)
        assert [found[key] for key in ("input", "truth", "label")] == [
            answers[place][key] for key in ("input", "truth", "label")
        ]
    assert len(trainer.eval("out", "--worst", "999")["worst"]) == 20
    trainer.refuses("eval", "out", "--worst", "none", says=["--worst"])


def test_a_regression_is_judged_in_the_targets_units(trainer):
    table = sample_table()
    trainer.run(table_config(table, target="price", val=0.5), "loss=mae", "--out", "out")
    (worst,) = trainer.eval("out", "--worst", "1")["worst"]
    assert worst["loss"] == pytest.approx(
        abs(np.ravel(worst["value"])[0] - np.ravel(worst["truth"])[0]), rel=1e-4
    )
    assert f"{np.ravel(worst['truth'])[0]:.1f}" in [row[2] for row in table]
    assert "Predicted against actual" in Path("out/report.html").read_text()


def test_a_photo_in_the_wrong_folder_is_the_worst(trainer):
    write_classes("photos")
    shutil.copytree("photos", "held")
    shutil.move("held/red/1.bmp", "held/blue/<b>.bmp")
    trainer.run(photo_config(val="held"), "--out", "out")
    (worst,) = trainer.eval("out", "--worst", "1")["worst"]
    assert (Path(worst["input"]).name, worst["truth"], worst["label"]) == ("<b>.bmp", "blue", "red")
    page = Path("out/report.html").read_text()
    assert all(piece in page for piece in ("&#60;b&#62;.bmp", "data:image/", "ROC", "Precision"))


def test_masks_and_boxes_are_drawn_on_their_worst_photos(trainer):
    write_rectangles(4)
    Path("masks").mkdir()
    for photo in Path("photos").iterdir():
        Image.open(photo).convert("L").point(lambda value: int(value > 60)).save(f"masks/{photo.stem}.png")
    data = {"type": "segmentation", "path": "photos", "masks": "masks", "size": 8, "val": 0.5}
    segmenter = write_config("masks.yaml", data=data, model=[{"conv": {"filters": "$classes", "kernel": 1}}])
    for run, config in [("masked", segmenter), ("boxed", detector_config(epochs=1))]:
        trainer.run(config, "--out", run)
        worst = trainer.eval(run, "--worst", "2")["worst"]
        assert worst[0]["loss"] >= worst[1]["loss"] > 0
        assert (
            Path(worst[0]["input"]).name in Path(run, "report.html").read_text().partition("Worst samples")[2]
        )
    trainer("predict", "masked", "--split", "val", "--out", "answers")
    assert len(list(Path("answers").rglob("*.png"))) == 2
    assert len(trainer("predict", "boxed", "--split", "val", "--json").events("prediction")) == 4


def test_a_plateau_goes_on_exactly_after_a_pause(trainer, net):
    settings = [net, "schedule={type: plateau, patience: 1, factor: 0.5}", "optimizer.lr=1", "epochs=12"]
    rates = trainer.run(*settings, "--out", "whole").column("epoch", "lr")
    assert len(set(rates)) > 2
    for pause in ("30 steps", "49 steps", "100%"):
        trainer.run(*settings, "--out", "out", "--resume", "--stop-after", pause)
    assert_same_weights(read_weights("out"), read_weights("whole"))
