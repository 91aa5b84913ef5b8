"""Augmentations with their masks and boxes, and the page that shows them. tests/peers has their formulas."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from photos import encoded, noise
from sample_pages import Figure, read_page
from support import (
    LINEAR,
    ROOT,
    Array,
    Trainer,
    assert_same_weights,
    npy_data,
    read_settings,
    read_weights,
    write_config,
    write_file,
)

HEIGHT, WIDTH = 40, 56
EDITS = [
    {"resized_crop": 0.3},
    {"color_jitter": {"strength": 0.4, "hue": 0.1}},
    "trivial_augment",
    {"rotate": 20},
]
VIEWS = [{"shift": 2}, {"flip": "both"}, {"cutout": 2}, "erase"]
IMAGES = np.stack([noise(8, 6, seed) for seed in range(7)])
PIXELWISE = [{"conv": {"filters": "$classes", "kernel": 1}}]
DETECTOR = [{"conv": {"filters": 2, "stride": 8}}, "detection_head"]


def shown(trainer: Trainer, config: str, *overrides: str) -> list[Figure]:
    trainer("check", config, "--data", "--page", "page.html", *overrides)
    return read_page(Path("page.html"))


def arrays(
    images: Array = IMAGES, labels: Array | None = None, loss: Any = "cross_entropy", **keys: Any
) -> str:
    """Each sample is a class of its own. One step from zero at this rate gives the summed gradient."""
    labels = np.arange(len(images)) if labels is None else labels
    return write_config(
        data=npy_data(
            images, labels, val=0, shuffle=False, **{"normalize": "none", "layout": "nhwc", **keys}
        ),
        model=["flatten", {"dense": {"units": "$classes", "init": "zeros"}}],
        loss=loss,
        optimizer={"type": "sgd", "lr": len(images)},
        batch_size=len(images),
    )


def masked(**settings: Any) -> str:
    """Each pixel is red, green or blue, as its class is 0, 1 or 2."""
    for number in range(7):
        classes = np.random.default_rng(number).integers(0, 3, (5, 7), np.uint8).repeat(8, 0).repeat(8, 1)
        write_file(f"photos/{number}.png", encoded(255 * np.eye(3, dtype=np.uint8)[classes]))
        write_file(f"masks/{number}.png", encoded(classes))
    data = {"type": "segmentation", "path": "photos", "masks": "masks", "size": [HEIGHT, WIDTH], "val": 0}
    return write_config(data=data, model=PIXELWISE, batch_size=4, epochs=5, **settings)


def boxed(names: tuple[str, str] = ("red", "green")) -> str:
    """A red rectangle near the middle, and a green one in a corner. The photo is twice the model's size."""
    photo, boxes = np.zeros((2 * HEIGHT, 2 * WIDTH, 3), np.uint8), [[40, 26, 30, 20], [2, 4, 20, 14]]
    for channel, (left, top, width, height) in enumerate(boxes):
        photo[top : top + height, left : left + width, channel] = 255
    write_file("photos/0.png", encoded(photo))
    coco = {
        "images": [{"id": 0, "file_name": "0.png", "width": 2 * WIDTH, "height": 2 * HEIGHT}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
        "annotations": [
            {"id": i, "image_id": 0, "category_id": i, "bbox": box} for i, box in enumerate(boxes)
        ],
    }
    write_file("boxes.json", json.dumps(coco))
    data = {"type": "detection", "path": "photos", "boxes": "boxes.json", "size": [HEIGHT, WIDTH], "val": 0}
    return write_config(data=data, model=DETECTOR, loss="detection", epochs=32)


def extent(pixels: Array) -> list[int]:
    rows, columns = np.nonzero(pixels)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(
    ("augment", "ways"),
    [
        ("flip: horizontal", {(), (1,)}),
        ("flip: vertical", {(), (0,)}),
        ("flip, flip: vertical", {(), (0,), (1,), (0, 1)}),
    ],
)
def test_flips_mirror_the_axes_that_they_name(
    trainer: Trainer, augment: str, ways: set[tuple[int, ...]]
) -> None:
    figures = shown(trainer, arrays(), f"data.augment=[{augment}]", "epochs=5")
    seen = {(figure.photos[0].tobytes(), *figure.caption) for figure in figures}
    possible = {
        (np.flip(image, way).tobytes(), str(i)): way for i, image in enumerate(IMAGES) for way in ways
    }
    assert {possible[sample] for sample in seen} == ways


@pytest.mark.parametrize(
    ("augment", "pixels"),
    [("flip: both, shift: 12", 0.01), ("resized_crop, flip", 1), ("rotate: 180, shift: 3", 1.5)],
)
def test_boxes_move_with_their_photo(trainer: Trainer, augment: str, pixels: float) -> None:
    """A turned rectangle that leaves the photo no longer fills its box, so only the red one counts then."""
    figures = shown(trainer, boxed(), f"data.augment=[{augment}]")
    assert len({figure.photos[0].tobytes() for figure in figures}) > 28
    for figure in figures:
        for channel, name in enumerate(["red"] if "rotate" in augment else ["red", "green"]):
            painted = figure.photos[0][..., channel] > 127
            if name in figure.boxes:
                np.testing.assert_allclose(figure.boxes[name], extent(painted), atol=pixels)
            else:
                assert min(painted.any(0).sum(), painted.any(1).sum()) <= pixels
    assert not all("green" in figure.boxes for figure in figures)


def test_boxes_follow_the_shears_and_shifts_of_trivial_augment(trainer: Trainer) -> None:
    config, moved = boxed(), 0
    for figure in (
        *shown(trainer, config, "data.augment=[trivial_augment]"),
        *shown(trainer, config, "data.augment=[trivial_augment]", "seed=1"),
    ):
        box = figure.boxes.get("red")
        if (
            box is not None
            and box.min() > 0
            and all(box[2:] < [WIDTH, HEIGHT])
            and abs(box - [20, 13, 35, 23]).max() > 0.01
        ):
            np.testing.assert_allclose(box, extent(figure.photos[0][..., 0] > 127), atol=1.5)
            moved += 1
    assert moved > 8


@pytest.mark.parametrize(
    "augment",
    ["rotate: 180, shift: 3, flip: both, cutmix: 1", "trivial_augment", "resized_crop: 0.5, flip: vertical"],
)
def test_masks_move_with_their_photo(trainer: Trainer, augment: str) -> None:
    colours = {channel: set[bytes]() for channel in range(3)}
    for figure in shown(trainer, masked(), f"data.augment=[{augment}]"):
        assert figure.mask is not None
        photo = figure.photos[0]
        assert not photo[figure.mask[..., 3] == 0].any()
        for channel, found in colours.items():
            found.update(
                map(bytes, np.unique(figure.mask[(photo == 255 * np.eye(3)[channel]).all(-1)], axis=0))
            )
    assert [len(found) for found in colours.values()] == [1, 1, 1]
    assert len(set.union(*colours.values())) == 3


def test_the_images_of_a_sample_are_changed_alike(trainer: Trainer) -> None:
    np.savez("pairs.npz", left=IMAGES, right=IMAGES, y=np.arange(7))
    data = {
        "type": "npy",
        "path": "pairs.npz",
        "inputs": ["left", "right"],
        "layout": "nhwc",
        "val": 0,
        "augment": EDITS[1:] + VIEWS,
    }
    model = [{"multiply": {"from": ["left", "right"]}}, *LINEAR]
    for figure in shown(trainer, write_config(data=data, model=model)):
        np.testing.assert_array_equal(*figure.photos)
        assert not np.array_equal(figure.photos[0], IMAGES[int(figure.caption[0])])


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy", "mse"])
def test_each_sample_and_its_target_are_mixed_with_the_next(trainer: Trainer, kind: str, loss: str) -> None:
    own = np.eye(7, dtype=np.float32)
    config = arrays(labels=None if loss == "cross_entropy" else own, loss=loss, augment=[{kind: 5}])
    if (kind, loss) == ("cutmix", "mse"):
        trainer.refuses("run", config, says=["data.augment", "cutmix needs classes or labels"])
        return
    seen, partners = np.stack([figure.photos[0] for figure in shown(trainer, config)]), np.roll(IMAGES, -1, 0)
    gaps = partners - IMAGES.astype(float)
    shares = ((seen - IMAGES.astype(float)) * gaps).sum((0, 3), keepdims=True) / (gaps**2).sum(
        (0, 3), keepdims=True
    )
    if kind == "cutmix":
        left, top, right, bottom = extent(shares[0, ..., 0])
        assert shares.sum() == (right - left) * (bottom - top)
    share = shares.mean()
    mixed = IMAGES + gaps * (share if kind == "mixup" else shares)
    assert 0.1 < share < 0.9
    np.testing.assert_allclose(seen, mixed, atol=0.6)
    targets = (1 - share) * own + share * np.roll(own, -1, 0)
    slopes = {
        "cross_entropy": targets - 1 / 7,
        "binary_cross_entropy": (targets - 0.5) / 7,
        "mse": 2 / 7 * (targets - 1 / 7) / own.std(),
    }
    trainer.run(config, "--out", "out", "micro_batch=3")
    expected = slopes[loss].T @ mixed.transpose(0, 3, 1, 2).reshape(7, -1) / 255
    np.testing.assert_allclose(read_weights("out")["dense1.weight"], expected, atol=1e-3)


def classified(kind: str) -> str:
    """Small records are read by windows, and cropped ones one by one."""
    settings = {"model": LINEAR, "batch_size": 4, "epochs": 2, "loss": {"class_weights": "balanced"}}
    if kind == "arrays":
        data = npy_data(
            IMAGES.transpose(0, 3, 1, 2).astype(np.float32) / 255, np.arange(7) % 3, val=0, layout="nchw"
        )
        return write_config(
            data={**data, "augment": [*EDITS[1:], {"flip": "alternate"}, {"mixup": 1}]}, **settings
        )
    for number in range(7):
        write_file(f"photos/{number % 3}/{number}.png", encoded(noise(8 + 9 * number, 20, number)))
    data = {"type": "images", "path": "photos", "size": [6, 8], "resize": "crop", "val": 0}
    return write_config(data={**data, "augment": [*EDITS, *VIEWS, {"mixup": 1}, {"cutmix": 1}]}, **settings)


@pytest.mark.parametrize("kind", ["photos", "arrays", "masks"])
def test_passes_ranks_and_pauses_change_nothing(trainer: Trainer, kind: str) -> None:
    config = [
        masked() if kind == "masks" else classified(kind),
        "optimizer={type: sgd, lr: 0.02}",
        "epochs=2",
    ]
    if kind == "masks":
        config.append(f"data.augment={json.dumps([*EDITS, *VIEWS, {'cutmix': 1}])}")
    trainer.run(*config, "--out", "whole")
    trainer.run("whole/config.yaml", "--out", "paused", "--stop-after", "1 steps")
    trainer.run(*config, "--out", "paused", "--resume")
    trainer.run(*config, "--out", "split", "device=[cpu,cpu]", "micro_batch=1")
    assert_same_weights(read_weights("paused"), read_weights("whole"))
    assert_same_weights(read_weights("split"), read_weights("whole"), 1e-5)


@pytest.mark.parametrize("name", ["photos", "masks", "arrays"])
def test_a_run_that_the_release_paused_goes_on_with_the_same_samples(trainer: Trainer, name: str) -> None:
    """Release 0.1.0 paused each after 4 steps. NAME.safetensors is where it ended when it did not pause."""
    shutil.copytree(ROOT / "tests/released/augment", ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/released/inputs/photos", "photos")
    trainer.run(f"{name}.yaml", "--out", f"runs/{name}", "--resume")
    assert_same_weights(read_weights(f"runs/{name}"), read_weights("runs", name), 1e-5)


def test_short_forms_are_spelled_out(trainer: Trainer) -> None:
    trainer.run(arrays(augment=["erase", {"flip": "vertical"}, "color_jitter", "flip"]), "--out", "out")
    assert read_settings("out")["data"]["augment"] == {
        "color_jitter": {"strength": 0.4, "hue": 0},
        "flip": "both",
        "erase": {"probability": 0.5, "area": [0.02, 0.33]},
    }


@pytest.mark.parametrize(
    ("data", "augment", "says"),
    [
        ("bytes", "mixup", "mixup needs an alpha"),
        ("bytes", "rotate: 200", "180"),
        ("bytes", "flip: diagonal", "vertical"),
        ("bytes", "flip: alternate, flip: vertical", "repeated"),
        ("bytes", "erase: {area: [0.3, 0.1]}", "lesser share"),
        ("one by one", "cutmix: 1", "batch_size is 1"),
        ("missing", "mixup: 1", "may be missing"),
        ("weights", "mixup: 1", "have weights"),
        ("two channels", "trivial_augment", "2 channels"),
        ("grey", "color_jitter: {hue: 0.1}", "no saturation or hue"),
        ("masks", "mixup: 1", "cutmix can"),
        ("boxes", "cutmix: 1", "cannot be used with boxes"),
        ("boxes", "shift: {mode: reflect}", "objects that have no boxes"),
    ],
)
def test_what_has_no_meaning_is_refused(trainer: Trainer, data: str, augment: str, says: str) -> None:
    np.save("weights.npy", np.ones(7))
    arguments = {
        "bytes": lambda: [arrays()],
        "one by one": lambda: [arrays(), "batch_size=1"],
        "missing": lambda: [arrays(loss={"missing": "ignore"})],
        "weights": lambda: [arrays(weight="weights.npy")],
        "two channels": lambda: [arrays(IMAGES[..., :2])],
        "grey": lambda: [arrays(IMAGES[..., :1])],
        "masks": lambda: [masked()],
        "boxes": lambda: [boxed()],
    }[data]()
    trainer.refuses("check", *arguments, f"data.augment=[{augment}]", says=[says])


def test_colours_need_numbers_from_0_to_1(trainer: Trainer) -> None:
    config = arrays(IMAGES / 100 - 0.5, augment=["color_jitter"])
    assert "numbers from 0 to 1" in trainer.run(config, status=2).stderr
    assert "x.npy" in trainer("check", config, "--page", "page.html", status=2).stderr
    assert not list(Path().glob("page.html*"))


def test_the_page_keeps_names_as_text(trainer: Trainer) -> None:
    names = ("<script>alert(1)</script>", '"><img src=x>&amp;')
    config = str(Path(boxed(names)).rename("<i>.yaml"))
    assert set(shown(trainer, config)[0].boxes) == set(names)
    assert not [tag for tag in ("<script", "<img src", "<i>.yaml") if tag in Path("page.html").read_text()]
    figures = shown(trainer, arrays(IMAGES[:2], np.array(names), augment=[{"mixup": 9}]))
    assert {words.rpartition(" ")[0] for words in figures[0].caption} == set(names)
    assert "<script" not in Path("page.html").read_text()


def test_the_page_needs_images(trainer: Trainer, net: str) -> None:
    trainer.refuses("check", net, "--page", net, says=["must end in .html"])
    assert "--page shows images" in trainer("check", net, "--page", "page.html", status=2).stderr
