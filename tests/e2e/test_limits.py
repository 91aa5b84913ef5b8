"""Input past a limit is refused by name in 500 MB of address space, and input that just meets it is read."""

import json
import resource
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import box_files
import families
from image_files import lowest_first, riff_chunk
from photos import encoded, noise, photo_config, write_classes
from support import SANITIZED, Trainer, Where, clusters, write_arrays, write_config, write_file
from tables import Table, as_text, sample_table, table_config, with_cell, with_column

MB = 1 << 20
pytestmark = pytest.mark.both_builds(reason="only the optimized build can have its memory capped")


def refuses(trainer: Trainer, *arguments: Where, says: list[str]) -> None:
    cap = None if SANITIZED else {resource.RLIMIT_AS: 500 * MB}  # ASan reserves terabytes
    trainer.refuses(*arguments, "device=cpu", says=says, limits=cap)


@pytest.fixture(autouse=True)
def _arrays(trainer: Trainer) -> None:
    write_arrays(*clusters())


# Configs, models and tensors


def config(layer: str = "relu", rest: str = "") -> str:
    return f"data: {{type: npy, path: x.npy, labels: y.npy}}\nmodel: [dense: 8, {layer}, dense: 3]\n{rest}\n"


def numbered(form: str, count: int) -> str:
    """Items with commas between them, where # is each one's number and @ the next."""
    return ",".join(form.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def without_end(item: str, block: str = "layers: []", rest: str = "") -> str:
    """Blocks that use `item`, and the block `a` through it, 2^50 times."""
    doubling = numbered("b#: {layers: [b@, b@]}", 50)
    return config("b0", f"blocks: {{{doubling}, b50: {{layers: [{item}]}}, a: {{{block}}}}}\n{rest}")


def nested(depth: int) -> str:
    return "vars: {deep: " + "[" * (depth - 2) + "]" * (depth - 2) + "}"


ALIASES = "vars: {v0: &v0 [1], " + numbered("v@: &v@ [*v#, *v#]", 50) + "}"
LONG = "0" * 200_000
CONFIGS = {
    "size": (config().ljust(MB + 1, "#"), "1.0 MB"),
    "aliased-text": (config(rest=f"vars: {{a: &a {LONG}, b: [{'*a,' * 20_000}]}}"), "1 MB"),
    "aliased-keys": (config(rest=f"vars: {{a: &a {{? {LONG} : 1}}, b: [{'*a,' * 20_000}]}}"), "1 MB"),
    "included-text": (config(rest=f"include: net.yaml\nname: {LONG}"), "1 MB"),
    "depth": (config(rest=nested(65)), "64"),
    "open-brackets": (config(rest="vars: " + "[" * 500_000), "64"),
    "nodes": (config(rest=f"vars: {{a: [{'1,' * 100_000}]}}"), "100,000 nodes"),
    "aliased-nodes": (config(rest=ALIASES), "100,000 nodes"),
    "included-nodes": (
        config(rest=f"include: net.yaml\nvars: {{a: &a [{'1,' * 300}], b: [{'*a,' * 300}]}}"),
        "100,000 nodes",
    ),
    "documents": (config(rest="---\nseed: 1"), "one document"),
    "layers": (config("relu: {repeat: 9999}"), "10,000 layers"),
    "repeat": (config("relu: {repeat: 2000000000}"), "10,000 layers"),
    "blocks": (without_end("relu"), "10,000 layers"),
    "empty-blocks": (without_end("a"), "10,000 layers"),
    "long-names": (
        config(f"a: {{name: {'n' * 990}0, repeat: 999999}}", "blocks: {a: {layers: []}}"),
        "10,000 layers",
    ),
    "many-options": (
        without_end(
            f"a: {{{numbered('k#: 1', 300)}}}", f"layers: [], defaults: {{u: [{numbered('$k#', 300)}]}}"
        ),
        "10,000 layers",
    ),
    "large-block": (
        without_end("a: {k: 1}", f"layers: [], defaults: {{u: [{'1,' * 90_000}$k]}}"),
        "10,000 layers",
    ),
    "long-number": (without_end(f"dense: {LONG}8"), "10,000 layers"),
    "long-chain": (
        without_end("$v0", rest=f"vars: {{{numbered('v#: $v@', 990)}, v990: []}}"),
        "10,000 layers",
    ),
    "nested-blocks": (
        config("b0", f"blocks: {{{numbered('b#: {layers: [b@]}', 101)}, b101: {{layers: []}}}}"),
        "nested past the limit of 100",
    ),
    "recursion": (config("a", "blocks: {a: {layers: [b]}, b: {layers: [a]}}"), "uses itself"),
    "variable-cycle": (config("dense: $a", "vars: {a: $b, b: $a}"), "by itself"),
    "weights": (config(f"dense: {2**28}"), "2^31"),
}


@pytest.mark.parametrize("limit", CONFIGS)
def test_a_config_past_a_limit_is_refused(trainer: Trainer, limit: str) -> None:
    text, named = CONFIGS[limit]
    refuses(trainer, "run", write_file("net.yaml", text), says=["net.yaml", named])


def test_a_config_that_could_not_be_read_back_is_refused_before_training(trainer: Trainer) -> None:
    full = write_file("net.yaml", config(rest=f"vars: {{a: [{'0,' * 99_950}]}}"))
    refuses(trainer, "run", full, says=["100,000 nodes", "defaults"])
    assert not Path("runs").exists()


def test_a_config_that_just_meets_the_limits_is_read(trainer: Trainer) -> None:
    text = config("relu: {repeat: 9998}", nested(64)).ljust(MB, "#")
    assert len(trainer.check(write_file("net.yaml", text))["layers"]) == 10_000


def test_blocks_with_options_can_make_all_the_layers(trainer: Trainer) -> None:
    blocks = "blocks: {a: {layers: [b: {n: $n}]}, b: {layers: [dense: {units: $n, bias: $on}]}}"
    text = config("a: {n: $width, repeat: 9998}", blocks + "\nvars: {width: 2, 'on': false}")
    assert len(trainer.check(write_file("net.yaml", text))["layers"]) == 10_000


def test_an_activation_is_limited_for_a_sample_and_for_a_pass(trainer: Trainer) -> None:
    def upsampled(scale: int) -> str:
        data = {"type": "npy", **write_arrays(*clusters(12, (1, 4, 4)), "images_"), "layout": "nchw"}
        return write_config(data=data, model=[{"upsample": scale}, "global_avg_pool", {"dense": 3}])

    refuses(trainer, "run", upsampled(16384), says=["upsample1", "2^31"])
    refuses(trainer, "run", upsampled(4096), "micro_batch=16", says=["upsample1", "2^31"])


def test_weights_just_under_the_limit_are_planned(trainer: Trainer) -> None:
    units = 2**28 - 1
    plan = trainer.check(write_file("net.yaml", config(f"dense: {units}")))
    assert plan["parameters"] == 48 + 9 * units + 3 * units + 3


def test_an_array_with_too_large_a_sample_is_refused(trainer: Trainer, net: str) -> None:
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (120, 2**31)}
        )
    refuses(trainer, "run", net, says=["x.npy", "2^31"])


def test_too_many_classes_are_refused(trainer: Trainer, net: str) -> None:
    write_arrays(np.zeros(100_001, np.uint8), np.arange(100_001))
    refuses(trainer, "run", net, says=["y.npy", "100,000 classes"])


# Images


def png(width: int, height: int, rows: bytes = b"") -> bytes:
    """With one bit for each pixel."""
    chunks = [b"IHDR" + struct.pack(">IIB4x", width, height, 1), b"IDAT" + zlib.compress(rows, 1), b"IEND"]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


WIDTH, HEIGHT = 16_000, 8_000
IMAGES = {
    "png": png(WIDTH, HEIGHT + 1),
    "jpg": b"\xff\xd8\xff\xc0" + struct.pack(">HBHH4B", 11, 8, HEIGHT + 1, WIDTH, 1, 1, 0x11, 0),
    "gif": b"GIF89a" + struct.pack("<HH3x", WIDTH, HEIGHT + 1),
    "bmp": b"BM" + struct.pack("<8xIIiiHH24x", 54, 40, WIDTH, -HEIGHT - 1, 1, 24),
    "ppm": b"P6 %d %d 255\n" % (WIDTH, HEIGHT + 1),
}


@pytest.mark.parametrize("form", IMAGES)
def test_a_photo_past_the_limit_is_refused_unread(trainer: Trainer, form: str) -> None:
    write_classes("photos")
    with write_file(f"photos/red/vast.{form}", IMAGES[form]).open("ab") as file:
        file.truncate(600 * MB)  # a hole, which takes no space
    refuses(trainer, "run", photo_config(), says=[f"vast.{form}", "128 megapixels"])


def test_so_is_a_webp(trainer: Trainer) -> None:
    write_classes("photos")
    frame = riff_chunk(b"VP8L", lowest_first([(0x2F, 8), (WIDTH - 1, 14), (HEIGHT, 14), (0, 12)]))
    write_file("photos/red/vast.webp", riff_chunk(b"RIFF", b"WEBP" + frame))
    refuses(trainer, "run", photo_config(), says=["vast.webp", "128 megapixels"])


def masked_config(mask: bytes) -> str:
    for name, content in {"a": encoded(np.eye(4, dtype=np.uint8)), "vast": mask}.items():
        write_file(f"photos/{name}.png", encoded(noise(4, 4)))
        write_file(f"masks/{name}.png", content)
    data = {"type": "segmentation", "path": "photos", "masks": "masks", "size": 4, "val": 0}
    return write_config(data=data, model=[{"conv": {"filters": "$classes", "kernel": 1}}])


MASKS = {
    "pixels": (png(WIDTH, HEIGHT + 1), "128 megapixels"),
    "sides": (png(10**9, 10**9), "128 megapixels"),
    "row-without-data": (png(WIDTH * HEIGHT, 1), "too little data"),
    "chunk-without-data": (png(4, 4)[:33] + struct.pack(">I", 600 * MB) + b"tEXt", "cut short"),
}


@pytest.mark.parametrize("claim", MASKS)
def test_a_mask_is_not_given_the_memory_that_it_asks_for(trainer: Trainer, claim: str) -> None:
    content, problem = MASKS[claim]
    refuses(trainer, "run", masked_config(content), says=["masks/vast.png", problem])


@pytest.mark.optimized(reason="it takes ASan many seconds")
def test_a_photo_that_just_meets_the_limit_is_read(trainer: Trainer) -> None:
    write_classes("photos")
    write_file("photos/red/vast.png", png(WIDTH, HEIGHT, bytes((1 + WIDTH // 8) * HEIGHT)))
    assert trainer.run(photo_config(channels=1)).event("start")["train_samples"] == 9


# Tables

TABLE = sample_table()


def too_wide() -> str:
    return as_text([[*map(str, range(100_000)), "kind"], ["1"] * 100_001])


def json_line(values: dict[Any, Any]) -> str:
    return json.dumps({"kind": "a", **values}) + "\n"


TABLES: dict[str, tuple[Callable[[], Table | str], str | int, list[str]]] = {
    "header": (too_wide, "kind", ["t.csv:1:", "100,000 columns"]),
    "after-a-title": (lambda: "Title\n" + too_wide(), 1, ["t.csv:2:", "100,000 columns"]),
    "last-row": (lambda: as_text(TABLE) + "," * 200_000, "kind", ["t.csv:42:", "100,000 columns"]),
    "field": (lambda: with_cell(TABLE, 3, 2, "z" * (MB + 1)), "kind", ["t.csv:3: column 2", "1 MB"]),
    "open-quote": (lambda: with_cell(TABLE, 1, 2, '"' + "z\n" * MB), "kind", ["t.csv:1: column 2", "1 MB"]),
    "json-line": (lambda: json_line({}) + json_line({"a": "z" * 65 * MB}), "kind", ["t.csv", "64 MB"]),
    "json-columns": (
        lambda: json_line(dict.fromkeys(range(100_000))),
        "kind",
        ["t.csv:1:", "100,000 columns"],
    ),
    "json-key": (
        lambda: json_line({"z" * MB: dict.fromkeys(range(9999))}),
        "kind",
        ["t.csv:1:", "1,023 bytes"],
    ),
    "json-nested-key": (lambda: json_line({"z" * 1000: {"z" * 23: 1}}), "kind", ["t.csv:1:", "1,023 bytes"]),
    "json-depth": (lambda: '{"a":' * 100_000, "kind", ["t.csv:1:", "depth"]),
    "json-own-keys": (
        lambda: "".join(json_line({n: 1}) for n in range(90_000)),
        "kind",
        ["90,001 different keys", "1,000 cells"],
    ),
}


@pytest.mark.parametrize("limit", TABLES)
def test_a_table_past_a_limit_is_refused(trainer: Trainer, limit: str) -> None:
    content, target, says = TABLES[limit]
    refuses(trainer, "run", table_config(content(), target=target), says=says)


def test_a_table_that_just_meets_the_limits_is_read(trainer: Trainer) -> None:
    noted = with_column(TABLE, "note", ["z" * MB, '"' + "z" * MB + '"'] + [""] * 38)
    assert trainer.check(table_config(noted, ignore="note"))["train_samples"] == 40


@pytest.mark.optimized(reason="it makes millions of small allocations")
def test_the_widest_table_is_read(trainer: Trainer) -> None:
    wide = as_text([["1"] * 99_999 + ["a"], ["2"] * 99_999 + ["b"]])
    assert trainer.check(table_config(wide, target=100_000))["parameters"] == 99_999 * 8 + 8 + 18


@pytest.mark.release
@pytest.mark.optimized(reason="the sanitizers would take several times the memory")
def test_json_of_many_small_values_has_a_limit_on_its_memory(trainer: Trainer) -> None:
    line = '{"kind": "a", "list": [' + "{}," * (20 * MB) + "0]}\n"
    trainer.refuses("check", table_config(line), says=["t.csv:1:", "1 GB"])


def test_json_lines_that_just_meet_the_limits_are_read(trainer: Trainer) -> None:
    lines = [json_line({"kind": "ab"[n % 2], "z" * 1000: {"z" * 22: n % 3}, f"c{n}": 1}) for n in range(40)]
    assert trainer.check(table_config("".join(lines)))["train_samples"] == 40


# Archives of arrays


def archive_config() -> str:
    data = {"type": "npy", "path": "a.npz", "inputs": ["x"], "labels": "y", "val": 0}
    return write_config(data=data, model=[{"dense": "$classes"}])


@pytest.mark.parametrize("count", [1000, 1001])
def test_an_archive_may_have_a_thousand_arrays(trainer: Trainer, count: int) -> None:
    np.savez("a.npz", *[0] * (count - 2), x=np.eye(4), y=np.arange(4))
    if count > 1000:
        refuses(trainer, "run", archive_config(), says=["a.npz", "1,000 arrays"])
    else:
        assert trainer.check(archive_config())["train_samples"] == 4


def test_an_archive_may_unpack_to_what_numpy_can_reach_and_no_more(trainer: Trainer) -> None:
    arrays = {"x": np.zeros((2, 8 * MB), np.uint8), "y": np.arange(2)}
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values)
    refuses(trainer, "run", archive_config(), says=["a.npz", "1,100 times"])
    np.savez_compressed("a.npz", **arrays)
    assert trainer.check(archive_config())["train_samples"] == 2


# Boxes


@pytest.mark.parametrize(
    ("name", "size", "overrides", "says"),
    [
        ("voc/a.xml", 16 * MB, [], "16.0 MB"),
        ("yolo/a.txt", 16 * MB, ["data.boxes=yolo"], "16.0 MB"),
        ("classes.txt", 16 * MB, ["data.boxes=yolo"], "16.0 MB"),
        ("coco.json", 2**31 - 1, ["data.boxes=coco.json"], "2.0 GB"),
        ("list.txt", 2**30, ["data.list=list.txt"], "1.0 GB"),
    ],
)
def test_a_file_of_boxes_past_its_limit_is_refused_unread(
    trainer: Trainer, name: str, size: int, overrides: list[str], says: str
) -> None:
    box_files.write_photos()
    box_files.write_voc()
    box_files.write_yolo()
    with write_file(name, "").open("ab") as file:
        file.truncate(size + 1)
    refuses(trainer, "run", box_files.detector_config(), *overrides, says=[name, f"limit of {says}"])


def test_xml_entities_that_multiply_are_refused(trainer: Trainer) -> None:
    box_files.write_photos()
    entities = (
        "".join(f'<!ENTITY e{n} "&e{n + 1};&e{n + 1};">' for n in range(50)) + f'<!ENTITY e50 "{"z" * 999}">'
    )
    write_file(f"{box_files.write_voc()}/a.xml", f"<!DOCTYPE a [{entities}]><annotation>&e0;</annotation>")
    refuses(trainer, "run", box_files.detector_config(), says=["a.xml", "amplification"])


# Pretrained models


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("gpt2", "config.json"),
        ("gpt2", "tokenizer.json"),
        ("gpt2", "tokenizer_config.json"),
        ("gpt2", "vocab.json"),
        ("gpt2", "merges.txt"),
        ("distilbert", "vocab.txt"),
    ],
)
def test_a_models_file_past_the_limit_is_refused(trainer: Trainer, family: str, name: str) -> None:
    with Path(families.save(family), name).open("ab") as file:
        file.truncate(64 * MB + 1)
    refuses(trainer, "run", families.job(family), says=[name, "limit of 64.0 MB"])


@pytest.mark.parametrize(
    ("config", "says"),
    [({"n_layer": 10**9}, "10,000"), ({"n_inner": 10**9}, "2^31")],
    ids=["layers", "width"],
)
def test_a_config_json_has_the_limits_of_a_model(trainer: Trainer, config: dict[str, Any], says: str) -> None:
    families.save("gpt2", **config)
    refuses(trainer, "run", families.job("gpt2"), says=[says])


def wordpiece(*tokens: str, last_id: int = 1) -> dict[str, Any]:
    vocabulary = {"[UNK]": 0, "a": last_id} | {token: 2 + n for n, token in enumerate(tokens)}
    return {"model": {"type": "WordPiece", "vocab": vocabulary}}


def steps(key: str, item: dict[str, Any], count: int) -> dict[str, Any]:
    return {"type": "Sequence", key: [item] * count}


FRAME = {"type": "TemplateProcessing", "special_tokens": {"a": {"ids": [1] * 9}}}
TOKENIZERS = {
    "id": (wordpiece(last_id=2**20), "1,048,576"),
    "token": (wordpiece("z" * 513), "512 bytes"),
    "added-token": ({"added_tokens": [{"id": 2, "content": "z" * 513}]}, "512 bytes"),
    "normalizer": ({"normalizer": steps("normalizers", {"type": "NFC"}, 9)}, "over 8 steps"),
    "pre_tokenizer": ({"pre_tokenizer": steps("pretokenizers", {"type": "Digits"}, 5)}, "over 4 steps"),
    "post_processor": (
        {"post_processor": FRAME | {"single": [{"SpecialToken": {"id": "a"}}]}},
        "over 8 tokens",
    ),
}


@pytest.mark.parametrize("limit", TOKENIZERS)
def test_a_tokenizer_past_a_limit_is_refused(trainer: Trainer, limit: str) -> None:
    change, says = TOKENIZERS[limit]
    families.save("distilbert", tokenizer_class="PreTrainedTokenizerFast")
    definition = wordpiece() | {"pre_tokenizer": {"type": "BertPreTokenizer"}} | change
    write_file("model/tokenizer.json", json.dumps(definition))
    refuses(trainer, "run", families.job("distilbert"), says=[says])


# Safetensors


def write_header(header: bytes, claimed: int | None = None) -> Path:
    return write_file("w.safetensors", struct.pack("<Q", claimed or len(header)) + header)


def tensor_of(*shape: int) -> bytes:
    return json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()


HEADERS: dict[str, tuple[Callable[[], Path], str]] = {
    "size": (lambda: write_header(b"{}", 100 * MB + 1), "100 MB"),
    "size-without-sign": (lambda: write_header(b"{}", 2**63), "100 MB"),
    "values": (lambda: write_header(b'{"a":[' + b"{}," * MB + b"{}]}"), "values"),
    "tensor": (lambda: write_header(tensor_of(2**16, 2**15)), "2^31"),
    "tensor-that-wraps": (lambda: write_header(tensor_of(2**30, 2**34)), "2^31"),
}


@pytest.mark.parametrize("limit", HEADERS)
def test_weights_past_a_limit_are_refused(trainer: Trainer, net: str, limit: str) -> None:
    write, named = HEADERS[limit]
    path = write()
    refuses(trainer, "eval", path, says=[path.name, named])
    refuses(trainer, "run", net, f"weights={path}", says=[path.name, named])


def test_a_header_that_just_meets_the_limit_is_not_refused_for_its_size(trainer: Trainer) -> None:
    refuses(trainer, "eval", write_header(b"{}", 100 * MB), says=["cut short inside its header"])
