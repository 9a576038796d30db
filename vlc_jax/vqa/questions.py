"""A question, as every data set's reader gives it."""

import re
from typing import Literal

import msgspec

from vlc_jax.errors import InputError

LONGEST_QUESTION = 1000  # Characters. The longest in the official data sets is under 200.
# What is left of an emoji that was cut in two, or of an argument that is not UTF-8.
BROKEN_CHARACTER = re.compile("[\ud800-\udfff]")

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


def fault_of(text: str) -> str | None:
    """Why this text cannot be a question, if it cannot."""
    if not text.strip():
        return "is empty"
    if len(text) > LONGEST_QUESTION:
        return f"has {len(text):,} characters, and the limit is {LONGEST_QUESTION:,}"
    return "holds a broken character" if BROKEN_CHARACTER.search(text) else None


def check_question(text: str) -> None:
    if fault := fault_of(text):
        raise InputError(f"The question {fault}.")
