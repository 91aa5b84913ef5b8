"""A series follows its times and its groups, and no window reaches across a break."""

from datetime import date, datetime, timedelta
from subprocess import PIPE

import numpy as np
import pytest

from support import assert_same_weights, npy_data, read_preprocessing, read_weights, write_config
from tables import as_text, predict, save, with_column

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


HOURS = [datetime(2024, 1, 30) + timedelta(hours=hour) for hour in range(60)]
MONTHS = RHYTHMS["months"]
UNIX = [1704067200 + 3600 * hour for hour in range(60)]
FORMS = {
    **{
        form: ("date", [day.strftime(form) for day in days(60)])
        for form in ["%d.%m.%y", "%A, %B %d, %Y", "%d %b %y", "%d/%b/%Y", "%Y年%m月%d日"]
    },
    **{
        form: ("date", [hour.strftime(form) for hour in HOURS])
        for form in ["%Y%m%d%H", "%Y%m%d%H%M", "%F %T EST", "%F %T,250", "%F %I-%p", "%d.%m.%y %H:%M"]
    },
    **{form: ("month", [month.strftime(form) for month in MONTHS]) for form in ["%b-%y", "%m/%Y", "%YM%m"]},
    "hours that end at 24": ("date", [f"{hour:%F} {hour.hour + 1:02}:00" for hour in HOURS]),
    "quarters": ("quarter", [f"{2000 + row // 4}Q{row % 4 + 1}" for row in range(60)]),
    "weeks": ("week", [day.strftime("%G-W%V") for day in days(420, date(2020, 6, 1))[::7]]),
    "years": ("Year", range(1960, 2020)),
    "unix": ("ts", UNIX),
    "Sunday to Thursday": ("date", [day for day in days(90) if day.weekday() not in (4, 5)][:60]),
    "working days in a zone": ("date", [f"{day} 00:00:00+01:00" for day in RHYTHMS["working days"]]),
    "working days in milliseconds": (
        "date",
        [(day - date(1970, 1, 1)).days * 86400000 for day in RHYTHMS["working days"]],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_times_of_each_form_give_the_order_and_no_gap(trainer, form):
    name, times = FORMS[form]
    table = [[f'"{cell}"' for cell in row] for row in series(times, name=name)]
    assert windows(trainer, table, ignore=name) == (56, "")
    count, notes = windows(trainer, [table[0], *table[:0:-1]], ignore=name)
    assert (count, f"sorted by '{name}'" in notes) == (56, True)


def test_dates_of_an_unknown_form_get_a_note(trainer):
    table = series(day.strftime("%y-%m-%d") for day in days(60))
    assert "unknown form" in windows(trainer, table, id="date")[1]
    assert windows(trainer, table, id="date", time="none") == (56, "")


def test_one_slip_does_not_hide_the_times(trainer):
    table = series(days(60)[::-1])
    table[20][0] = "2024-02-30"
    trainer.refuses("run", config(table, id="date"), says=["t.csv:21:", "is not a date"])
    table = series(UNIX[::-1], name="timestamp")
    table[20], table[21] = table[21], table[20]
    assert "sorted by" in windows(trainer, table, id="timestamp")[1]


@pytest.mark.parametrize(
    ("day", "name", "clock"), [("%F", "hour", "%H"), ("%F", "time", "%T.5"), ("%F %T", "time", "%T")]
)
def test_the_time_of_day_counts_once(trainer, day, name, clock):
    table = with_column(series(hour.strftime(day) for hour in HOURS), name, [f"{h:{clock}}" for h in HOURS])
    assert windows(trainer, table, id="date") == (56, "")


def test_the_date_goes_before_other_dates(trainer):
    table = [
        [other, *row] for other, row in zip(["fitted", *60 * ["2019-05-05"]], series(days(60)), strict=True)
    ]
    assert windows(trainer, table, ignore="fitted") == (56, "")


@pytest.mark.parametrize("name", ["time", "cycle"])
@pytest.mark.parametrize("offset", [0, 0.25])
def test_a_counter_that_starts_again_is_a_break(trainer, name, offset):
    count, notes = windows(trainer, series((row % 30 + row // 30 * offset for row in range(90)), name=name))
    assert (count, "data.group" in notes) == (3 * 26, True)


def test_series_whose_times_never_meet_ask_for_a_group(trainer):
    table = series(hour + timedelta(minutes=20 * sensor) for sensor in range(3) for hour in HOURS)
    assert "data.group" in windows(trainer, table, id="date")[1]


def test_an_id_that_names_series_asks_for_a_group(trainer):
    table = series(np.repeat([1, 2, 3], 30), name="patient")
    assert "data.group" in windows(trainer, table, id="patient")[1]
    assert windows(trainer, table, id="patient", group="patient") == (3 * 26, "")


@pytest.mark.parametrize(
    ("rows", "says"), [([1, 2, 3, 4, 5], ""), ([5, 4, 3, 2], "goes back"), ([1, 2, 3, 40], "jumps ahead")]
)
def test_standard_input_notes_a_break(trainer, rows, says):
    table = series(days(60))
    trainer.run(config(table, id="date"), "--out", "out")
    with trainer.spawn("predict", "out", "-", stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        notes = process.communicate(as_text([table[row] for row in [0, *rows]]).encode())[1].decode()
    assert says in notes if says else notes == ""
