"""Which class each pixel of a mask gets, and the form of predicted masks."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from image_files import Colour, chunk, gif, png, read_png, tiff, webp
from support import Array, Result, Trainer, read_preprocessing, write_config, write_file

SIZE = 16
BLACK, RED, GREEN, WHITE = (0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 255)
COLOURS: list[Colour] = [BLACK, GREEN, RED]
NAMES = ["#000000", "#00ff00", "#ff0000"]
SCENE = np.zeros((SIZE, SIZE), int)
SCENE[2:8, 3:10], SCENE[11:] = 1, 2
SQUARE = (SCENE == 1).astype(int)
PAINTED = np.array(COLOURS, np.uint8)[SCENE]
SWAPPED = png(np.array([0, 2, 1])[SCENE], 2, [BLACK, RED, GREEN])


def write_masks(*masks: bytes, scene: Array = SCENE, prefix: str = "", ending: str = "png") -> None:
    for folder in ("photos", "masks"):
        shutil.rmtree(prefix + folder, ignore_errors=True)
    for number, mask in enumerate(masks):
        write_file(f"{prefix}photos/{number}.png", png(255 * np.eye(3, dtype=int)[scene]))
        write_file(f"{prefix}masks/{number}.{ending}", mask)


def config(**data: Any) -> str:
    return write_config(
        data={"type": "segmentation", "path": "photos", "masks": "masks", "size": SIZE, "val": 0, **data},
        model=[{"conv": {"filters": "$classes", "kernel": 1}}],
        optimizer={"type": "adam", "lr": 0.5},
        epochs=20,
    )


def survey(trainer: Trainer, **data: Any) -> tuple[dict[str, int], str]:
    """The pixels of each class, and the notes."""
    result = trainer("check", config(**data), "--data", "--json")
    found = result.event("data")
    return dict(zip(found["classes"], found["splits"][0]["class_counts"], strict=True)), result.stderr


def pixels(names: list[str], scene: Array, masks: int) -> dict[str, int]:
    return dict(zip(names, (masks * np.bincount(scene.flat)).tolist(), strict=True))


def learn(trainer: Trainer, **data: Any) -> Result:
    """Only masks that agree can be learned without a mistake."""
    shutil.rmtree("out", ignore_errors=True)
    result = trainer.run(config(**data), "--out", "out")
    assert result.column("epoch", "train_accuracy")[-1] == 1
    return result


def predicted(trainer: Trainer) -> tuple[int, Array, dict[bytes, bytes]]:
    for _ in range(2):  # the second time, it must know the first mask for its own
        trainer("predict", "out", "photos/0.png", "--out", "found")
    return read_png(Path("found/0.png").read_bytes())


def with_alpha(colours: Array, alpha: Any) -> Array:
    return np.dstack([colours, np.broadcast_to(alpha, SCENE.shape)]).astype(np.uint8)


# Palettes, depths and colours


def test_one_palette_keeps_its_indices_and_is_written_back(trainer: Trainer) -> None:
    write_masks(*[png(SCENE, depth, COLOURS, chunk(b"tRNS", b"\0")) for depth in (2, 8)])
    assert learn(trainer).stderr == ""
    assert read_preprocessing("out")["classes"] == ["0", "1", "2"]
    _, values, chunks = predicted(trainer)
    assert np.array_equal(values, SCENE)
    assert (chunks[b"PLTE"][3:9], chunks[b"tRNS"]) == (bytes(GREEN + RED), b"\0")


def test_indices_may_share_a_colour(trainer: Trainer) -> None:
    write_masks(png(SCENE, 8, [BLACK] * 3), png(SCENE, 8, [BLACK] * 256))
    assert survey(trainer) == (pixels(["0", "1", "2"], SCENE, 2), "")


def test_palettes_in_another_order_go_by_colour(trainer: Trainer) -> None:
    write_masks(png(SCENE, 8, COLOURS), SWAPPED)
    assert "data.mask_classes" in learn(trainer).stderr
    assert np.array_equal(predicted(trainer)[1], PAINTED)
    assert survey(trainer, mask_classes="colours") == (pixels(NAMES, SCENE, 2), "")
    assert survey(trainer, mask_classes="values") == ({"0": 268, "1": 122, "2": 122}, "")


def test_palettes_of_other_colours_go_by_index(trainer: Trainer) -> None:
    write_masks(png(SCENE, 8, COLOURS), png(SCENE, 8, [BLACK, (0, 0, 9), (9, 0, 0)]))
    assert "data.mask_classes" in learn(trainer).stderr
    assert np.array_equal(predicted(trainer)[1], SCENE)


@pytest.mark.parametrize(
    "other",
    [
        png(SQUARE, 1),
        png(3 * SQUARE, 2),
        png(65535 * SQUARE, 16),
        png(SQUARE, 1, [BLACK, WHITE]),
        png(1 - SQUARE, 1, [WHITE, BLACK]),
    ],
    ids=["1 bit", "2 bits", "16 bits", "palette", "white first"],
)
def test_black_and_white_are_the_same_at_every_depth(trainer: Trainer, other: bytes) -> None:
    write_masks(png(255 * SQUARE), other, scene=SQUARE)
    assert "data.mask_classes" in learn(trainer).stderr
    assert np.array_equal(predicted(trainer)[1], 255 * SQUARE)


def test_a_tiff_may_have_white_at_zero(trainer: Trainer) -> None:
    write_masks(
        tiff(SQUARE, depth=1, tags=[{339: [1]}]),
        tiff(1 - SQUARE, depth=1, tags=[{339: [1], 262: [0]}]),
        ending="tif",
    )
    assert survey(trainer)[0] == pixels(["0", "255"], SQUARE, 2)


def test_numbers_are_the_same_at_every_depth(trainer: Trainer) -> None:
    write_masks(png(SQUARE), png(SQUARE, 1), png(SQUARE, 16))
    assert survey(trainer)[0] == pixels(["0", "1"], SQUARE, 3)
    write_masks(png(SQUARE), png(np.array([0, 1, 257])[SCENE], 16))
    assert survey(trainer) == ({"0": 348, "1": 84, "257": 80}, "")


@pytest.mark.parametrize("depth", [1, 4, 16])
def test_predictions_have_the_depth_of_the_masks(trainer: Trainer, depth: int) -> None:
    write_masks(png(SQUARE, depth), scene=SQUARE)
    assert learn(trainer).stderr == ""
    found, values, _ = predicted(trainer)
    assert (found, values.tolist()) == (depth, SQUARE.tolist())


def test_colours_are_classes(trainer: Trainer) -> None:
    write_masks(png(PAINTED), png(with_alpha(PAINTED, 255)), SWAPPED, png(257 * PAINTED.astype(int), 16))
    assert learn(trainer).stderr == ""
    assert read_preprocessing("out")["classes"] == NAMES
    assert np.array_equal(predicted(trainer)[1], PAINTED)
    assert survey(trainer, ignore="#FF0000") == ({"#000000": 536, "#00ff00": 168}, "")
    trainer.refuses("run", config(ignore=255), says=["data.ignore", "colours"])


def test_a_changed_colour_is_other_data(trainer: Trainer) -> None:
    write_masks(png(PAINTED))
    trainer.run(config(), "--out", "out", "--stop-after", "1 steps")
    write_masks(png(PAINTED[..., [1, 0, 2]]))
    trainer.refuses("run", config(), "--out", "out", "--resume", says=["is not the data"])


def test_a_colour_mask_among_grey_ones_is_refused(trainer: Trainer) -> None:
    write_masks(png(SCENE), png(PAINTED), png(SCENE))
    trainer.refuses("run", config(), says=["masks/1.png has colours", "data.mask_classes"])
    assert survey(trainer, mask_classes="values", on_error="skip")[0] == pixels(["0", "1", "2"], SCENE, 2)


def test_a_mask_may_lie_in_alpha(trainer: Trainer) -> None:
    mask = with_alpha(0 * SQUARE, 255 * SQUARE)
    write_masks(png(mask), png(with_alpha(0 * PAINTED, 200 * SQUARE)), scene=SQUARE)
    learn(trainer)
    assert read_preprocessing("out")["classes"] == ["0", "transparent"]
    assert np.array_equal(predicted(trainer)[1], mask)
    write_masks(png(with_alpha(255 * SQUARE, 255 * SQUARE)))
    assert survey(trainer) == (pixels(["0", "255"], SQUARE, 1), "")


@pytest.mark.parametrize(
    ("ending", "encode", "names"),
    [
        ("tif", lambda: tiff(SCENE.astype(np.uint8)), ["0", "1", "2"]),
        ("tif", lambda: tiff(500 * SCENE.astype(np.int32)), ["0", "500", "1000"]),
        ("webp", lambda: webp(with_alpha(PAINTED, 255)), NAMES),
        ("gif", lambda: gif(SCENE, palette=COLOURS), NAMES),
    ],
)
def test_masks_may_have_any_lossless_format(
    trainer: Trainer, ending: str, encode: Callable[[], bytes], names: list[str]
) -> None:
    write_masks(encode(), ending=ending)
    assert survey(trainer) == (pixels(names, SCENE, 1), "")


def test_fractions_and_stacks_are_no_masks(trainer: Trainer) -> None:
    write_masks(tiff(SCENE.astype(np.float32) / 2), ending="tif")
    trainer.refuses("run", config(), says=["0.tif", "0.5", "whole numbers"])
    write_masks(tiff(*[SCENE.astype(np.uint8)] * 2), ending="tif")
    trainer.refuses("run", config(), says=["0.tif", "pages"])


@pytest.mark.parametrize(
    ("own", "other", "scene"),
    [
        (png(SCENE, 8, COLOURS), SWAPPED, SCENE),
        (png(SCENE, 8, COLOURS), png(PAINTED), SCENE),
        (png(SCENE, 8, COLOURS), png(SCENE), SCENE),
        (png(PAINTED), SWAPPED, SCENE),
        (png(255 * SQUARE), png(SQUARE, 1), SQUARE),
        (png(SQUARE, 1), png(255 * SQUARE), SQUARE),
        (png(SQUARE), png(SQUARE, 1), SQUARE),
    ],
    ids=range(7),
)
def test_other_masks_are_matched_to_the_training_ones(
    trainer: Trainer, own: bytes, other: bytes, scene: Array
) -> None:
    write_masks(own, scene=scene)
    write_masks(other, scene=scene, prefix="new-")
    result = learn(trainer, val={"path": "new-photos", "masks": "new-masks"})
    assert result.column("epoch", "val_accuracy")[-1] == 1
    assert trainer.eval("out", "new-photos", "data.masks=new-masks")["accuracy"] == 1


# Values that are no classes


def edged(levels: list[int]) -> Array:
    """A white square, with these values in turn around it."""
    ring = np.pad(np.ones((8, 9), bool), [(1, 7), (2, 5)]) & (SQUARE == 0)
    mask = 255 * SQUARE
    mask[ring] = np.resize(levels, ring.sum())
    return mask


@pytest.mark.parametrize(
    "levels", [[100], list(range(10, 120, 7)), [0, 0, 2, 0, 5]], ids=["one", "many", "ringing"]
)
def test_smoothed_edges_get_a_note_and_can_be_mended(trainer: Trainer, levels: list[int]) -> None:
    write_masks(png(edged(levels)))
    assert 'data.classes="[0,255]" data.unlisted=nearest' in survey(trainer)[1]
    assert survey(trainer, classes=[0, 255], unlisted="nearest") == (pixels(["0", "255"], SQUARE, 1), "")
    plain = {"0": int((edged(levels) == 0).sum()), "255": 42}
    assert survey(trainer, classes=[0, 255], unlisted="ignore") == (plain, "")
    assert survey(trainer, classes=sorted({0, 255, *levels}))[1] == ""
    trainer.refuses("run", config(classes=[0, 255]), says=["data.classes"])
    trainer.refuses("run", config(unlisted="nearest"), says=["needs data.classes"])


def test_smoothed_colours_are_mended_too(trainer: Trainer) -> None:
    write_masks(png(edged([200])[..., None] * [1, 0, 0]))
    assert "data.classes=\"['#000000','#ff0000']\"" in survey(trainer)[1]
    found = survey(trainer, classes=["#000000", "#ff0000"], unlisted="nearest")
    assert found == ({"#000000": 184, "#ff0000": 72}, "")


def test_thin_classes_get_no_note(trainer: Trainer) -> None:
    for mask in (255 * np.eye(SIZE, dtype=int), np.array([2, 3, 1])[edged([100]) // 100]):
        write_masks(png(mask))
        assert survey(trainer)[1] == ""


def test_a_border_of_255_gets_a_note(trainer: Trainer) -> None:
    write_masks(png(np.array([0, 1, 255])[SCENE]))
    assert "data.ignore=255" in survey(trainer)[1]
    assert survey(trainer, ignore=255) == ({"0": 134, "1": 42}, "")
    assert survey(trainer, classes=[0, 1, 255])[1] == ""
    write_masks(png(np.array([0, 128, 255])[SCENE]))
    assert survey(trainer)[1] == ""
