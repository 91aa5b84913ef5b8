"""The JSON Schema agrees with the program on what a config may hold."""

import json
import re

import jsonschema
import pytest
import yaml

from support import ROOT, read_settings, write_config

pytestmark = pytest.mark.many_runs

GOOD = [
    "optimizer: sgd",
    "optimizer: {type: adamw, lr: 3e-4, betas: [0.9, 0.95], clip_norm: 1}",
    "schedule: {type: one_cycle, momentum: off, warmup: 10%}",
    "threads: auto",
    "ema: off",
    "early_stop: 3",
    "memory_limit: 1.5GB",
    "report: {every: 100 steps, validate: off}",
    "device: [cpu, cpu]",
    "batch_size:",
    "data: mnist",
    "data: {type: mnist, augment: [shift: 2, flip, cutout: 4], val: {last: 0.1}}",
    "data: {type: mnist, augment: {shift: {pixels: 2, mode: reflect}, flip: alternate}}",
    "data: {type: mnist, normalize: {mean: 0.5, std: 0.5}, augment: flip}",
    "model: [conv: {filters: 2, kernel: [3, 1], padding: same, init: 0.1}, flatten, dense: $classes]",
    "model: [concat: [[], [relu]], residual: {body: [tanh]}, relu: {repeat: 2}, flatten, dense: 10]",
    "{blocks: {unit: [dense: $n]}, model: [flatten, unit: {n: 10}]}",
]
BAD = [
    "batchsize: 4",
    "batch_size: 0",
    "batch_size: many",
    "batch_size: 1.5",
    "optimizer: adma",
    "optimizer: {type: sgd, betas: [0.9, 0.99]}",
    "optimizer: {type: adam, betas: [0.9]}",
    "report: {every: 10}",
    "memory_limit: 100",
    "ema: 1",
    "data: minst",
    "data: {type: mnist, target: y}",
    "data: {type: mnist, augment: [blur]}",
    "model: {dense: 10}",
    "model: [flatten, dense: {unit: 10}]",
    "model: [flatten, dense: {bias: false}]",
    "model: [conv: {filters: 2, padding: equal}, flatten, dense: 10]",
    "model: [residual: {body: [dropout: 2]}, flatten, dense: 10]",
    "blocks: {unit: {layer: [relu]}}",
]


@pytest.fixture
def schema(trainer):
    return json.loads(trainer("schema").stdout)


def mistakes(schema, config):
    return [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(config)]


def test_it_is_a_schema_in_either_form(trainer, schema):
    jsonschema.Draft7Validator.check_schema(schema)
    assert trainer("schema", "--json").event("schema")["schema"] == schema


def test_every_key_says_what_it_takes(schema):
    text = json.dumps(schema)
    assert '"anyOf": []' not in text
    assert not re.findall(r'"(\w+)": {"anyOf": \[{"type": "null"}\], "description"', text)


def test_shipped_configs_and_a_runs_own_pass(trainer, schema, net):
    for path in (ROOT / "configs").rglob("*.yaml"):
        assert path.parent.name == "families" or not mistakes(schema, yaml.safe_load(path.read_text())), path
    trainer.run(net, "--out", "out")
    assert not mistakes(schema, read_settings("out"))


@pytest.mark.parametrize("keys", GOOD + BAD)
def test_the_schema_and_the_program_agree(trainer, schema, keys):
    config = {"data": "mnist", "model": ["flatten", {"dense": 10}], **yaml.safe_load(keys)}
    trainer("check", write_config(**config), status=0 if keys in GOOD else 2)
    assert bool(mistakes(schema, config)) == (keys in BAD)
