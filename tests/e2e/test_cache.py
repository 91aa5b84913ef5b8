"""Prepared copies are never stale, survive accidents, and can be listed and cleared."""

import ctypes
import fcntl
import os
import resource
import shutil
import struct
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from photos import encoded, noise, photo_config, write_classes
from support import (
    MLP,
    Tensors,
    Trainer,
    assert_same_weights,
    files_under,
    read_preprocessing,
    read_weights,
    write_config,
    write_file,
)


@pytest.fixture(autouse=True)
def photos() -> None:
    write_classes("photos")
    photo_config()


def train(trainer: Trainer, *arguments: str, **options: Any) -> Tensors:
    return read_weights(trainer.run("net.yaml", *arguments, **options).event("start")["out"])


def train_uncached(trainer: Trainer, *arguments: str) -> Tensors:
    shutil.rmtree("other-home", ignore_errors=True)
    return train(trainer, *arguments, env={"TRAINER_DATA": "other-home"})


def entries(trainer: Trainer, *arguments: str) -> list[tuple[str, str]]:
    """The name of each entry's original, and its status."""
    found = trainer("cache", "--json", *arguments).event("cache")["entries"]
    return sorted((Path(entry["original"]).name, entry["status"]) for entry in found)


def write_table() -> str:
    write_file("t.csv", "x,kind\n" + "".join(f"{row},{'ab'[row % 2]}\n" for row in range(20)))
    return write_config("table.yaml", data={"type": "csv", "path": "t.csv", "target": "kind"}, model=MLP)


def photos_read_by(action: Callable[[], object]) -> list[str]:
    """The files that were opened meanwhile, as inotify saw them."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        opened, is_folder = 0x20, 0x40000000
        folders = {
            libc.inotify_add_watch(events.fileno(), bytes(f), opened): f.name
            for f in Path("photos").iterdir()
        }
        action()
        content, names = events.read(1 << 16) or b"", []
    while content:
        watch, mask, _, length = struct.unpack_from("iIII", content)
        if not mask & is_folder:
            names.append(f"{folders[watch]}/{content[16 : 16 + length].decode().rstrip(chr(0))}")
        content = content[16 + length :]
    return sorted(names)


def edit_in_disguise() -> None:
    before = os.stat("photos/red/0.bmp")
    Path("photos/red/0.bmp").write_bytes(encoded(noise(12, 10), "BMP"))
    os.utime("photos/red/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat("photos/red/0.bmp").st_size == before.st_size


def swap(first: str, second: str) -> None:
    for old, new in ((first, "aside"), (second, first), ("aside", second)):
        os.rename(old, new)


CHANGES: dict[str, tuple[Callable[[], object], list[str]]] = {
    "edited": (edit_in_disguise, ["red/0.bmp"]),
    "added": (lambda: write_file("photos/blue/00.png", encoded(noise(9, 9))), ["blue/00.png"]),
    "removed": (lambda: os.remove("photos/blue/1.bmp"), []),
    "moved": (lambda: os.rename("photos/blue/1.bmp", "photos/red/9.bmp"), ["red/9.bmp"]),
    "swapped": (lambda: swap("photos/blue/1.bmp", "photos/red/1.bmp"), ["blue/1.bmp", "red/1.bmp"]),
    "classes swapped": (lambda: swap("photos/blue", "photos/red"), []),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen_and_only_it_is_decoded(trainer: Trainer, data_home: Path, change: str) -> None:
    photo_config(augment=["resized_crop"])
    before, after = train(trainer), {}
    make_change, touched = CHANGES[change]
    make_change()
    read = photos_read_by(lambda: after.update(train(trainer)))
    assert set(read) <= set(touched)  # not every file system counts a rename as a change
    assert (after["dense1.weight"] != before["dense1.weight"]).any()
    assert_same_weights(after, train_uncached(trainer))
    assert len(files_under(data_home)) == 1


def test_photos_are_decoded_once(trainer: Trainer) -> None:
    cropped = ["net.yaml", "data.augment=[resized_crop]", "--out", "out"]
    assert len(photos_read_by(lambda: trainer.run(*cropped))) == 8
    Path("link").symlink_to("photos")
    for spelling in ("photos", "photos/", "link"):
        assert photos_read_by(lambda path=spelling: trainer.eval("out", path)) == []
    assert photos_read_by(lambda: trainer.run("net.yaml", "--out", "plain", "--stop-after", "1 step")) == []
    trainer("cache", "clear")  # the same data, whichever entry it came from
    assert_same_weights(train(trainer, "--out", "plain", "--resume"), train_uncached(trainer))


def test_other_options_have_their_own_entry(trainer: Trainer) -> None:
    train(trainer)
    for option in ("data.size=6", "data.channels=1", "data.augment=[resized_crop]"):
        assert_same_weights(train(trainer, option), train_uncached(trainer, option))


def test_a_bad_photo_does_not_lose_the_others(trainer: Trainer) -> None:
    write_classes("photos", each=20)
    write_file("photos/blue/0.bmp", b"BM")
    trainer.refuses("run", "net.yaml", says=["blue/0.bmp"])
    assert photos_read_by(lambda: train(trainer, "data.on_error=skip")) == []
    write_file("photos/blue/0.bmp", encoded(noise(9, 9)))
    assert photos_read_by(lambda: train(trainer)) == ["blue/0.bmp"]


def test_resuming_takes_moved_photos_but_not_edited_ones(trainer: Trainer) -> None:
    trainer.run("net.yaml", "--out", "out", "--stop-after", "1 step")
    shutil.copytree("photos", "copy")
    edit_in_disguise()
    trainer.refuses("run", "net.yaml", "--out", "out", "--resume", says=["data"])
    resumed = train(trainer, "--out", "out", "--resume", "data.path=copy")
    assert_same_weights(resumed, train(trainer, "data.path=copy"))


@pytest.mark.parametrize("config", ["net.yaml", "table.yaml"])
def test_a_damaged_entry_is_made_again(trainer: Trainer, data_home: Path, config: str) -> None:
    write_table()
    trainer.run(config, "--out", "first")
    (entry,) = files_under(data_home)
    whole, times = entry.read_bytes(), (entry.stat().st_atime, entry.stat().st_mtime)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (7, -40, -32, -2)]
    for number, content in enumerate([b"", whole[: len(whole) // 2], whole + b"\0", *flipped]):
        entry.write_bytes(content)
        os.utime(entry, times)
        assert number or entries(trainer) == [("", "damaged")]
        trainer.run(config, "--out", str(number))
        assert entry.read_bytes()[:-32] == whole[:-32]
        assert_same_weights(read_weights(str(number)), read_weights("first"))


def test_a_large_entry_is_checked_once_it_has_been_written_to(trainer: Trainer, data_home: Path) -> None:
    trainer("check", "--data", "net.yaml", "data.size=1200", "data.normalize=none")
    entry = max(files_under(data_home), key=lambda path: path.stat().st_size)
    os.utime(entry)
    assert entry.stat().st_size > 32 << 20
    assert entries(trainer) == [("photos", "kept")] * 2  # the second has the shares of the classes
    with entry.open("r+b") as file:
        file.write(b"scribble")
    assert sorted(entries(trainer)) == [("", "damaged"), ("photos", "kept")]


def test_a_full_disk_is_a_failure_that_loses_nothing(trainer: Trainer, data_home: Path) -> None:
    train(trainer)
    kept = files_under(data_home)
    write_file("photos/red/new.png", encoded(noise(9, 9)))
    says = ["cannot write", "trainer cache clear", "TRAINER_DATA"]
    trainer.refuses("check", "--data", "net.yaml", says=says, status=1, limits={resource.RLIMIT_FSIZE: 1100})
    assert files_under(data_home) == kept
    assert photos_read_by(lambda: train(trainer)) == ["red/new.png"]


def test_without_a_folder_to_write_in_small_data_still_trains(trainer: Trainer) -> None:
    nowhere = {"TRAINER_DATA": str(write_file("file", "") / "home")}
    assert_same_weights(train(trainer, env=nowhere), train(trainer))
    trainer.run(write_table(), env=nowhere)
    trainer.refuses("run", "net.yaml", "data.size=1200", says=["TRAINER_DATA"], env=nowhere)


def test_runs_that_start_together_prepare_once(trainer: Trainer, data_home: Path) -> None:
    def start_two() -> None:
        with ExitStack() as stack, write_file(data_home / "prepared" / ".lock", "").open("w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
            runs = [
                stack.enter_context(trainer.spawn("run", "net.yaml", "--out", out, **pipes)) for out in "ab"
            ]
            assert all(run.stderr and b"waiting for another" in run.stderr.readline() for run in runs)
            fcntl.lockf(lock, fcntl.LOCK_UN)
            assert [run.wait() for run in runs] == [0, 0]

    assert len(photos_read_by(start_two)) == 8
    assert_same_weights(read_weights("a"), read_weights("b"))


def test_clearing_does_not_harm_a_run(trainer: Trainer, data_home: Path) -> None:
    photo_config(augment=["resized_crop"], size=200)  # too large for the loader to be far ahead
    with trainer.live_run("net.yaml", "--out", "out", "epochs=25") as run:
        run.reach(1)
        assert entries(trainer, "clear") == [("photos", "removed")]
        assert run.finish().status == 0
    assert not files_under(data_home)
    assert_same_weights(read_weights("out"), train(trainer, "epochs=25"))


def test_listing_and_clearing(trainer: Trainer, data_home: Path) -> None:
    assert entries(trainer) == []
    odd = os.fsdecode(b"more/gr\xfcn")
    for folder in ("photos", "photos2", odd):
        write_classes(folder)
        trainer("check", "--data", "net.yaml", f"data.path={folder}")
    trainer("check", "--data", write_table())
    assert entries(trainer) == [("grün", "kept"), ("photos", "kept"), ("photos2", "kept"), ("t.csv", "kept")]
    listed = trainer("cache", "list", "--json").event("cache")
    assert listed["bytes"] == sum(path.stat().st_size for path in files_under(data_home))
    assert str(Path("photos2").resolve()) in trainer("cache").stdout
    assert entries(trainer, "clear", "photos/") == [("photos", "removed")]
    assert entries(trainer, "clear", "more") == [("grün", "removed")]
    shutil.rmtree("photos2")
    write_file("t.csv", "x,kind\n")
    write_file(data_home / "prepared" / f"{'-'.join(['0' * 16] * 3)}.partial", "left by a kill")
    assert entries(trainer) == [("", "unfinished"), ("photos2", "original gone"), ("t.csv", "outdated")]
    others = {write_file(data_home / name, "") for name in ("prepared/notes.txt", "mnist/download.gz")}
    trainer("cache", "clear")
    assert files_under(data_home) == others
    trainer.refuses("cache", "purge", says=["list or clear"])


def test_clearing_spares_what_is_not_an_entry(trainer: Trainer, data_home: Path) -> None:
    theirs = write_file(data_home / "prepared" / "123e4567-e89b-12d3-a456-426614174000", "mine")
    trainer("cache", "clear")
    assert theirs.exists()


def test_the_kept_statistics_of_a_large_set_belong_to_one_split(trainer: Trainer) -> None:
    photo_config(size=1200)  # eight photos are then past 32 MB

    def means(*arguments: str, **options: Any) -> list[float]:
        model = "model=[global_avg_pool, dense: $classes]"
        run = trainer.run("net.yaml", model, "steps=1", "batch_size=1", *arguments, **options)
        return list(read_preprocessing(run.event("start")["out"])["inputs"]["mean"])

    whole = means()
    assert len(entries(trainer)) == 3  # the photos, their statistics and the shares of the classes
    assert means() == whole
    assert len(entries(trainer)) == 3
    assert means("data.limit=2") != whole
