"""The word classes that the rules share, and the way from tokens back to text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Token

type Words = list[Token]
type Pieces = Sequence[Token | str]  # The question's own words, and those that we add.


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


QUESTION_WORDS = word_set("what which who whom whose where when why how")
BE = word_set("am is are was were")
DO = word_set("do does did")
HAVE = word_set("has have had")
MODALS = word_set("can ca could may might must shall should will wo would")
AUXILIARIES = BE | DO | HAVE | MODALS
DEMONSTRATIVES = word_set("this that these those")
PRONOUNS = word_set("i you he she it we they there")
KINDS = word_set("kind kinds type types sort sorts")
# Nouns that name a side of a thing, not a thing: "the colour of the bus" is about the bus.
ATTRIBUTES = word_set(
    "age brand breed color colors colour colours era flavor function gender genre genus height "
    "make material model name names nationality origin pattern profession purpose race shape size "
    "species style temperature texture variety weight"
)


def is_noun(word: Token) -> bool:
    return word.pos_ in ("NOUN", "PROPN")


def is_preposition(word: Token) -> bool:
    return word.pos_ == "ADP" or word.tag_ == "TO" or word.lower_ in ("as", "like", "for")


def render(pieces: Iterable[Token | str]) -> str:
    """Joins words with spaces, except where the question had none between them."""
    text, previous = "", None
    for piece in pieces:
        if isinstance(piece, str):
            text += piece if piece == "," else f" {piece}"
        else:
            follows = not isinstance(previous, str | None) and previous.i + 1 == piece.i
            joined = follows and not piece.nbor(-1).whitespace_
            was_first = piece.i == 0 and piece.pos_ != "PROPN" and piece.text != "I"
            text += " " * (not joined) + (piece.lower_ if was_first else piece.text)
        previous = piece
    return text.strip(" ,")
