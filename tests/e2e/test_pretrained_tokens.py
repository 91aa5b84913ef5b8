"""`data.tokens: pretrained` with small tokenizers, and how `generate` draws and decodes tokens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sequences import answers_to, vocabulary
from support import read_preprocessing, write_config, write_file, write_safetensors

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "un", "##able", "cafe", ",", "东", "a", "##a"]
BYTES = ["<|endoftext|>", "a", "b", "Ġ", "Ċ", "Ã", "©", "ab", "Ġab", "bb"]
PRETRAINED = {"tokens": "pretrained", "val": 0}


def bert_files():
    return {"config.json": {"model_type": "bert"}, "vocab.txt": "\n".join(PIECES) + "\n"}


def gpt2_files():
    return {
        "config.json": {"model_type": "gpt2", "vocab_size": len(BYTES) + 2},
        "vocab.json": {token: number for number, token in enumerate(BYTES)},
        "merges.txt": "#version: 0.2\nb b\na b\nĠ ab\n",
    }


def save_model(files, last_layer):
    """Both vocabularies have 12 entries, and each token is embedded as a 1 in its own place."""
    for name, content in files.items():
        write_file(f"model/{name}", content if isinstance(content, str) else json.dumps(content))
    weights = {"embedding1.weight": np.eye(12, dtype=np.float32), "dense1.weight": np.float32(last_layer)}
    for name in ("model", "last"):
        write_safetensors(f"model/{name}.safetensors", weights)


def config(data, *layers):
    model = [{"embedding": 12}, *layers, {"dense": {"units": "$classes", "bias": False}}]
    return write_config(data=PRETRAINED | data, model=model, weights="model", steps=0, batch_size=2)


def counter(files, **keys):
    """Its logits are the share of each id in a text."""
    save_model(files, np.eye(12))
    write_file("t.csv", "text,y\n" + "".join(f"a b,{row}\n" for row in range(12)))
    return config({"type": "csv", "path": "t.csv", "text": "text", "target": "y", **keys}, "global_avg_pool")


def writer(logits, corpus="ab ab\nabb"):
    """`logits[next, last]` is all that it knows."""
    save_model(gpt2_files(), logits)
    return config({"type": "text", "path": str(write_file("corpus.txt", corpus)), "context": 4})


def assert_ids(trainer, expected):
    write_file("new.csv", "text\n" + "".join(f'"{text}"\n' for text in expected))
    lines = trainer("predict", "out", "new.csv", "--raw", "--json").stdout.splitlines()
    found = [answer["values"] for answer in map(json.loads, lines) if answer["event"] == "prediction"]
    shares = [np.bincount(ids, minlength=12) / len(ids) for ids in expected.values()]
    np.testing.assert_allclose(found, shares, atol=1e-6)


def generated(trainer, *flags):
    return trainer("generate", "out", "--json", *flags).event("generate")["text"]


def test_wordpiece_from_the_checkpoint_alone(trainer):
    job = counter(bert_files(), context=6)
    assert trainer.run(job, "--out", "out").event("start")["unknown_share"] == 0.25
    shutil.rmtree("model")
    assert vocabulary("out") == PIECES
    expected = {
        "UNable, Café": [2, 5, 6, 8, 7, 3],
        "a东[MASK]unx": [2, 10, 9, 4, 1, 3],
        "a\x01a a a a a": [2, 10, 11, 10, 10, 3],
        "a" * 101: [2, 1, 3],
        "": [2, 3],
    }
    assert_ids(trainer, expected)
    answer = answers_to(trainer, "out", ["a b"]).event("prediction")
    assert answer["unknown_share"] == 0.25
    trainer.run(job, "weights=out", "steps=1", "--out", "again")
    assert read_preprocessing("again")["text"] == read_preprocessing("out")["text"]
    assert trainer.eval("again", "t.csv")["samples"] == 12
    trainer.run(job, "weights=out", "steps=2", "--out", "again", "--resume")
    trainer.refuses("check", job, "weights=out", "data.tokens=word", says=["tokens: pretrained"])


def test_unknown_tokens_are_counted_for_each_split(trainer):
    job = counter(bert_files(), val=str(write_file("val.csv", "text,y\nb b,0\n")))
    start = trainer.run(job).event("start")
    assert (start["unknown_share"], start["val_unknown_share"]) == (0.25, 0.5)


def test_byte_level_bpe(trainer):
    assert trainer.run(counter(gpt2_files()), "--out", "out").event("start")["unknown_share"] == 0
    assert vocabulary("out") == [*BYTES, "<id 10>", "<id 11>"]
    assert_ids(
        trainer, {"abb": [1, 9], " ab  ab ": [8, 3, 8, 3], "é\nb<|endoftext|>": [5, 6, 4, 2, 0], "": [0]}
    )


def test_a_corpus_is_one_text(trainer):
    trainer.run(writer(np.eye(12), "ab  ab\n" * 50000), "--out", "out")
    assert trainer.eval("out", "corpus.txt")["tokens"] == 4 * 50000 - 1
    trainer.refuses("eval", "out", write_file("long.txt", "ab" * 700000), says=["without the end of a word"])


@pytest.mark.parametrize(("count", "text"), [(1, "a\ufffd"), (2, "aé"), (3, "aé"), (5, "aé<|endoftext|> ab")])
def test_generate_writes_whole_characters(trainer, count, text):
    logits = np.zeros((12, 12))
    logits[[5, 6, 11, 0, 8], [1, 5, 6, 11, 0]] = 9
    trainer.run(writer(logits), "--out", "out")
    assert generated(trainer, "--prompt", "a", "--temperature", "0", "--tokens", str(count)) == text


@pytest.mark.parametrize(
    ("flags", "odds"),
    [
        ("--top-k 0", [4, 3, 2, 1]),
        ("--top-k 3", [4, 3, 2, 0]),
        ("--top-p 0.65", [4, 3, 0, 0]),
        ("--top-p 0.75", [4, 3, 2, 0]),
        ("--top-p 0", [1, 0, 0, 0]),
        ("--top-k 3 --top-p 0.75", [4, 3, 0, 0]),
        ("--temperature 0.5 --top-p 0.8", [16, 9, 0, 0]),
    ],
)
def test_top_k_and_top_p(trainer, flags, odds):
    logits = np.full((12, 12), -50.0)
    logits[1:5] = np.log([[4], [3], [2], [1]])
    trainer.run(writer(logits), "--out", "out")
    text = generated(trainer, "--tokens", "2000", *flags.split())
    shares = np.array([text.count(character) for character in "ab \n"]) / 2000
    np.testing.assert_allclose(shares, np.array(odds) / sum(odds), atol=0.03)
    assert list(shares > 0) == [odd > 0 for odd in odds]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"model": {"type": "Unigram"}}, "Unigram"),
        ({"model": {"type": "BPE", "byte_fallback": True}}, "byte_fallback"),
        ({"model": {"type": "BPE", "dropout": 0.1}}, "dropout"),
        ({"normalizer": {"type": "Precompiled"}}, "Precompiled"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a+"}, "behavior": "Isolated"}}, "a+"),
        ({"added_tokens": [{"id": 0, "content": "a", "single_word": True}]}, "single_word"),
        ({"decoder": {"type": "CTC"}}, "CTC"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(trainer, change, name):
    parts = {"pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"}}
    definition = {"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}}} | parts | change
    job = counter({"config.json": {}, "tokenizer.json": definition})
    trainer.refuses("check", job, says=[name, "not supported"])


def test_settings_that_cannot_apply_are_refused(trainer):
    job = counter(bert_files())
    trainer.refuses("check", job, "data.vocabulary=5", says=["vocabulary", "does not apply"])
    trainer.refuses("check", job, "data.tokens.lowercase=true", says=["no such option"])
    trainer.refuses("check", job, "data.context=1", says=["2 special tokens"])
    trainer.refuses("check", job, "weights=model/last.safetensors", says=["needs weights with a tokenizer"])
    Path("model/vocab.txt").unlink()
    trainer.refuses("check", job, says=["no tokenizer.json"])


def test_check_goes_without_a_tokenizer_that_needs_a_download(trainer):
    result = trainer("check", counter(bert_files()), "weights=hf:nobody/nothing")
    assert "the tokenizer of nobody/nothing is not on this machine yet" in result.stderr
