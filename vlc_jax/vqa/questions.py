"""A question, as every data set's reader gives it."""

import msgspec

QuestionId = int | str


class Question(msgspec.Struct, frozen=True, omit_defaults=True):
    id: QuestionId
    text: str
    # The same in every data set that shows this image: "coco/139", "abstract/87", or a path.
    image: str
    # One for each person asked; empty where the labels are private.
    answers: tuple[str, ...] = ()
    answer_type: str = ""
    category: str = ""
    # A-OKVQA only.
    choices: tuple[str, ...] = ()
    correct_choice: int | None = None
    difficult: bool = False
    # Abstract scenes only: shared by a question and its twin on the complementary scene.
    pair: int | None = None
