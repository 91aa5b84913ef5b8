"""A pass that threads run in parts, and products in bf16, give what one thread gives in fp32."""

from pathlib import Path

import pytest

from sequences import corpus_config, prose
from support import assert_same_weights, clusters, npy_data, read_weights, write_config

pytestmark = pytest.mark.optimized(reason="parts need large passes")

SGD = "optimizer={type: sgd, lr: 0.1, momentum: 0.9, clip_norm: 0.5}"


def small_network():
    """Loading is much of the work, so the threads share that too. The last batch is short."""
    model = [{"dense": 33}, "tanh", {"dropout": 0.2}, {"dense": 32}, "tanh", {"dense": "$classes"}]
    return [write_config(data=npy_data(*clusters(5000, (50,))), model=model, batch_size=2000, epochs=2)]


def language_model():
    """Each thread has one part."""
    block = {"residual": ["layer_norm", {"attention": {"heads": 2, "causal": True, "dropout": 0.1}}]}
    model = [{"embedding": 32}, block, {"lstm": 41}, {"dense": "$classes"}]
    return [corpus_config(prose(600), model, context=32), "batch_size=24", "steps=4"]


@pytest.mark.parametrize("make", [small_network, language_model])
def test_parts_train_as_the_whole_pass_does(trainer, make):
    settings = [*make(), SGD]
    whole = trainer.run(*settings, "threads=1", "--out", "whole")
    parts = trainer.run(*settings, "threads=2", "--out", "parts")
    assert_same_weights(read_weights("parts"), read_weights("whole"), 1e-5)
    assert parts.column("epoch", "train_loss") == pytest.approx(whole.column("epoch", "train_loss"), rel=1e-5)
    assert (
        trainer.check(*settings, "threads=2")["parts"] > 1 == trainer.check(*settings, "threads=1")["parts"]
    )

    trainer.run(*settings, "threads=2", "--out", "paused", "--stop-after", "2 steps")
    trainer.run("paused", "--resume", "recompute=all")
    assert_same_weights(read_weights("paused"), read_weights("parts"))


@pytest.mark.parametrize("shuffle", ["true", "false"])
def test_threads_that_load_see_the_samples_that_one_does(trainer, shuffle):
    """The data takes several windows, and each step's rate depends on the validation before it."""
    data = npy_data(*clusters(4000, (800,)))
    config = write_config(
        data=data, model=[{"dense": 8}, "tanh", {"dense": "$classes"}], batch_size=500, epochs=3
    )
    settings = [
        config,
        SGD,
        f"data.shuffle={shuffle}",
        "data.val=0.2",
        "validate_every=2 steps",
        "monitor=val_accuracy",
    ]
    settings += [
        "schedule={type: plateau, patience: 1, factor: 0.5}",
        "loss={type: cross_entropy, class_weights: balanced}",
    ]
    one = trainer.run(*settings, "threads=1", "--out", "one")
    two = trainer.run(*settings, "threads=2", "--out", "two")
    assert trainer.check(*settings, "threads=2")["parts"] == 2
    assert_same_weights(read_weights("two"), read_weights("one"), 1e-5)
    for name in ["lr", "train_loss"]:
        assert two.column("epoch", name) == pytest.approx(one.column("epoch", name), rel=1e-4)
    assert len(set(two.column("epoch", "lr"))) == 3


def test_bf16_rounds_the_products_where_the_processor_can(trainer):
    settings = [*language_model(), SGD, "device=cpu"]
    trainer.run(*settings, "--out", "exact")
    rounded = trainer.run(*settings, "precision=bf16", "--out", "rounded")
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        assert "the CPU has no bf16" in rounded.stderr
        assert_same_weights(read_weights("rounded"), read_weights("exact"))
        return
    assert rounded.event("start")["precision"] == "bf16"
    found, expected = read_weights("rounded"), read_weights("exact")
    assert_same_weights(found, expected, 2**-8)
    assert (found["lstm1.weight_hh_l0"] != expected["lstm1.weight_hh_l0"]).any()
    trainer.run(*settings, "precision=bf16", "--out", "paused", "--stop-after", "2 steps")
    trainer.run("paused", "--resume")
    assert_same_weights(read_weights("paused"), found)


@pytest.mark.release
def test_every_product_in_bf16_matches_its_reference(trainer):
    checks = trainer("devices", "--check", "--json", "device=cpu", "precision=bf16").events("op_check")
    assert {check["op"] for check in checks if check["ok"]} >= {"dense", "lstm", "gru"}
