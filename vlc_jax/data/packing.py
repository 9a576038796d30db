"""Packs each step's examples into rows of one length, so that little is spent on padding.

Lengths come from the records' index, so every host finds the same packing on its own.
"""

from typing import NamedTuple

import numpy as np

MOST_SHAPES = 4
# Compiling for one more shape costs about as much as this many steps.
COMPILE_COST = 15
# The row length at which attention costs as much as the rest of the model.
ATTENTION_PARITY = 1800
SAMPLED_STEPS = 64
LONGER_BY_AT_MOST = 128


class Placement(NamedTuple):
    """Where each example of each step goes; `row` is -1 for padding."""

    row: np.ndarray
    slot: np.ndarray
    start: np.ndarray


class Packing(NamedTuple):
    placement: Placement
    row_length: int
    slots: int
    rows: np.ndarray  # For each step.


def pack(lengths: np.ndarray, multiple: int = 1, length_multiple: int = 8) -> Packing:
    """Packs `lengths[step, example]`, with 0 for padding, into a few shapes."""
    row_length = _cheapest_row_length(lengths, multiple, length_multiple)
    placement = first_fit(lengths, row_length)
    rows = _round_to_few_sizes(_rows_needed(placement, multiple))
    return Packing(placement, row_length, int(placement.slot.max()) + 1, rows)


def one_a_row(lengths: np.ndarray, multiple: int = 1) -> Packing:
    """Plain padding, as the PyTorch baseline has it."""
    zeros = np.zeros(lengths.shape, np.int16)
    placement = Placement(np.where(lengths > 0, np.arange(lengths.shape[1]), -1), zeros, zeros)
    return Packing(placement, int(lengths.max()), 1, _rows_needed(placement, multiple))


def first_fit(lengths: np.ndarray, row_length: int) -> Placement:
    """Puts each example, longest first, into the first row with room; all steps at once."""
    steps = np.arange(len(lengths))
    # At most one row ends up half empty.
    most_rows = 2 * int(lengths.sum(axis=1).max()) // row_length + 1
    used, held = np.zeros((2, len(lengths), most_rows), np.int16)
    placement = Placement(*np.zeros((3, *lengths.shape), np.int16))
    for example in np.argsort(-lengths, axis=1, kind="stable").T:
        length = lengths[steps, example].astype(np.int16)
        row = np.argmax(used <= row_length - length[:, None], axis=1)
        placement.row[steps, example] = np.where(length > 0, row, -1)
        placement.slot[steps, example] = np.where(length > 0, held[steps, row], 0)
        placement.start[steps, example] = used[steps, row]
        used[steps, row] += length
        held[steps, row] += length > 0
    return placement


def _rows_needed(placement: Placement, multiple: int) -> np.ndarray:
    return (placement.row.max(axis=1).astype(int) // multiple + 1) * multiple


def _cheapest_row_length(lengths: np.ndarray, multiple: int, length_multiple: int) -> int:
    """Longer rows fill better, but each token attends over the whole of its row."""
    sample = lengths[:: max(1, len(lengths) // SAMPLED_STEPS)]

    def cost(row_length: int) -> float:
        rows = _rows_needed(first_fit(sample, row_length), multiple).mean()
        return rows * row_length * (1 + row_length / ATTENTION_PARITY)

    shortest = -(-int(lengths.max()) // length_multiple) * length_multiple
    return min(range(shortest, shortest + LONGER_BY_AT_MOST + 1, length_multiple), key=cost)


def _round_to_few_sizes(needed: np.ndarray) -> np.ndarray:
    def rounded(sizes: list[int]) -> np.ndarray:
        return np.sort(sizes)[np.searchsorted(np.sort(sizes), needed)]

    sizes = [int(needed.max())]
    while len(sizes) < MOST_SHAPES:
        more = min(([*sizes, size] for size in np.unique(needed)), key=lambda s: rounded(s).sum())
        if (rounded(sizes) - rounded(more)).sum() < COMPILE_COST * needed.mean():
            break
        sizes = more
    return rounded(sizes)
