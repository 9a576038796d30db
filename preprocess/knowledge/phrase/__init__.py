"""Rewrites a question as the open statement that the generator is asked to continue."""

import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from preprocess.knowledge.phrase.clauses import CONJUNCTIONS, split_clauses
from preprocess.knowledge.phrase.statement import to_statement
from preprocess.knowledge.phrase.subject import PLACEHOLDER, find_subject
from vlc_jax.errors import InputError

if TYPE_CHECKING:
    from spacy.language import Language

# A plain `python` is often not the one that runs us: `make` never activates its environment.
HOW_TO_INSTALL = (
    f"Install one with `{shlex.quote(sys.executable)} -m spacy download en_core_web_sm`, "
    "or set `knowledge.parser` to its folder."
)


class Phrase(NamedTuple):
    text: str  # "The purpose of the umbrella is"
    subject: str  # "the umbrella"


def load_parser(name_or_folder: str) -> Language:
    import spacy  # Takes seconds, which a run with every phrase cached should not pay.

    try:
        return spacy.load(name_or_folder, exclude=["ner", "lemmatizer"])
    except OSError as error:
        raise InputError(
            f"Cannot load the spaCy model {name_or_folder!r}. {HOW_TO_INSTALL}"
        ) from error


def rephrase(questions: Sequence[str], parser: Language) -> list[Phrase]:
    """Gives each question's phrase, without tags. Neither field is ever empty."""
    phrases = {question: _rephrase(question, parser) for question in dict.fromkeys(questions)}
    return [phrases[question] for question in questions]


def with_tags(phrase: str, tags: Sequence[str]) -> str:
    """Appends the image's objects: "The purpose of the umbrella is with dog and chair"."""
    if not tags:
        return phrase
    *others, last = tags
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"{phrase} with {listed}"


def _rephrase(question: str, parser: Language) -> Phrase:
    # One clause a call: in a batch, rounding could let a question's neighbours change its parse.
    statements = [to_statement(parser(clause)) for clause in split_clauses(question)]
    text = ""
    for clause in filter(None, (statement.text for statement in statements)):
        continues = text and clause.split()[0] in CONJUNCTIONS
        text += f" {clause}" if continues else f". {_capitalised(clause)}"
    return Phrase(text.removeprefix(". ") or _capitalised(PLACEHOLDER), find_subject(statements))


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
