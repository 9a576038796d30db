"""Runs a model over a split: each question exactly once, whatever the number of hosts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vlc_jax.data.batch import Batch, Plan
from vlc_jax.data.order import in_batches
from vlc_jax.data.prefetch import prefetch
from vlc_jax.errors import InputError
from vlc_jax.families.base import Family
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Weights
from vlc_jax.records.reader import Records
from vlc_jax.training.step import look_up
from vlc_jax.vqa.questions import QuestionId
from vlc_jax.vqa.scoring import Prediction
from vlc_jax.vqa.vocabulary import UNKNOWN

BEST = 5


class Answers(NamedTuple):
    """For each question, in the split's order."""

    best: np.ndarray
    probability: np.ndarray
    attention: np.ndarray | None


class Predictor:
    def __init__(
        self, family: Family, records: Records, split: str, batch_size: int, devices: Devices
    ) -> None:
        self.family, self.records, self.split, self.devices = family, records, split, devices
        self.questions = records.questions(split)
        schedule = in_batches(np.arange(len(self.questions)), min(batch_size, len(self.questions)))
        self.feed = family.feed(records, [split], Plan(schedule, devices.count), devices)
        self._allowed = np.array([answer != UNKNOWN for answer in family.answers])
        self._forward = jax.jit(self._best_answers, out_shardings=devices.replicated)

    def answers(self, weights: Weights) -> Answers:
        def load(step: int) -> Batch:
            return self.devices.shard(self.feed.batch(step, self.devices.share))

        parts: list[Any] = []
        for batch in prefetch(load, range(len(self.feed))):
            jax.block_until_ready(parts[-2:-1])  # Keeps batches from piling up in memory.
            parts.append(self._forward(weights, batch, self.feed.resident))
        examples, answers = jax.tree.map(lambda *xs: np.concatenate(xs), *jax.device_get(parts))
        real = np.argsort(examples)[(examples < 0).sum() :]
        if not np.array_equal(examples[real], np.arange(len(self.questions))):
            raise InputError(f"The index of {self.records.folder} does not match its questions.")
        return jax.tree.map(lambda x: x[real], answers)

    def predictions(self, answers: Answers) -> dict[QuestionId, Prediction]:
        direct = [self.family.answers[best] for best in answers.best[:, 0]]
        choices = (
            self._nearest_choices(direct) if self.questions[0].choices else [None] * len(direct)
        )
        return {
            question.id: Prediction(answer, choice)
            for question, answer, choice in zip(self.questions, direct, choices, strict=True)
        }

    def _best_answers(self, weights: Weights, batch: Batch, resident: dict) -> tuple[Any, Any]:
        whole = jax.lax.with_sharding_constraint(weights, self.devices.replicated)
        output = self.family.blueprint.bind(whole)(look_up(batch.inputs, resident))
        logits, best = jax.lax.top_k(
            jnp.where(self._allowed, output.logits, -jnp.inf), min(BEST, self._allowed.sum())
        )
        answers: Any = (best, jax.nn.sigmoid(logits), output.attention)
        flat = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), answers)
        return batch.example.reshape(-1), Answers(*flat)

    def _nearest_choices(self, direct: Sequence[str]) -> Sequence[str | None]:
        """Picks the choice whose sentence embedding is nearest to the direct answer's."""
        row_of = {answer: row for row, answer in enumerate(self.records.vocabulary.answers)}
        if missing := sorted(set(direct) - set(row_of)):
            raise InputError(
                f"{self.records.folder} has no embedding of the answer '{missing[0]}', which "
                "multiple choice needs. Prepare it with --set vocabulary.file=RUN/answers.json."
            )
        examples = self.records.examples(self.split).read(range(len(direct)))
        chosen = []
        for question, example, answer in zip(self.questions, examples, direct, strict=True):
            choices = example["choice_embeddings"].astype(np.float32)
            target = self.records.embeddings["answers"][row_of[answer]].astype(np.float32)
            nearest = question.choices[
                np.argmax(choices @ target / np.linalg.norm(choices, axis=1))
            ]
            chosen.append(answer if answer in question.choices else nearest)
        return chosen
