"""A-OKVQA."""

from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from vlc_jax.files import read_json
from vlc_jax.vqa.datasets.coco import OnCoco
from vlc_jax.vqa.questions import Question


class _Asked(msgspec.Struct):
    question_id: str
    image_id: int
    question: str
    choices: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    difficult_direct_answer: bool

    def to_question(self) -> Question:
        return Question(
            id=self.question_id,
            text=self.question,
            image=f"coco/{self.image_id}",
            choices=self.choices,
            difficult=self.difficult_direct_answer,
        )


class _Answered(_Asked):
    direct_answers: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    correct_choice_idx: int

    def __post_init__(self) -> None:
        if not 0 <= self.correct_choice_idx < len(self.choices):
            raise ValueError("correct_choice_idx points to no choice")

    def to_question(self) -> Question:
        return msgspec.structs.replace(
            super().to_question(),
            answers=self.direct_answers,
            correct_choice=self.correct_choice_idx,
        )


class Aokvqa(OnCoco):
    name = "aokvqa"
    is_downloadable = True
    vocabulary_file = "aokvqa/specialized_vocab_train.csv"
    vocabulary_rule: ClassVar = {"size": 4550}

    def files(self, split: str) -> list[Path]:
        return [self.data / "aokvqa" / f"aokvqa_v1p0_{split}.json"]

    def read(self, split: str) -> list[Question]:
        (file,) = self.files(split)
        items = (
            read_json(file, list[_Asked]) if split == "test" else read_json(file, list[_Answered])
        )
        return [item.to_question() for item in items]
