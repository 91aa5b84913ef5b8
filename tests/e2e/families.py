"""Tiny pretrained models with random weights, in the files that transformers would save."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from photos import write_classes
from support import Tensors, write_config, write_file, write_safetensors

WIDTH, INNER, POSITIONS = 8, 12, 24
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "ab", "##a", "##b", ",", "c"]
BYTES = ["<|endoftext|>", "a", "b", "Ġ", "Ċ", "c", ",", "ab", "Ġab", "bb", "Ġa", "Ġb"]
TEXTS = ["a b", "ab, c a", "b", "c c ab a b", "bb a", "a, a", "c b ab", "ab ab"]
Shapes = dict[str, tuple[int, ...]]


def layers(prefix: str, **weights: tuple[int, ...]) -> Shapes:
    """Each has a weight and a bias. Two underscores in a name are a dot."""
    named = {prefix + name.replace("__", "."): shape for name, shape in weights.items()}
    return {f"{name}.weight": shape for name, shape in named.items()} | {
        f"{name}.bias": shape[:1] for name, shape in named.items()
    }


SQUARE, UP, DOWN, NORM = (WIDTH, WIDTH), (INNER, WIDTH), (WIDTH, INNER), (WIDTH,)
WORDS = (len(PIECES), WIDTH)
USUAL = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": 1, "num_attention_heads": 2}

MODELS: dict[str, tuple[dict[str, Any], Shapes]] = {
    "distilbert": (
        {
            "dim": WIDTH,
            "hidden_dim": INNER,
            "n_layers": 1,
            "n_heads": 2,
            "max_position_embeddings": POSITIONS,
        },
        {
            "distilbert.embeddings.word_embeddings.weight": WORDS,
            "distilbert.embeddings.position_embeddings.weight": (POSITIONS, WIDTH),
            **layers("distilbert.embeddings.", LayerNorm=NORM),
            **layers(
                "distilbert.transformer.layer.0.attention.",
                q_lin=SQUARE,
                k_lin=SQUARE,
                v_lin=SQUARE,
                out_lin=SQUARE,
            ),
            **layers(
                "distilbert.transformer.layer.0.",
                sa_layer_norm=NORM,
                ffn__lin1=UP,
                ffn__lin2=DOWN,
                output_layer_norm=NORM,
            ),
            **layers("", pre_classifier=SQUARE, classifier=(2, WIDTH)),
        },
    ),
    "gpt2": (
        {"n_embd": WIDTH, "n_inner": INNER, "n_layer": 1, "n_head": 2, "n_positions": POSITIONS},
        {
            "transformer.wte.weight": WORDS,
            "transformer.wpe.weight": (POSITIONS, WIDTH),
            **layers("transformer.", h__0__ln_1=NORM, h__0__ln_2=NORM, ln_f=NORM),
            **{
                name: shape[::-1]
                for name, shape in layers(
                    "transformer.h.0.",
                    attn__c_attn=(3 * WIDTH, WIDTH),
                    attn__c_proj=SQUARE,
                    mlp__c_fc=UP,
                    mlp__c_proj=DOWN,
                ).items()
            },
        },
    ),
    "llama": (
        USUAL
        | {
            "num_key_value_heads": 1,
            "max_position_embeddings": POSITIONS,
            "tokenizer_class": "GPT2Tokenizer",
        },
        {
            "model.embed_tokens.weight": WORDS,
            "lm_head.weight": WORDS,
            "model.norm.weight": NORM,
            **{f"model.layers.0.{name}_layernorm.weight": NORM for name in ("input", "post_attention")},
            **{
                f"model.layers.0.self_attn.{name}_proj.weight": (WIDTH // 2 if name in "kv" else WIDTH, WIDTH)
                for name in "qkvo"
            },
            **{
                f"model.layers.0.mlp.{name}_proj.weight": DOWN if name == "down" else UP
                for name in ("gate", "up", "down")
            },
        },
    ),
    "vit": (
        USUAL | {"patch_size": 4, "image_size": 8, "id2label": {"0": "red", "1": "green", "2": "blue"}},
        {
            "vit.embeddings.cls_token": (1, 1, WIDTH),
            "vit.embeddings.position_embeddings": (1, 5, WIDTH),
            **layers("vit.", embeddings__patch_embeddings__projection=(WIDTH, 3, 4, 4), layernorm=NORM),
            **layers(
                "vit.encoder.layer.0.attention.",
                attention__query=SQUARE,
                attention__key=SQUARE,
                attention__value=SQUARE,
                output__dense=SQUARE,
            ),
            **layers(
                "vit.encoder.layer.0.",
                layernorm_before=NORM,
                layernorm_after=NORM,
                intermediate__dense=UP,
                output__dense=DOWN,
            ),
            **layers("", classifier=(3, WIDTH)),
        },
    ),
}


def tensors(family: str) -> Tensors:
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, 0.7, shape).astype(np.float32) for name, shape in MODELS[family][1].items()
    }


def save(family: str, weights: Tensors | None = None, **config: Any) -> str:
    write_file("model/config.json", json.dumps({"model_type": family, **MODELS[family][0], **config}))
    write_safetensors("model/model.safetensors", tensors(family) if weights is None else weights)
    if family == "vit":
        write_file(
            "model/preprocessor_config.json", json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3})
        )
    elif family == "distilbert":
        write_file("model/vocab.txt", "\n".join(PIECES) + "\n")
        write_file("model/tokenizer_config.json", json.dumps({"model_max_length": 10**30}))
    else:
        write_file("model/vocab.json", json.dumps({token: number for number, token in enumerate(BYTES)}))
        write_file("model/merges.txt", "#version: 0.2\nb b\na b\nĠ ab\nĠ a\nĠ b\n")
    return "model"


def table(targets: list[Any]) -> dict[str, Any]:
    rows = "".join(
        f'"{text} {TEXTS[i // 8]}",{targets[i % len(targets)]}\n' for i, text in enumerate(TEXTS * 3)
    )
    return {
        "type": "csv",
        "path": str(write_file("t.csv", "text,y\n" + rows)),
        "text": "text",
        "target": "y",
        "context": 16,
        "val": 0.25,
    }


def data_for(family: str) -> dict[str, Any]:
    if family == "distilbert":
        return table(["LABEL_0", "LABEL_1"])
    if family == "vit":
        if not Path("photos").exists():
            write_classes("photos", ("blue", "green", "red"), each=6)
        return {"type": "images", "path": "photos", "size": 8, "val": 0.25}
    return {
        "type": "text",
        "path": str(write_file("corpus.txt", "\n".join(TEXTS * 9))),
        "context": 6,
        "val": 0.25,
    }


def job(family: str, data: dict[str, Any] | None = None, **keys: Any) -> str:
    """For the model that `save` wrote."""
    return write_config(
        **{"data": data or data_for(family), "model": "auto", "weights": "model", "batch_size": 4, "steps": 0}
        | keys
    )
