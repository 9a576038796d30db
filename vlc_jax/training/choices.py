"""Multiple choice, for a model that only gives direct answers."""

from collections.abc import Sequence

import numpy as np

from vlc_jax.errors import InputError
from vlc_jax.records.reader import Records
from vlc_jax.vqa.questions import QuestionId
from vlc_jax.vqa.scoring import Prediction


def choose(records: Records, split: str, direct: Sequence[str]) -> dict[QuestionId, Prediction]:
    """Where questions have choices, adds the one nearest in meaning to each direct answer."""
    questions = records.questions(split)
    if not questions[0].choices:
        return {q.id: Prediction(answer) for q, answer in zip(questions, direct, strict=True)}
    row_of = {answer: row for row, answer in enumerate(records.vocabulary.answers)}
    if missing := sorted(set(direct) - set(row_of)):
        raise InputError(
            f"{records.folder} has no embedding of the answer '{missing[0]}', which multiple "
            "choice needs. Prepare it with --set vocabulary.file=RUN/answers.json."
        )
    examples, predictions = records.examples(split).read(range(len(direct))), {}
    for question, example, answer in zip(questions, examples, direct, strict=True):
        choices = example["choice_embeddings"].astype(np.float32)
        target = records.embeddings["answers"][row_of[answer]].astype(np.float32)
        nearest = question.choices[np.argmax(choices @ target / np.linalg.norm(choices, axis=1))]
        predictions[question.id] = Prediction(
            answer, answer if answer in question.choices else nearest
        )
    return predictions
