"""PNG, TIFF, WebP and GIF files in any depth and layout, written from their specifications."""

import struct
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from support import Array

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
Colour = tuple[int, int, int]


def chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def packed_rows(values: Array, depth: int) -> list[bytes]:
    rows = values.reshape(len(values), -1).astype(int)
    return [np.packbits(row[:, None] >> np.arange(depth)[::-1] & 1).tobytes() for row in rows]


def png_parts(
    values: Array, depth: int = 8, *, indexed: bool = False, interlaced: bool = False
) -> list[bytes]:
    """The signature and header, and zlib's stream."""
    kind = 3 if indexed else {1: 0, 2: 4, 3: 2, 4: 6}[np.atleast_3d(values).shape[2]]
    header = struct.pack(">IIBBBBB", values.shape[1], len(values), depth, kind, 0, 0, interlaced)
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    parts = [values[y::down, x::across] for y, down, x, across in adam7] if interlaced else [values]
    rows = b"".join(b"\0" + row for part in parts for row in packed_rows(part, depth))
    return [PNG_SIGNATURE + chunk(b"IHDR", header), zlib.compress(rows)]


def png(
    values: Array,
    depth: int = 8,
    palette: Sequence[Colour] = (),
    more: bytes = b"",
    *,
    interlaced: bool = False,
) -> bytes:
    """`more` is chunks that go before the pixels."""
    start, stream = png_parts(values, depth, indexed=bool(palette), interlaced=interlaced)
    colours = chunk(b"PLTE", np.array(palette, np.uint8).tobytes()) if palette else b""
    return start + colours + more + chunk(b"IDAT", stream) + chunk(b"IEND", b"")


def read_png(content: bytes) -> tuple[int, Array, dict[bytes, bytes]]:
    """The depth, samples and chunks of a predicted mask, whose rows are differences from the one above."""
    chunks: dict[bytes, bytes] = {}
    at = len(PNG_SIGNATURE)
    while at < len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        chunks[kind] = chunks.get(kind, b"") + content[at + 8 : at + 8 + length]
        at += 12 + length
    width, height, depth, kind = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    assert set(rows[1:, 0]) == {2}
    bits = np.unpackbits(rows[:, 1:].cumsum(0).astype(np.uint8), axis=1)[:, : width * channels * depth]
    samples = bits.reshape(height, width, channels, depth) @ (1 << np.arange(depth)[::-1])
    return depth, samples.squeeze(), chunks


def tiff(
    *pages: Array,
    order: str = "<",
    depth: int = 0,
    planar: bool = False,
    tile: int = 0,
    tags: Sequence[Mapping[int, Sequence[int]]] = (),
) -> bytes:
    """Strips of five rows, or tiles. Each page may have its own `tags`."""
    content, link = bytearray(b"II*\0" if order == "<" else b"MM\0*") + bytes(4), 4
    for number, page in enumerate(map(np.atleast_3d, pages)):
        height, width, channels = page.shape
        padded = np.pad(page, [(0, -height % tile), (0, -width % tile), (0, 0)]) if tile else page
        offsets, lengths = [], []
        for plane in np.dsplit(padded, channels if planar else 1):
            for y in range(0, height, tile or 5):
                for x in range(0, width, tile or width):
                    block = plane[y : y + (tile or 5), x : x + (tile or width)]
                    whole = block.astype(page.dtype.newbyteorder("<" if order == "<" else ">")).tobytes()
                    offsets.append(len(content))
                    content += b"".join(packed_rows(block, depth)) if depth else whole
                    lengths.append(len(content) - offsets[-1])
        fields: dict[int, Sequence[int]] = {
            256: [width],
            257: [height],
            258: [depth or 8 * page.itemsize] * channels,
            262: [2 if channels > 2 else 1],
            277: [channels],
            284: [1 + planar],
            339: ["uif".index(page.dtype.kind) + 1] * channels,
        }
        fields |= (
            {322: [tile], 323: [tile], 324: offsets, 325: lengths}
            if tile
            else {273: offsets, 278: [5], 279: lengths}
        )
        fields |= tags[number] if tags else {}
        entries = b""
        for tag, values in sorted(fields.items()):
            body = struct.pack(f"{order}{len(values)}H", *values)
            place = struct.pack(f"{order}I", len(content)) if len(body) > 4 else body.ljust(4, b"\0")
            entries += struct.pack(f"{order}HHI", tag, 3, len(values)) + place
            content += body
        struct.pack_into(f"{order}I", content, link, len(content))
        content += struct.pack(f"{order}H", len(fields)) + entries + bytes(4)
        link = len(content) - 4
    return bytes(content)


def riff_chunk(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def lowest_first(fields: Sequence[tuple[int, int]]) -> bytes:
    """Packs (value, bits) pairs."""
    return np.packbits(
        [value >> bit & 1 for value, bits in fields for bit in range(bits)], bitorder="little"
    ).tobytes()


def lossless_frame(rgba: Array) -> bytes:
    """Every byte has a code of 8 bits, which is its own value."""
    height, width, _ = rgba.shape
    fields = [(0x2F, 8), (width - 1, 14), (height - 1, 14), (int(rgba[..., 3].min() < 255), 1), (0, 6)]
    for unused in (24, 0, 0, 0):  # green's alphabet has lengths too
        # The lengths 0 and 8 are the third and the twelfth in the format's order.
        fields += [(0, 1), (12 - 4, 4), *((place in (2, 11), 3) for place in range(12)), (0, 1)]
        fields += [(1, 1)] * 256 + [(0, 1)] * unused
    fields += [(1, 1), (0, 3)]  # one distance
    fields += [(int(f"{value:08b}"[::-1], 2), 8) for value in rgba[..., [1, 0, 2, 3]].flat]
    return riff_chunk(b"VP8L", lowest_first(fields))


def webp(*frames: Array, exif: bytes = b"") -> bytes:
    size = b"".join((side - 1).to_bytes(3, "little") for side in frames[0].shape[1::-1])
    body = lossless_frame(frames[0])
    if len(frames) > 1:
        timed = [bytes(6) + size + bytes(4) + lossless_frame(frame) for frame in frames]
        body = riff_chunk(b"ANIM", bytes(6)) + b"".join(riff_chunk(b"ANMF", frame) for frame in timed)
    if exif or len(frames) > 1:
        flags = 0x10 | 0x08 * bool(exif) | 0x02 * (len(frames) > 1)
        body = riff_chunk(b"VP8X", bytes([flags, 0, 0, 0]) + size) + body
    return riff_chunk(b"RIFF", b"WEBP" + body + (riff_chunk(b"EXIF", exif) if exif else b""))


def gif(*frames: Array, palette: Sequence[Colour], clear: int | None = None) -> bytes:
    """Up to four colours. The code table is cleared before each pixel, so codes keep 3 bits."""
    height, width = frames[0].shape
    content = b"GIF89a" + struct.pack("<HHBBB", width, height, 0x81, 0, 0)
    content += np.array(palette, np.uint8).tobytes().ljust(12, b"\0")
    for frame in frames:
        codes = lowest_first([(code, 3) for index in frame.flat for code in (4, int(index))] + [(5, 3)])
        content += bytes([0x21, 0xF9, 4, clear is not None, 0, 0, clear or 0, 0])
        content += (
            b"," + struct.pack("<HHHHBB", 0, 0, width, height, 0, 2) + bytes([len(codes)]) + codes + b"\0"
        )
    return content + b";"
