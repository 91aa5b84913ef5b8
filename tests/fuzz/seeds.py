"""seeds.py FOLDER writes each target's first inputs to FOLDER/NAME, and its words to FOLDER/NAME.dict."""

import gzip
import io
import json
import re
import shutil
import struct
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
NEXT = b"\n--next--\n"
NUMBERS = "0 -1 0.5 1e-30 1e38 1e308 16384 65536 1073741824 2147483647 4294967296 9223372036854775807"


def parts(*contents: str | bytes) -> bytes:
    return NEXT.join(part.encode() if isinstance(part, str) else part for part in contents)


def flattened(path: Path) -> dict[str, Any]:
    """A config with its includes, which the target does not follow."""
    own, whole = yaml.safe_load(path.read_text()), {}
    own = {key: value for key, value in own.items() if "." not in key}  # these only change an included map
    included = own.pop("include", [])
    names = [included] if isinstance(included, str) else included
    paths = [(path.parent / name).with_suffix(".yaml") for name in names]
    paths = [near if near.exists() else ROOT / "configs" / near.relative_to(path.parent) for near in paths]
    for config in [*map(flattened, paths), own]:
        maps = [key for key in ("blocks", "vars", "data") if isinstance(config.get(key), dict)]
        merged = {key: whole[key] | config[key] for key in maps if isinstance(whole.get(key), dict)}
        whole |= config | merged
    return whole


ODD_CONFIG = """\
vars: {a: &a {units: 4}, b: [relu, dense: {<<: *a, bias: no}]}
blocks: {u: {defaults: {n: 2}, layers: [$body, layer_norm: {repeat: $n}]}}
data: {type: npy, path: x, labels: y, val: {last: 0.2}, normalize: {mean: [0], std: 1}}
model:
  - u: {body: $b, name: u1, repeat: 2}
  - concat: [[], [elu]]
  - multiply: [[], [sigmoid]]
  - dense: $classes
freeze: {until: u2}
optimizer: {type: rmsprop, clip_norm: 1}
early_stop: 2
memory_limit: 20KB
"""


def configs() -> Iterator[bytes]:
    for path in sorted(ROOT.glob("configs/*.yaml")):
        config = flattened(path)
        data = config["data"] if isinstance(config["data"], dict) else {"type": config["data"]}
        config["data"] = {"path": "a", **({"target": "y"} if data["type"] == "csv" else {}), **data}
        yield yaml.safe_dump(config, sort_keys=False, default_flow_style=None).encode()
    yield ODD_CONFIG.encode()
    yield ODD_CONFIG.encode("utf-16")


TABLE = """\
y,x,n,id,t
a,1.5,1,r1,"the cat, sat"
b,-2e3,2,r2,"a ""café""
too"
a,0.125,NA,r3,
b,"1,234.5",1,r4,the cat
a,7,2,r5,the cat
b,8,2,r6,the cat
"""


def tables() -> Iterator[bytes]:
    european = "Title\r\n\r\n" + TABLE.replace(",", ";").replace(".", ",").replace("1;234", "1.234")
    spaced = "a 1,5 2\nb  2,5 3\na 1 4\n"
    forms = [TABLE.encode(), european.encode("cp1252"), TABLE.encode("utf-16"), spaced.encode()]
    dated = "y,x,n,day\n" + "".join(f"{'ab'[n % 2]},${n}.50,{n},1{n}/01/2024\n" for n in range(9, 0, -1))
    lines = "".join(
        json.dumps({"y": "ab"[n % 2], "x": n / 2, "n": n, "t": {"u": [n]}}) + "\n" for n in range(6)
    )
    for choice in range(18):
        for form in [*forms, dated.encode(), lines.encode(), gzip.compress(forms[0], mtime=0)]:
            yield bytes([choice]) + parts(form, form)


def json_lines() -> Iterator[bytes]:
    records = [
        {"y": "ab"[n % 2], "x": n / 2, "id": f"r{n}", "t": 'the "cat"\né', "tags": ["a", n % 2]}
        | ({"box": {"depth": n, "open": n > 2, "more": {}}} if n % 3 else {"box": None, "day": "2024-01-31"})
        for n in range(6)
    ]
    text = "".join(json.dumps(record) + "\n" for record in records)
    for choice in range(5):
        for form in (text.encode(), text.replace("\n", "\r\n\r\n").encode("utf-16")):
            yield bytes([choice]) + parts(form, form)


def npy(values: Any) -> bytes:
    content = io.BytesIO()
    np.save(content, values)
    return content.getvalue()


def arrays() -> Iterator[bytes]:
    numbers, labels = np.arange(48), np.arange(6) % 2
    pairs = [
        (numbers[:12].reshape(6, 2).astype("<f4"), labels.astype("u1")),
        (np.asfortranarray(numbers[:12].reshape(6, 2).astype(">f8")), labels.astype("<f2")),
        (numbers[:24].reshape(6, 2, 2).astype("<i2"), np.array(["é", "b"] * 3)),
        (numbers[:30].reshape(6, 1, 1, 5).astype("u1"), np.array([b"a", b"bc"] * 3)),
        (labels.astype(bool), numbers[:12].reshape(6, 2).astype(">i8")),
    ]
    for choice in range(8):
        for inputs, targets in pairs:
            yield bytes([choice]) + parts(npy(inputs), npy(targets), "1, 2\n" if choice == 2 else npy(inputs))


def npz(method: int, **members: Any) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, values in members.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = method
            with archive.open(entry, "w", force_zip64=name == "x") as member:
                member.write(npy(values))
    return content.getvalue()


def archives() -> Iterator[bytes]:
    x, y = np.arange(12, dtype="<f4").reshape(6, 2), np.arange(6, dtype="u1") % 2
    cases = [{"x": x, "y": y}, {"x": np.asfortranarray(x), "y": y, "w": y + 1}, {"x": x, "z": x, "y": y}]
    for choice, members in enumerate(cases):
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield bytes([choice]) + parts(npz(method, **members), npz(method, **members))


def idx_files() -> Iterator[bytes]:
    labels = struct.pack(">II", 0x801, 4) + bytes([0, 9, 0, 9])
    images = struct.pack(">4I", 0x803, 4, 28, 28) + bytes(range(196)) * 16
    for choice in (b"\0", b"\1"):
        yield choice + parts(labels, images)
        yield choice + parts(gzip.compress(labels, mtime=0), gzip.compress(images, mtime=0))


def checkpoints() -> Iterator[bytes]:
    columns = [
        {"name": "x", "type": "number", "fill": 0.5},
        {"name": "n", "type": "category", "categories": ["1", ""]},
        {"name": "id", "type": "id"},
        {"name": "y", "type": "target"},
    ]
    table = {"header": True, "columns": columns, "targets": ["y"]}
    texts = table | {"columns": [{"name": "t", "type": "text"}, columns[-1]]}
    words = {"tokens": "word", "vocabulary": ["<unk>", "cat"]}
    classes, scaling = {"classes": ["a", "b"]}, {"mean": [0, 1, 2], "std": [1, 1, 2]}
    sequence = "embedding: 2, lstm: 2, "
    cases = [
        ("npy, labels: y", "", {"shape": [3], "inputs": scaling, **classes}, "1,2,3\n"),
        (
            "npy, labels: y",
            "flatten, ",
            {"shape": [1, 2, 3], "planar": True, **classes},
            npy(np.ones((3, 1, 2))),
        ),
        ("csv, target: y, id: id", "", {"shape": [3], "table": table, **classes}, TABLE),
        ("csv, target: y, window: 2", "last, ", {"shape": [2, 3], "table": table, **classes}, TABLE),
        (
            "csv, target: y, text: t",
            sequence + "last, ",
            {"shape": [4], "table": texts, "text": words, **classes},
            TABLE,
        ),
        ("text", sequence, {"shape": [4], "text": words | {"predicts_next": True}}, "a cat\n"),
        ("npy, labels: y", "", {"shape": [3], "targets": scaling}, "1,2,3\n"),
    ]
    for data, layers, preprocessing, samples in cases:
        config = f"data: {{path: a, type: {data}}}\nmodel: [{layers}dense: $classes]\n"
        config += "loss: mse\n" if "targets" in preprocessing else ""
        yield parts(config, json.dumps(preprocessing), samples)
    metadata = {"checksum": "xxh3:" + 16 * "0", "format_version": "1", "data_fingerprint": "0"}
    header = {
        "__metadata__": metadata | {"config": config, "preprocessing": json.dumps(preprocessing)},
        "state.step": {"dtype": "F64", "shape": [], "data_offsets": [0, 8]},
        "dense1.weight": {"dtype": "F32", "shape": [3, 3], "data_offsets": [8, 44]},
        "dense1.bias": {"dtype": "BF16", "shape": [3], "data_offsets": [44, 50]},
    }
    text = json.dumps(header, separators=(",", ":")).encode() + 40 * b" "
    yield struct.pack("<Q", len(text)) + text + bytes(50)


def exif_blocks() -> Iterator[bytes]:
    yield b"Exif\0\0MM\0*" + struct.pack(">IH" + 2 * "HHIHH", 8, 2, 0x100, 3, 1, 9, 0, 0x112, 3, 1, 6, 0)
    yield b"II*\0" + struct.pack("<IHHHII", 8, 1, 0x112, 4, 1, 3)


def photos() -> Iterator[bytes]:
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 17, 3), np.uint8))
    modes = {"JPEG": "L RGB CMYK", "PNG": "1 L P LA RGB", "GIF": "P", "BMP": "1 P RGB RGBA", "PPM": "L RGB"}
    modes |= {"TIFF": "1 P LA RGB CMYK YCbCr I;16 F", "WEBP": "RGB RGBA"}
    for form, names in modes.items():
        for mode in names.split():
            for progressive in (False, True):
                content = io.BytesIO()
                source = image.convert("I") if mode == "I;16" else image
                converted = image.quantize(5) if mode == "P" else source.convert(mode)
                options = {"progressive": progressive, "lossless": progressive, "exif": next(exif_blocks())}
                packed = {"compression": "tiff_lzw" if progressive else None}
                converted.save(content, form, optimize=True, **(packed if form == "TIFF" else options))
                yield content.getvalue()
    yield b"P5 # deep\n2 1 1000\n\0\1\3\xe8"


def tokenizers() -> Iterator[bytes]:
    """A byte that picks the file that has the vocabulary, that file, merges.txt, the config, and a text."""
    text, vocabulary = "Ab, 12 [SEP] é 东 <s> abab\r\n", {"a": 0, "b": 1, "ab": 2, "Ġ": 3}
    yield parts("\1[UNK]\n[CLS]\n[SEP]\na\n##b\n", "", '{"tokenizer_class": "BertTokenizer"}', text)
    yield parts("\2" + json.dumps(vocabulary), "a b\n", '{"tokenizer_class": "RobertaTokenizer"}', text)
    steps = [{"type": "Digits"}, {"type": "ByteLevel", "add_prefix_space": False}]
    definition = {
        "added_tokens": [{"id": 4, "content": "<s>", "lstrip": True, "rstrip": True}],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Lowercase"}]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
            "special_tokens": {"<s>": {"ids": [4]}},
        },
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [["a", "b"]], "ignore_merges": True},
    }
    yield parts("\0" + json.dumps(definition), "", '{"added_tokens_decoder": {"5": {"content": "é"}}}', text)


def pretrained_models() -> Iterator[bytes]:
    """A byte that picks the task, config.json, preprocessor_config.json, the index, and the family."""
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"dim": 8, "n_layers": 1, "n_heads": 2, "n_embd": 8, "n_layer": 1, "n_head": 2, "patch_size": 16}
    labels = {"id2label": {"0": "b", "1": "a"}, "pretrained_cfg": {"mean": [0.5], "std": [0.2]}}
    scaling = json.dumps({"image_mean": [0.5], "image_std": [0.2], "rescale_factor": 0.004})
    index = json.dumps({"weight_map": {"a.weight": "1.safetensors", "a.bias": "1.safetensors"}})
    for path in sorted(ROOT.glob("configs/families/*.yaml")):
        family = flattened(path)
        text = yaml.safe_dump(family, sort_keys=False, default_flow_style=None)
        for choice, task in enumerate(["text-classification", "text-generation", "image-classification"]):
            if task in family["tasks"]:
                config = {"model_type": path.stem, "architectures": [family["tasks"][task]["class"]], **sizes}
                for more in ({}, labels):
                    yield bytes([choice]) + parts(json.dumps(config | more), scaling, index, text)
                nowhere = yaml.safe_dump(family | {"exported": {"absent.key": 1}}, sort_keys=False)
                yield bytes([choice]) + parts(json.dumps(config), "{}", "{}", nowhere)


def box_files() -> Iterator[bytes]:
    """The first byte chooses VOC, COCO, or YOLO with its names in lines or in YAML."""
    corners = "<bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
    thing = f"<object><name>a &amp; b</name>{corners}<part><name>head</name>{corners}</part></object>"
    for size in "", "<size><width>48</width><height>64</height></size>":
        yield parts(f'\0<?xml version="1.0"?><annotation>{size}{thing}{thing}</annotation>')
    coco = {
        "info": {"year": [2017]},
        "annotations": [{"image_id": "7", "category_id": 1, "bbox": [1, 2.5, "3", 4], "iscrowd": True}],
        "images": [
            {"id": 7, "file_name": "old\\A.JPG", "width": 64, "height": 48},
            {"id": 8, "file_name": "b"},
        ],
        "categories": [{"id": 0, "name": "all"}, {"id": 1, "name": "é", "supercategory": "all"}],
    }
    yield parts("\1" + json.dumps(coco))
    lines = "0 0.5 0.5 0.2 1e-1\r\n\n1 0.1 0.1 0.9 0.1 0,5 0.7"
    yield parts("\2" + lines, "cat\ndog\n")
    yield parts("\2" + lines.replace("0.2", "0.2".ljust(399, "0")), "cat\ndog\n")
    yield parts("\3" + lines, "names: {1: dog, 0: cat}")


def logs() -> Iterator[bytes]:
    header = "event,epoch,step,seconds,lr,train_loss,train_accuracy,val_loss,val_accuracy,samples_per_s,best"
    rows = ["progress,1,2,0.5,0.1,0.75,0.5,,,5035.8,", "epoch,1,4,1,0.1,0.7,0.6,0.61,0.66,900,1"]
    rows += ["validation,2,6,1.5,,,,0.5,0.7,,0", "epoch,2,8,2,1e-3,0.3,0.9,0.4,0.8,950,1"]
    for ending in "\n", "\r\n":
        yield ending.join([header, *rows, ""]).encode()


def sweeps() -> Iterator[bytes]:
    """With the config and the plan that the target expects."""
    planned = [{"batch_size": size, "seed": seed} for size in (8, 64) for seed in (1, 2)]
    metrics = [{"name": "loss", "title": "loss", "brief": "loss", "is_drawn": True}]
    metrics += [{"name": "accuracy", "rises": True, "is_share": True, "leads_validation": True}]
    timed = {"status": "ok", "samples_per_s": 900.5, "memory_bytes": 8392224, "epoch_seconds": 0.5}
    timed |= {"device": "cpu", "micro_batch": 8}
    trained = timed | {"metrics": metrics, "val_accuracy": 0.6, "seconds": 1.5, "out": "s/trial-1"}
    failed = {"status": "failed", "samples_per_s": None, "message": "no room", "exit_status": 2}
    command = {"directory": "/", "config": "net.yaml", "overrides": ["batch_size=8,64", "seed=1,2"]}
    for train in False, True:
        results = [trained | {"val_loss": loss} if train else timed for loss in (0.5, 0.6, 0.4)]
        trials = [{"settings": own} | result for own, result in zip(planned, [*results, failed], strict=True)]
        record = {"config": "{epochs: 2}", "train": train, "command": command, "planned": planned}
        yield json.dumps(record | {"trials": trials}).encode()


def config_words() -> str:
    """The names in the option tables, and the layers."""
    text = "".join(
        path.read_text() for folder in ("core", "datasets") for path in ROOT.glob(f"{folder}/**/*.[ch]")
    )
    keys = re.findall(r"\b(\w+), read_\w+\)", text) + re.findall(r'LayerType \w+ = \{\s*"(\w+)"', text)
    return " ".join(keys) + " $classes same depthwise true off null ~ auto <<: &a *a --- steps epochs %"


TARGETS = {
    "config": (configs, config_words()),
    "csv": (tables, 'NA ? "" 1,234 1.234 1\xa0234 \u2212 \ufeff ; | e-5'),
    "npy": (arrays, "True False <f2 >f8 <U3 |S2 |b1 <u8 |O 1, L"),
    "npz": (archives, "True False <f2 >f8 <U3 |b1 x.npy y.npy PK\1\2 PK\3\4 PK\5\6 PK\6\6 PK\6\7"),
    "json_lines": (json_lines, 'null true [] {} "" {"x": "box.depth" NaN \\u0000 \\ud800 \\" \\r \ufeff e-5'),
    "family": (
        pretrained_models,
        'null true [] {} "" "head_dim": "rope_theta": "hidden_act": ' + config_words(),
    ),
    "idx": (idx_files, ""),
    "safetensors": (
        checkpoints,
        'F16 I64 U8 null true [] {} "" "ignored" "text" "number" "category" window:',
    ),
    "tokenizer": (tokenizers, 'null true [] {} "NFD" "Split" "WordPiece" "BertNormalizer" "unk_token"'),
    "boxes": (box_files, 'null true [] {} "" <object> </object> <![CDATA[ ]]> &#10; names: ../ \\'),
    "metrics": (logs, "nan inf -inf 1e-320 -1e308 background val_ , progress epoch validation"),
    "sweep": (sweeps, 'null true [] {} "" "reason": "diverged" "spread": "random": "folds": -1e308'),
    "exif": (exif_blocks, ""),
    "photo": (photos, "IDAT PLTE tRNS eXIf IHDR IEND Adobe"),
}

if __name__ == "__main__":
    for name, (make, words) in TARGETS.items():
        folder = Path(sys.argv[1], name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for number, seed in enumerate(dict.fromkeys(make())):
            (folder / str(number)).write_bytes(seed)
        entries = (word.encode() for word in sorted({*words.split(" "), *NUMBERS.split()}) if word)
        folder.with_suffix(".dict").write_text(
            "".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in entries)
        )
