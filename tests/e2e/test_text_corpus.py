"""Language models: reading a corpus, scoring tokens, streams, and `generate`."""

import gzip
import math
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from sequences import (
    HEAD,
    answers_to,
    corpus_config,
    most_frequent,
    next_token_probabilities,
    numbered,
    prose,
    token_losses,
    tokenise,
    vocabulary,
)
from support import Trainer, assert_same_weights, read_weights, write_file
from tables import predict

TEXT = prose() + "a cat\n"
CHUNK = 256 << 10


def spellings(text: str) -> list[bytes]:
    windows = text.replace("\n", "\r\n")
    return [
        windows.encode("utf-8-sig"),
        windows.encode("utf-16"),
        text.encode("utf-16-be"),
        windows.encode("cp1252"),
        gzip.compress(text.replace("\n", "\r").encode(), 1),
    ]


@pytest.mark.parametrize("kind", ["word", "char"])
def test_every_spelling_of_a_corpus_is_the_same_data(trainer: Trainer, kind: str) -> None:
    """A resume refuses other data, so each spelling takes one step of the same run."""
    text = ("x" * 200 + " " + prose(3)) * 1000
    assert len(text) > CHUNK
    config = corpus_config(text, tokens=kind, val=0)
    trainer.run(config, "steps=6", "--out", "plain")
    assert vocabulary("plain") == most_frequent(tokenise(text, kind))
    for step, content in enumerate([text.encode(), *spellings(text)], 1):
        write_file("corpus.txt", content)
        trainer.run(config, "steps=6", "--out", "mixed", "--resume", "--stop-after", f"{step} steps")
    assert_same_weights(read_weights("mixed"), read_weights("plain"))


@pytest.mark.parametrize(
    ("kind", "text", "encoding"),
    [
        ("word", "abcde\tfé\t" * 30000, "utf-8"),
        ("char", " " + "語é" * 60000, "utf-8"),
        ("char", " " + "ab" * 140000, "utf-16"),
        *[("char", "a" * shift + "b\n" * 90000, "ascii") for shift in (1, 2, 3)],
    ],
    ids=["tabs", "no spaces", "one space", "crlf 1", "crlf 2", "crlf 3"],
)
def test_no_token_is_cut_where_a_chunk_ends(trainer: Trainer, kind: str, text: str, encoding: str) -> None:
    config = corpus_config(text.replace("\n", "\r\n").encode(encoding), tokens=kind, context=1, val=0)
    tokens, data = tokenise(text, kind), trainer("check", config, "--data", "--json").event("data")
    assert (data["vocabulary"], data["unknown_share"]) == (len(set(tokens)) + 1, 0)
    assert data["splits"][0]["samples"] == len(tokens) - 1


def test_a_corpus_cut_inside_a_character_is_still_utf8(trainer: Trainer) -> None:
    run = trainer.run(corpus_config((TEXT + "é").encode()[:-1], val=0), "steps=1", "--out", "out")
    assert vocabulary("out") == most_frequent(tokenise(TEXT))
    assert "cut short" in run.stderr


def test_the_vocabulary_is_the_most_frequent_of_the_training_split(trainer: Trainer) -> None:
    text = "b a\u00a0a  A\ta b c d " + "held " * 7
    config = corpus_config(text, context=7, val=0.5)
    trainer.run(config, "--out", "all")
    assert vocabulary("all") == ["<unk>", "a", "b", "A", "c", "d"]
    start = trainer.run(config, "data.vocabulary=3", "--out", "few").event("start")
    assert vocabulary("few") == ["<unk>", "a", "b"]
    assert (start["vocabulary"], start["unknown_share"], start["val_unknown_share"]) == (3, 3 / 8, 1)
    alone = trainer.run(corpus_config(text[:-35], context=7, val=0), "data.vocabulary=3").event("start")
    assert alone["unknown_share"] == pytest.approx(3 / 8)
    assert read_weights("few")["dense1.weight"].shape == (3, 5)


@pytest.mark.parametrize("kind", ["word", "char"])
def test_each_token_counts_once(trainer: Trainer, kind: str) -> None:
    tokens = tokenise(TEXT, kind)
    windows = math.ceil((len(tokens) - 1) / 8)
    held = round(0.2 * windows)
    assert (len(tokens) - 1) % 8
    run = trainer.run(corpus_config(TEXT, tokens=kind, val=0.2), "--out", "out")
    assert (run.event("start")["train_samples"], run.event("start")["val_samples"]) == (windows - held, held)
    losses = token_losses("out", tokens)
    train, val = np.split(losses, [8 * (windows - held)])
    assert run.event("epoch")["val_loss"] == pytest.approx(val.mean(), rel=1e-5)
    assert run.event("epoch")["val_perplexity"] == pytest.approx(np.exp(val.mean()), rel=1e-5)
    for arguments, expected in [((), val), (("--split", "train"), train), (("corpus.txt",), losses)]:
        score = trainer.eval("out", *arguments)
        assert (score["samples"], score["tokens"]) == (math.ceil(len(expected) / 8), len(expected))
        assert score["loss"] == pytest.approx(expected.mean(), rel=1e-5)
        assert score["perplexity"] == pytest.approx(np.exp(expected.mean()), rel=1e-5)


def test_a_limit_keeps_the_head_and_other_files_take_the_vocabulary(trainer: Trainer) -> None:
    other = "zebra " + prose(5, seed=1)
    write_file("other.txt", other.encode("utf-16"))
    run = trainer.run(corpus_config(TEXT, limit=3, val="other.txt", test="corpus.txt"), "--out", "out")
    assert run.event("start")["train_samples"] == 3
    assert vocabulary("out") == most_frequent(tokenise(TEXT)[:25])
    expected = token_losses("out", tokenise(other)).mean()
    assert run.event("epoch")["val_loss"] == pytest.approx(expected, rel=1e-5)
    assert trainer.eval("out")["loss"] == pytest.approx(token_losses("out", tokenise(TEXT)).mean(), rel=1e-5)


@pytest.mark.parametrize(
    "layer",
    [{"attention": 2}, {"lstm": {"units": 3, "bidirectional": True}}, "batch_norm", "global_max_pool"],
)
def test_a_model_that_could_see_ahead_is_refused(trainer: Trainer, layer: Any) -> None:
    config = corpus_config(TEXT, [{"embedding": 6}, {"residual": [layer]}, HEAD])
    trainer.refuses("check", config, says=["lm.yaml:", "a language model", " see "])


@pytest.mark.parametrize(
    ("content", "override", "says"),
    [
        ("", "data.val=0", "no two words"),
        ("one two three", "data.val=0.1", "too short"),
        ("a b\0c d", "data.val=0", "zero byte"),
        (TEXT, "data.normalize=imagenet", "tokens are not numbers"),
        (TEXT, "loss=mse", "cross_entropy"),
    ],
    ids=["empty", "one window", "binary", "normalize", "regression"],
)
def test_what_is_no_corpus_is_refused(trainer: Trainer, content: str, override: str, says: str) -> None:
    trainer.refuses("run", corpus_config(content), override, says=[says])


@pytest.mark.parametrize(("stateful", "batch"), [(False, 4), (True, 4), (True, 80)])
def test_passes_and_ranks_make_one_batch(trainer: Trainer, stateful: bool, batch: int) -> None:
    """The last window is short, so the passes of a batch hold different numbers of tokens."""
    config = corpus_config(TEXT, stateful=stateful, val=str(write_file("val.txt", prose(15, seed=1))))
    losses = {}
    for name, override in [("one", "device=cpu"), ("passes", "micro_batch=3"), ("ranks", "device=[cpu,cpu]")]:
        run = trainer.run(config, override, f"batch_size={batch}", "epochs=2", "--out", name)
        losses[name] = run.column("epoch", "train_loss") + run.column("epoch", "val_loss")
        assert_same_weights(read_weights(name), read_weights("one"), 1e-5)
        assert losses[name] == pytest.approx(losses["one"], rel=1e-5)


def test_streams_carry_their_state(trainer: Trainer) -> None:
    config = corpus_config(TEXT, stateful=True, val="corpus.txt")
    epochs = trainer.run(config, "optimizer.lr=1e-20", "epochs=2", "--out", "out").events("epoch")
    expected = token_losses("out", tokenise(TEXT), streams=4).mean()
    assert expected != pytest.approx(token_losses("out", tokenise(TEXT)).mean(), rel=2e-5)
    found = [epoch[key] for epoch in epochs for key in ("train_loss", "val_loss")]
    assert [*found, trainer.eval("out", "micro_batch=1")["loss"]] == pytest.approx([expected] * 5, rel=2e-6)
    without_lstm = corpus_config(TEXT, [{"embedding": 6}, HEAD], stateful=True)
    trainer.refuses("check", without_lstm, says=["stateful", "the model has none"])


@pytest.mark.parametrize(("device", "other"), [("cpu", "[cpu,cpu]"), ("[cpu,cpu]", "cpu")])
def test_streams_resume_in_mid_epoch(trainer: Trainer, device: str, other: str) -> None:
    run = (corpus_config(TEXT, stateful=True), "epochs=2", "validate_every=2 steps")
    trainer.run(*run, f"device={device}", "--out", "whole")
    for out, then, tolerance in [("same", device, 0), ("other", other, 1e-5)]:
        trainer.run(*run, f"device={device}", "--out", out, "--stop-after", "3 steps")
        trainer.run(*run, f"device={then}", "--out", out, "--resume")
        assert_same_weights(read_weights(out), read_weights("whole"), tolerance)


def test_memory_holds_one_copy_of_the_logits(trainer: Trainer) -> None:
    config = corpus_config(" ".join(f"w{number}" for number in range(40000)), context=32)
    logits = 16 * 32 * 30000 * 4
    small, large = (trainer.check(config, f"batch_size={size}")["memory_bytes"] for size in (16, 32))
    assert small < 1.5 * logits
    assert large - small == pytest.approx(logits, rel=0.1)


def test_predict_gives_the_next_token_of_each_line(trainer: Trainer) -> None:
    trainer.run(corpus_config(TEXT, context=80), "--out", "out")
    lines = ["the café", "zebra", " ".join(TEXT.split()[:70]), " ".join(TEXT.split()[:90])]
    weights = read_weights("out")
    expected = [next_token_probabilities(weights, numbered("out", x.split()[-80:]))[0][-1] for x in lines]
    write_file("lines.gz", gzip.compress("\r\n".join(lines).encode("utf-16")))
    np.testing.assert_allclose(predict(trainer, "out", "lines.gz"), expected, atol=1e-6)
    streamed = answers_to(trainer, "out", lines).column("prediction", "probabilities")
    np.testing.assert_allclose(streamed, expected, atol=1e-6)


def likeliest(prompt: list[str], count: int) -> list[str]:
    weights, words, tokens = read_weights("out", "best"), vocabulary("out"), list(prompt)
    for _ in range(count):
        probabilities, _ = next_token_probabilities(weights, numbered("out", tokens[-8:]))
        tokens.append(words[1 + probabilities[-1, 1:].argmax()])
    return tokens[len(prompt) :]


def test_generate_goes_on_from_the_prompt(trainer: Trainer) -> None:
    config = corpus_config("one two three café\nfour five\n" * 30)
    trainer.run(config, "optimizer={type: adam, lr: 0.1}", "epochs=4", "--out", "out")
    Path("corpus.txt").unlink()
    greedy = ("generate", "out", "--temperature", "0", "--tokens")
    verse = trainer(*greedy, "10", "--prompt", "one two").stdout
    assert verse.startswith("one two three café\nfour five\none ")
    assert tokenise(verse[:-1])[2:] == likeliest(["one", "two"], 10)
    assert trainer(*greedy, "1", "--prompt", "one ").stdout == "one two\n"
    assert trainer(*greedy, "0", "--prompt", "a=b").stdout == "a=b\n"
    assert tokenise(trainer(*greedy, "5").stdout[:-1]) == likeliest(["<eos>"], 5)
    result = trainer(*greedy, "20", "--prompt", "zebra four", "--json")
    assert "does not know 1 of" in result.stderr
    assert tokenise(result.event("generate")["text"]) == ["zebra", "four", *likeliest(["zebra", "four"], 20)]


def test_generate_samples_by_temperature_and_seed(trainer: Trainer) -> None:
    """Only the bias of the last layer is not zero, so every character has the same odds."""
    model = [{"embedding": 2}, {"scale": 0}, HEAD]
    trainer.run(corpus_config("aaaaaabbé" * 40, model, tokens="char"), "epochs=3", "--out", "out")
    sample = ("generate", "out", "--prompt", "a", "--tokens", "2000")
    text = trainer(*sample).stdout
    assert len(text) == 2002
    assert trainer(*sample).stdout == text != trainer(*sample, "seed=1").stdout
    for temperature, drawn in [(1, text), (2, trainer(*sample, "--temperature", "2").stdout)]:
        odds = np.exp(read_weights("out", "best")["dense1.bias"][1:] / temperature)
        shares = [drawn.count(character) / 2000 for character in vocabulary("out")[1:]]
        np.testing.assert_allclose(shares, odds / odds.sum(), atol=0.035)


def test_generate_refuses_other_models_and_bad_numbers(trainer: Trainer, net: str) -> None:
    trainer.run(net, "--out", "out")
    trainer.refuses("generate", "out", "--prompt", "a", says=["not a language model"])
    trainer.refuses("generate", "out", "--tokens", "1.5", says=["--tokens", "whole"])
    trainer.refuses("generate", "out", "--temperature", "-1", says=["--temperature", "'-1'"])


@pytest.mark.parametrize("words", [0, 60], ids=["few words", "many words"])
def test_perplexity_leaves_out_label_smoothing(trainer: Trainer, words: int) -> None:
    text = prose() + " ".join(f"w{number}" for number in range(words))
    trainer.run(corpus_config(text, val=0), "loss.label_smoothing=0.5", "epochs=3", "--out", "out")
    scores = trainer.eval("out", "--split", "train")
    assert np.log(scores["perplexity"]) == pytest.approx(token_losses("out", tokenise(text)).mean(), rel=1e-5)
    assert scores["loss"] != pytest.approx(np.log(scores["perplexity"]), rel=1e-3)


def test_a_line_end_as_the_answer_to_a_line_takes_one_line(trainer: Trainer) -> None:
    trainer.run(corpus_config("a\n" * 200, tokens="char"), "epochs=5", "--out", "out")
    with trainer.spawn("predict", "out", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (answer,) = process.communicate(b"a\n")[0].decode().splitlines()
    assert answer.split(",")[1] == "\\n"
