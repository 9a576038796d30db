"""The pair of JSON files that VQA v2, OK-VQA and the abstract scenes all use."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec

from vlc_jax.errors import refuse_any
from vlc_jax.files import read_json
from vlc_jax.vqa.questions import Question


# Without garbage-collector tracking, VQA's four million answers parse several times faster.
class _Asked(msgspec.Struct, gc=False):
    question_id: int
    image_id: int
    question: str


class _Answer(msgspec.Struct, gc=False):
    answer: str


class _Annotation(msgspec.Struct, gc=False):
    question_id: int
    image_id: int
    answers: Annotated[list[_Answer], msgspec.Meta(min_length=1)]
    answer_type: str = ""
    question_type: str = ""


class _QuestionFile(msgspec.Struct):
    questions: list[_Asked]


class _AnnotationFile(msgspec.Struct):
    annotations: list[_Annotation]
    question_types: dict[str, str] = {}


def read_official(
    collection: str, question_file: Path, annotation_file: Path | None = None
) -> list[Question]:
    asked = read_json(question_file, _QuestionFile).questions
    if annotation_file is None:
        return [Question(q.question_id, q.question, f"{collection}/{q.image_id}") for q in asked]

    file = read_json(annotation_file, _AnnotationFile)
    labels = {label.question_id: label for label in file.annotations}
    images = {question.question_id: question.image_id for question in asked}
    faults = {
        "it has no answers for": [key for key in images if key not in labels],
        "it answers unknown questions:": [key for key in labels if key not in images],
        "it answers twice:": [
            one.question_id for one in file.annotations if labels[one.question_id] is not one
        ],
        "it gives another image for": [
            key for key in images if key in labels and labels[key].image_id != images[key]
        ],
    }
    refuse_any(f"{annotation_file} does not match {question_file.name}:", faults)
    return [
        Question(
            id=question.question_id,
            text=question.question,
            image=f"{collection}/{question.image_id}",
            answers=tuple(sys.intern(given.answer) for given in label.answers),
            answer_type=sys.intern(label.answer_type),
            category=file.question_types.get(label.question_type, ""),
        )
        for question in asked
        for label in [labels[question.question_id]]
    ]
