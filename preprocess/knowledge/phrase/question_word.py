"""Finds the word that asks the question, and the words that belong to it."""

from typing import TYPE_CHECKING, NamedTuple

from preprocess.knowledge.phrase.words import (
    AUXILIARIES,
    BE,
    DEMONSTRATIVES,
    PRONOUNS,
    QUESTION_WORDS,
    Words,
    is_noun,
)

if TYPE_CHECKING:
    from spacy.tokens import Token


class Parts(NamedTuple):
    before: Words  # "In"
    asker: Token  # "what"
    asked: Words  # "kind of shop"
    rest: Words  # "is this sold"


def split_at_question_word(words: Words) -> Parts | None:
    for index, word in enumerate(words):
        if _asks(words, index):
            after = words[index + 1 :]
            end = _asked_length(word, after)
            return Parts(words[:index], word, after[:end], after[end:])
    return None


def _asks(words: Words, index: int) -> bool:
    """Whether this word asks the question. The "when" of "when it rains" does not."""
    word, later = words[index], words[index + 1 :]
    if word.lower_ not in QUESTION_WORDS or words[0].lower_ in AUXILIARIES:
        return False
    if word.lower_ in ("what", "how") or not later:
        return True
    is_last = not any(other.lower_ in QUESTION_WORDS for other in later)
    before_auxiliary = later[0].lower_ in AUXILIARIES
    if index == 0:
        return word.lower_ != "when" or before_auxiliary or is_last
    if word.lower_ in ("which", "who"):
        return is_last or (word.lower_ == "which" and is_noun(later[0]))
    return before_auxiliary


def _asked_length(asker: Token, words: Words) -> int:
    """How many words belong to the question word: three in "what kind of dog is this"."""
    if not words or words[0].lower_ in AUXILIARIES:
        return 0
    if asker.lower_ in ("where", "when", "why") and words[0].pos_ not in ("ADP", "ADV"):
        return 0
    if asker.lower_ in ("who", "whom") or words[0].lower_ in PRONOUNS | DEMONSTRATIVES:
        return 0
    open_clauses = 0  # Each relative clause has a verb of its own to pass.
    for index, word in enumerate(words):
        if index and (
            word.tag_ in ("WDT", "WP", "WRB") or word.lower_ in ("i", "you", "he", "she")
        ):
            open_clauses = 1
        elif _is_finite(word, words[index + 1 :]):
            if not open_clauses:
                while index > (asker.lower_ == "how") and _is_adverb(words[index - 1], asker):
                    index -= 1
                return index
            open_clauses = 0
    # No word looks like a finite verb, so accept a weaker sign of one.
    verbs = (i for i, word in enumerate(words) if word.pos_ in ("VERB", "AUX") and i)
    return next(verbs, len(words)) if asker.i == 0 else len(words)


def _is_adverb(word: Token, asker: Token) -> bool:
    return word.pos_ == "ADV" and word.lower_ not in ("here", "else") and asker.lower_ != "how"


def _is_finite(word: Token, later: Words) -> bool:
    if word.lower_ in AUXILIARIES:
        return word.nbor(-1).lower_ != "to" and not (later and later[0].lower_ in BE)
    if later and later[0].lower_ in AUXILIARIES:  # A noun after all: "what sports are these".
        return False
    if word.tag_ == "VBD" and word.dep_ != "ROOT":
        return False
    return word.tag_ in ("VBZ", "VBP", "VBD")
