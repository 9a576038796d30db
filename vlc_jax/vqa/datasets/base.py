"""What every data set's reader provides, and the checks that they share."""

import abc
import shlex
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar

from vlc_jax.errors import InputError, refuse_any
from vlc_jax.vqa.questions import Question, fault_of


class Dataset(abc.ABC):
    name: ClassVar[str]
    split_names: ClassVar[tuple[str, ...]] = ("train", "val", "test")
    # The data set's own answer list, if it has one, and the usual rule for making one.
    vocabulary_file: ClassVar[str | None] = None
    vocabulary_rule: ClassVar[dict[str, int]] = {}
    # Whether `vlc-jax download` knows it by its name.
    is_downloadable: ClassVar[bool] = False

    def __init__(self, data: Path) -> None:
        self.data = data

    @abc.abstractmethod
    def files(self, split: str) -> list[Path]:
        """The files that a split is read from, questions first."""

    @abc.abstractmethod
    def read(self, split: str) -> list[Question]:
        """Parses a split's files."""

    @abc.abstractmethod
    def image_paths(self, image: str) -> list[Path]:
        """The places where an image may be, the usual one first."""

    def find_image(self, image: str) -> Path | None:
        return next(filter(Path.is_file, self.image_paths(image)), None)

    def scene(self, question: Question) -> Hashable:
        """Questions on one scene must not be on both sides of a split."""
        return question.image

    def extra_files(self) -> list[Path]:
        return []

    def extra_questions(self) -> list[Question]:
        """Further training questions, not yet filtered against the test scenes."""
        return []

    def splits(self) -> list[str]:
        found = [s for s in self.split_names if any(path.exists() for path in self.files(s))]
        if not found:
            raise InputError(f"{self.files('train')[0]} is missing. {self.how_to_get()}")
        return found

    def how_to_get(self, split: str = "train") -> str:
        if self.is_downloadable:
            return how_to_fetch(f"{self.name}-test" if split == "test" else self.name, self.data)
        return "Check the folder given as --data."

    def questions(self, split: str) -> list[Question]:
        if split not in self.splits():
            found = ", ".join(self.splits())
            raise InputError(f"{self.data} has no '{split}' split of {self.name}. It has: {found}.")
        return checked(self.read(split), self.files(split)[0])


def how_to_fetch(name: str, data: Path) -> str:
    return f"To fetch it: vlc-jax download {name} --data {shlex.quote(str(data))}"


def checked(questions: list[Question], source: object) -> list[Question]:
    if not questions:
        raise InputError(f"{source} has no questions.")
    counts = Counter(str(question.id) for question in questions)
    unanswered = [question.id for question in questions if not question.answers]
    faults: dict[str, list] = {
        "repeats the ids": [key for key in counts if counts[key] > 1],
        "has unusable questions:": [
            f"{q.id} ({fault})" for q in questions if (fault := fault_of(q.text))
        ],
        "has answers, but none for": unanswered if len(unanswered) < len(questions) else [],
    }
    refuse_any(source, faults)
    return questions
