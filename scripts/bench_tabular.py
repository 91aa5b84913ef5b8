#!/usr/bin/env python3
"""Compares a config's test error with that of scikit-learn's boosted trees. Neither is tuned.

Each table is a CSV file with a header, and has its target in the last column.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import pandas
from command_line import add_trainer_option, run_script
from markdown_table import markdown_table
from program import Program
from sklearn import ensemble, metrics, model_selection


def inputs_for_trees(rows: pandas.DataFrame) -> pandas.DataFrame:
    """The trees take at most 255 categories in a column, so more are given as their numbers."""
    inputs = rows.iloc[:, :-1]
    many = [name for name in inputs.select_dtypes("category") if len(inputs[name].cat.categories) > 255]
    return inputs.assign(**{name: inputs[name].cat.codes for name in many})


def error_of_trees(train: pandas.DataFrame, test: pandas.DataFrame, is_regression: bool) -> float:
    kind = (
        ensemble.HistGradientBoostingRegressor if is_regression else ensemble.HistGradientBoostingClassifier
    )
    trees = kind(random_state=0, categorical_features="from_dtype")
    trees.fit(inputs_for_trees(train), train.iloc[:, -1])
    inputs, truth = inputs_for_trees(test), test.iloc[:, -1]
    if is_regression:
        return float(metrics.root_mean_squared_error(truth, trees.predict(inputs)))
    return float(metrics.log_loss(truth, trees.predict_proba(inputs), labels=trees.classes_))


def error_of_trainer(
    options: argparse.Namespace, train: pandas.DataFrame, test: pandas.DataFrame, is_regression: bool
) -> tuple[float, float]:
    """The error, and the seconds that the run took."""
    with tempfile.TemporaryDirectory() as folder:
        program = Program(options.trainer, {"TRAINER_DATA": folder})
        train.to_csv(f"{folder}/train.csv", index=False)
        test.to_csv(f"{folder}/test.csv", index=False)
        keys = [f"data.path={folder}/train.csv", f"data.target={train.columns[-1]}", *options.set]
        began = time.perf_counter()
        program.run("run", options.config, *keys, *["loss=mse"] * is_regression, "--out", f"{folder}/out")
        seconds = time.perf_counter() - began
        (scores,) = program.run("eval", f"{folder}/out", f"{folder}/test.csv", "--json").events("eval")
    return scores["rmse" if is_regression else "loss"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", nargs="+", default=[], type=Path, help="tables to score by log loss")
    parser.add_argument("--numbers", nargs="+", default=[], type=Path, help="tables to score by RMSE")
    parser.add_argument("--config", default="tabular")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides for the config")
    add_trainer_option(parser)
    options = parser.parse_args()
    lines, ratios = [], []
    for path in options.classes + options.numbers:
        rows = pandas.read_csv(path, sep=None, engine="python")
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
        train, test = model_selection.train_test_split(rows, test_size=0.25, random_state=0)
        theirs = error_of_trees(train, test, path in options.numbers)
        ours, seconds = error_of_trainer(options, train, test, path in options.numbers)
        ratios.append(ours / theirs)
        sizes = [f"{len(train):,}", str(len(rows.columns) - 1)]
        lines.append(
            [path.stem, *sizes, f"{ours:.4g}", f"{theirs:.4g}", f"{ratios[-1]:.3f}", f"{seconds:.1f}"]
        )
    if not ratios:
        parser.error("give some tables after --classes or --numbers")
    print(
        markdown_table(["table", "rows", "columns", "trainer", "trees", "ratio", "s"], lines, text_columns=1)
    )
    print(f"\nahead on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)};", end=" ")
    print(f"median ratio {statistics.median(ratios):.3f}")


if __name__ == "__main__":
    run_script(main)
