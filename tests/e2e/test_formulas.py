"""Paths into variables, and arithmetic on them."""

import pytest

from support import Trainer, clusters, npy_data, write_config

VARS = {
    "width": 6,
    "level": 1,
    "sizes": [4, 10, "$width * 5"],
    "size": "large",
    "table": {"small": {"units": 3}, "large": {"units": 9}, 1: 11},
    "a.b": 13,
    "circle": "$circle + 1",
}


def config_with(*formulas: str) -> str:
    layers = [{"dense": formula} for formula in formulas]
    return write_config(data=npy_data(*clusters(24, (5,))), vars=VARS, model=[*layers, {"dense": "$classes"}])


def test_formulas_give_their_values(trainer: Trainer) -> None:
    values = {
        "$sizes.0": 4,
        "$sizes.$level": 10,
        "$sizes.2": 30,
        "$table.$size.units": 9,
        "$table.$level": 11,
        "$a.b": 13,
        "$width * 4": 24,
        "$width + $sizes.1 * 2 - $classes": 23,
        "$width / 4 * 2": 3,
        "$width - 2 - 1": 3,
        "$level * 0.07 * 100": 7,
    }
    layers = trainer.check(config_with(*values))["layers"]
    assert [layer["shape"] for layer in layers[:-1]] == [[value] for value in values.values()]


def test_an_override_reaches_into_a_formula(trainer: Trainer) -> None:
    check = trainer.check(config_with("$table.$size.units * $width"), "vars.size=small", "vars.width=7")
    assert check["layers"][0]["shape"] == [21]


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("$sizes.3", ["$sizes.3", "finds no '3'"]),
        ("$table.larg.units", ["'larg'", "large"]),
        ("$table.$sizes", ["needs a key"]),
        ("$widht * 2", ["$widht", "width"]),
        ("$size * 2", ["needs a number", "large"]),
        ("$width ^ 2", ["+, -, * or /"]),
        ("$width *", ["+, -, * or /"]),
        ("$width / 0", ["no finite value"]),
        ("$width / 4", ["1.5"]),
        ("$circle", ["defined by itself"]),
    ],
)
def test_a_bad_formula_is_explained(trainer: Trainer, formula: str, says: list[str]) -> None:
    trainer.refuses("check", config_with(formula), says=["net.yaml:", *says])
