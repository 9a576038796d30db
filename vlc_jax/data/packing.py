"""Packs each step's examples into rows of one length, so that little is spent on padding.

Lengths come from the records' index, so every host finds the same packing on its own.
"""

from typing import NamedTuple

import numpy as np

from vlc_jax.models.hardware import steps_a_compilation

MOST_SHAPES = 4
# The row length at which attention costs as much as the rest of the model.
ATTENTION_PARITY = 1800
SAMPLED_STEPS = 32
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
    placement = fill_rows(lengths, row_length)
    rows = _round_to_few_sizes(_rows_needed(placement, multiple))
    return Packing(placement, row_length, int(placement.slot.max()) + 1, rows)


def one_a_row(lengths: np.ndarray, multiple: int = 1) -> Packing:
    """Plain padding, as the PyTorch baseline has it."""
    zeros = np.zeros(lengths.shape, np.int16)
    placement = Placement(np.where(lengths > 0, np.arange(lengths.shape[1]), -1), zeros, zeros)
    return Packing(placement, int(lengths.max()), 1, _rows_needed(placement, multiple))


def fill_rows(lengths: np.ndarray, row_length: int) -> Placement:
    """Fills one row after another, each as fully as the examples that are left allow."""
    placed = np.zeros((*lengths.shape, 3), np.int16)
    placed[..., 0] = -1
    for step, sizes in enumerate(lengths.tolist()):
        waiting = sorted((at for at, size in enumerate(sizes) if size), key=lambda at: -sizes[at])
        row = 0
        while waiting:
            start = 0
            for slot, at in enumerate(_fullest_row(waiting, sizes, row_length)):
                placed[step, at] = row, slot, start
                start += sizes[at]
                waiting.remove(at)
            row += 1
    return Placement(*np.moveaxis(placed, -1, 0))


def _fullest_row(waiting: list[int], sizes: list[int], row_length: int) -> list[int]:
    """The longest example, and the subset of the others that best fills the rest of its row."""
    longest, *others = waiting
    room = row_length - sizes[longest]
    # Bit n of sums[k] says that some of the first k others are n tokens long together.
    sums, fitting = [1], (2 << room) - 1
    for at in others:
        if sums[-1] >> room:
            break
        sums.append((sums[-1] | sums[-1] << sizes[at]) & fitting)
    chosen, left = [longest], sums[-1].bit_length() - 1
    for k in reversed(range(len(sums) - 1)):
        if not sums[k] >> left & 1:
            chosen.append(others[k])
            left -= sizes[others[k]]
    return chosen


def _rows_needed(placement: Placement, multiple: int) -> np.ndarray:
    return (placement.row.max(axis=1).astype(int) // multiple + 1) * multiple


def _cheapest_row_length(lengths: np.ndarray, multiple: int, length_multiple: int) -> int:
    """Longer rows fill better, but each token attends over the whole of its row."""
    sample = lengths[:: max(1, len(lengths) // SAMPLED_STEPS)]

    def cost(row_length: int) -> float:
        rows = _rows_needed(fill_rows(sample, row_length), multiple).mean()
        return rows * row_length * (1 + row_length / ATTENTION_PARITY)

    shortest = -(-int(lengths.max()) // length_multiple) * length_multiple
    return min(range(shortest, shortest + LONGER_BY_AT_MOST + 1, length_multiple), key=cost)


def _round_to_few_sizes(needed: np.ndarray) -> np.ndarray:
    """Adds a size while the padding that it saves outweighs compiling for it."""

    def rounded(sizes: list[int]) -> np.ndarray:
        return np.sort(sizes)[np.searchsorted(np.sort(sizes), needed)]

    sizes = [int(needed.max())]
    while len(sizes) < MOST_SHAPES:
        more = min(([*sizes, size] for size in np.unique(needed)), key=lambda s: rounded(s).sum())
        if (rounded(sizes) - rounded(more)).sum() < steps_a_compilation() * needed.mean():
            break
        sizes = more
    return rounded(sizes)
