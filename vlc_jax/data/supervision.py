"""Weak targets for the fusion attention: it should favour inferences that mention an answer."""

from collections.abc import Sequence

import numpy as np

from vlc_jax.data.order import Stream, random

HELPFUL, UNHELPFUL, QUESTION_IF_NONE_HELPS = 0.8, 0.05, 0.25
# 500 of the paper's 4,000 questions may have no helpful inference.
UNHELPED_SHARE = 1 / 8


def draw_supervised(is_helped: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Marks the training questions that get a target."""
    drawn = random(seed, Stream.SUPERVISION).permutation(len(is_helped))[:count]
    supervised = np.zeros(len(is_helped), bool)
    supervised[drawn[is_helped[drawn]]] = True
    supervised[drawn[~is_helped[drawn]][: int(count * UNHELPED_SHARE)]] = True
    return supervised


def attention_target(mentions_answer: Sequence[int], inferences: int) -> np.ndarray:
    """One weight for each of K inferences, then one for the question."""
    weights = np.full(inferences + 1, UNHELPFUL, np.float32)
    helpful = np.flatnonzero(mentions_answer[:inferences])
    weights[helpful] = HELPFUL
    if not len(helpful):
        weights[-1] = QUESTION_IF_NONE_HELPS
    return weights / weights.sum()
