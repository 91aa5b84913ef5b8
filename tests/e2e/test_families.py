"""`model: auto`. tests/peers/test_families.py compares its numbers with those of transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from families import MODELS, POSITIONS, WIDTH, job, save, table, tensors
from support import assert_same_weights, read_safetensors, read_weights, write_file, write_safetensors


def exported(trainer, run="out"):
    trainer("export", run, "back")
    return read_safetensors("back/model.safetensors")[0], json.loads(Path("back/config.json").read_text())


@pytest.mark.parametrize("family", MODELS)
def test_an_untrained_model_goes_back_as_it_came(trainer, family):
    save(family)
    assert "note" not in trainer.run(job(family), "--out", "out").stderr
    shutil.rmtree("model")
    assert_same_weights(exported(trainer)[0], tensors(family))
    trainer.run(job(family), "weights=back", "--out", "again")
    assert trainer.eval("again")["loss"] == trainer.eval("out")["loss"]


@pytest.mark.parametrize("family", MODELS)
def test_a_run_resumes_exactly_without_the_models_files(trainer, family):
    save(family)
    config = job(family, steps=6)
    trainer.run(config, "--out", "whole")
    trainer.run(config, "--out", "paused", "--stop-after", "3 steps")
    shutil.rmtree("model")
    trainer.run(config, "--out", "paused", "--resume")
    assert_same_weights(read_weights("paused"), read_weights("whole"))


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("keys", [["micro_batch=1"], ["device=[cpu,cpu]", "shard=all"]])
@pytest.mark.many_runs
def test_passes_and_ranks_train_alike(trainer, family, keys):
    save(family)
    config = job(family, steps=3, optimizer={"type": "sgd", "lr": 0.05})
    trainer.run(config, "--out", "one")
    trainer.run(config, *keys, "--out", "split")
    assert_same_weights(read_weights("split"), read_weights("one"), 2e-5)


def test_a_run_is_a_start_for_another(trainer):
    save("gpt2")
    trainer.run(job("gpt2", steps=2), "--out", "first")
    shutil.rmtree("model")
    trainer.run(job("gpt2"), "weights=first", "--out", "second")
    assert trainer.eval("second")["loss"] == trainer.eval("first")["loss"]


def test_shards_without_the_prefix_and_with_a_mask_load(trainer):
    bare = {name.removeprefix("transformer."): values for name, values in tensors("gpt2").items()}
    bare["h.0.attn.bias"] = np.ones((1, 1, 4, 4), np.float32)
    save("gpt2")
    Path("model/model.safetensors").unlink()
    files = {name: f"part-{i % 3}.safetensors" for i, name in enumerate(bare)}
    for file in set(files.values()):
        write_safetensors(f"model/{file}", {name: bare[name] for name in bare if files[name] == file})
    write_file("model/model.safetensors.index.json", json.dumps({"weight_map": files}))
    trainer.run(job("gpt2"), "--out", "out")
    assert_same_weights(exported(trainer)[0], tensors("gpt2"))
    Path("model/part-1.safetensors").unlink()
    trainer.refuses("run", job("gpt2"), says=["has no part-1.safetensors"])


@pytest.mark.parametrize(
    ("found", "classes", "is_kept"),
    [
        (["bad", "good"], ["good", "bad"], True),
        ([0, 1], ["0", "1"], True),
        (["no", "yes"], ["no", "yes"], False),
        (["bad", "good", "odd"], ["bad", "good", "odd"], False),
    ],
)
def test_a_head_is_kept_only_for_its_own_classes(trainer, found, classes, is_kept):
    save("distilbert", id2label={"0": "GOOD", "1": "BAD"})
    result = trainer.run(job("distilbert", table(found)), "--out", "out")
    weights, config = exported(trainer)
    assert list(config["id2label"].values()) == classes
    assert ("a head for other targets, so training starts with a new classifier" in result.stderr) != is_kept
    assert np.array_equal(weights["classifier.weight"], tensors("distilbert")["classifier.weight"]) == is_kept
    assert np.array_equal(weights["pre_classifier.weight"], tensors("distilbert")["pre_classifier.weight"])


def test_a_body_alone_gets_a_head(trainer):
    body = {name: values for name, values in tensors("distilbert").items() if name.startswith("distilbert")}
    save(
        "distilbert",
        body | {"vocab_projector.bias": np.zeros(12, np.float32)},
        architectures=["DistilBertForMaskedLM"],
    )
    assert "a new pre_classifier, classifier" in trainer.run(job("distilbert"), "--out", "out").stderr
    assert exported(trainer)[1]["architectures"] == ["DistilBertForSequenceClassification"]


def test_numbers_keep_their_units_through_an_export(trainer):
    save("distilbert")
    trainer.run(job("distilbert", table([100.5, 230.25, 170]), loss="mse", steps=2), "--out", "out")
    assert exported(trainer)[1]["problem_type"] == "regression"
    data = table([1.5, 2.5, 7.25])
    assert (
        "new" not in trainer.run(job("distilbert", data, loss="mse"), "weights=back", "--out", "again").stderr
    )
    assert trainer.eval("again", "t.csv")["rmse"] == pytest.approx(
        trainer.eval("out", "t.csv")["rmse"], rel=1e-5
    )


def test_vars_change_the_model_and_its_export(trainer):
    save("gpt2")
    trainer.run(job("gpt2", vars={"resid_pdrop": 0.25}), "--out", "out")
    assert exported(trainer)[1]["resid_pdrop"] == 0.25
    trainer.refuses("run", job("gpt2", vars={"resid_drop": 0}), says=["no such setting", "resid_pdrop"])


def test_positions_are_resampled_for_another_size(trainer):
    save("vit")
    assert (
        "2x2 patches, so they are resampled to this data's 3x3"
        in trainer.run(job("vit"), "data.size=12", "--out", "out").stderr
    )
    weights, config = exported(trainer)
    assert (config["image_size"], weights["vit.embeddings.position_embeddings"].shape) == (12, (1, 10, WIDTH))
    assert json.loads(Path("back/preprocessor_config.json").read_text())["image_std"] == [0.25] * 3


@pytest.mark.parametrize(
    ("config", "keys", "says"),
    [
        ({"model_type": "t5"}, [], ["'t5'", "bert, dinov2, distilbert, gpt2, llama, vit"]),
        ({"model_type": None}, [], ["no model_type"]),
        ({"rope_scaling": {"rope_type": "llama3"}}, [], ["rope_scaling.rope_type: llama3"]),
        ({"hidden_act": "mish"}, [], ["'mish'"]),
        ({"num_hidden_layers": 2}, [], ["no tensor 'model.layers.1."]),
        ({"intermediate_size": 13}, [], ["gate_proj.weight' as 12x8", "13x8"]),
        ({}, ["data.tokens=word"], ["'pretrained'"]),
        ({}, ["weights=none"], ["hf:OWNER/MODEL"]),
        ({}, ["weights=model/model.safetensors"], ["a folder with a config.json"]),
        ({}, ["blocks={a: [relu]}"], ["only the blocks of its family"]),
    ],
)
def test_what_cannot_be_built_is_refused(trainer, config, keys, says):
    save("llama", **config)
    for command in ("run", "check"):
        trainer.refuses(command, job("llama"), *keys, says=says)


def test_a_tensor_that_nothing_uses_is_refused(trainer):
    save("llama", tensors("llama") | {"model.layers.0.self_attn.q_norm.weight": np.ones(4, np.float32)})
    trainer.refuses("run", job("llama"), says=["q_norm.weight", "the model lacks"])


def test_data_of_another_kind_is_refused(trainer):
    save("vit")
    trainer.refuses("run", job("distilbert"), says=["asks for text-classification", "image-classification"])


def test_a_window_past_the_positions_is_refused(trainer):
    save("gpt2")
    trainer.refuses(
        "run", job("gpt2"), f"data.context={POSITIONS + 1}", says=[str(POSITIONS), "data.context"]
    )


def test_an_export_replaces_only_an_export(trainer):
    save("gpt2")
    trainer.run(job("gpt2"), "--out", "out")
    for folder in ("model", "out"):
        trainer.refuses("export", "out", folder, says=["not an earlier export"])
    assert_same_weights(exported(trainer)[0], exported(trainer)[0])


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_generation_goes_on_past_the_positions(trainer, family):
    save(family)
    trainer.run(job(family), "--out", "out")
    short, long = (
        trainer("generate", "out", "--prompt", "a b", "--tokens", str(n), "--json").event("generate")["text"]
        for n in (10, 4 * POSITIONS)
    )
    assert long.startswith(short)
    assert len(long) > 4 * POSITIONS
