"""CIFAR and IDX files, in the forms that they go around in."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import reference
from support import (
    LINEAR,
    FakeSet,
    Trainer,
    fake_set,
    files_under,
    idx_bytes,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
)

ARCHIVES = {
    "cifar10": ("cifar-10-binary.tar.gz", "cifar-10-batches-bin"),
    "cifar100": ("cifar-100-binary.tar.gz", "cifar-100-binary"),
}
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def linear_config(kind: str, **keys: str) -> str:
    return write_config(data={"type": kind, "val": 0, **keys}, model=LINEAR, optimizer={"lr": 0})


def assert_reads_as(trainer: Trainer, config: str, fake: FakeSet) -> str:
    """Compares an untrained linear model's losses on both halves. Gives the run's folder."""
    result = trainer.run(config)
    run = str(result.event("done")["out"])
    pixels = fake.train[0].astype(np.float64)
    mean, std = pixels.mean((0, 2, 3), keepdims=True), pixels.std((0, 2, 3), keepdims=True)
    found = [result.event("epoch")["train_loss"], trainer.eval(run)["loss"]]
    for loss, (images, labels) in zip(found, [fake.train, fake.test], strict=True):
        logits = reference.dense(
            read_weights(run), "dense1", ((images - mean) / std).reshape(len(images), -1)
        )
        assert loss == pytest.approx(reference.cross_entropy(labels)(logits)[0], rel=1e-5)
    return run


@pytest.mark.parametrize("gzipped", [False, True], ids=["plain", "gz"])
@pytest.mark.parametrize(
    ("kind", "count", "second_class"),
    [
        ("cifar10", 10, "automobile"),
        ("cifar100", 100, "aquarium_fish"),
        ("mnist", 10, "1"),
        ("fashion_mnist", 10, "Trouser"),
    ],
)
def test_a_set_is_read_from_the_data_folder(
    trainer: Trainer, data_home: Path, kind: str, count: int, second_class: str, gzipped: bool
) -> None:
    fake = fake_set(kind)
    fake.write(data_home / kind, gzipped=gzipped)
    classes = read_preprocessing(assert_reads_as(trainer, linear_config(kind), fake))["classes"]
    assert (len(classes), classes[1]) == (count, second_class)


@pytest.mark.parametrize("kind", ARCHIVES)
def test_an_archive_is_read_without_unpacking_beside_it(trainer: Trainer, kind: str) -> None:
    fake, (name, inner) = fake_set(kind), ARCHIVES[kind]
    archive = fake.write_tar(f"files/{name}", inner)
    assert_reads_as(trainer, linear_config(kind, path="files"), fake)
    assert_reads_as(trainer, linear_config(kind, path=str(archive)), fake)
    assert list(Path("files").iterdir()) == [archive]


@pytest.mark.parametrize(
    ("kind", "inner"),
    [("cifar10", "cifar-10-batches-bin"), ("mnist", "MNIST/raw"), ("fashion_mnist", "FashionMNIST/raw")],
)
def test_the_usual_inner_folders_are_searched(trainer: Trainer, kind: str, inner: str) -> None:
    fake = fake_set(kind)
    fake.write(f"files/{inner}")
    assert_reads_as(trainer, linear_config(kind, path="files"), fake)


def test_files_that_were_renamed_or_unpacked_on_the_way_are_read(trainer: Trainer) -> None:
    fake = fake_set("mnist")
    folder = fake.write("files")
    (folder / IMAGES).rename(folder / "train-images.idx3-ubyte")
    (folder / LABELS).rename(folder / f"{LABELS}.gz")
    assert_reads_as(trainer, linear_config("mnist", path="files"), fake)


@pytest.mark.parametrize(("variable", "inner"), [("XDG_CACHE_HOME", "trainer"), ("HOME", ".cache/trainer")])
def test_the_data_folder_defaults_to_the_users_cache(trainer: Trainer, variable: str, inner: str) -> None:
    fake = fake_set("mnist")
    fake.write(f"user/{inner}/mnist")
    trainer.env.update({"TRAINER_DATA": "", variable: str(Path("user").resolve())})
    assert_reads_as(trainer, linear_config("mnist"), fake)


def test_an_edited_packed_file_is_read_anew(trainer: Trainer, data_home: Path) -> None:
    config = linear_config("mnist", path="files")
    for seed in (0, 1):
        fake = fake_set("mnist", seed=seed)
        fake.write("files", gzipped=True)
        assert_reads_as(trainer, config, fake)
        assert len(files_under(data_home)) == 4


def test_the_official_test_files_can_validate(trainer: Trainer) -> None:
    fake_set("cifar10").write("files")
    result = trainer.run(linear_config("cifar10", path="files"), "data.val=test", "--out", "run")
    assert (result.event("start")["train_samples"], result.event("start")["val_samples"]) == (50, 20)
    assert trainer.eval("run")["loss"] == pytest.approx(result.event("epoch")["val_loss"])


def test_eval_takes_another_folder_of_the_same_kind(trainer: Trainer) -> None:
    fake_set("mnist").write("files")
    fake_set("mnist", train=30, test=7, seed=1).write("other")
    trainer.run(linear_config("mnist", path="files"), "--out", "run")
    assert trainer.eval("run", "other")["samples"] == 7
    assert trainer.eval("run", "other", "--split", "train")["samples"] == 30


MNIST, CIFAR = fake_set("mnist").files, fake_set("cifar10").files
PACKED = gzip.compress(MNIST[IMAGES], mtime=0)
DAMAGES = {
    "cut-images": ("mnist", IMAGES, MNIST[IMAGES][:-1], "cut short"),
    "cut-header": ("mnist", IMAGES, MNIST[IMAGES][:9], "cut short"),
    "labels-for-images": ("mnist", IMAGES, MNIST[LABELS], "IDX"),
    "web-page": ("mnist", IMAGES, b"<html>Forbidden, and some more words</html>", "IDX"),
    "other-size": ("mnist", IMAGES, idx_bytes(np.zeros((50, 20, 20), np.uint8)), "20x20"),
    "fewer-labels": ("mnist", LABELS, idx_bytes(np.zeros(49, np.uint8)), "49"),
    "label-past-nine": ("mnist", LABELS, MNIST[LABELS][:-1] + bytes([77]), "77"),
    "cut-gzip": ("mnist", IMAGES, PACKED[:-100], "cut short"),
    "damaged-gzip": ("mnist", IMAGES, PACKED[:5000] + bytes(8) + PACKED[5008:], "damaged"),
    "cut-batch": ("cifar10", "data_batch_3.bin", CIFAR["data_batch_3.bin"][:-1], "cut short"),
    "empty-batch": ("cifar10", "data_batch_3.bin", b"", "cut short"),
    "class-past-nine": ("cifar10", "data_batch_3.bin", bytes([77]) + CIFAR["data_batch_3.bin"][1:], "77"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_named(trainer: Trainer, data_home: Path, damage: str) -> None:
    kind, name, content, problem = DAMAGES[damage]
    write_file(fake_set(kind).write("files") / name, content)
    trainer.refuses("run", linear_config(kind, path="files"), says=[name, problem])
    assert not files_under(data_home)


def test_a_cut_or_incomplete_archive_is_named(trainer: Trainer) -> None:
    fake, (name, inner) = fake_set("cifar10"), ARCHIVES["cifar10"]
    config = linear_config("cifar10", path="files")
    archive = fake.write_tar(f"files/{name}", inner)
    archive.write_bytes(archive.read_bytes()[:50_000])
    trainer.refuses("run", config, says=[name, "cut short"])
    del fake.files["data_batch_4.bin"]
    fake.write_tar(archive, inner)
    trainer.refuses("run", config, says=[name, "data_batch_4.bin"])


def test_a_given_folder_that_lacks_a_file_is_not_downloaded_into(trainer: Trainer) -> None:
    (fake_set("mnist").write("files") / LABELS).unlink()
    result = trainer.refuses("run", linear_config("mnist", path="files"), says=["files", LABELS])
    assert "downloading" not in result.stderr
    trainer.refuses("run", linear_config("mnist", path="nowhere"), says=["nowhere"])
    assert not Path("nowhere").exists()
