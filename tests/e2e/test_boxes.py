"""Pascal VOC, COCO and YOLO files. A detector's loss tells whether two of them hold the same boxes."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from box_files import (
    HEIGHT,
    SCENES,
    WIDTH,
    Box,
    coco_of,
    detector_config,
    draw,
    voc_text,
    write_coco,
    write_photos,
    write_voc,
    write_yolo,
)
from photos import encoded
from support import ROOT, Event, Trainer, assert_same_weights, read_weights, write_config, write_file

Loss = Callable[..., float]


@pytest.fixture(autouse=True)
def files(trainer: Trainer) -> None:
    write_photos()
    write_voc()


@pytest.fixture
def loss(trainer: Trainer) -> Loss:
    trainer.run(detector_config(epochs=5), "--out", "out")

    def of(boxes: str, *more: str, photos: str = "photos") -> float:
        return float(trainer.eval("out", photos, f"data.boxes={boxes}", *more)["loss"])

    return of


def survey(trainer: Trainer, config: str, *overrides: str) -> tuple[Event, str]:
    result = trainer("check", "--json", "--data", config, *overrides)
    return result.event("data"), result.stderr


def test_boxes_are_learned_where_they_were_drawn(trainer: Trainer) -> None:
    trainer.run(detector_config(epochs=80), "--out", "out")
    found = trainer("predict", "--json", "out", "photos/a.png", "--min-score", "0.5").event("prediction")
    best = {box["label"]: box["box"] for box in reversed(found["boxes"])}
    assert best == {
        box.label: pytest.approx([box.left, box.top, box.right, box.bottom], abs=2) for box in SCENES["a"]
    }


def test_every_format_trains_the_same_model(trainer: Trainer) -> None:
    write_file("yolo/classes.txt", "red\nblue\nlime\n")
    for boxes in "voc", write_yolo(), write_coco(coco_of()):
        assert trainer.run(detector_config(boxes), "--out", f"{boxes}.run").events()[0]["train_samples"] == 4
        assert_same_weights(read_weights(f"{boxes}.run"), read_weights("voc.run"))


def test_voc_files_as_tools_save_them(loss: Loss) -> None:
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part><name>"
    twice = [Box(box.label, 2 * box.left, 2 * box.top, 2 * box.right, 2 * box.bottom) for box in SCENES["d"]]
    write_file("odd/A.XML", voc_text(SCENES["a"], 0, 0).replace("\n", "\r\n").encode("utf-16"))
    write_file("odd/b.png.xml", "\ufeff" + voc_text(SCENES["b"]).replace("<name>", f"{part}\n  "))
    write_file("odd/d.xml", voc_text(twice, 2 * WIDTH, 2 * HEIGHT))
    write_file("odd/of_another_split.xml", "not XML")
    assert (
        loss("odd") == loss("voc") != loss(write_voc("moved", {**SCENES, "b": [Box("lime", 25, 4, 40, 28)]}))
    )


def test_yolo_files_as_tools_save_them(loss: Loss) -> None:
    write_yolo("set/labels/val", ("lime", "red", "blue"))
    write_file("set/data.yaml", "nc: 4\nnames: {1: red, 0: lime, 2: blue, 3: unused}")
    write_file("set/labels/val/b.txt", "\ufeff\r\n0.0\t0.375 0.125  0.625 0,5 0.5 8.75e-1 \r\n\r\n")
    write_file("colours.names", "red\r\nblue\r\nlime\r\n\r\n")
    assert loss("set/labels/val") == loss("voc") == loss(write_yolo(), "data.names=colours.names")


def test_the_training_names_and_format_serve_other_boxes_only_where_they_fit(trainer: Trainer) -> None:
    write_file("colours.names", "red\nblue\nlime")
    trainer.run(detector_config(write_yolo(), names="colours.names", format="yolo"), "--out", "out")
    others = write_yolo("a/b/others", ("lime", "red", "blue"))
    write_file("a/b/others/classes.txt", "lime\nred\nblue")
    trainer.refuses("eval", "out", "photos", f"data.boxes={others}", says=["number the classes differently"])
    trainer.refuses("check", "net.yaml", f"data.val={{path: photos, boxes: {others}}}", says=["differently"])
    losses = {
        trainer.eval("out", "photos", f"data.boxes={boxes}", *more)["loss"]
        for boxes, *more in [
            ["voc"],
            [write_yolo("copy")],
            [write_coco(coco_of())],
            [others, "data.names=a/b/others/classes.txt"],
        ]
    }
    assert len(losses) == 1


def test_held_out_photos_need_a_box(trainer: Trainer) -> None:
    config = detector_config(write_voc("few", {"a": SCENES["a"]}), val={"last": 0.5})
    trainer.refuses("run", config, "--out", "out", says=["validation photos", "no boxes"])


def test_yolo_classes_without_names_are_their_numbers(trainer: Trainer) -> None:
    data, notes = survey(trainer, detector_config(write_yolo()))
    assert data["classes"] == ["0", "1", "2"]
    assert "called by their numbers" in notes


def test_coco_files_as_tools_save_them(trainer: Trainer, loss: Loss) -> None:
    coco = coco_of()
    coco["categories"] += [{"id": 0, "name": "things"}, {"id": 1, "name": "grey", "supercategory": "things"}]
    for image in coco["images"]:
        image.update(id=str(image["id"]), file_name=f"C:\\set\\{image['file_name'].upper()}", width=None)
    write_file("odd.json", "\ufeff" + json.dumps({"info": {"images": 3}, **coco}))
    assert loss("odd.json") == loss("voc")
    assert survey(trainer, detector_config("odd.json"))[0]["classes"] == ["blue", "grey", "lime", "red"]


def test_a_crowd_is_no_object_to_find(trainer: Trainer, loss: Loss) -> None:
    crowded = write_coco(coco_of({**SCENES, "b": [replace(SCENES["b"][0], is_crowd=True)]}))
    scores = trainer.eval("out", "photos", f"data.boxes={crowded}")
    assert {entry["label"]: entry["boxes"] for entry in scores["precisions"]} == {
        "blue": 2,
        "lime": 1,
        "red": 2,
    }


def test_a_list_picks_photos_whose_classes_keep_their_numbers(trainer: Trainer) -> None:
    write_file("train.txt", "\ufeffdata/old/a.png\r\n\r\ndata/old/d.png\r\n")
    write_file("val.txt", "b\nc")
    val = {"path": "photos", "boxes": "voc", "list": "val.txt"}
    config = detector_config(list="train.txt", val=val, test={"path": "photos", "boxes": "voc"})
    data, notes = survey(trainer, config)
    assert [(split["samples"], split["class_counts"]) for split in data["splits"]] == [
        (2, [2, 1, 2]),
        (2, [0, 1, 0]),
        (4, [2, 2, 2]),
    ]
    assert notes == ""
    trainer.run(config, "--out", "out")
    assert [entry["boxes"] for entry in trainer.eval("out", "--split", "val")["precisions"]] == [0, 1, 0]
    assert "data.list is for the training data" in trainer("eval", "out", "data.list=val.txt").stderr
    assert trainer.eval("out", "photos")["samples"] == 4
    assert trainer.eval("out", "photos", "data.list=val.txt")["samples"] == 2


def test_folders_tell_photos_of_one_name_apart(trainer: Trainer) -> None:
    write_photos("set/train", {"1": SCENES["b"], "2": []})
    write_photos("set/val", {"2": SCENES["a"]})
    write_voc("all", {"train/1": SCENES["b"], "val/2": SCENES["a"]})
    data, notes = survey(trainer, detector_config("all", path="set/train"))
    assert data["classes"] == ["lime"]
    assert "nothing on 1 of 2 photos" in notes
    trainer.refuses(
        "check", detector_config(write_voc("flat", {"2": []}), path="set"), says=["several such photos"]
    )


def test_boxes_follow_exif(trainer: Trainer, loss: Loss) -> None:
    exif = Image.Exif()
    exif[0x112] = 6
    for stem, boxes in SCENES.items():
        write_file(f"turned/{stem}.png", encoded(draw(boxes).transpose(Image.Transpose.ROTATE_90), exif=exif))
        stored = [Box(box.label, box.top, WIDTH - box.right, box.bottom, WIDTH - box.left) for box in boxes]
        write_file(f"stored/{stem}.xml", voc_text(stored, HEIGHT, WIDTH))
    assert loss("voc", photos="turned") == loss("stored", photos="turned") == loss("voc")
    write_file("stored/a.xml", voc_text(SCENES["a"], HEIGHT, WIDTH))
    trainer.refuses("eval", "out", "turned", "data.boxes=stored", says=["a.xml", "before EXIF turns it"])


def test_boxes_are_cut_at_the_edge_and_left_out_without_an_area(trainer: Trainer, loss: Loss) -> None:
    empty = [Box("red", 5, 5, 5, 9), Box("blue", 9, 9, 3, 12), Box("lime", 70, 0, 80, 9)]
    write_voc("odd", {**SCENES, "c": empty, "d": [Box("blue", -9, -1, 16, 16), *SCENES["d"][1:]]})
    result = trainer("eval", "--json", "out", "photos", "data.boxes=odd")
    assert result.event("eval")["loss"] == loss("voc")
    assert result.stderr.count("has no area in") == 3
    assert "'red' box from (5, 5) to (5, 9)" in result.stderr
    assert "cut there (1 in all" in result.stderr


def test_a_resume_notices_a_moved_box(trainer: Trainer) -> None:
    trainer.run(detector_config(epochs=3), "--out", "out", "--stop-after", "1 step")
    write_voc("voc", {"b": [Box("lime", 25, 4, 40, 28)]})
    trainer.refuses("run", "net.yaml", "--out", "out", "--resume", says=["data"])


BOX = [Box("red", 1, 1, 9, 9)]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("b.xml", voc_text(BOX)[:-9], "b.xml: line 4: cannot read it as XML"),
        ("b.xml", "<annotations/>", "expected Pascal VOC's <annotation>"),
        ("b.xml", voc_text(BOX).replace("<xmax>9</xmax>", ""), "has no <xmax>"),
        ("b.xml", voc_text(BOX).replace(">9<", ">nan<"), "a number in <xmax>, but found 'nan'"),
        ("b.xml", voc_text(BOX).replace("red", " "), "a class has no name"),
        ("b.xml", voc_text(BOX, HEIGHT, WIDTH), "is 64x32 as it is shown"),
        ("b.xml", voc_text(BOX * 4097), "limit of 4,096 boxes"),
        ("b.txt", "\n0 30 16 8 8", "b.txt: line 2: expected a fraction"),
        ("b.txt", "0 0.5 0.5 0.1 0.1 0.9", "expected 4 numbers"),
        ("b.txt", "red 0.5 0.5 0.1 0.1", "expected a class's number"),
        ("b.txt", "3 0.5 0.5 0.1 0.1", "there is no class 3"),
        ("b.txt", "0 0.5 0.5 0.1 0.1\0", "is not text"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_or_left_out(trainer: Trainer, name: str, content: str, says: str) -> None:
    folder = "voc" if name.endswith(".xml") else write_yolo()
    write_file("obj.names", "red\nblue\nlime")
    write_file(f"{folder}/{name}", content)
    trainer.refuses("run", detector_config(folder), "--out", "out", says=[says, "on_error=skip"])
    assert survey(trainer, "net.yaml", "data.on_error=skip")[0]["splits"][0]["samples"] == 3


def test_bad_coco_files(trainer: Trainer) -> None:
    good = coco_of()
    box, image = good["annotations"][0], good["images"][0]
    for content, says in [
        (good["annotations"], "expected a COCO file"),
        ({"shapes": []}, "lists no 'images'"),
        ({**good, "annotations": [box, {**box, "bbox": [1]}]}, "item 2 of 'annotations': expected a 'bbox'"),
        ({**good, "annotations": [{**box, "category_id": 4}]}, "category_id 4, which is not among"),
        ({**good, "annotations": [{**box, "image_id": 4}]}, "image_id 4, which is not among"),
        ({**good, "annotations": [{**box, "bbox": [0.1, 0.1, 0.5, 0.5]}]}, "must be pixels"),
        ({**good, "annotations": []}, "nothing to learn"),
        ({**good, "annotations": [{**box, "iscrowd": 1}, {**box, "bbox": []}]}, "nothing to learn"),
        ({**good, "images": [*good["images"], image]}, "comes twice"),
        ({**good, "images": [*good["images"], {**image, "id": 1}]}, "two images that could be"),
        ({**good, "images": [*good["images"], {"id": 1, "file_name": "e.png"}]}, "names 'e.png'"),
    ]:
        trainer.refuses("run", detector_config(write_coco(content)), "--out", "out", says=["coco.json", says])
    write_file("coco.json", json.dumps(good)[:-1])
    trainer.refuses("check", "net.yaml", says=["line 1", "cut short"])


def test_settings_that_do_not_fit_the_files(trainer: Trainer) -> None:
    config = detector_config()
    write_file("list.txt", "a\nz")
    trainer.refuses("check", config, "data.list=list.txt", says=["list.txt names 'z'"])
    trainer.refuses("check", config, "data.names=list.txt", says=["data.names is for YOLO"])
    trainer.refuses("check", config, "data.boxes=photos", says=["no .xml or .txt file"])
    trainer.refuses("check", config, "data.classes=[red, blue]", says=["'lime'"])
    trainer.refuses("check", config, "loss=cross_entropy", says=["use loss: detection"])
    write_yolo("voc")
    trainer.refuses("check", config, says=["both .xml and .txt"])
    assert survey(trainer, config, "data.format=voc")[0]["classes"] == ["blue", "lime", "red"]
    write_file("classes.txt", "red\n\nblue\nlime")
    trainer.refuses("check", config, "data.format=yolo", says=["classes.txt: line 2"])


def test_coco_is_planned_without_its_files(trainer: Trainer, data_home: Path) -> None:
    config = write_config(
        include=str(ROOT / "configs/parts/coco.yaml"),
        model=[{"avg_pool": 128}, {"detection_head": {"kernel": 1}}],
        loss="detection",
    )

    def classes(*overrides: str) -> float:
        return float(trainer.check(config, *overrides)["parameters"] / 9 / (3 + 1) - 4)

    assert classes() == 90
    assert classes("data.path=photos", "data.boxes=voc") == 3
    trainer.refuses("run", config, "--out", "out", says=["get train2017.zip"])
    write_photos(data_home / "coco/train2017")
    coco = coco_of()
    for category, name in zip(coco["categories"], ("boat", "car", "toothbrush"), strict=True):
        category["name"] = name
    write_coco(coco, f"{data_home}/coco/annotations/instances_train2017.json")
    assert classes() == 90
