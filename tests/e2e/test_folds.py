"""Which samples are held out, by seed, by group and by fold, and a folder of folds as one model."""

import csv
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from launching import cpus, needs_mpi
from support import assert_same_weights, read_settings, read_weights, write_file
from tables import predict, sample_table, table_config, with_column

pytestmark = pytest.mark.many_runs

ROWS = 60
TABLE = with_column(sample_table(ROWS), "id", [f"r{i}" for i in range(ROWS)])
TABLE = with_column(TABLE, "shop", [f"{i // 4}{'.0' * (i % 2)}" for i in range(ROWS)])


@pytest.fixture
def table(trainer):
    return table_config(TABLE, id="id", val=0.25)


def answers(trainer, run, split="val"):
    return trainer("predict", run, "--split", split, "--json").events("prediction")


def rows_of(trainer, run, split="val"):
    return {int(answer["input"][1:]) for answer in answers(trainer, run, split)}


def test_the_split_follows_its_own_seed(trainer, table):
    for name, seeds in enumerate([["seed=1"], ["seed=2", "data.seed=1"], ["seed=1", "data.seed=2"]]):
        trainer.run(table, *seeds, "--out", str(name))
    assert rows_of(trainer, "0") == rows_of(trainer, "1") != rows_of(trainer, "2")
    assert rows_of(trainer, "0", "train") == set(range(ROWS)) - rows_of(trainer, "0")


def test_a_group_stays_on_one_side(trainer, table):
    trainer.run(table, "data.group=shop", "--out", "out")
    held_out = rows_of(trainer, "out")
    assert len(held_out) == 4 * len({row // 4 for row in held_out}) in (12, 16)


def test_an_accent_is_the_same_however_it_is_encoded(trainer):
    def train(name, form_of_row):
        rows = [
            (f"r{i}", f"Zoë {i // 4}", ["café noir", "한글", "thé"][i % 3], "éè"[i % 5 > 1])
            for i in range(ROWS)
        ]
        lines = [unicodedata.normalize(form_of_row(i), ",".join(row)) for i, row in enumerate(rows)]
        config = table_config("\n".join(["id,shop,drink,kind", *lines]), id="id", group="shop", val=0.25)
        trainer.run(config, "--out", name)
        return trainer("predict", name, "t.csv", "--submission", "--probabilities").stdout

    expected = train("composed", lambda row: "NFC")
    assert train("mixed", lambda row: "NFD" if row > 30 and row % 2 else "NFC") == expected
    assert rows_of(trainer, "mixed") == rows_of(trainer, "composed")
    write_file("new.csv", unicodedata.normalize("NFD", Path("t.csv").read_text()).replace(" ", "\xa0"))
    assert trainer("predict", "composed", "new.csv", "--submission", "--probabilities").stdout == expected


@pytest.mark.parametrize("group", [[], ["data.group=shop"]])
def test_every_sample_is_answered_by_the_fold_that_held_it_out(trainer, table, group):
    done = trainer.run(table, "folds=3", *group, "--out", "out").events("done")[-1]
    each = [answers(trainer, f"out/fold-{k}") for k in (1, 2, 3)]
    by_row = {answer["input"]: answer["probabilities"] for fold in each for answer in fold}
    assert [len(fold) for fold in each] == [20, 20, 20]
    assert len(by_row) == ROWS
    assert not group or all(len({int(a["input"][1:]) // 4 for a in fold}) == 5 for fold in each)
    pooled = answers(trainer, "out")
    for answer in pooled:
        assert answer["probabilities"] == pytest.approx(by_row[answer["input"]], abs=1e-6)
    assert done["out_of_fold"]["accuracy"] == pytest.approx(
        np.mean([a["label"] == a["truth"] for a in pooled])
    )
    assert trainer.eval("out")["auc"] == pytest.approx(done["out_of_fold"]["auc"])
    assert "out of fold" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("overrides", "field"), [([], "probabilities"), (["data.target=price", "loss=mse"], "value")]
)
def test_a_folder_of_folds_gives_their_mean(trainer, table, overrides, field):
    trainer.run(table, "folds=2", *overrides, "--out", "out")
    each = [predict(trainer, f"out/fold-{k}", "t.csv", field=field) for k in (1, 2)]
    np.testing.assert_allclose(predict(trainer, "out", "t.csv", field=field), np.mean(each, 0), rtol=1e-5)


def test_paused_folds_go_on_from_the_folder_alone(trainer, table):
    whole = trainer.run(table, "folds=2", "--out", "whole").events("done")[-1]
    assert (
        trainer.run(table, "folds=2", "--out", "out", "--stop-after", "2 steps").events()[-1]["reason"]
        == "paused"
    )
    trainer.refuses("predict", "out", "t.csv", says=["fold-", "--resume"])
    Path(table).unlink()
    assert trainer.run("out", "--resume").events()[-1]["out_of_fold"] == whole["out_of_fold"]
    for fold in ("fold-1", "fold-2"):
        assert_same_weights(read_weights(f"out/{fold}"), read_weights(f"whole/{fold}"))


@needs_mpi
def test_ranks_train_the_same_folds(trainer, table):
    alone, together = (
        trainer.run(table, "folds=2", cpus(count), "--out", str(count)).events()[-1] for count in (1, 2)
    )
    assert together["out_of_fold"] == pytest.approx(alone["out_of_fold"], rel=1e-4)


def test_a_sweep_scores_folds_by_all_their_samples(trainer, table):
    trials = trainer("sweep", table, "folds=2", "epochs=1,2", "--train", "--out", "out", "--json").events(
        "trial"
    )
    assert trials[1]["val_loss"] == pytest.approx(trainer.eval("out/trial-2")["loss"])
    assert trials[1]["samples_per_s"] > 0


def test_one_fold_is_a_plain_run(trainer, table):
    trainer.run(table, "folds=3", "--out", "all")
    trainer.run(table, "folds={count: 3, only: 2}", "--out", "one")
    assert_same_weights(read_weights("one"), read_weights("all/fold-2"))
    assert read_settings("one")["folds"] == {"count": 3, "only": 2}


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        (["folds=1"], ["folds", "2"]),
        (["folds={count: 2, only: 3}"], ["only 2 folds"]),
        (["folds=16", "data.group=shop"], ["15", "16"]),
        (["folds=2", "data.val=t.csv"], ["folds", "val"]),
        (["data.group=shops"], ["shops", "shop"]),
        (["data.group=kind"], ["the target 'kind' is data.group too"]),
        (["folds=2", "data.group=[shop, KIND]"], ["the target 'kind' is data.group too"]),
        (["data.window=2", "data.group=kind"], ["the target 'kind' is data.group too"]),
    ],
)
def test_splits_that_cannot_be_made_are_refused(trainer, table, overrides, says):
    trainer.refuses("run", table, *overrides, says=says)
    assert not Path("runs").exists()


def test_a_submission_has_the_tables_own_names(trainer, table):
    trainer.run(table, "--out", "out")
    write_file("new.csv", 'id,shop,größe,colour,price\n"a,1",1,2,red,700\n007,2,0,red,900\n')
    labels = trainer("predict", "out", "new.csv", "--json").column("prediction", "label")
    rows = list(csv.reader(trainer("predict", "out", "new.csv", "--submission").stdout.splitlines()))
    assert rows == [["id", "kind"], ["a,1", labels[0]], ["007", labels[1]]]


def test_a_submission_of_two_classes_can_hold_the_chance_of_the_last(trainer):
    trainer.run(table_config([row for row in TABLE if row[-1] != "a"], id="id"), "--out", "out")
    header, *rows = csv.reader(
        trainer("predict", "out", "t.csv", "--submission", "--probabilities").stdout.splitlines()
    )
    assert header == ["id", "kind"]
    assert [float(row[1]) for row in rows] == pytest.approx(predict(trainer, "out", "t.csv")[:, 1])


def test_folds_that_do_not_belong_together_are_refused(trainer, table):
    trainer.run(table, "folds=2", "--out", "out")
    trainer.refuses("eval", "out", "folds=3", says=["fixed by the run"])
    shutil.rmtree("out/fold-1")
    trainer.refuses("run", "out", "--resume", "data.seed=5", says=["data.seed"])
    trainer.run(table, "folds={count: 2, only: 1}", "--out", "out/fold-1", "--stop-after", "3 steps")
    trainer.refuses("eval", "out", says=["fold-1 is not trained to its end"])
    shutil.rmtree("out/fold-1")
    trainer.run(table, "folds={count: 2, only: 1}", "data.seed=5", "--out", "out/fold-1")
    trainer.refuses("eval", "out", says=["not folds of one run"])


def test_folds_from_weights_that_saw_their_samples_get_a_note(trainer, table):
    trainer.run(table, "--out", "earlier")
    assert "too good" in trainer.run(table, "folds=2", "weights=earlier").stderr
    assert trainer.run(table, "data.val={fraction: 0.25, most: 99}", "weights=earlier").stderr == ""
