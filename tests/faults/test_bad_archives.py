"""Archives that would leave their folder, or are cut or corrupt: all is unpacked, or nothing changes."""

import gzip
import os
import tarfile
from pathlib import Path

import pytest
from archives import ARCHIVE, FETCH, GOOD, Entry, entry, hard, packed, place_archive, soft
from faulty import Faulty
from sweeping import read_files, restore

from support import write_file

UP = "../../../"  # from kept/pets/images.partial, where entries are written, to the working folder
LONG = "images/" + 60 * "./"  # past what a plain header holds


def refused(faulty: Faulty, content: bytes) -> str:
    place_archive(content)
    write_file("kept/pets/.lock", "")
    victim = write_file("victim", "untouched")
    before = read_files(".")
    error = faulty.ends(*FETCH, status=2).stderr
    assert ARCHIVE in error
    assert read_files(".") == before
    assert not os.path.lexists("kept/pets/images")
    assert victim.stat().st_nlink == 1
    return error


def escapes() -> list[list[Entry]]:
    """All of them aim at the test's own folder."""
    victim = str(Path("victim").resolve())
    return [
        *([entry(name)] for name in (f"{UP}victim", f"images/../{UP}victim", f".//{UP}victim", victim)),
        [entry(f"{UP}new", tarfile.DIRTYPE)],
        [entry("images/..", tarfile.DIRTYPE)],
        [entry(f"{LONG}../{UP}victim")],
        [soft("images/link", f"../{UP}victim"), entry("images/link")],
        [soft("images/link", victim), entry("images/link")],
        [soft("images/link", str(Path.cwd())), entry("images/link/victim")],
        [soft("images/link", f"{60 * './'}../{UP}"), entry("images/link/victim")],
        [soft("images/here", "."), soft("images/here/up", ".."), entry(f"images/up/{UP}victim")],
        [soft("images", "../annotations"), entry("images/trimaps/mask")],
        [hard("images/link", f"{UP}victim"), entry("images/link")],
        [hard("images/link", victim), entry("images/link")],
        [hard("images/link", f"{LONG}../{UP}victim"), entry("images/link")],
        [hard(f"{UP}new", "images/first")],
        [soft(f"{UP}new", "victim")],
    ]


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_no_path_or_link_leaves_the_folder(faulty: Faulty, form: int) -> None:
    for entries in escapes():
        assert "out of the folder" in refused(faulty, packed([entry("images/first"), *entries], form))


def test_an_extended_header_cannot_hide_the_way_out(faulty: Faulty) -> None:
    for sly in [
        entry("images/plain", path=f"{UP}victim"),
        entry("images/plain", **{"GNU.sparse.name": f"{UP}victim"}),
        soft("images/plain", "first", linkpath=f"../{UP}victim"),
        hard("images/plain", "images/first", linkpath=f"{UP}victim"),
    ]:
        assert "out of the folder" in refused(faulty, packed([entry("images/first"), sly]))


@pytest.mark.parametrize("target", [".", "annotations"])
def test_the_folder_itself_cannot_be_a_link(faulty: Faulty, target: str) -> None:
    """Once moved into place, it would lead to what lies beside it."""
    content = packed([entry("annotations/file"), soft("images", target)])
    assert "does not hold the folder images" in refused(faulty, content)


def test_entries_that_cannot_be_made_are_the_archives_fault(faulty: Faulty) -> None:
    first = entry("images/first")
    for entries in [
        [hard("images/link", "images/absent")],
        [hard("images/link", "images")],
        [soft("images/first", "other")],
        [soft("images/link", "first"), entry("images/link")],
        [soft("images/link", "link"), entry("images/link/file")],
        [entry("images/first/file")],
        [entry("images")],
        [entry(f"images/{300 * 'n'}")],
        [entry(f"images/{300 * 'n'}/file")],
        *([entry("images/special", kind)] for kind in (tarfile.FIFOTYPE, tarfile.CHRTYPE, tarfile.BLKTYPE)),
    ]:
        assert "is refused" in refused(faulty, packed([first, *entries]))


def test_a_link_left_where_the_unpacking_starts_is_not_followed(faulty: Faulty) -> None:
    place_archive()
    victim = write_file("beside/images/two", "untouched")
    os.symlink("../../beside", "kept/pets/images.partial")
    faulty.ends(*FETCH)
    assert (victim.read_text(), Path("kept/pets/images/two").read_text()) == ("untouched", "images/two")


def test_an_archive_is_cut_at_every_byte(faulty: Faulty) -> None:
    for length in range(len(GOOD)):
        refused(faulty, GOOD[:length])


def test_a_bit_is_wrong_in_each_byte(faulty: Faulty) -> None:
    """A few bits, such as those of the time in gzip's header, change nothing that is unpacked."""
    faulty.ends(*place_archive())
    expected = read_files("kept/pets/images")
    for place in range(len(GOOD)):
        content = bytearray(GOOD)
        content[place] ^= 1 << place % 8
        restore({})
        if faulty(*place_archive(bytes(content))).status == 0:
            assert read_files("kept/pets/images") == expected, place
        else:
            refused(faulty, bytes(content))


def test_damage_that_only_the_checksum_shows(faulty: Faulty) -> None:
    stored = gzip.compress(gzip.decompress(GOOD), compresslevel=0)
    one = stored.rindex(b"images/a/one")  # the file's content, which no header's sum covers
    assert "damaged" in refused(faulty, stored[:one] + b"I" + stored[one + 1 :])
