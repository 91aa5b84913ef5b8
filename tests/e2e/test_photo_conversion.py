"""What a model sees of each kind of file, and the notes on what it does not see."""

import re
import shutil
import struct
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from image_files import chunk, gif, png, png_parts, tiff, webp
from support import LINEAR, Array, Result, Trainer, write_config, write_file

SIZE = 12
COLOUR = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE, 3), np.uint8)
GREY = COLOUR[..., 0]
INK = (GREY > 180).astype(np.uint8)
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


def with_alpha(colours: Any, alpha: Any = 255) -> Array:
    layers = [np.broadcast_to(colours, (SIZE, SIZE, 3)), np.broadcast_to(alpha, (SIZE, SIZE))]
    return np.dstack(layers).astype(np.uint8)


def train(trainer: Trainer, files: Mapping[str, bytes], **data: Any) -> Result:
    """The files are one class, and a plain photo is the other."""
    for folder in ("photos", "out"):
        shutil.rmtree(folder, ignore_errors=True)
    write_file("photos/a/plain.png", png(COLOUR))
    for name, content in files.items():
        write_file(f"photos/b/{name}", content)
    data = {"type": "images", "path": "photos", "size": SIZE, "val": 0, "normalize": "none", **data}
    return trainer.run(write_config(data=data, model=LINEAR), "--out", "out")


def seen(trainer: Trainer) -> dict[str, Array]:
    """As `predict` reads each file, in 0..255. The loss shows that training read the same."""
    answers = trainer("predict", "--json", "out", "photos").events("prediction")
    right = [answer["probabilities"]["/b/" in answer["input"]] for answer in answers]
    assert trainer.eval("out", "--split", "train")["loss"] == pytest.approx(-np.log(right).mean(), rel=1e-4)
    values = trainer("predict", "--json", "out", "photos/b", "--layer", "flatten1").events("prediction")
    return {
        Path(answer["input"]).name: 255 * np.reshape(answer["values"], (-1, SIZE, SIZE)).transpose(1, 2, 0)
        for answer in values
    }


def assert_seen(trainer: Trainer, expected: Mapping[str, Any] | Array, tolerance: float = 0.01) -> None:
    for name, pixels in seen(trainer).items():
        wanted = np.atleast_3d(expected[name] if isinstance(expected, Mapping) else expected)
        np.testing.assert_allclose(
            pixels, np.broadcast_to(wanted, pixels.shape), atol=tolerance, err_msg=name
        )


def test_clean_files_keep_their_pixels_and_get_no_note(trainer: Trainer) -> None:
    deep, thumbnail = COLOUR.astype(np.uint16) * 257, COLOUR[:3, :3]
    turn = b"II*\0" + struct.pack("<IHHHII", 8, 1, 0x112, 3, 1, 6)
    indices = np.arange(SIZE * SIZE, dtype=np.uint8).reshape(SIZE, SIZE)
    colour_map = (np.resize(deep, (256, 3)).T.flatten()).tolist()
    files = {
        "opaque.png": png(with_alpha(COLOUR)),
        "alpha-unused.png": png(with_alpha(COLOUR, 0)),
        "deep.png": png(deep, 16),
        "plain.webp": webp(with_alpha(COLOUR)),
        "turned.webp": webp(np.rot90(with_alpha(COLOUR)), exif=turn),
        "strips.tif": tiff(COLOUR),
        "tiles.tif": tiff(COLOUR, tile=16),
        "planes.tif": tiff(deep, planar=True, order=">"),
        "bands.tif": tiff(deep, tags=[{262: [1]}]),
        "turned.tif": tiff(np.rot90(COLOUR), tags=[{274: [6]}]),
        "palette.tif": tiff(indices, tags=[{262: [3], 320: colour_map}]),
        "inks.tif": tiff(with_alpha(255 - COLOUR, 0), tags=[{262: [5]}]),
        "turned-inks.tif": tiff(np.rot90(with_alpha(255 - COLOUR, 0)), tags=[{262: [5], 274: [6]}]),
        "12-bit.tif": tiff((COLOUR / 255 * 4095).round().astype(np.uint16), depth=12),
        "signed.tif": tiff((deep.astype(int) - 32768).astype(np.int16)),
        "thumbnail-first.tif": tiff(thumbnail, COLOUR, tags=[{254: [1]}, {}]),
        "pyramid.tif": tiff(COLOUR, thumbnail, tags=[{}, {254: [1]}]),
        **{f"{kind}.tif": tiff((COLOUR / 255).astype(kind)) for kind in ("f2", "f4", "f8")},
    }
    assert train(trainer, files).stderr == ""
    assert trainer("predict", "out", "photos").stderr == ""
    assert_seen(trainer, COLOUR)


def test_a_scan_may_have_white_at_zero(trainer: Trainer) -> None:
    train(trainer, {"scan.tif": tiff(INK, depth=1, tags=[{262: [0]}])})
    assert_seen(trainer, 255 * (1 - INK))


def test_tiffs_that_are_no_photos_are_refused(trainer: Trainer) -> None:
    train(trainer, {"good.tif": tiff(COLOUR)})
    cases = {
        "bands.tif": (tiff(np.dstack([COLOUR, COLOUR])), "6 bands"),
        "raw.nef": (tiff(COLOUR), "camera raw"),
        "cut.tif": (tiff(COLOUR)[:300], "cut short"),
        "lost.tif": (tiff(COLOUR, tags=[{273: [8, 60000, 60000]}]), "cut short"),
        "vast.tif": (tiff(COLOUR, tags=[{256: [60000], 257: [60000]}]), "128 megapixels"),
        "tiles.tif": (tiff(COLOUR, tile=16, tags=[{322: [32000], 323: [32000]}]), "tiles"),
    }
    for name, (content, reason) in cases.items():
        assert reason in trainer("predict", "out", write_file(name, content), status=2).stderr


@pytest.mark.parametrize("interlaced", [False, True])
def test_a_png_with_all_its_pixels_is_read_despite_slips(trainer: Trainer, interlaced: bool) -> None:
    start, stream = png_parts(COLOUR, interlaced=interlaced)
    end, text = chunk(b"IEND", b""), chunk(b"tEXt", b"a\0b")
    files = {
        "between.png": start
        + chunk(b"IDAT", stream[:99])
        + text * 2
        + chunk(b"IDAT", stream[99:])
        + text
        + end,
        "no-trailer.png": start + chunk(b"IDAT", stream[:-4]) + end,
    }
    assert train(trainer, files).stderr == ""
    assert_seen(trainer, COLOUR)
    whole = chunk(b"IDAT", stream)
    for bad in (chunk(b"IDAT", stream[:-8]), whole[:-1] + bytes([whole[-1] ^ 1])):
        assert (
            "damaged" in trainer("predict", "out", write_file("bad.png", start + bad + end), status=2).stderr
        )


# Transparency


def drawings(ink: int) -> dict[str, bytes]:
    """The picture is all in alpha."""
    rgba, colours = with_alpha(ink, 255 * INK), [(ink, ink, ink)] * 2
    header = struct.pack("<IiiHHI20x4I52x", 108, SIZE, -SIZE, 1, 32, 3, 0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    return {
        "rgba.png": png(rgba),
        "grey.png": png(rgba[..., 2:]),
        "deep.png": png(rgba.astype(int) * 257, 16),
        "palette.png": png(INK, 1, colours, chunk(b"tRNS", b"\0")),
        "keyed.png": png(np.where(INK, ink, ink ^ 1), more=chunk(b"tRNS", bytes([0, ink ^ 1]))),
        "a.gif": gif(INK, palette=colours, clear=0),
        "a.webp": webp(rgba),
        "a.tif": tiff(rgba, tags=[{338: [2]}]),
        "premultiplied.tif": tiff(rgba * INK[..., None], tags=[{338: [1]}]),
        "a.bmp": b"BM" + struct.pack("<III", 0, 0, 122) + header + rgba.tobytes(),
    }


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (128, 255), (255, 0)])
def test_drawings_are_put_on_a_ground_that_shows_them(trainer: Trainer, ink: int, ground: int) -> None:
    notes = train(trainer, drawings(ink)).stderr
    assert "10 of 11 photos" in notes
    assert "data.background" in notes
    assert_seen(trainer, np.where(INK, ink, ground))


@pytest.mark.parametrize(
    ("background", "ground"), [("white", 255), ("black", 0), ("grey", 128), ("none", COLOUR)]
)
def test_the_background_can_be_chosen(trainer: Trainer, background: str, ground: Any) -> None:
    assert train(trainer, {"a.png": png(with_alpha(COLOUR, GREY))}, background=background).stderr == ""
    share = GREY[..., None] / 255
    assert_seen(trainer, share * COLOUR + (1 - share) * ground, 0.51)


# Depth

STEPS = np.linspace(0, 255, SIZE * SIZE).round().reshape(SIZE, SIZE).astype(int)
NARROW: dict[str, tuple[Callable[[Array], bytes], int, int]] = {
    "12 bits in a PNG": (lambda values: png(values, 16), 0, 4080),
    "8 bits in a PNG": (lambda values: png(values, 16), 0, 255),
    "an offset": (lambda values: tiff(values.astype(np.uint16)), 30000, 30510),
    "PGM": (lambda values: b"P5 12 12 65535\n" + values.astype(">u2").tobytes(), 0, 1020),
    "signed": (lambda values: tiff(values.astype(np.int16)), -1000, 1040),
    "32 bits": (lambda values: tiff(values.astype(np.uint32)), 0, 255000),
    "floats past 1": (lambda values: tiff(values.astype(np.float32)), 0, 255),
    "floats below 0": (lambda values: tiff(values.astype(np.float32)), -510, -255),
}


@pytest.mark.parametrize("kind", NARROW)
def test_a_note_gives_the_range_of_deep_photos(trainer: Trainer, kind: str) -> None:
    encode, low, high = NARROW[kind]
    files = {"a.tif": encode(low + STEPS * (high - low) // 255)}
    advice = f'data.range="[{low},{high}]"'
    assert advice in train(trainer, files).stderr
    assert advice in trainer("check", "net.yaml", "--data").stderr  # from the cache
    assert advice in trainer("predict", "out", "photos/b/a.tif").stderr
    assert train(trainer, files, range=[low, high]).stderr == ""
    assert_seen(trainer, STEPS)


def test_holes_and_hot_pixels_do_not_hide_a_small_range(trainer: Trainer) -> None:
    hot, holed = STEPS * 4, (STEPS / 255 / 1024).astype(np.float32)
    hot[5, 5], holed[5, 5] = 65535, np.nan
    assert "[0,1020]" in train(trainer, {"a.png": png(hot, 16)}).stderr
    assert "[0,0.0009765625]" in train(trainer, {"a.tif": tiff(holed)}).stderr
    train(trainer, {"a.tif": tiff(holed)}, range=[0, 1 / 1024])
    assert_seen(trainer, np.where(np.isnan(holed), 0, STEPS))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_infinity_is_white_at_any_depth(trainer: Trainer, dtype: type) -> None:
    values = (STEPS / 255).astype(dtype)
    values[5, 5] = np.inf
    train(trainer, {"a.tif": tiff(values)})
    assert_seen(trainer, np.where(np.isinf(values), 255, STEPS))


def test_a_range_that_does_no_good_is_reported(trainer: Trainer) -> None:
    assert "do not fit data.range" in train(trainer, {"a.png": png(STEPS + 9000, 16)}, range=[0, 4095]).stderr
    assert "data.range changes nothing" in train(trainer, {"a.png": png(GREY)}, range=[0, 100]).stderr
    trainer.refuses("run", "net.yaml", "data.range=[9,9]", says=["data.range", "lower value first"])


# Grey, frames and crops


def test_colours_that_are_alike_in_grey_get_a_note(trainer: Trainer) -> None:
    files = {"a.png": png(INK, 8, [(255, 0, 0), (0, 130, 0)])}
    assert "data.channels=3" in train(trainer, files, channels=1).stderr
    assert train(trainer, files).stderr == ""
    assert train(trainer, {"a.png": png(INK, 8, [BLACK, (0, 0, 255)])}, channels=1).stderr == ""


def test_only_the_first_frame_is_read(trainer: Trainer) -> None:
    first, second = 255 * INK, 255 * (1 - INK)
    files = {
        "a.gif": gif(INK, 1 - INK, palette=[BLACK, WHITE]),
        "a.png": png(first, more=chunk(b"acTL", struct.pack(">II", 2, 0))),
        "a.tif": tiff(first, second),
        "a.webp": webp(with_alpha(first[..., None]), with_alpha(second[..., None])),
    }
    assert re.search(r"4 of 5 photos.*data\.frames", train(trainer, files).stderr)
    assert_seen(trainer, first)
    assert train(trainer, files, frames="first").stderr == ""
    trainer.refuses("run", "net.yaml", "data.frames=error", says=["a.gif", "several frames", "4 samples"])


@pytest.mark.parametrize("augment", [[], ["resized_crop"]])
def test_long_photos_can_be_stretched(trainer: Trainer, augment: list[str]) -> None:
    ramp = np.tile(np.arange(4 * SIZE) * 5, (SIZE, 1))
    files = {"a.png": png(ramp)}
    assert "data.resize=stretch" in train(trainer, files, augment=augment).stderr
    assert train(trainer, files, resize="crop", augment=augment).stderr == ""
    assert_seen(trainer, ramp[:, 18:30])
    assert train(trainer, files, resize="stretch", augment=augment).stderr == ""
    assert_seen(trainer, ramp.reshape(SIZE, SIZE, 4).mean(2), 2.1)


def test_a_few_long_photos_get_no_note(trainer: Trainer) -> None:
    files = {f"{number}.png": png(COLOUR) for number in range(10)}
    assert train(trainer, files | {"long.png": png(np.tile(GREY, 4))}).stderr == ""


def test_a_photo_that_resizing_leaves_blank_gets_a_note(trainer: Trainer) -> None:
    beside = np.pad(np.zeros((SIZE, SIZE), int), [(0, 0), (3, 3)], constant_values=255)
    assert "nothing to see" in train(trainer, {"a.png": png(beside)}).stderr
    assert train(trainer, {"a.png": png(beside)}, resize="stretch").stderr == ""


def test_a_stream_of_photos_gets_each_note_once(trainer: Trainer) -> None:
    train(trainer, drawings(0))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with trainer.spawn("predict", "out", "-", **pipes) as process:
        _, notes = process.communicate(b"photos/b/a.gif\nphotos/b/a.bmp\n")
    assert notes.count(b"data.background") == 1
