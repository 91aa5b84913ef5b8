"""A series follows its times and its groups, and no window reaches across a break."""

from datetime import date, datetime, timedelta

import numpy as np
import pytest

from support import assert_same_weights, npy_data, read_preprocessing, read_weights, write_config
from tables import predict, save

LEVELS = np.random.default_rng(0).normal(size=200).cumsum().round(3)
MODEL = ["flatten", {"dense": "$classes"}]


def days(count, start=date(2024, 1, 1)):
    return [start + timedelta(days=day) for day in range(count)]


def series(times, levels=LEVELS, name="date"):
    return [[name, "level"], *([str(time), str(level)] for time, level in zip(times, levels, strict=False))]


def config(table, **keys):
    data = {"type": "csv", "path": save(table), "target": "level", "window": 4, "val": 0, **keys}
    return write_config(data=data, model=MODEL, loss="mse", batch_size=8)


def windows(trainer, table, **keys):
    """Their number, and the notes."""
    result = trainer("check", config(table, **keys), "--json")
    return result.event("check")["train_samples"], result.stderr


def shops(count=30):
    """Day by day, with all shops in each."""
    return [["shop", "date", "level"]] + [
        [shop, str(day), str(LEVELS[count * number + row])]
        for row, day in enumerate(days(count))
        for number, shop in enumerate("abc")
    ]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%m/%d/%Y", "%Y%m%d"])
@pytest.mark.parametrize(
    "order", [np.arange(60)[::-1], np.random.default_rng(0).permutation(60)], ids=["newest first", "shuffled"]
)
def test_the_order_in_the_file_changes_nothing(trainer, form, order):
    table = series(day.strftime(form) for day in days(60))
    assert trainer.run(config(table, id="date", val=0.2), "--out", "plain").stderr == ""
    expected = trainer("predict", "plain", "t.csv", "--json").events()
    run = trainer.run(
        config([table[0], *(table[1 + row] for row in order)], id="date", val=0.2), "--out", "out"
    )
    assert "sorted by 'date'" in run.stderr
    assert_same_weights(read_weights("out"), read_weights("plain"), 1e-6)
    found = trainer("predict", "plain", "t.csv", "--json").events()
    assert found == [expected[row - 3] for row in order if row >= 3]


def test_no_window_reaches_across_a_gap(trainer):
    table = series(days(30) + days(30, date(2024, 6, 1)))
    count, notes = windows(trainer, table, id="date")
    assert (count, "data.time=none" in notes) == (52, True)
    assert windows(trainer, table, id="date", time="none") == (56, "")


RHYTHMS = {
    "working days": [day for day in days(90) if day.weekday() < 5 and day != date(2024, 1, 15)][:60],
    "months": [date(2000 + month // 12, month % 12 + 1, 1) for month in range(60)],
    "hours with summer time": [
        (datetime(2024, 3, 30) + timedelta(hours=hour + (hour > 25))).isoformat() + f"+0{1 + (hour > 25)}:00"
        for hour in range(60)
    ],
}


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_the_calendar_makes_no_gaps(trainer, rhythm):
    assert windows(trainer, series(RHYTHMS[rhythm]), id="date") == (56, "")


def test_a_time_may_lie_in_several_columns(trainer):
    hours = [datetime(2024, 1, 31) + timedelta(hours=hour) for hour in [*range(30), *range(40, 70)]]
    rows = [
        [*map(str, (hour.year, hour.month, hour.day, hour.hour, level))]
        for hour, level in zip(hours, LEVELS, strict=False)
    ]
    assert windows(trainer, [["year", "month", "day", "hour", "level"], *rows])[0] == 52


def test_a_missing_reading_costs_only_its_windows(trainer):
    table = series(days(60))
    table[20][1], table[50][1] = "NA", ""
    count, notes = windows(trainer, table, id="date")
    assert (count, "missing in 2 rows" in notes) == (46, True)
    assert windows(trainer, [row[1:] for row in table])[0] == 46


def test_a_skipped_row_breaks_the_series(trainer):
    table = series(f"d{day}" for day in range(60))
    table[20][1] = "oops"
    trainer.refuses("run", config(table, id="date"), says=["t.csv:21:"])
    assert windows(trainer, table, id="date", on_error="skip")[0] == 51


def test_several_series_are_told_apart_by_group(trainer):
    assert "data.group" in windows(trainer, shops(), id="date")[1]
    assert windows(trainer, shops(), id="date", group="shop") == (3 * 26, "")
    start = trainer.run(config(shops(), id="date", group="shop", val=0.2), "--out", "out").event("start")
    assert (start["train_samples"], start["val_samples"]) == (3 * 17, 3 * 5)
    together = predict(trainer, "out", "t.csv", field="value")
    for number, shop in enumerate("abc"):
        alone = save([row for row in shops() if row[0] in ("shop", shop)], "one.csv")
        np.testing.assert_allclose(
            predict(trainer, "out", alone, field="value"), together[number::3], atol=1e-5
        )


def test_grouped_series_resume_exactly(trainer):
    trainer.run(config(shops(), id="date", group="shop", val=0.2), "steps=12", "--out", "whole")
    trainer.run("net.yaml", "steps=5", "--out", "parts")
    trainer.run("net.yaml", "steps=12", "--out", "parts", "--resume")
    assert_same_weights(read_weights("parts"), read_weights("whole"))


@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_a_forecast_of_several_rows(trainer, kind):
    levels, keys = LEVELS[:60].astype(np.float32), {"window": 4, "horizon": 2, "forecast": 3, "val": 0}
    if kind == "csv":
        path, net = "t.csv", config(series(days(60)), id="date", **keys)
    else:
        path, net = (
            "x.npy",
            write_config(data=npy_data(levels[:, None], levels, **keys), model=MODEL, loss="mse"),
        )
    trainer.run(net, "--out", "out")
    weights, fitted = read_weights("out"), read_preprocessing("out")
    past = (np.lib.stride_tricks.sliding_window_view(levels, 4) - fitted["inputs"]["mean"]) / fitted[
        "inputs"
    ]["std"]
    expected = (past @ weights["dense1.weight"].T + weights["dense1.bias"]) * levels.std() + levels.mean()
    np.testing.assert_allclose(predict(trainer, "out", path, field="value"), expected, atol=1e-4)
    truth = np.lib.stride_tricks.sliding_window_view(levels[5:], 3)
    score = trainer.eval("out", "--split", "train")
    assert (score["samples"], score["mae"]) == (
        53,
        pytest.approx(np.abs(expected[:53] - truth).mean(), rel=1e-4),
    )


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        (["data.group=shopp"], "did you mean 'shop'"),
        (["data.time=shop"], "is not a date"),
        (["data.window=null", "data.forecast=2"], "needs data.window"),
        (["data.forecast=2", "data.target=shop", "loss=cross_entropy"], "is for numbers"),
    ],
)
def test_keys_that_do_not_suit_are_refused(trainer, overrides, says):
    trainer.refuses("run", config(shops(), id="date"), *overrides, says=[says])
