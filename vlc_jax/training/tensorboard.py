"""TensorBoard's scalar events, encoded here because the libraries that write them import torch."""

import struct
from collections.abc import Mapping

from vlc_jax.records import tfrecord

# Protocol buffers' wire types.
VARINT, DOUBLE, NESTED, FLOAT = 0, 1, 2, 5


def event(step: int, time: float, scalars: Mapping[str, float]) -> bytes:
    """A log is these, joined. Field numbers are those of event.proto and summary.proto."""
    values = (
        _field(1, NESTED, tag.encode()) + _field(2, FLOAT, struct.pack("<f", value))
        for tag, value in scalars.items()
    )
    summary = b"".join(_field(1, NESTED, value) for value in values)
    moment = _field(1, DOUBLE, struct.pack("<d", time)) + _field(2, VARINT, _varint(step))
    return tfrecord.frame([moment + _field(5, NESTED, summary)])


def _field(number: int, wire_type: int, content: bytes) -> bytes:
    length = _varint(len(content)) if wire_type == NESTED else b""
    return _varint(number << 3 | wire_type) + length + content


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([128 | low]) + _varint(rest) if rest else bytes([low])
