"""Finds the thing that a question is about, which the sentence templates then talk of."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from preprocess.knowledge.phrase.statement import Statement
from preprocess.knowledge.phrase.words import (
    ATTRIBUTES,
    DEMONSTRATIVES,
    KINDS,
    QUESTION_WORDS,
    Words,
    is_noun,
    render,
    word_set,
)

if TYPE_CHECKING:
    from spacy.tokens import Token

PLACEHOLDER = "something"
# Over one letter a word: Determiner, Adjective, Conjunction, Noun, Joiner (hyphen or possessive).
NOUN_PHRASE = re.compile(r"D?(?:A+C(?=A))?(?:[AN]+J)*A*N+")
ASKERS = QUESTION_WORDS | {"many", "much"}
PICTURES = word_set("background foreground image photo photograph pic picture scene")
PARTS = word_set(
    "amount back bottom condition example form forms front group meaning method middle mode number "
    "pair part parts piece side significance top use"
)
ABSTRACTIONS = word_set("difference one reason term thing things time way word year")
# A template may make the subject an object, and "find she in" would not do.
PRONOUN_SUBJECTS = {"he": "the person", "she": "the person", "they": "these", "it": "it"} | {
    word: word for word in DEMONSTRATIVES
}


def find_subject(statements: Sequence[Statement]) -> str:
    """The first noun phrase that names a thing; failing that a vague one, then a pronoun."""
    topics = [topic for statement in statements for topic in statement.topics]
    phrases = [phrase for topic in topics for phrase in _noun_phrases(topic)]
    if phrases:
        best = min(phrases, key=_vagueness)
        return render(["the", *best] if _needs_article(best[0]) else best)
    pronouns = (PRONOUN_SUBJECTS.get(word.lower_) for topic in topics for word in topic)
    return next(filter(None, pronouns), PLACEHOLDER)


def _noun_phrases(words: Words) -> Iterator[Words]:
    # Read from the tags, as the parser's own chunks often run across the end of a subject.
    for match in NOUN_PHRASE.finditer("".join(map(_letter, words))):
        yield words[match.start() : match.end()]


def _letter(word: Token) -> str:
    if word.lower_ in ASKERS:
        return "-"
    if is_noun(word) and any(map(str.isalnum, word.text)):
        return "N"
    if word.tag_ in ("DT", "PRP$"):
        return "D"
    if word.tag_ in ("HYPH", "POS", "CC"):
        return "C" if word.tag_ == "CC" else "J"
    return "A" if word.pos_ in ("ADJ", "NUM") or word.dep_ in ("amod", "compound") else "-"


def _vagueness(phrase: Words) -> int:
    """Zero for a thing. "The kind is used for" tells less than "the picture is used for"."""
    head = phrase[-1]
    if head.lower_ in KINDS:
        return 3
    if head.lower_ in PICTURES:
        return 2
    is_part = head.lower_ in PARTS and head.nbor().lower_ == "of"
    return int(is_part or head.lower_ in ATTRIBUTES or head.lower_ in ABSTRACTIONS)


def _needs_article(first: Token) -> bool:
    """True of "dog" in "what dog" and "kind of dog", but not of "dogs" in "do dogs swim"."""
    if first.i == 0 or _letter(first) == "D":
        return False
    return first.nbor(-1).lower_ in ASKERS | {"of"}
