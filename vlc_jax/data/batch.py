"""What the trainer is fed. The first axis of every array is the one split over devices."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

ALIGNMENT = 64


class Batch(NamedTuple):
    inputs: Any  # The model's own NamedTuple.
    # For each loss term: the targets, and which examples it is averaged over.
    targets: dict[str, Any]
    counted: dict[str, Any]
    # Each example's position in its table; -1 for padding.
    example: Any


class Share(NamedTuple):
    """The part of each batch that one host loads."""

    host: int = 0
    hosts: int = 1

    def of(self, rows: int) -> range:
        return range(self.host * rows // self.hosts, (self.host + 1) * rows // self.hosts)


class Plan(NamedTuple):
    # The examples of each step, padded with -1.
    schedule: np.ndarray
    # A batch's first axis must be a multiple of this: devices times passes.
    multiple: int = 1
    # None when evaluating, which needs neither targets nor augmentation.
    training_seed: int | None = None
    # Of a row of tokens. A coarser one gives separate plans the same shapes more often.
    length_multiple: int = 8
    # Without packing, each example has a row of its own.
    packed: bool = True


class Feed(Protocol):
    # Arrays that stay on the devices. The input of the same name holds row numbers into each.
    resident: dict[str, Any]
    # How many batches are best made at once.
    threads: int

    def __len__(self) -> int: ...

    def batch(self, step: int, share: Share) -> Batch:
        """A pure function of the step, so that resuming needs no iterator state."""


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that JAX on a CPU uses where they are. It copies an array that is not aligned."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)
