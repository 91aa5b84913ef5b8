"""However a table was saved, it gives the same bits. What is wrong or in doubt is refused by place."""

import gzip
import re
from typing import Any

import numpy as np
import pytest

from support import Tensors, Trainer, assert_same_weights, read_preprocessing, read_weights
from tables import Table, as_text, columns, predict, sample_table, save, table_config, with_cell, with_column

TABLE = sample_table()
CLEAN = as_text(TABLE)


def comma(text: str) -> str:
    return text.replace(".", ",")


def quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def group(text: str, mark: str) -> str:
    return re.sub(r"^(\d)(\d{3})", rf"\1{mark}\2", text)


def weights_from(trainer: Trainer, content: Table | str | bytes, out: str, **keys: Any) -> Tensors:
    trainer.run(table_config(content, **{"val": 0.2, **keys}), "--out", out)
    return read_weights(out)


EVERYTHING = "sep=;\r\nkind of fruit;;;;\r\n\r\n" + as_text(
    TABLE, " ; ", ";\r\n;;;;\r\n", lambda text: quote(group(comma(text), "."))
)
FORMS: dict[str, str | bytes] = {
    "bom_and_crlf": "\ufeff" + as_text(TABLE, end="\r\n", cell=quote),
    "lone_cr": as_text(TABLE, end="\r"),
    "mixed_line_ends": CLEAN.replace("a\n", "a\r\n").replace("b\n", "b\r").rstrip(),
    "semicolons": as_text(TABLE, ";", cell=comma),
    "tabs": as_text(TABLE, "\t", cell=comma),
    "bars": as_text(TABLE, " | "),
    "utf16_be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf16_be_unmarked": CLEAN.encode("utf-16-be"),
    "utf16_le_unmarked": as_text(TABLE, "\t", "\r\n").encode("utf-16-le"),
    "windows_1252": as_text(TABLE, ";", cell=lambda text: group(comma(text), "\xa0")).encode("cp1252"),
    "gzip_in_two_members": gzip.compress(CLEAN.encode()[:99]) + gzip.compress(CLEAN.encode()[99:]),
    "thousands": as_text(TABLE, cell=lambda text: quote(group(text, ","))),
    "trailing_separators": as_text(TABLE, end=",,\n"),
    "titles": 'Fruit, by kind\n"weighed on\ntwo days",,,\n2024\n\n' + CLEAN + ",,,\n  \n\x1a",
    "row_numbers": as_text(with_column(TABLE, "", range(40))),
    "everything": gzip.compress(EVERYTHING.encode("utf-16")),
}


def test_every_form_trains_and_predicts_the_same(trainer: Trainer) -> None:
    expected = weights_from(trainer, CLEAN, "clean")
    for name, content in FORMS.items():
        found = weights_from(trainer, content, name)
        assert all(np.array_equal(found[key], expected[key]) for key in expected), name
    answers = predict(
        trainer, "clean", save(CLEAN), *(save(content, f"{name}.csv") for name, content in FORMS.items())
    )
    for name, found in zip(FORMS, answers.reshape(-1, 40, 3)[1:], strict=True):
        np.testing.assert_allclose(found, answers[:40], atol=1e-6, err_msg=name)


def test_a_missing_header_is_recognised(trainer: Trainer) -> None:
    expected = weights_from(trainer, CLEAN, "clean")
    forms = [CLEAN, as_text(TABLE[1:]), "Fruit\n\n" + as_text(TABLE[1:], ";", ";\r\n", comma)]
    for number, content in enumerate(forms):
        assert_same_weights(weights_from(trainer, content, f"out{number}", target=4), expected)


def test_a_first_row_in_doubt_is_refused(trainer: Trainer) -> None:
    for text in ["0,1,2\n5,6,1\n7,8,0\n", "tall,p,a\n1,q,b\n2,p,a\n"]:
        trainer.refuses("run", table_config(text, target=3), says=["t.csv:1:", "data.header"])
    words = "shade,kind,\nred,a,\nblue,b,\n"
    assert trainer.check(table_config(words, target=2))["train_samples"] == 2


def test_rows_may_straddle_every_buffer(trainer: Trainer) -> None:
    table = sample_table(3000)
    notes = [f'said "{i}",\r\nand left 🙂' + "x" * (i % 300) for i in range(3000)]
    noted = as_text(with_column(table, "note", notes, 2), end="\r\n", cell=quote)
    expected = weights_from(trainer, table, "clean")
    for out, content in {"plain": noted, "packed": gzip.compress(noted.encode("utf-16"), 1)}.items():
        assert_same_weights(weights_from(trainer, content, out, ignore="note"), expected)
    trainer.refuses("run", table_config(noted + "1,2\n", ignore="note"), says=["t.csv:6002:", "2 cells"])


def test_a_space_separates_only_when_asked_to(trainer: Trainer) -> None:
    table = [["the first one", "the kind"]] + [[f"a b {i % 3}", f"x y {i % 2}"] for i in range(12)]
    weights_from(trainer, table[1:], "words", target=2)
    assert read_preprocessing("words")["classes"] == ["x y 0", "x y 1"]
    numbers = columns(TABLE, 0, 2, 3)
    spaced = as_text(numbers, "   ", " \n")
    trainer.refuses("run", table_config(spaced), says=["t.csv:1:", "data.separator=space"])
    assert_same_weights(
        weights_from(trainer, spaced, "a", separator="space"), weights_from(trainer, numbers, "b")
    )
    trainer.refuses("predict", "a", "t.csv", says=["t.csv:1:", "data.separator=auto"])


def test_a_mark_in_doubt_is_refused_until_it_is_settled(trainer: Trainer) -> None:
    table = [["n", "kind"], ["950", "a"], ["1250", "b"], ["20", "a"], ["3100", "b"]]
    expected = weights_from(trainer, table, "clean")
    for separator, mark, decimal in [(";", ".", "comma"), ("\t", ",", "point"), (",", ",", "point")]:
        text = as_text(table, separator, cell=lambda text, mark=mark: quote(group(text, mark)))
        trainer.refuses("run", table_config(text), says=["t.csv:3: column 1 (n)", "data.decimal"])
        assert_same_weights(weights_from(trainer, text, f"out{ord(separator)}", decimal=decimal), expected)


def test_a_lone_number_in_doubt_is_judged_by_the_training_data(trainer: Trainer) -> None:
    weights_from(trainer, TABLE, "out")
    expected = predict(trainer, "out", save("größe,colour,price\n1.25,red,1250\n"))
    assert (predict(trainer, "out", save("größe;colour;price\n1,250;red;1250\n")) == expected).all()
    in_doubt = save("größe;colour;price\n1;red;1.250\n")
    assert "t.csv:2: column 3 (price)" in trainer("predict", "out", in_doubt, status=2).stderr


WRONG: dict[str, tuple[Table | str | bytes, list[str]]] = {
    "long_row": (with_cell(TABLE, 7, 4, "a,b"), ["t.csv:7:", "5 cells", "has 4"]),
    "short_row": (CLEAN + "1,red\n", ["t.csv:42:", "column 3 (price)"]),
    "stray_word": (
        with_cell(TABLE, 2, 3, "dear"),
        ["t.csv:2: column 3 (price)", "'dear'", "data.categorical"],
    ),
    "late_stray_word": (with_cell(sample_table(1500), 1400, 1, "inf"), ["t.csv:1400: column 1", "'inf'"]),
    "second_header": (CLEAN + as_text(columns(TABLE, 0, 3, 2, 1)), ["t.csv:42:", "second header"]),
    "missing_target": (with_cell(TABLE, 9, 4, "NA"), ["t.csv:9: column 4 (kind)", "missing"]),
    "too_large": (with_cell(TABLE, 5, 1, "1e39"), ["t.csv:5: column 1", "1e39"]),
    "two_marks": (as_text(with_cell(TABLE, 8, 1, "1,5"), ";"), ["t.csv:8: column 1", "decimal comma"]),
    "open_quote": (with_cell(TABLE, 6, 2, '"red'), ["t.csv:6: column 2", "never closed"]),
    "names": (
        with_column(TABLE, "who", [f"p{i}" for i in range(40)]),
        ["(who)", "'p0'", 'data.ignore="[who]"'],
    ),
    "fraction": ([["x", "kind"], ["1", "2"], ["2", "2.5"]], ["t.csv:3: column 2", "loss: mse"]),
    "repeated_name": (with_column(TABLE, "price", range(40)), ["t.csv:1:", "columns 1 and 4"]),
    "no_target": (with_cell(TABLE, 1, 4, "kinds"), ["t.csv:1:", "did you mean 'kinds'"]),
    "one_class": ([["x", "kind"], ["1", "a"], ["2", "a"]], ["t.csv", "nothing to learn"]),
    "tickets": (
        with_column(TABLE, "ticket", [f"A{i % 2}" if i % 3 == 2 else i for i in range(40)]),
        ["(ticket)", "12 more words", 'data.ignore="[ticket]"'],
    ),
    "stray_class": (
        [["x", "kind"], *([str(i), "O" if i == 30 else str(i % 2)] for i in range(40))],
        ["t.csv:32: column 2", "'O' is not a number"],
    ),
    "long_category": (with_cell(TABLE, 4, 2, "z" * 1024), ["t.csv:4: column 2", "1023", "data.ignore"]),
    "header_only": (TABLE[:1], ["t.csv", "no samples"]),
    "empty": ("\n", ["t.csv is empty"]),
    "workbook": (b"PK\3\4" + bytes(30), ["t.csv", "Excel"]),
    "late_zero_byte": (with_cell(sample_table(4000), 4000, 3, "12\x0034"), ["t.csv", "zero byte"]),
    "cut_gzip": (gzip.compress(CLEAN.encode())[:-30], ["t.csv", "cut short"]),
    "cut_utf16": (CLEAN.encode("utf-16")[:-1], ["t.csv", "cut short"]),
}


@pytest.mark.parametrize("fault", WRONG)
def test_what_is_wrong_is_named(trainer: Trainer, fault: str) -> None:
    content, says = WRONG[fault]
    trainer.refuses("run", table_config(content), says=says)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"header": "maybe"}, ["data.header", "auto, true or false"]),
        ({"separator": "ab"}, ["data.separator", "one mark"]),
        ({"ignore": "price,colour"}, ["t.csv:1:", "[a, b]"]),
        ({"ignore": "kind"}, ["'kind' is in data.ignore too"]),
        ({"header": False}, ["no column 'kind'", "numbered from 1 to 4"]),
    ],
)
def test_a_key_that_does_not_fit_the_table_is_named(trainer: Trainer, keys: Any, says: list[str]) -> None:
    trainer.refuses("run", table_config(TABLE, **keys), says=says)


def test_any_mark_can_separate_and_names_lose_their_unseen_spaces(trainer: Trainer) -> None:
    padded = with_cell(TABLE, 1, 4, "\xa0kind\xa0")
    found = weights_from(trainer, as_text(padded, ":"), "out", separator="':'")
    assert_same_weights(found, weights_from(trainer, TABLE, "clean"))
