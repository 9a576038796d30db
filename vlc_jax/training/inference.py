"""Runs a model over a split: each question exactly once, whatever the number of hosts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vlc_jax.data.batch import Batch, Plan
from vlc_jax.data.order import in_batches
from vlc_jax.errors import InputError
from vlc_jax.families.base import Family
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Weights
from vlc_jax.models.compiling import jit
from vlc_jax.records.reader import Records
from vlc_jax.training.choices import choose
from vlc_jax.training.step import look_up
from vlc_jax.vqa.questions import QuestionId
from vlc_jax.vqa.scoring import Prediction
from vlc_jax.vqa.vocabulary import UNKNOWN

BEST = 5


def smallest_batch() -> int:
    """Without gradients this many fit wherever training does, and fewer leave a device waiting."""
    return 64 if jax.default_backend() == "cpu" else 256


class Answers(NamedTuple):
    """One row for each question."""

    best: np.ndarray
    probability: np.ndarray
    attention: np.ndarray | None


class Forward:
    """A model's compiled pass from a batch to its best answers."""

    def __init__(self, family: Family, devices: Devices) -> None:
        self.family, self.devices = family, devices
        self._allowed = np.array([answer != UNKNOWN for answer in family.answers])
        self.apply = jit(self._apply, out_shardings=devices.replicated)

    def _apply(self, weights: Weights, batch: Batch, resident: dict) -> tuple[jax.Array, Answers]:
        whole = jax.lax.with_sharding_constraint(weights, self.devices.replicated)
        output = self.family.blueprint.bind(whole)(look_up(batch.inputs, resident))
        logits, best = jax.lax.top_k(
            jnp.where(self._allowed, output.logits, -jnp.inf), min(BEST, int(self._allowed.sum()))
        )
        answers = (best, jax.nn.sigmoid(logits), output.attention)
        flat = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), answers)
        return batch.example.reshape(-1), Answers(*flat)


class Predictor:
    def __init__(
        self,
        forward: Forward,
        records: Records,
        split: str,
        batch_size: int,
        length_multiple: int = 8,
    ) -> None:
        self.forward, self.records, self.split = forward, records, split
        self.questions = records.questions(split)
        size = min(max(batch_size, smallest_batch()), len(self.questions))
        schedule = in_batches(np.arange(len(self.questions)), size)
        plan = Plan(schedule, forward.devices.count, length_multiple=length_multiple)
        self.feed = forward.family.feed(records, [split], plan, forward.devices)

    def answers(self, weights: Weights) -> Answers:
        """In the split's order."""
        weights = self.forward.family.blueprint.for_inference(weights)
        parts: list[Any] = []
        for batch in self.forward.devices.stream(self.feed, range(len(self.feed))):
            jax.block_until_ready(parts[-2:-1])  # Keeps batches from piling up in memory.
            parts.append(self.forward.apply(weights, batch, self.feed.resident))
        examples, answers = jax.tree.map(lambda *xs: np.concatenate(xs), *jax.device_get(parts))
        real = np.argsort(examples)[(examples < 0).sum() :]
        if not np.array_equal(examples[real], np.arange(len(self.questions))):
            raise InputError(f"The index of {self.records.folder} does not match its questions.")
        return jax.tree.map(lambda x: x[real], answers)

    def predictions(self, answers: Answers) -> dict[QuestionId, Prediction]:
        direct = [self.forward.family.answers[best] for best in answers.best[:, 0]]
        return choose(self.records, self.split, direct)

    def details(self, answers: Answers) -> Iterator[dict[str, Any]]:
        family, examples = self.forward.family, self.records.examples(self.split)
        for at, record in enumerate(examples.read(range(len(examples)))):
            ranked = zip(answers.best[at], answers.probability[at].tolist(), strict=True)
            attention = None if answers.attention is None else answers.attention[at]
            yield {
                "question_id": self.questions[at].id,
                "answers": [{"answer": family.answers[i], "probability": p} for i, p in ranked],
                **family.explain(record, attention),
            }
