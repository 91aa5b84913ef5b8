"""Reads TensorBoard's files by its rules. tests/peers holds them to TensorBoard's own readers."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

STEP, SUMMARY, SESSION_LOG = 2, 5, 7


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while message[at] & 0x80:
        value, shift, at = value | (message[at] & 0x7F) << shift, shift + 7, at + 1
    return value | message[at] << shift, at + 1


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        size, at = _varint(message, at) if key & 7 in (0, 2) else (8 if key & 7 == 1 else 4, at)
        yield key >> 3, message[at : at + size] if key & 7 else size
        at += size if key & 7 else 0


def _events(content: bytes) -> Iterator[dict[int, Any]]:
    at = 0
    while at + 16 <= len(content) and (end := at + 16 + struct.unpack_from("<Q", content, at)[0]) <= len(
        content
    ):
        yield dict(_fields(content[at + 12 : end - 4]))
        at = end


def shown_points(files: Iterable[bytes]) -> list[tuple[int, str, float]]:
    """The step, tag and value of each scalar that no later start has dropped."""
    points: list[tuple[int, str, float]] = []
    for event in (event for content in files for event in _events(content)):
        if SESSION_LOG in event:
            points = [point for point in points if point[0] < event[STEP]]
        for _, value in _fields(event.get(SUMMARY, b"")):
            scalar = dict(_fields(value))
            points.append((event[STEP], scalar[1].decode(), struct.unpack("<f", scalar[2])[0]))
    return points
