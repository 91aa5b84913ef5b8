"""Text in any encoding, and text that nobody has split into words."""

import numpy as np
import pytest

from sequences import answers_to, corpus_config, vocabulary
from support import read_preprocessing, write_config
from tables import predict, save, table_config

RAW = {"type": "word", "lowercase": True, "punctuation": True}


def classifier(texts, **keys):
    save([["text", "y"], *([f'"{text}"', str(row % 2)] for row, text in enumerate(texts))])
    data = {"type": "csv", "path": "t.csv", "text": "text", "target": "y", **keys}
    return write_config(data=data, model=[{"embedding": 4}, "global_avg_pool", {"dense": "$classes"}])


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1251", ["кот", "пёс"]), ("shift_jis", ["犬", "猫"]), ("koi8-r", ["да", "нет"])],
)
def test_another_encoding_gets_a_note_or_is_given(trainer, encoding, names):
    text = "x,kind\n" + "".join(f"{row % 2},{names[row % 2]}\n" for row in range(40))
    config = table_config(text.encode(encoding))
    for _ in ("fresh", "cached"):
        assert "data.encoding" in trainer("check", config).stderr
    assert trainer.run(config, f"data.encoding={encoding}", "--out", "out").stderr == ""
    assert read_preprocessing("out")["classes"] == names
    assert trainer.eval("out", save(text, "utf8.csv"))["loss"] == trainer.eval("out", "t.csv")["loss"]


def test_a_corpus_takes_an_encoding_too(trainer):
    trainer.run(corpus_config(("кот пёс " * 40).encode("cp1251"), encoding="cp1251", val=0), "--out", "out")
    assert vocabulary("out")[:3] == ["<unk>", "кот", "пёс"]


def test_wrong_encodings_are_refused(trainer):
    trainer.refuses("run", table_config("x,kind\n1,a\n", encoding="klingon"), says=["iconv -l"])
    mixed = "x,kind\n1,é\n".encode() + 100_000 * b"2,b\n" + "1,é\n".encode("cp1252")
    trainer.refuses("run", table_config(mixed), says=["t.csv", "one encoding"])


def test_case_and_punctuation(trainer):
    texts = ["Awful.", "WONDERFUL!", "“Éclair”, awful", "wonderful…"]
    trainer.run(classifier(10 * texts, tokens=RAW, val=0), "--out", "out")
    assert vocabulary("out")[0] == "<unk>"
    assert set(vocabulary("out")[1:]) == {"awful", "wonderful", "éclair", *".!“”,…"}
    same = answers_to(trainer, "out", ["AWFUL!", "awful !"]).column("prediction", "probabilities")
    np.testing.assert_array_equal(*same)
    trainer.refuses("run", "net.yaml", "weights=out", "data.tokens=word", says=["lowercase"])


@pytest.mark.parametrize("val", [0, 0.2])
def test_sentences_without_spaces_get_a_note(trainer, val):
    random = np.random.default_rng(0)
    config = classifier(
        ["".join(map(chr, 0x4E00 + random.integers(30, size=9))) for _ in range(200)], val=val
    )
    run = trainer.run(config)
    assert run.event("start")["unknown_share"] == 0
    assert run.event("start").get("val_unknown_share") == (1 if val else None)
    assert "data.tokens=char" in run.stderr
    assert trainer.run(config, "data.tokens=char").stderr == ""


def test_predict_counts_unknown_words(trainer):
    trainer.run(classifier(20 * ["awful film", "wonderful film"]), "--out", "out")
    path = save("text\nAwful.\nwonderful film\nWonderful! film\n", "new.csv")
    assert predict(trainer, "out", path, field="unknown_share").tolist() == [1, 0, 0.5]
    assert "unknown to the model" in trainer("predict", "out", path).stderr
