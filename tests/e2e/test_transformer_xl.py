"""Attention's memory: what is refused, what it sees, and what must not change a result."""

from typing import Any

import pytest

from large import assert_same_state, transformer_xl
from sequences import HEAD, corpus_config, prose
from support import Trainer, write_file
from tables import predict

pytestmark = pytest.mark.many_runs

RELATIVE = {"heads": 2, "causal": True, "position": "relative"}


def one_layer(attention: dict[str, Any], **data: Any) -> str:
    return corpus_config(prose(), [{"embedding": 8}, {"attention": attention}, HEAD], **data)


@pytest.mark.parametrize(
    ("attention", "stateful", "says"),
    [
        (RELATIVE | {"memory": 4}, False, ["attention1", "data.stateful: true"]),
        (RELATIVE | {"memory": 4, "position": "none"}, True, ["attention1", "position: relative"]),
        (RELATIVE | {"memory": 4, "causal": False}, True, ["attention1", "causal: true"]),
        (RELATIVE | {"memory": -1}, True, ["memory"]),
        (RELATIVE, True, ["stateful", "the model has none"]),
    ],
)
def test_refusals(trainer: Trainer, attention: dict[str, Any], stateful: bool, says: list[str]) -> None:
    trainer.refuses("check", one_layer(attention, stateful=stateful), says=says)


def test_a_memory_of_everything_is_one_long_window(trainer: Trainer) -> None:
    short = str(write_file("short.txt", prose(4, seed=1)))
    config = one_layer(RELATIVE | {"memory": "$memory"}, stateful=True, context=5, val=0)
    trainer.run(config, "vars.memory=3", "--out", "out")
    alone = ["vars.memory=0", "data.stateful=false", "data.context=100"]
    trainer.run(config, *alone, "weights=out", "steps=0", "--out", "long")
    whole = trainer.eval("long", short)
    assert whole["samples"] == 1
    enough, little = (trainer.eval("out", short, "batch_size=1", f"vars.memory={n}") for n in (100, 3))
    assert enough["loss"] == pytest.approx(whole["loss"], rel=2e-6)
    assert little["loss"] != pytest.approx(whole["loss"], rel=1e-4)


def test_passes_and_ranks_make_one_batch(trainer: Trainer) -> None:
    config = transformer_xl()
    trainer.run(config, "--out", "one")
    for name, override in [("passes", "micro_batch=2"), ("ranks", "device=[cpu,cpu]")]:
        trainer.run(config, override, "--out", name)
        assert_same_state(name, "one", 1e-5)


@pytest.mark.parametrize(("device", "other"), [("cpu", "[cpu,cpu]"), ("[cpu,cpu]", "cpu")])
def test_a_resume_goes_on_with_a_memory_that_is_part_full(trainer: Trainer, device: str, other: str) -> None:
    config = transformer_xl()
    trainer.run(config, f"device={device}", "--out", "whole")
    for out, then, tolerance in [("same", device, 0), ("other", other, 1e-5)]:
        trainer.run(config, f"device={device}", "--out", out, "--stop-after", "1 steps")
        trainer.run(config, f"device={then}", "--out", out, "--resume")
        assert_same_state(out, "whole", tolerance)


def test_answers_start_from_a_blank_memory(trainer: Trainer) -> None:
    trainer.run(transformer_xl(), "--out", "out")
    lines = write_file("lines.txt", "the cat\na dog saw the\nthe cat\n")
    first, _, again = predict(trainer, "out", str(lines))
    assert again == pytest.approx(first, abs=1e-7)
    written = trainer("generate", "out", "--prompt", "the cat", "--tokens", "9", "--temperature", "0").stdout
    assert written.startswith("the cat")
