"""Which examples make up each step. Nothing here depends on the number of devices."""

import enum
import math

import numpy as np


class Stream(enum.IntEnum):
    """Keeps the random choices made from one seed independent."""

    ORDER = 0
    MIRROR = 1
    SUPERVISION = 2


def random(seed: int, stream: Stream, counter: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, stream, counter])


def in_batches(examples: np.ndarray, batch_size: int) -> np.ndarray:
    """Cuts examples into steps, filling the last with -1 so that none is dropped."""
    steps = math.ceil(len(examples) / batch_size)
    padded = np.full(steps * batch_size, -1, np.int32)
    padded[: len(examples)] = examples
    return padded.reshape(steps, batch_size)


def shuffled_epochs(examples: int, batch_size: int, epochs: int, seed: int) -> np.ndarray:
    orders = (random(seed, Stream.ORDER, epoch).permutation(examples) for epoch in range(epochs))
    return np.concatenate([in_batches(order, batch_size) for order in orders])


def evenly_long(schedule: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Deals the same examples out again by length, so that every step has as many tokens."""
    examples = schedule[schedule >= 0]
    dealt = np.full(schedule.size, -1, np.int32)
    dealt[: len(examples)] = examples[np.argsort(-lengths[examples], kind="stable")]
    rounds = dealt.reshape(-1, len(schedule))
    rounds[1::2] = rounds[1::2, ::-1].copy()
    return rounds.T
