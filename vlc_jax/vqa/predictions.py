"""Prediction files in each data set's official format."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from vlc_jax.errors import refuse_any
from vlc_jax.files import read_json, write_json
from vlc_jax.vqa.questions import Question, QuestionId
from vlc_jax.vqa.scoring import Prediction


class _VqaResult(msgspec.Struct):
    question_id: QuestionId
    answer: str


class _AokvqaResult(msgspec.Struct):
    multiple_choice: str | None = None
    direct_answer: str | None = None


def write_predictions(
    dataset: str, predictions: Mapping[QuestionId, Prediction], path: str
) -> None:
    given = predictions.items()
    if dataset == "aokvqa":
        write_json(path, {key: _AokvqaResult(one.choice, one.answer) for key, one in given})
    else:
        write_json(path, [_VqaResult(key, one.answer or "") for key, one in given])


def read_predictions(
    dataset: str, path: Path, questions: Sequence[Question]
) -> dict[QuestionId, Prediction]:
    """Reads a file that must answer exactly these questions."""
    if dataset == "aokvqa":
        results = read_json(path, dict[str, _AokvqaResult]).items()
        given = [(key, Prediction(one.direct_answer, one.multiple_choice)) for key, one in results]
    else:
        given = [
            (str(one.question_id), Prediction(one.answer))
            for one in read_json(path, list[_VqaResult])
        ]
    asked = {str(question.id): question.id for question in questions}
    counts = Counter(key for key, _ in given)
    # A-OKVQA allows either task alone, but not for only some of the questions.
    tasks = [task for task in Prediction._fields if any(getattr(one, task) for _, one in given)]
    faults = {
        "has no prediction for": [key for key in asked if key not in counts],
        "predicts questions that are not in this split:": [k for k in counts if k not in asked],
        "has several predictions for": [key for key in counts if counts[key] > 1],
        "lacks direct_answer or multiple_choice for": [
            key
            for key, one in given
            if any(getattr(one, task) is None for task in tasks or ["answer"])
        ],
    }
    refuse_any(path, faults)
    return {asked[key]: prediction for key, prediction in given}
