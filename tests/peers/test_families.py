"""`model: auto` beside transformers, on small random models: answers, training and the way back."""

import csv
import json

import numpy as np
import pytest
import torch
import transformers
import yaml
from PIL import Image
from tokenizers import ByteLevelBPETokenizer

TEXTS = [
    "a fine film",
    "dull , and far too long",
    "fine",
    "too dull a film , and long",
    "long and fine",
    "far",
]
USUAL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
STILL = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
CONFIGS = {
    "bert": USUAL | STILL | {"hidden_act": "gelu_new"},
    "distilbert": {
        "dim": 16,
        "hidden_dim": 24,
        "n_layers": 2,
        "n_heads": 4,
        "dropout": 0.0,
        "attention_dropout": 0.0,
        "seq_classif_dropout": 0.0,
    },
    "gpt2": {
        "n_embd": 16,
        "n_layer": 2,
        "n_head": 4,
        "embd_pdrop": 0.0,
        "attn_pdrop": 0.0,
        "resid_pdrop": 0.0,
    },
    "llama": USUAL | {"num_key_value_heads": 2, "head_dim": 6, "attention_bias": True, "rope_theta": 300.0},
    "vit": USUAL | {"patch_size": 4, "image_size": 12},
    "dinov2": {
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "patch_size": 4,
        "image_size": 28,
    },
}
RATE = 0.05


def tokenizer_for(family):
    if "bert" in family:
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*" ".join(TEXTS).split()})]
        return transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        TEXTS, 280, min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, pad_token="<|endoftext|>"
    )


def saved(lab, kind, family, tokenizer=None, **options):
    """In several shards, and with no tensor left at its initial zeros or ones."""
    if tokenizer:
        options |= {
            "vocab_size": len(tokenizer),
            "pad_token_id": 0,
            "bos_token_id": None,
            "eos_token_id": None,
        }
        tokenizer.save_pretrained(lab.folder / "model")
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.for_model(family, **CONFIGS[family], **options))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.2)
    model.save_pretrained(lab.folder / "model", max_shard_size="10KB")
    return model.eval()


def run(lab, data, batch_size, steps, **keys):
    config = {
        "data": data | {"val": 0},
        "model": "auto",
        "weights": "model",
        "batch_size": batch_size,
        "steps": steps,
        "optimizer": {"type": "sgd", "lr": RATE},
    }
    (lab.folder / "job.yaml").write_text(yaml.safe_dump(config | keys))
    lab.call("run", lab.folder / "job.yaml", "--out", lab.folder / "out")
    lab.call("export", lab.folder / "out", lab.folder / "back")


def answers(lab, source, *flags, field="values"):
    return np.array(
        [
            event[field]
            for event in lab.call("predict", lab.folder / "out", source, *flags)
            if event["event"] == "prediction"
        ]
    )


def loaded_back(lab, kind):
    model, report = kind.from_pretrained(lab.folder / "back", output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


def train(model, steps, **inputs):
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for _ in range(steps):
        optimizer.zero_grad()
        model(**inputs).loss.backward()
        optimizer.step()


def write_table(lab, targets):
    with (lab.folder / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "y"), *zip(TEXTS, targets, strict=True)])
    return {"type": "csv", "path": "t.csv", "text": "text", "target": "y", "context": 32}


@pytest.mark.parametrize("family", ["bert", "distilbert", "gpt2", "llama"])
def test_a_text_classifier(lab, family):
    kind, tokenizer, names = (
        transformers.AutoModelForSequenceClassification,
        tokenizer_for(family),
        ["z", "x", "y"],
    )
    model = saved(lab, kind, family, tokenizer, id2label=dict(enumerate(names)))
    run(lab, write_table(lab, names * 2), len(TEXTS), 3)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    train(model, 3, **inputs, labels=torch.arange(6) % 3)
    again = transformers.AutoTokenizer.from_pretrained(lab.folder / "back")(
        TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False
    )
    with torch.no_grad():
        expected = model(**inputs).logits
        np.testing.assert_allclose(answers(lab, lab.folder / "t.csv", "--raw"), expected, atol=1e-4)
        np.testing.assert_allclose(loaded_back(lab, kind)(**again).logits, expected, atol=1e-4)


def test_exported_numbers_are_in_the_targets_units(lab):
    kind, tokenizer = transformers.AutoModelForSequenceClassification, tokenizer_for("bert")
    saved(lab, kind, "bert", tokenizer)
    run(lab, write_table(lab, [100.5, 300, 210, 90, 55, 170]), len(TEXTS), 3, loss="mse")
    with torch.no_grad():
        theirs = loaded_back(lab, kind)(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
    np.testing.assert_allclose(
        answers(lab, lab.folder / "t.csv", field="value").ravel(), theirs.ravel(), rtol=1e-5
    )


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("tied", [True, False])
def test_a_language_model(lab, family, tied):
    kind, tokenizer, text = transformers.AutoModelForCausalLM, tokenizer_for(family), " ".join(TEXTS)
    model = saved(lab, kind, family, tokenizer, tie_word_embeddings=tied)
    ids = tokenizer(text, return_tensors="pt").input_ids
    (lab.folder / "corpus.txt").write_text(text)
    run(lab, {"type": "text", "path": "corpus.txt", "context": ids.shape[1] - 1}, 1, 3)
    model.get_input_embeddings().padding_idx = None
    train(model, 3, input_ids=ids, labels=ids)
    with torch.no_grad():
        np.testing.assert_allclose(loaded_back(lab, kind)(ids).logits, model(ids).logits, atol=2e-4)
    for prompt in (TEXTS[2], text + text):
        asked = tokenizer(prompt, return_tensors="pt")
        expected = tokenizer.decode(model.generate(**asked, max_new_tokens=40, do_sample=False)[0])
        events = lab.call(
            "generate", lab.folder / "out", "--prompt", prompt, "--tokens", "40", "--temperature", "0"
        )
        assert events[-1]["text"] == expected


@pytest.mark.parametrize(("family", "side"), [("vit", 12), ("vit", 20), ("dinov2", 12)])
def test_an_image_classifier(lab, family, side):
    kind, random = transformers.AutoModelForImageClassification, np.random.default_rng(0)
    model = saved(lab, kind, family)
    (lab.folder / "model/preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]})
    )
    photos = [Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)) for _ in range(4)]
    for i, photo in enumerate(photos):
        (lab.folder / f"photos/LABEL_{i // 2}").mkdir(parents=True, exist_ok=True)
        photo.save(lab.folder / f"photos/LABEL_{i // 2}/{i}.png")
    steps = 3 if side == model.config.image_size else 0  # transformers trains the positions before resampling
    run(lab, {"type": "images", "path": "photos", "size": side}, 4, steps)
    pixels = transformers.AutoImageProcessor.from_pretrained(lab.folder / "back")(photos, return_tensors="pt")
    train(model, steps, **pixels, labels=torch.arange(4) // 2)
    with torch.no_grad():
        expected = model(**pixels, **({"interpolate_pos_encoding": True} if family == "vit" else {})).logits
        np.testing.assert_allclose(answers(lab, lab.folder / "photos", "--raw"), expected, atol=1e-4)
        np.testing.assert_allclose(loaded_back(lab, kind)(**pixels).logits, expected, atol=1e-4)
