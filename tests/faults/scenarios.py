"""Small jobs for the faults. Each writes its inputs, runs what must come first, and gives a command."""

import gzip
import os
import shutil
from collections.abc import Callable

import numpy as np
from archives import place_archive
from faulty import Faulty
from scripted_hub import run_from_hub

from box_files import coco_of, write_coco, write_photos, write_voc, write_yolo
from detectors import write_rectangles
from photos import encoded, noise
from sequences import LANGUAGE_MODEL, prose, sentences
from support import (
    LINEAR,
    MLP,
    FakeSet,
    cifar_bytes,
    clusters,
    npy_data,
    write_config,
    write_file,
    write_safetensors,
)

OUT = ["--out", "kept/out"]


def config(data: dict[str, object], model: object, **settings: object) -> str:
    usual = {"device": "cpu", "batch_size": 4, "steps": 2, "memory_limit": "1MB", "optimizer": "sgd"}
    return write_config(data={"val": 0.25, **data}, model=model, **usual | settings)


def arrays() -> str:
    """One epoch of two steps. It saves `last`, then `best`, and then `last` again."""
    optimizer = {"type": "sgd", "momentum": 0.9}
    return config(npy_data(*clusters(12)), MLP, batch_size=5, optimizer=optimizer, report={"every": "1 step"})


def table() -> str:
    rows = "".join(f"r{n},{n * 1.5 if n % 5 else 'NA'},{'aéc'[n % 3]},{'yn'[n % 2]}\n" for n in range(12))
    write_file("t.csv.gz", gzip.compress(f"name,size,café,sold\n{rows}".encode("cp1252")))
    return config(
        {"type": "csv", "path": "t.csv.gz", "target": "sold", "id": "name"}, MLP, report={"every": "1 step"}
    )


def series() -> str:
    write_file("t.csv", ("x;y\n" + "".join(f"{n % 7},5;{n % 3}\n" for n in range(24))).encode("utf-16"))
    data = {"type": "csv", "path": "t.csv", "target": "y", "window": 2, "val": {"last": 0.25}}
    return config(data, [{"lstm": 2}, "last", {"dense": 1}], loss="mse")


def labelled_texts() -> str:
    rows = "".join(f"{text},{'yn'[n % 2]}\n" for n, text in enumerate(sentences(8, longest=3)))
    write_file("t.csv", f"words,mood\n{rows}")
    data = {"type": "csv", "path": "t.csv", "text": "words", "target": "mood"}
    return config(data, [{"embedding": 2}, {"attention": 1}, "global_avg_pool", {"dense": "$classes"}])


def corpus() -> str:
    write_file("corpus.txt", prose(8))
    return config(
        {"type": "text", "path": "corpus.txt", "context": 4, "stateful": True}, LANGUAGE_MODEL, batch_size=2
    )


def pretrained(data: dict[str, object], model: object, files: dict[str, str]) -> str:
    for name, content in files.items():
        write_file(f"base/{name}", content)
    for name in ("model", "last"):
        write_safetensors(f"base/{name}.safetensors", {"embedding1.weight": np.ones((5, 2), np.float32)})
    return config({**data, "tokens": "pretrained"}, model, weights={"from": "base", "skip": ["dense1"]})


def wordpiece_texts() -> str:
    write_file("t.csv", "text,y\n" + "Thé cat,a\nthe,b\n" * 4)
    files = {"config.json": '{"model_type": "bert"}', "vocab.txt": "[UNK]\n[CLS]\n[SEP]\n[PAD]\nthe\n"}
    files["tokenizer_config.json"] = '{"mask_token": null}'
    data: dict[str, object] = {"type": "csv", "path": "t.csv", "text": "text", "target": "y"}
    return pretrained(data, [{"embedding": 2}, "global_avg_pool", {"dense": "$classes"}], files)


def bpe_corpus() -> str:
    write_file("corpus.txt", "ab ba " * 8)
    files = {"config.json": '{"model_type": "gpt2"}', "merges.txt": "a b\n"}
    files["vocab.json"] = '{"a": 0, "b": 1, "ab": 2, "Ġ": 3}'
    data: dict[str, object] = {"type": "text", "path": "corpus.txt", "context": 4}
    return pretrained(data, [{"embedding": 2}, {"dense": "$classes"}], files)


def images() -> str:
    """One photo is damaged, and it alone may be left out."""
    for n, form in enumerate(["png", "jpeg", "bmp", "gif", "ppm", "png"]):
        write_file(f"photos/{('cat', 'bébé')[n % 2]}_{n}.{form}", encoded(noise(6, 5, n), form))
    write_file("photos/cat_9.png", b"\x89PNG")
    data = {"type": "images", "path": "photos", "size": 4, "label": r"(.+)_\d+", "on_error": "skip"}
    return config({**data, "augment": ["resized_crop", "flip"]}, [{"conv": 2}, "batch_norm", *LINEAR])


def segmentation() -> str:
    for n in range(4):
        write_file(f"photos/{n}.png", encoded(noise(6, 5, n)))
        write_file(f"masks/{n}.png", encoded(noise(6, 5, n)[..., 0] % 2))
    data = {"type": "segmentation", "path": "photos", "masks": "masks", "size": 4, "on_error": "skip"}
    return config(data, [{"conv": {"filters": "$classes", "kernel": 1}}])


def detection() -> str:
    write_rectangles(4)
    data = {"type": "detection", "path": "photos", "boxes": "boxes", "size": 4}
    return config(data, ["detection_head"], loss="detection")


def box_formats() -> str:
    """Each split has another format."""
    write_photos()
    write_file("data.yaml", "names: [red, blue, lime]")
    write_file("list.txt", "a\nb\nc")
    data = {"type": "detection", "path": "photos", "boxes": write_voc(), "list": "list.txt", "size": 4}
    val, test = ({"path": "photos", "boxes": boxes} for boxes in (write_yolo(), write_coco(coco_of())))
    return config({**data, "val": val, "test": test}, [{"detection_head": {"kernel": 1}}], loss="detection")


def label_table() -> str:
    write_photos()
    write_file("t.csv", "image,tags\na,x y\nB.png,y\nc,\nd,x\n")
    data = {
        "type": "images",
        "path": "photos",
        "size": 4,
        "labels": "t.csv",
        "file": "image",
        "target": "tags",
    }
    return config({**data, "label_separator": "space"}, LINEAR, loss="binary_cross_entropy")


def published() -> str:
    records = cifar_bytes(noise(32, 32 * 8).reshape(8, -1), np.arange(8) % 2, np.arange(8) % 2)
    packed = FakeSet((), (), {"train.bin": records, "test.bin": records})
    packed.write_tar("set/cifar-100-binary.tar.gz", "cifar-100-binary")
    return config(
        {"type": "cifar100", "path": "set"}, ["global_avg_pool", {"dense": "$classes"}], memory_limit="8MB"
    )


Config = Callable[[], str]
Scenario = Callable[[Faulty], list[str]]


def run(write: Config, *more: str) -> Scenario:
    return lambda _: ["run", write(), *OUT, *more]


def command(write: Config, name: str, *more: str) -> Scenario:
    return lambda _: [name, write(), *more]


def resume(write: Config, *more: str) -> Scenario:
    def scenario(faulty: Faulty) -> list[str]:
        arguments = ["run", write(), *OUT, "--resume", *more]
        faulty.ends(*arguments, "--stop-after", "1 step")
        return arguments

    return scenario


def trained(write: Config, name: str, *more: str) -> Scenario:
    def scenario(faulty: Faulty) -> list[str]:
        faulty.ends("run", write(), "--out", "model")
        return [name, "model", *more] if name == "export" else [name, "model", *more, "device=cpu"]

    return scenario


def added_photo(faulty: Faulty) -> list[str]:
    """The cache's earlier entry serves the photos that are not new."""
    faulty.ends("check", images(), "--data")
    shutil.copy("photos/cat_0.png", "photos/cat_8.png")
    return ["check", "net.yaml", "--data"]


def fine_tuning(faulty: Faulty) -> list[str]:
    faulty.ends("run", arrays(), "--out", "model")
    write_file(
        "tuned.yaml", "include: net.yaml\nweights: {from: model, skip: [dense2]}\nfreeze: {until: dense2}\n"
    )
    return ["run", "kept/../tuned.yaml", *OUT, "steps=1", "ema=0.5", "--json"]


def fine_tuning_a_table(faulty: Faulty) -> list[str]:
    faulty.ends("run", table(), "--out", "model")
    return ["check", "net.yaml", "--data", "weights=model"]


def newest_run(faulty: Faulty) -> list[str]:
    """Without --out, a resume must find its run, and never start another."""
    os.symlink("kept", "runs")
    faulty.ends("run", arrays(), "--stop-after", "1 step")
    return ["run", "net.yaml", "--resume"]


# Every `make test` sweeps these.
QUICK: dict[str, Scenario] = {
    "run": run(table, "--json"),
    "resume": resume(arrays, "data.val=0", "batch_size=6"),
    "unpack": lambda _: place_archive(),
}

ALL: dict[str, Scenario] = {
    **QUICK,
    **{
        f"run {write.__name__}": run(write)
        for write in (arrays, series, labelled_texts, corpus, images, segmentation, detection, published)
    },
    "tokenizer of texts": command(wordpiece_texts, "check"),
    "tokenizer of a corpus": command(bpe_corpus, "check"),
    "tokenizer in generate": trained(bpe_corpus, "generate", "--prompt", "ab a", "--tokens", "3", "--json"),
    "run from the hub": lambda _: run_from_hub(),
    "fine-tune": fine_tuning,
    "fine-tune table": fine_tuning_a_table,
    "resume corpus": resume(corpus),
    "resume the newest": newest_run,
    "eval": trained(arrays, "eval", "--json"),
    "eval table": trained(table, "eval"),
    "eval images": trained(images, "eval", "--tta"),
    "predict": trained(arrays, "predict", "x.npy", "--json"),
    "predict table": trained(table, "predict", "t.csv.gz"),
    "predict series": trained(series, "predict", "t.csv"),
    "predict texts": trained(labelled_texts, "predict", "t.csv"),
    "predict images": trained(images, "predict", "photos/cat_0.png", "photos/bébé_1.jpeg"),
    "predict masks": trained(segmentation, "predict", "photos", *OUT),
    "predict boxes": trained(detection, "predict", "photos/01.bmp", "--min-score", "0", *OUT),
    "export": trained(images, "export", "kept/net.onnx"),
    "generate": trained(corpus, "generate", "--prompt", "the café", "--tokens", "5", "--json"),
    "check": command(table, "check", "--data", "--json"),
    "check boxes": command(box_formats, "check", "--data"),
    "check a label table": command(label_table, "check", "--data"),
    "check a page": command(
        segmentation, "check", "data.augment=[rotate: 9, cutmix: 1]", "--page", "page.html"
    ),
    "check a shipped config": lambda _: ["check", "mnist_mlp", "device=cpu"],
    "check an added photo": added_photo,
    "lr-find": command(arrays, "lr-find", *OUT),
}
