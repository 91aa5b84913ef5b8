"""Classifying a table's column of texts, from nothing and from a language model."""

import csv
import gzip
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from reference import dense
from sequences import (
    HEAD,
    answers_to,
    corpus_config,
    lstm,
    most_frequent,
    numbered,
    prose,
    sentences,
    tokenise,
    vocabulary,
)
from support import (
    Array,
    Tensors,
    Trainer,
    assert_same_weights,
    files_under,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
)
from tables import predict, softmax

TEXTS = sentences(30, seed=2, longest=20)
POOLED = [{"lstm": 5}, "global_avg_pool"]


def label(text: str) -> str:
    return "good" if "good" in text else "bad"


def table(texts: Sequence[str], end: str = "\n") -> str:
    out = io.StringIO()
    rows = [[f"r{number}", text, label(text)] for number, text in enumerate(texts)]
    csv.writer(out, lineterminator="\n").writerows([["name", "sentence", "sentiment"], *rows])
    return out.getvalue().replace("\n", end)


def classifier(
    layers: Sequence[Any] = tuple(POOLED), texts: Sequence[str] = tuple(TEXTS), **keys: Any
) -> str:
    write_file("t.csv", table(texts))
    data = {"type": "csv", "path": "t.csv", "text": "sentence", "target": "sentiment", "val": 0, **keys}
    optimizer = {"type": "sgd", "lr": 0.3}
    return write_config(data=data, model=[{"embedding": 6}, *layers, HEAD], optimizer=optimizer, batch_size=8)


def both_ways(weights: Tensors, x: Array) -> Array:
    return np.hstack([lstm(weights, x)[0], lstm(weights, x[::-1], suffix="_reverse")[0][::-1]])


def final_states(weights: Tensors, x: Array) -> Array:
    outputs = both_ways(weights, x)
    return np.concatenate([outputs[-1, :5], outputs[0, 5:]])


def attended(weights: Tensors, x: Array) -> Array:
    x = x + weights["position_embedding1.weight"][: len(x)]
    projected = x @ weights["attention1.in_proj_weight"].T + weights["attention1.in_proj_bias"]
    query, key, value = np.split(projected, 3, axis=1)
    return dense(weights, "attention1.out_proj", softmax(query @ key.T / np.sqrt(6)) @ value)


def pooled_three_ways(weights: Tensors, x: Array) -> Array:
    outputs = both_ways(weights, x)
    return np.concatenate([outputs[-1], outputs.max(0), outputs.mean(0)])


BIDIRECTIONAL = {"units": 5, "bidirectional": True}
ENCODERS: dict[str, tuple[list[Any], Callable[[Tensors, Array], Array]]] = {
    "final states": ([{"lstm": {**BIDIRECTIONAL, "output": "last"}}], final_states),
    "poolings": (
        [{"lstm": BIDIRECTIONAL}, {"concat": [["last"], ["global_max_pool"], ["global_avg_pool"]]}],
        pooled_three_ways,
    ),
    "attention": (
        ["position_embedding", {"attention": 1}, "global_avg_pool"],
        lambda weights, x: attended(weights, x).mean(0),
    ),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_padding_never_changes_a_result(trainer: Trainer, name: str) -> None:
    layers, encode = ENCODERS[name]
    config = classifier(layers, context=100, id="name")
    trainer.run(config, "--out", "out")
    trainer.run(config, "micro_batch=1", "--out", "alone")
    weights = read_weights("out")
    assert_same_weights(read_weights("alone"), weights, 1e-5)

    texts = ["cat", "", "NA", "?", "zebra, café", *TEXTS[:3], "a " * 99 + "good bad mat"]
    embedded = [weights["embedding1.weight"][numbered("out", x.split()[:100] or ["<unk>"])] for x in texts]
    expected = softmax(dense(weights, "dense1", np.array([encode(weights, x) for x in embedded])))
    write_file("new.csv", table(texts))
    write_file("new.txt", "\n".join(texts))
    batched = trainer("predict", "out", "new.csv", "--json")
    assert batched.column("prediction", "input") == [f"r{number}" for number in range(len(texts))]
    for result in batched, trainer("predict", "out", "new.txt", "--json"), answers_to(trainer, "out", texts):
        np.testing.assert_allclose(result.column("prediction", "probabilities"), expected, atol=1e-5)
    right = expected[np.arange(len(texts)), [int(label(text) == "good") for text in texts]]
    assert trainer.eval("out", "new.csv")["loss"] == pytest.approx(-np.log(right).mean(), rel=1e-5)


@pytest.mark.parametrize("kind", ["word", "char"])
def test_every_spelling_of_a_text_column_gives_the_same_bits(trainer: Trainer, kind: str) -> None:
    texts = [*TEXTS, 'two "good"\nlines']
    config = classifier(texts=texts, tokens=kind, context=12)
    trainer.run(config, "--out", "plain")
    assert vocabulary("plain") == most_frequent([x for text in texts for x in tokenise(text, kind)[:12]])
    windows = table(texts, "\r\n")
    contents = [windows.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")]
    for number, content in enumerate([*contents, gzip.compress(table(texts, "\r").encode())]):
        write_file("t.csv", content)
        trainer.run(config, "--out", f"out{number}")
        assert_same_weights(read_weights(f"out{number}"), read_weights("plain"))


def test_a_large_context_costs_short_texts_nothing(trainer: Trainer, data_home: Path) -> None:
    config = classifier()
    memory = [
        trainer.run(config, f"data.context={context}", "--out", f"out{context}").event("start")[
            "memory_bytes"
        ]
        for context in (20, 100000)
    ]
    assert memory[1] - memory[0] < 2 << 20
    assert_same_weights(read_weights("out100000"), read_weights("out20"))
    assert sum(path.stat().st_size for path in files_under(data_home)) < 20000
    answers = predict(trainer, "out100000", "t.csv", "memory_limit=16MB")
    np.testing.assert_allclose(answers, predict(trainer, "out20", "t.csv"), atol=1e-6)


def test_held_out_words_stay_out_of_the_vocabulary(trainer: Trainer) -> None:
    config = classifier(texts=["good a", "bad a", "good zebra", "bad yak"], val={"last": 0.5})
    trainer.run(config, "--out", "out")
    assert vocabulary("out") == ["<unk>", "a", "good", "bad"]
    data = trainer("check", config, "--data", "--json", "data.vocabulary=2").event("data")
    assert (data["vocabulary"], data["unknown_share"], data["val_unknown_share"]) == (2, 0.5, 1)
    assert [split["class_counts"] for split in data["splits"]] == [[1, 1], [1, 1]]


def test_validation_texts_may_be_longer_than_any_in_training(trainer: Trainer) -> None:
    write_file("val.csv", table(["good " * 70, "bad"]))
    loss = trainer.run(classifier(val="val.csv"), "--out", "out").event("epoch")["val_loss"]
    probabilities = predict(trainer, "out", "val.csv")
    assert loss == pytest.approx(-np.log(probabilities[[0, 1], [1, 0]]).mean(), rel=1e-5)


@pytest.mark.parametrize("header", [True, False])
def test_a_txt_file_is_a_table_or_else_a_list_of_texts(trainer: Trainer, header: bool) -> None:
    config = classifier() if header else classifier(text=2, target=3, header=False)
    rows = table(TEXTS).split("\n", 1)[1]
    write_file("t.txt", write_file("t.csv", table(TEXTS) if header else rows).read_bytes())
    trainer.run(config, "--out", "out")
    np.testing.assert_array_equal(predict(trainer, "out", "t.txt"), predict(trainer, "out", "t.csv"))
    for lines in ["good", "sentence", "bad"], ["good", "a, cat, sat"]:
        expected = answers_to(trainer, "out", lines).column("prediction", "probabilities")
        write_file("list.txt", "\n".join(lines))
        np.testing.assert_allclose(predict(trainer, "out", "list.txt"), expected, atol=1e-6)


def test_mistakes_about_the_text_column_are_named(trainer: Trainer) -> None:
    config = classifier()
    trainer.refuses("run", config, "data.text=sentense", says=["t.csv:1", "'sentense'", "sentence"])
    trainer.refuses("run", config, "data.text=sentiment", says=["data.text too"])
    trainer.refuses("run", classifier(["flatten"]), says=["net.yaml:", "flatten"])


@pytest.mark.parametrize(
    ("decoder", "skip"),
    [({"name": "decoder"}, "[decoder, dense1]"), ({"tie": "embedding1", "bias": False}, "[dense1]")],
    ids=["own decoder", "tied without a bias"],
)
def test_a_classifier_starts_from_a_language_model(trainer: Trainer, decoder: Any, skip: str) -> None:
    """Both classes are words of the vocabulary, which must not become the list of classes."""
    model = [{"embedding": 6}, {"lstm": 6}, {"dense": {"units": "$classes", **decoder}}]
    trainer.run(corpus_config(prose(), model), "--out", "lm")
    texts = [f"{text} zebra" for text in TEXTS]
    config = classifier([{"lstm": 6}, "last"], texts)
    run = (config, f"weights={{from: lm, skip: {skip}}}", "freeze={until: dense1, epochs: 1}", "epochs=2")

    paused = trainer.run(*run, "--out", "out", "--stop-after", "1 epoch")
    share = len(texts) / len(" ".join(texts).split())
    assert paused.event("start")["unknown_share"] == pytest.approx(share)
    assert f"{share:.2%} of the words" in paused.stderr
    assert vocabulary("out") == vocabulary("lm")
    assert read_preprocessing("out")["classes"] == ["bad", "good"]
    body = {name: values for name, values in read_weights("lm").items() if not name.startswith("decoder")}
    assert_same_weights({name: read_weights("out")[name] for name in body}, body)

    trainer.refuses("run", *run, "data.tokens=char", says=["tokens: word"])
    trainer.run(*run, "--out", "whole")
    Path("lm").rename("gone")
    trainer.run(*run, "--out", "out", "--resume")
    thawed = read_weights("out")
    assert_same_weights(thawed, read_weights("whole"))
    assert not any(np.array_equal(thawed[name], body[name]) for name in body)


@pytest.mark.many_runs
def test_the_shipped_text_configs_train(trainer: Trainer) -> None:
    write_file("corpus.txt", prose(60))
    write_file("t.csv", table(TEXTS))
    small = ("vars.size=8", "vars.units=12")
    for name, *overrides in [
        ("shakespeare_gpt", "data.path=corpus.txt"),
        ("ptb_awd_lstm", "data.path=corpus.txt", *small),
        ("sst2_lstm", "data.path=t.csv"),
        ("sst2_ulmfit", "data.path=t.csv", "weights.from=ptb_awd_lstm", *small),
    ]:
        run = trainer.run(name, *overrides, "steps=2", "batch_size=3", "--out", name)
        assert run.event("done")["reason"] == "completed"
        assert trainer.eval(name)["loss"] == pytest.approx(run.column("epoch", "val_loss")[-1], rel=1e-5)
    assert vocabulary("sst2_ulmfit") == vocabulary("ptb_awd_lstm")
    assert len(trainer("generate", "shakespeare_gpt", "--prompt", "The", "--tokens", "5").stdout) == 9
