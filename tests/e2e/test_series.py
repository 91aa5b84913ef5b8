"""Windows over the rows of a table or an array, and arrays that are sequences already."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from reference import dense
from sequences import HEAD, answers_to, lstm
from support import (
    Array,
    Trainer,
    clusters,
    npy_data,
    read_preprocessing,
    read_weights,
    write_arrays,
    write_config,
    write_file,
)
from tables import predict, softmax

MODEL = [{"lstm": {"units": 4, "output": "last"}}, HEAD]


def readings(count: int = 100, seed: int = 0) -> Array:
    """Rows of wind, level and rain. They drift, so the statistics of any part differ from the whole's."""
    rows = np.random.default_rng(seed).normal(size=(count, 3)) + 0.05 * np.arange(count)[:, None]
    return rows.round(4).astype(np.float32)


def lines_of(rows: Array) -> list[str]:
    return ["day,wind,level,rain", *(f"d{day},{a:.4f},{b:.4f},{c:.4f}" for day, (a, b, c) in enumerate(rows))]


def save(kind: str, rows: Array, name: str) -> dict[str, str]:
    if kind == "npy":
        return write_arrays(rows, rows[:, 1], name)
    return {"path": str(write_file(f"{name}.csv", "\n".join(lines_of(rows))))}


def series_config(kind: str, rows: Array, **keys: Any) -> str:
    own = {"target": "level", "id": "day"} if kind == "csv" else {}
    data = {"type": kind, **save(kind, rows, "train"), **own, "window": 5, **keys}
    return write_config(data=data, model=MODEL, loss="mse", batch_size=8)


def outputs(run: str, windows: Array) -> Array:
    weights, inputs = read_weights(run), read_preprocessing(run)["inputs"]
    states = [lstm(weights, (window - inputs["mean"]) / inputs["std"])[0][-1] for window in windows]
    return dense(weights, "dense1", np.array(states))


def forecasts(run: str, rows: Array, window: int = 5) -> Array:
    """One for each window of the rows."""
    targets = read_preprocessing(run)["targets"]
    windows = np.array([rows[start : start + window] for start in range(len(rows) - window + 1)])
    return np.asarray(outputs(run, windows)[:, 0] * targets["std"] + targets["mean"])


def errors(run: str, rows: Array, window: int = 5, horizon: int = 1, stride: int = 1) -> Array:
    return np.asarray(forecasts(run, rows[:-horizon], window) - rows[window - 1 + horizon :, 1])[::stride]


def assert_scores(score: dict[str, Any], expected: Array) -> None:
    assert score["samples"] == len(expected)
    assert score["rmse"] == pytest.approx(np.sqrt(np.mean(expected**2)), rel=1e-5)
    assert score["mae"] == pytest.approx(np.abs(expected).mean(), rel=1e-5)


@pytest.mark.parametrize("kind", ["csv", "npy"])
@pytest.mark.parametrize(
    ("window", "horizon", "stride", "held"), [(5, 1, 1, 15), (4, 3, 2, 15), (2, 1, 7, 3)]
)
def test_windows_and_the_tail_that_is_held_out(
    trainer: Trainer, kind: str, window: int, horizon: int, stride: int, held: int
) -> None:
    """`held` rows make a tenth of the windows, and no window of training touches them."""
    rows, shape = readings(), {"window": window, "horizon": horizon, "stride": stride}
    trainer.run(series_config(kind, rows, **shape), "--out", "out")
    train, val = rows[:-held], rows[-held:]
    fitted = read_preprocessing("out")
    np.testing.assert_allclose(fitted["inputs"]["mean"], train.mean(0), rtol=1e-5)
    np.testing.assert_allclose(fitted["inputs"]["std"], train.std(0), rtol=1e-5)
    np.testing.assert_allclose(fitted["targets"]["mean"], train[:, 1].mean(), rtol=1e-5)
    assert_scores(trainer.eval("out"), errors("out", val, **shape))
    assert_scores(trainer.eval("out", "--split", "train"), errors("out", train, **shape))


@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_other_files_have_windows_of_their_own(trainer: Trainer, kind: str) -> None:
    rows, val, test, new = readings(), readings(12, 1), readings(9, 2), readings(7, 3)
    config = series_config(kind, rows, limit=20, val=save(kind, val, "val"), test=save(kind, test, "test"))
    start = trainer.run(config, "--out", "out").event("start")
    assert (start["train_samples"], start["val_samples"]) == (20, 7)
    data = trainer("check", config, "--data", "--json").event("data")
    assert [split["samples"] for split in data["splits"]] == [20, 7, 4]
    assert_scores(trainer.eval("out", "--split", "train"), errors("out", rows[:25]))
    assert_scores(trainer.eval("out", "--split", "val"), errors("out", val))
    assert_scores(trainer.eval("out"), errors("out", test))
    place = save(kind, new, "new")
    labels = [f"data.labels={place['labels']}"] if kind == "npy" else []
    assert_scores(trainer.eval("out", place["path"], *labels), errors("out", new))


@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_predict_answers_each_row_that_ends_a_window(trainer: Trainer, kind: str) -> None:
    trainer.run(series_config(kind, readings()), "--out", "out")
    rows = readings(12, 1)
    expected, path = forecasts("out", rows), save(kind, rows, "new")["path"]
    result = trainer("predict", "out", path, path, "--json")
    np.testing.assert_allclose(result.column("prediction", "value"), [*expected, *expected], atol=1e-5)
    assert result.column("prediction", "input")[0] == ("d4" if kind == "csv" else "5")

    lines = lines_of(rows) if kind == "csv" else [line.partition(",")[2] for line in lines_of(rows)[1:]]
    lines[-7] = "broken"
    streamed = answers_to(trainer, "out", lines)
    assert [event["event"][0] for event in streamed.events()] == list("eeeepeeeeepp")
    np.testing.assert_allclose(streamed.column("prediction", "value"), expected[[0, 6, 7]], atol=1e-5)
    trainer.refuses("predict", "out", save(kind, rows[:4], "short")["path"], says=["too few rows"])


def test_a_target_in_the_window_is_no_input(trainer: Trainer) -> None:
    rows = readings()
    trainer.run(series_config("csv", rows, horizon=0, val=0), "--out", "out")
    expected = forecasts("out", rows[:, [0, 2]])
    assert_scores(trainer.eval("out", "train.csv"), expected - rows[4:, 1])
    assert_scores(trainer.eval("out", "train.csv", "data.horizon=1"), expected[:-1] - rows[5:, 1])


def test_windows_take_the_class_of_their_target_row(trainer: Trainer) -> None:
    rows, labels = clusters(40, (3,))
    trainer.run(write_config(data=npy_data(rows, labels + 7, window=3, val=0), model=MODEL), "--out", "out")
    probabilities = softmax(outputs("out", np.array([rows[start : start + 3] for start in range(37)])))
    expected = -np.log(probabilities[np.arange(37), labels[3:]]).mean()
    assert trainer.eval("out", "--split", "train")["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        (["data.window=20"], "one window with its target needs 21"),
        (["data.window=12"], "too short to hold out"),
        (["data.window=null", "data.stride=2"], "needs data.window"),
    ],
)
def test_what_makes_no_series_is_refused(trainer: Trainer, overrides: list[str], says: str) -> None:
    trainer.refuses("run", series_config("csv", readings(20)), *overrides, says=[says])


def test_rows_are_not_copied_for_each_window(trainer: Trainer) -> None:
    """The windows would take 1.2 GB."""
    config = series_config("npy", readings(100000), window=1000, val=0)
    with trainer.live_run(config, "batch_size=1", "model=[global_avg_pool, dense: 1]") as run:
        run.reach(5)
        status = Path(f"/proc/{run.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 300 << 10


def test_an_array_of_sequences(trainer: Trainer) -> None:
    inputs, labels = clusters(30, (6, 2))
    config = write_config(data=npy_data(inputs, labels, val=0), model=MODEL)
    trainer.run(config, "--out", "out")
    np.testing.assert_allclose(read_preprocessing("out")["inputs"]["mean"], inputs.mean((0, 1)), atol=1e-6)
    np.testing.assert_allclose(predict(trainer, "out", "x.npy"), softmax(outputs("out", inputs)), atol=1e-5)
    trainer.refuses("run", config, "data.window=2", says=["needs rows of numbers"])


def test_weights_move_between_a_series_and_its_plain_table(trainer: Trainer) -> None:
    config = series_config("csv", readings(), horizon=0)
    trainer.run(config, "model=[global_avg_pool, dense: 1]", "--out", "series")
    plain = {"type": "csv", "path": "train.csv", "target": "level", "id": "day"}
    trainer.run(write_config(data=plain, model=[HEAD], loss="mse", weights="series"), "--out", "out")
    assert read_preprocessing("out")["inputs"] == read_preprocessing("series")["inputs"]


def test_the_shipped_config_forecasts(trainer: Trainer) -> None:
    rows = readings(120)
    data = (f"data.path={save('csv', rows, 'readings')['path']}", "data.target=level", "data.id=day")
    trainer.run("series_lstm", *data, "steps=1", "--out", "out")
    assert_scores(trainer.eval("out"), errors("out", rows[-41:], window=32))


def test_a_gap_in_the_rows_to_forecast_from_is_named(trainer: Trainer) -> None:
    write_file("s.csv", "level,wind\n" + "".join(f"{n % 7},{n % 3}\n" for n in range(40)))
    data = {"type": "csv", "path": "s.csv", "target": "level", "window": 2}
    trainer.run(write_config(data=data, model=["last", HEAD], loss="mse"), "--out", "out")
    notes = trainer("predict", "out", write_file("new.csv", "level,wind\n1,2\n2,0\n,1\n")).stderr
    assert "new.csv:4: 'level' is missing" in notes
