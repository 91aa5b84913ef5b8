"""Reads a trainer config for the PyTorch peer, with its includes, variables and formulas."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

Config = dict[str, Any]


class Loader(yaml.SafeLoader):
    """Reads 3e-4 as a number, which YAML 1.1 does not."""


add_resolver: Callable[..., None] = Loader.add_implicit_resolver
add_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))


def parse_config(text: str) -> Config:
    return dict(yaml.load(text, Loader))


def load_config(path: Path) -> Config:
    own = parse_config(path.read_text())
    includes = own.pop("include", [])
    names = [includes] if isinstance(includes, str) else includes
    config: Config = {}
    for top in [*(load_config(path.parent / name) for name in names), own]:
        if top.keys() & {"epochs", "steps"}:
            config = {key: value for key, value in config.items() if key not in ("epochs", "steps")}
        config |= top | {key: config.get(key, {}) | top.get(key, {}) for key in ("blocks", "vars")}
        for key in [key for key in config if "." in key and key.split(".")[0] in config]:
            name, option = key.split(".")
            config[name] = config[name] | {option: config.pop(key)}
    return config


def section(config: Config, key: str, default: str) -> tuple[str, Config]:
    """The type and the other options of a key that takes a bare word or a map."""
    value = config.get(key, default)
    options = {"type": value} if isinstance(value, str) else dict(value)
    return options.pop("type", default), options


def substitute(node: Any, scopes: list[Config]) -> Any:
    if isinstance(node, dict):
        return {key: substitute(value, scopes) for key, value in node.items()}
    if isinstance(node, list):
        return [substitute(value, scopes) for value in node]
    if isinstance(node, str) and node.startswith("$"):
        return evaluate(node, scopes)
    return node


def evaluate(formula: str, scopes: list[Config]) -> Any:
    """`$name`, a path into it such as `$sizes.$level`, or arithmetic on those."""

    def variable(word: str) -> Any:
        # A default such as `width: $width` defers to the next scope.
        return substitute(next(s[word[1:]] for s in scopes if s.get(word[1:], formula) != formula), scopes)

    def term(text: str) -> Any:
        if not text.startswith("$"):
            return float(text)
        name, *keys = text.split(".")
        value = variable(name)
        for key in keys:
            items = enumerate(value) if isinstance(value, list) else value.items()
            value = {str(k): item for k, item in items}[str(variable(key)) if key[0] == "$" else key]
        return value

    first, *rest = formula.split()
    if not rest:
        return term(first)
    products = [term(first)]
    for sign, number in zip(rest[::2], map(term, rest[1::2]), strict=True):
        if sign in "+-":
            products.append(number if sign == "+" else -number)
        else:
            products[-1] = products[-1] * number if sign == "*" else products[-1] / number
    result = float(f"{sum(products):.15g}")
    return int(result) if result.is_integer() else result
