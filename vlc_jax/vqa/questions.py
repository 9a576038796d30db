"""A question, as every data set's reader gives it."""

from typing import Literal

import msgspec

QuestionId = int | str
# What keeps a question out of the commonsense subset: see preprocess/subset.py.
Rule = Literal["entity", "numerical", "directional", "symbol", "color", "time"]


class Question(msgspec.Struct, frozen=True, omit_defaults=True):
    id: QuestionId
    text: str
    # The same in every data set that shows this image: "coco/139", "abstract/87", or a path.
    image: str
    # One for each person asked; empty where the labels are private.
    answers: tuple[str, ...] = ()
    answer_type: str = ""
    category: str = ""
    # Empty inside the commonsense subset; None where `prepare` did not apply the rules.
    removed_by: tuple[Rule, ...] | None = None
    # A-OKVQA only.
    choices: tuple[str, ...] = ()
    correct_choice: int | None = None
    difficult: bool = False
    # Abstract scenes only: shared by a question and its twin on the complementary scene.
    pair: int | None = None
