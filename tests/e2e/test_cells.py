"""Cells that are not what they look like: codes, quantities, dates, missing words, and false inputs."""

import math
from datetime import datetime, timedelta

import numpy as np
import pytest

from reference import mlp
from support import assert_same_weights, read_preprocessing, read_weights
from tables import (
    as_text,
    columns,
    predict,
    sample_table,
    save,
    softmax,
    table_config,
    with_cell,
    with_column,
)

TABLE = sample_table(60)
AMOUNTS = [round(value, 2) for value in np.random.default_rng(0).uniform(-3000, 3000, 60)]
DAYS = [
    datetime(2023, 1, 1) + timedelta(days=int(day)) for day in np.random.default_rng(0).permutation(400)[:60]
]


def quoted(table):
    return as_text(table, cell=lambda text: f'"{text}"')


def train(trainer, content, out="out", **keys):
    return trainer.run(table_config(content, **keys), "--out", out)


def described(trainer, content, name, **keys):
    data = trainer("check", table_config(content, **keys), "--data", "--json").event("data")
    return next(column for column in data["columns"] if column["name"] == name)


def in_turn(*cells):
    return [cells[row % len(cells)] for row in range(60)]


@pytest.mark.parametrize("codes", [("3.1", "3.10"), ("038", "38"), ("1000", "1e3"), ("+44", "44")])
def test_codes_stay_apart_as_classes_and_categories(trainer, codes):
    table = with_column(with_column(TABLE, "code", in_turn(*codes)), "part", in_turn(*codes, *codes[::-1]))
    train(trainer, table, target="code", categorical=["code", "part"])
    fitted = read_preprocessing("out")
    assert sorted(fitted["classes"]) == sorted(codes)
    assert sorted(fitted["table"]["columns"][0]["categories"]) == sorted(codes)


def test_whole_numbers_that_pandas_saved_as_floats_are_one_class(trainer):
    train(trainer, with_column(TABLE, "y", in_turn("0", "1", "0.0", "1.0")), target="y")
    assert read_preprocessing("out")["classes"] == ["0", "1"]


def test_a_code_that_lost_its_zero_is_matched_with_a_note(trainer):
    table = with_column(TABLE, "zip", in_turn("038", "051"))
    train(trainer, table, categorical="zip")
    result = trainer(
        "predict", "out", save(with_column(TABLE, "zip", in_turn("38", "51")), "new.csv"), "--json"
    )
    np.testing.assert_array_equal(
        result.column("prediction", "probabilities"), predict(trainer, "out", "t.csv")
    )
    assert "'38' is taken for the model's '038'" in result.stderr


QUANTITIES = {
    "dollars": lambda value: f"{'-' * int(value < 0)}${abs(value):,.2f}",
    "accounts": lambda value: f"(${-value:.2f})" if value < 0 else f"${value:.2f}",
    "euros": lambda value: f"{value:.2f}\xa0€".replace(".", ","),
    "percent": lambda value: f"{value}%",
    "weights": lambda value: f"{value} kg",
}


@pytest.mark.parametrize("form", QUANTITIES)
def test_a_quantity_is_its_number(trainer, form):
    train(trainer, with_column(TABLE, "amount", AMOUNTS), "plain")
    run = train(trainer, quoted(with_column(TABLE, "amount", [*map(QUANTITIES[form], AMOUNTS)])))
    assert_same_weights(read_weights("out"), read_weights("plain"))
    assert run.stderr == ""
    expected = predict(trainer, "plain", save(with_column(TABLE, "amount", AMOUNTS), "plain.csv"))
    np.testing.assert_array_equal(predict(trainer, "out", "t.csv"), expected)


def test_a_price_can_be_the_target(trainer):
    config = table_config(
        quoted(with_column(TABLE, "cost", [*map(QUANTITIES["dollars"], AMOUNTS)])), target="cost"
    )
    trainer.run(config, "loss=mse", "--out", "out")
    assert read_preprocessing("out")["targets"]["mean"] == [pytest.approx(np.mean(AMOUNTS), rel=1e-5)]


@pytest.mark.parametrize(
    ("form", "odd", "says"), [("{} kg", "5 lb", "another unit"), ("{}%", "0.57", "lacks the '%'")]
)
def test_units_are_not_mixed(trainer, form, odd, says):
    table = with_cell(with_column(TABLE, "amount", [*map(form.format, AMOUNTS)]), 30, 1, odd)
    trainer.refuses("run", table_config(table), says=["t.csv:30: column 1", says])


@pytest.mark.parametrize("word", ["<NA>", "None", "#DIV/0!", "\\N", "."])
def test_numbers_that_are_mostly_missing_stay_numbers(trainer, word):
    cells = [amount if row % 4 == 0 else "" for row, amount in enumerate(AMOUNTS)]
    train(trainer, with_column(TABLE, "amount", cells), "plain")
    train(trainer, with_column(TABLE, "amount", [cell or word for cell in cells]))
    assert_same_weights(read_weights("out"), read_weights("plain"))


def test_missing_replaces_the_usual_words(trainer):
    table = with_column(TABLE, "region", in_turn("EU", "NA", "AS"))
    trainer.refuses("run", table_config(table, target="region"), says=["t.csv:3:", "data.categorical"])
    for out, keys in {"listed": {"missing": []}, "declared": {"categorical": "region"}}.items():
        train(trainer, table, out, target="region", **keys)
        assert read_preprocessing(out)["classes"] == ["AS", "EU", "NA"]
        assert trainer.eval(out, "t.csv")["samples"] == 60
    gaps = with_column(TABLE, "depth", in_turn("-999", "4", "unknown", "6", "-999.0"))
    column = described(trainer, gaps, "depth", missing=[-999, "unknown"])
    assert (column["missing"], column["mean"]) == (36, 5)


DATES = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z"]


def dated(form, days=tuple(DAYS)):
    return quoted(with_column(TABLE, "sold", [day.strftime(form) for day in days]))


def test_every_spelling_of_a_date_gives_the_same_features(trainer):
    train(trainer, dated("%Y-%m-%d"), "iso")
    for number, form in enumerate(DATES):
        assert train(trainer, dated(form), f"out{number}").stderr == ""
        assert_same_weights(read_weights(f"out{number}"), read_weights("iso"))


def test_a_date_is_a_trend_and_its_place_in_the_year_week_and_day(trainer):
    moments = [day + timedelta(hours=7 * row) for row, day in enumerate(DAYS)]
    train(trainer, with_column(columns(TABLE, 3), "sold", moments))
    days = np.array([(moment - datetime(2000, 1, 1)) / timedelta(days=1) for moment in moments])
    waves = [wave(2 * math.pi * days / period) for period in (365.2425, 7, 1) for wave in (np.sin, np.cos)]
    expected = mlp(read_weights("out"), np.column_stack([(days - days.mean()) / days.std(), *waves]))
    np.testing.assert_allclose(predict(trainer, "out", "t.csv"), softmax(expected), atol=1e-5)


def test_dates_in_doubt_need_their_order(trainer):
    early = [day.replace(day=day.day % 12 + 1) for day in DAYS]
    trainer.refuses("run", table_config(dated("%m/%d/%Y", early)), says=["data.date_order"])
    train(trainer, dated("%m/%d/%Y", early), date_order="month_first")
    train(trainer, dated("%Y-%m-%d", early), "iso")
    assert_same_weights(read_weights("out"), read_weights("iso"))


def test_new_rows_have_the_training_order_of_day_and_month(trainer):
    train(trainer, dated("%m/%d/%Y"))
    files = [
        save(with_column(TABLE[:2], "sold", [day]), f"{len(day)}.csv") for day in ("2/3/2023", "2023-02-03")
    ]
    np.testing.assert_array_equal(*predict(trainer, "out", *files))


@pytest.mark.parametrize("descending", [False, True])
def test_a_point_between_thousands_is_never_guessed_from_the_first_rows(trainer, descending):
    prices = sorted([*range(1100, 90000, 57), *range(200, 990, 10)], reverse=descending)
    rows = [["size", "price"], *([str(price // 10), f"{price:,}".replace(",", ".")] for price in prices)]
    config = table_config(as_text(rows, ";"), target="price")
    trainer.refuses("run", config, "loss=mse", says=["data.decimal"])
    trainer.run(config, "loss=mse", "data.decimal=comma", "steps=1", "--out", "out")
    assert read_preprocessing("out")["targets"]["mean"] == [pytest.approx(np.mean(prices), rel=1e-5)]


@pytest.mark.parametrize("name", ["id", "PassengerId", "customer_id", "index", "Unnamed: 0"])
def test_an_identifier_is_no_input(trainer, name):
    train(trainer, TABLE, "plain")
    run = train(trainer, with_column(TABLE, name, range(1000, 1180, 3)))
    assert_same_weights(read_weights("out"), read_weights("plain"))
    assert name in run.stderr
    assert "data.id" in run.stderr
    assert train(trainer, with_column(TABLE, name, range(60)), "told", id=name).stderr == ""


def test_a_copy_of_the_target_is_named(trainer):
    coded = with_column(TABLE, "kind_code", [ord(row[3]) for row in TABLE[1:]])
    assert "'kind_code' gives the target 'kind' away" in train(trainer, coded).stderr
    scaled = with_column(TABLE, "cents", [round(100 * float(row[2])) for row in TABLE[1:]])
    assert "data.ignore" in trainer.run(table_config(scaled, target="price"), "loss=mse").stderr
    assert train(trainer, TABLE, "clean").stderr == ""


def test_a_header_that_comes_again_is_passed_over(trainer):
    train(trainer, TABLE, "plain")
    run = train(trainer, as_text(TABLE[:31]) + "\ufeff" + as_text([TABLE[0], *TABLE[31:]]))
    assert_same_weights(read_weights("out"), read_weights("plain"))
    assert "t.csv:32: the header comes again" in run.stderr
    assert len(predict(trainer, "out", "t.csv")) == 60


@pytest.mark.parametrize(
    ("gain", "loss"),
    [
        ("+{:.2f}%", "\u2212{:.2f}%"),
        (" ${:,.2f} ", " $({:,.2f})"),
        ("{:,.2f}", "({:,.2f})"),
        ("{:.2f}", "{:.2f}-"),
        ("EUR {:.2f}", "EUR -{:.2f}"),
    ],
)
def test_signs_as_banks_and_stock_sites_write_them(trainer, gain, loss):
    cells = [(loss if amount < 0 else gain).format(abs(amount)) for amount in AMOUNTS]
    train(trainer, with_column(TABLE, "sum", [str(amount) for amount in AMOUNTS]), "plain")
    expected = predict(trainer, "plain", "t.csv")
    assert train(trainer, quoted(with_column(TABLE, "sum", cells))).stderr == ""
    np.testing.assert_array_equal(predict(trainer, "out", "t.csv"), expected)


@pytest.mark.parametrize(("cells", "mean"), [(("$ -", "$3.00"), 1.5), (("£1,200", "£800"), 1000)])
def test_money_as_spreadsheets_show_it(trainer, cells, mean):
    assert (
        described(trainer, quoted(with_column(TABLE, "sum", in_turn(*cells))), "sum", val=0)["mean"] == mean
    )


def test_a_few_prices_beside_a_word_are_categories(trainer):
    table = with_column(TABLE, "band", [*in_turn("$0", "$5")[:59], "$10+"])
    assert described(trainer, table, "band")["type"] == "category"


@pytest.mark.parametrize("forms", [("{}K", "{}M"), ("1:{:02}.5",), ("0 days 00:{:02}:00",)])
def test_measures_that_become_categories_get_a_note(trainer, forms):
    cells = [forms[row % len(forms)].format(row % 30) for row in range(60)]
    assert "data.categorical" in train(trainer, with_column(TABLE, "size", cells)).stderr


@pytest.mark.parametrize("name", ["index", "Unnamed: 0", "__index_level_0__"])
def test_the_index_of_a_shuffled_frame_is_no_input(trainer, name):
    table = with_column(TABLE, name, [str(37 * row % 101) for row in range(60)])
    assert described(trainer, table, name)["type"] == "id"


def test_a_databases_words_for_no_date_are_missing(trainer):
    days = [day.date() for day in DAYS[3:]]
    train(trainer, with_column(TABLE, "ends", ["", "", "", *days]), "plain")
    train(trainer, with_column(TABLE, "ends", ["9999-12-31", "0000-00-00", "0001-01-01 00:00:00", *days]))
    assert_same_weights(read_weights("out"), read_weights("plain"))


def test_a_last_row_of_totals_gets_a_note(trainer):
    table = columns(TABLE, 1, 0, 2, 3)
    assert "t.csv:62: the last row" in train(trainer, [*table, ["Total", "61.5", "280000", "a"]]).stderr
    assert train(trainer, with_cell(with_cell(table, 5, 1, "Total"), 61, 1, "Total"), "kept").stderr == ""
