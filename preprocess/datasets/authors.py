"""Imports the inferences that VLC-BERT's authors published."""

from collections.abc import Mapping, Sequence
from typing import Any

from preprocess.context import Context
from vlc_jax.config.settings import KEPT_INFERENCES
from vlc_jax.errors import InputError, some_of
from vlc_jax.files import read_json
from vlc_jax.vqa.questions import Question


class AuthorsInferences:
    description = "the authors' files"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._texts: dict[str, str | list[str]] = {}

    def run(self, splits: Mapping[str, Sequence[Question]]) -> None:
        context, dataset = self._context, self._context.config.dataset
        for split, questions in splits.items():
            name = f"semq.o_{dataset}_{'train' if split == 'holdout' else split}.json"
            file = context.data / dataset / "commonsense/expansions" / name
            context.depends_on([file])
            if not file.exists():
                raise InputError(
                    f"{file} is missing. The release's SETUP.md links to the inferences."
                )
            for by_question in read_json(file, dict[str, dict[str, str | list[str]]]).values():
                self._texts |= by_question
            if missing := [q.id for q in questions if str(q.id) not in self._texts]:
                raise InputError(f"{file} has no inferences for questions {some_of(missing)}.")

    def about(self, question: Question) -> dict[str, Any]:
        # The release takes a bare string too, and of a list only the first.
        entry = self._texts[str(question.id)]
        text = entry if isinstance(entry, str) else next(iter(entry), "")
        sentences = (part.strip() for part in text.split("."))
        return {"inferences": [sentence for sentence in sentences if sentence][:KEPT_INFERENCES]}
