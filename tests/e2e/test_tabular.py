"""column_embedding, ensembles and robust scaling, which the config `tabular` is made of."""

import numpy as np
import pytest

from launching import cpus, needs_mpi
from support import assert_same_weights, read_preprocessing, read_weights
from tables import predict, sample_table, save, table_config, with_column

TABULAR = ["tabular", "data.path=t.csv", "data.target=kind", "vars.width=8", "batch_size=20", "epochs=3"]
TABULAR += ["validate_every=1 epoch", "optimizer={type: sgd, lr: 0.1}"]


def test_a_category_costs_a_vector_and_not_an_input(trainer):
    users = [f"u{i % 200}" if i < 600 else f"once{i}" for i in range(700)]
    config = table_config(with_column(sample_table(700), "user", users))
    layers = trainer.check(config, "model=[column_embedding: {size: 4, bins: 5}, dense: $classes]")["layers"]
    vectors = 200 + 3 + 2 + 2 * 5  # users seen three times, colours, slopes and steps
    assert [layer["parameters"] for layer in layers] == [4 * vectors, 3 * (4 * 4 + 1)]


def test_a_category_is_looked_up_and_a_new_one_gives_zeros(trainer):
    table = [[row[1], row[3]] for row in sample_table()]
    trainer.run(table_config(table), "model=[column_embedding: 4, dense: $classes]", "--out", "out")
    weights = read_weights("out")
    vectors = np.vstack([weights["column_embedding1.weight"], np.zeros(4)])
    odds = np.exp(vectors @ weights["dense1.weight"].T + weights["dense1.bias"])
    found = predict(
        trainer, "out", save([["colour"], ["red"], ["dark green"], ["café au lait"], ["teal"]], "new.csv")
    )
    np.testing.assert_allclose(found, odds / odds.sum(1, keepdims=True), rtol=1e-5)


def test_robust_scaling_and_knots_are_not_moved_by_an_outlier(trainer):
    values = np.append(np.arange(100.0), 1e9)
    config = table_config(
        [["x", "kind"], *([str(x), "ab"[i % 2]] for i, x in enumerate(values))], normalize="robust"
    )
    trainer.run(config, "model=[column_embedding: {size: 2, bins: 4}, dense: $classes]", "--out", "out")
    scale = read_preprocessing("out")["inputs"]
    assert scale["mean"] == [50]
    assert 30 < scale["std"][0] <= 50
    knots = read_weights("out")["column_embedding1.knots"][0] * scale["std"][0] + 50
    np.testing.assert_allclose(knots[:4], [0, 25, 50, 75], atol=1)


@pytest.mark.parametrize("split", ["micro_batch=7", pytest.param(cpus(2), marks=needs_mpi)])
def test_a_split_batch_trains_the_same_members(trainer, split):
    save(sample_table(70))
    trainer.run(*TABULAR, "--out", "whole")
    trainer.run(*TABULAR, split, "--out", "split")
    assert_same_weights(read_weights("split"), read_weights("whole"), 1e-5)


def test_a_paused_ensemble_goes_on_exactly(trainer):
    save(sample_table(70))
    trainer.run(*TABULAR, "--out", "whole")
    trainer.run(*TABULAR, "--out", "out", "--stop-after", "5 steps")
    trainer.run("out", "--resume")
    assert_same_weights(read_weights("out"), read_weights("whole"))


@pytest.mark.parametrize(
    ("model", "says"),
    [
        ("[dense: 3, column_embedding: 2]", "first layer"),
        ("[member_scale, dense: 3]", "among the layers of an ensemble"),
        ("[ensemble: {layers: [dense: 3]}]", "all be alike"),
        ("[ensemble: {layers: [member_scale, lstm: 3]}]", "mix the members"),
    ],
)
def test_layers_out_of_place_are_refused(trainer, model, says):
    trainer.refuses("run", table_config(sample_table()), f"model={model}", says=[says])


def test_check_gives_each_number_its_own_scale(trainer):
    config = table_config(sample_table())
    plain, embedded = (
        [
            column.get("scale")
            for column in trainer("check", "--data", "--json", config, model).event("data")["columns"]
        ]
        for model in ("model=[dense: 3]", "model=[column_embedding: 2, dense: 3]")
    )
    assert embedded == plain
