"""TFRecord framing: each payload behind its length, and a masked CRC-32C of each."""

import struct
from collections.abc import Iterable, Iterator
from typing import IO

import google_crc32c

from vlc_jax.errors import InputError

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")
OVERHEAD = HEADER.size + FOOTER.size


def checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(payloads: Iterable[bytes]) -> bytes:
    parts: list[bytes] = []
    for payload in payloads:
        length_checksum = checksum(struct.pack("<Q", len(payload)))
        parts += HEADER.pack(len(payload), length_checksum), payload, FOOTER.pack(checksum(payload))
    return b"".join(parts)


def read_record(file: IO[bytes], name: object, offset: int) -> bytes:
    """Reads the record that starts at `offset`; `name` is the file's, for the error."""
    file.seek(offset)
    return next_record(file, name, offset)


def next_record(file: IO[bytes], name: object, offset: int) -> bytes:
    """Reads on from where the stream is, which is `offset` in the file `name`."""
    header = file.read(HEADER.size)
    if len(header) == HEADER.size:
        length, length_checksum = HEADER.unpack(header)
        if length_checksum == checksum(header[:8]) and length < 1 << 31:
            payload = file.read(length)
            if file.read(FOOTER.size) == FOOTER.pack(checksum(payload)):
                return payload
    raise InputError(f"{name}: the record at byte {offset} is cut short or fails its checksum.")


def scan(file: IO[bytes], name: object) -> Iterator[tuple[int, bytes]]:
    """Yields the offset and payload of every record."""
    offset, end = 0, file.seek(0, 2)
    while offset < end:
        payload = read_record(file, name, offset)
        yield offset, payload
        offset += len(payload) + OVERHEAD
