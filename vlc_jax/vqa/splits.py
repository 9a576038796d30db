"""Cuts the holdout split and adds extra data, without letting a scene cross a split."""

import logging
import math

from vlc_jax.errors import InputError
from vlc_jax.files import digest
from vlc_jax.vqa.datasets.base import Dataset
from vlc_jax.vqa.questions import Question

log = logging.getLogger(__name__)


def read_splits(
    dataset: Dataset, *, holdout: float, extra: bool, seed: int
) -> tuple[dict[str, list[Question]], dict[str, int]]:
    """Returns the questions of each split, and what became of the extra ones."""
    splits = {name: dataset.questions(name) for name in dataset.splits()}
    if "train" not in splits:
        return splits, {}
    if holdout:
        splits["train"], splits["holdout"] = _cut(dataset, splits["train"], holdout, seed)
    candidates = dataset.extra_questions() if extra else []
    if not candidates:
        return splits, {}

    unseen = {dataset.scene(q) for name in splits if name != "train" for q in splits[name]}
    safe = [question for question in candidates if dataset.scene(question) not in unseen]
    present = {question.id for question in splits["train"]}
    added = [question for question in safe if question.id not in present]
    splits["train"] += added
    counts = {"added": len(added), "removed_as_leaks": len(candidates) - len(safe)}
    log.info("Extra questions: %d added, %d removed as leaks.", *counts.values())
    return splits, counts


def _cut(
    dataset: Dataset, questions: list[Question], share: float, seed: int
) -> tuple[list[Question], list[Question]]:
    # Ranked by a question rather than the scene's name, which may hold the data folder's path.
    rank = {dataset.scene(question): digest([seed, question.id]) for question in questions}
    cut = set(sorted(rank, key=rank.__getitem__)[: math.ceil(share * len(rank))])
    if len(cut) == len(rank):
        raise InputError(
            f"{dataset.files('train')[0]} has too few scenes ({len(rank)}) to hold any out. "
            "Add more, or set prepare.holdout=0."
        )
    return (
        [question for question in questions if dataset.scene(question) not in cut],
        [question for question in questions if dataset.scene(question) in cut],
    )
