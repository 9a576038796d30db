"""Writes questions and annotations in the JSON format that the VQA data sets share."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vlc_jax.files import write_json

PEOPLE = 10


class Entry(NamedTuple):
    image_id: int
    question_id: int
    question: str
    answer: str
    question_type: str
    answer_type: str


def write_split(
    folder: Path, data_type: str, split: str, entries: Sequence[Entry], **extra: object
) -> None:
    """Writes both files of a split. `extra` goes to the top level of the annotation file."""
    header = {
        "info": {"description": "Scenes drawn by vlc-jax, with answers from a table."},
        "license": {},
        "task_type": "Open-Ended",
        "data_type": data_type,
        "data_subtype": split,
    }
    questions, annotations = [], []
    for entry in entries:
        ids = {"image_id": entry.image_id, "question_id": entry.question_id}
        answer = {"answer": entry.answer, "raw_answer": entry.answer, "answer_confidence": "yes"}
        questions.append({**ids, "question": entry.question})
        annotations.append(
            {
                **ids,
                "question_type": entry.question_type,
                "answer_type": entry.answer_type,
                "multiple_choice_answer": entry.answer,
                "answers": [{"answer_id": person + 1, **answer} for person in range(PEOPLE)],
            }
        )
    stem = f"{data_type}_{split}"
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / f"OpenEnded_{stem}_questions.json", {**header, "questions": questions})
    write_json(folder / f"{stem}_annotations.json", {**header, **extra, "annotations": annotations})
