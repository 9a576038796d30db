"""Batches of an image and a question vector, for the binary models."""

import io
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image

from vlc_jax.data.batch import Batch, Plan, Share
from vlc_jax.errors import InputError, some_of
from vlc_jax.models.binary import ANSWERS, Pair
from vlc_jax.records.reader import Table
from vlc_jax.records.schema import IMAGE_SIDE
from vlc_jax.vqa.normalize import normalize
from vlc_jax.vqa.questions import Question

DECODING_THREADS = 4


def read_pixels(images: Table, positions: np.ndarray) -> np.ndarray:
    pixels = np.empty((len(positions), IMAGE_SIDE, IMAGE_SIDE, 3), np.uint8)
    for at, record in enumerate(images.read(positions)):
        pixels[at] = np.asarray(Image.open(io.BytesIO(record["pixels"])))
    return pixels


def yes_labels(questions: Sequence[Question], source: object) -> np.ndarray:
    """1 where most people said yes, 0 where most said no, and a half for a tie."""
    votes = np.array(
        [[[*map(normalize, q.answers)].count(answer) for answer in ANSWERS] for q in questions]
    )
    if others := [q.id for q, counts in zip(questions, votes, strict=True) if not counts.any()]:
        raise InputError(
            f"A binary model needs yes or no as the answer, but {source} has other answers for "
            f"questions {some_of(others)}."
        )
    return ((np.sign(votes[:, 1] - votes[:, 0]) + 1) / 2).astype(np.float32)


class PairFeed:
    def __init__(
        self,
        views: jax.Array | np.ndarray | Table,
        view_of: np.ndarray,
        vectors: np.ndarray,
        labels: np.ndarray | None,
        plan: Plan,
    ) -> None:
        """`views[view_of[example]]` is what the model sees, wherever `views` lie."""
        self.views, self.view_of, self.vectors, self.labels = views, view_of, vectors, labels
        self.resident = {"image": views} if isinstance(views, jax.Array) else {}
        self.threads = DECODING_THREADS if isinstance(views, Table) else 1
        padding = -plan.schedule.shape[1] % plan.multiple
        self.schedule = np.pad(plan.schedule, ((0, 0), (0, padding)), constant_values=-1)

    def __len__(self) -> int:
        return len(self.schedule)

    def batch(self, step: int, share: Share) -> Batch:
        examples = self.schedule[step, share.of(self.schedule.shape[1])]
        image: Any = self.view_of[examples]
        if isinstance(self.views, Table):
            image = read_pixels(self.views, image)
        elif not self.resident:
            image = self.views[image]
        inputs = Pair(image, self.vectors[examples])
        if self.labels is None:
            return Batch(inputs, {}, {}, examples)
        return Batch(inputs, {"answer": self.labels[examples]}, {"answer": examples >= 0}, examples)
