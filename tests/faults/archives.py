"""Archives for `trainer fetch pets`, which unpacks those that it finds in the folder that it is given."""

import gzip
import io
import tarfile
from collections.abc import Sequence

from support import write_file

FETCH = ["fetch", "pets", "data.path=kept/pets"]
ARCHIVE = "kept/pets/images.tar.gz"

Entry = tuple[tarfile.TarInfo, bytes]


def entry(name: str, kind: bytes = tarfile.REGTYPE, target: str = "", **pax: str) -> Entry:
    """A file's content is its name. `pax` holds extended headers, which override the plain ones."""
    member = tarfile.TarInfo(name)
    content = name.encode() if kind == tarfile.REGTYPE else b""
    member.type, member.linkname, member.pax_headers, member.size = kind, target, pax, len(content)
    return member, content


def soft(name: str, target: str, **pax: str) -> Entry:
    return entry(name, tarfile.SYMTYPE, target, **pax)


def hard(name: str, target: str, **pax: str) -> Entry:
    return entry(name, tarfile.LNKTYPE, target, **pax)


def packed(entries: Sequence[Entry], form: int = tarfile.PAX_FORMAT) -> bytes:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=form) as tar:
        for member, content in entries:
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(plain.getvalue(), mtime=0)


GOOD = packed(
    [entry("images/a/one"), entry("images/two"), soft("images/b", "a"), hard("images/c", "images/two")]
)


def place_archive(content: bytes = GOOD) -> list[str]:
    """The masks are there already, so only the photos are wanted."""
    write_file("kept/pets/annotations/trimaps/mask", "theirs")
    write_file(ARCHIVE, content)
    return FETCH
