"""Turns a generator's raw outputs into the sentences that the selector ranks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from preprocess.knowledge.relations import RELATIONS

MAX_OVERLAP = 0.7

WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
BLANK = re.compile(r"_{2,}")
ARTICLES = frozenset({"a", "an", "the", "this", "that", "these", "those"})
# COMET writes "PersonX", "person x", "personys" and, at times, a bare "X" (but so does "x ray").
PERSON = re.compile(
    r"\b(?:person[ _-]?|(?<![\w&-])(?=[xyz](?:'s\b|$| (?!(?:ray|box|game|axis|chromosome|\d)))))"
    r"(?P<letter>[xyz])(?P<owner>'?s)?\b",
    re.IGNORECASE,
)
OTHER_PEOPLE = {"y": "another person", "z": "a third person"}
# spaCy counts these as stop words, but they are whole answers to "how many" and "where".
ANSWERS_AMONG_STOP_WORDS = frozenset(
    WORD.findall(
        "two three four five six eight nine ten eleven twelve fifteen twenty forty fifty sixty "
        "hundred back bottom front side top empty full"
    )
)


def to_sentences(subject: str, generations: Mapping[str, Sequence[str]]) -> list[str]:
    """Fills each relation's template with those of its beams that say something new.

    A beam is compared with all that were kept before it, under any relation, as the authors do.
    """
    says_nothing = {"", "none", _without_articles(WORD.findall(subject.lower()))}
    kept: list[frozenset[str]] = []
    sentences = []
    for relation, beams in generations.items():
        for beam in beams:
            output = " ".join(beam.replace("\u2019", "'").split()).strip(" .,;:!?")
            words = WORD.findall(PERSON.sub(_one_spelling, output).lower())
            if _without_articles(words) in says_nothing or _repeats(words, kept):
                continue
            filled = _fill_placeholders(output, subject)
            if filled == subject:
                continue
            kept.append(frozenset(words))
            sentence = RELATIONS[relation].template.format(subject, filled)
            sentences.append(sentence[0].upper() + sentence[1:])
    return list(dict.fromkeys(sentences))


def mentions_answer(sentence: str, answers: Iterable[str]) -> bool:
    """Whether the sentence shares a word, other than a stop word, with any of the answers."""
    shared = _bare_words(sentence) & _bare_words(" ".join(answers))
    return not shared <= _stop_words()


def _without_articles(words: list[str]) -> str:
    return " ".join(word for word in words if word not in ARTICLES)


def _repeats(words: list[str], kept: list[frozenset[str]]) -> bool:
    distinct = frozenset(words)
    limit = MAX_OVERLAP * (len(words) + 1)
    if len(distinct) <= limit:  # One or two words can never pass the limit, even when identical.
        return distinct in kept
    return any(len(distinct & earlier) > limit for earlier in kept)


def _one_spelling(person: re.Match[str]) -> str:
    """Keeps a placeholder one word long, so that a long subject cannot make outputs overlap."""
    return f"person{person['letter']}"


def _fill_placeholders(output: str, subject: str) -> str:
    def name(person: re.Match[str]) -> str:
        return OTHER_PEOPLE.get(person["letter"].lower(), subject) + "'s" * bool(person["owner"])

    return PERSON.sub(name, BLANK.sub("something", output))


def _bare_words(text: str) -> set[str]:
    words = WORD.findall(text.casefold().replace("\u2019", "'"))
    return {word.removesuffix("'s") for word in words}


@cache
def _stop_words() -> frozenset[str]:
    from spacy.lang.en.stop_words import STOP_WORDS  # Takes seconds, so not until it is needed.

    return frozenset(STOP_WORDS) - ANSWERS_AMONG_STOP_WORDS
