"""Undoes a question's word order: "does the man feel" becomes "the man feels"."""

import re
from typing import TYPE_CHECKING, NamedTuple

from preprocess.knowledge.phrase.words import (
    AUXILIARIES,
    BE,
    DEMONSTRATIVES,
    HAVE,
    PRONOUNS,
    Pieces,
    Words,
    is_noun,
    is_preposition,
    word_set,
)

if TYPE_CHECKING:
    from spacy.tokens import Token

PARTICIPLES = ("VBG", "VBN", "VBD")
# These say where a thing is seen, so they belong to the subject: "the animal shown".
SEEN = word_set("shown pictured depicted seen displayed featured photographed")
# In a question, these nearly always lack their object, however they were tagged.
NAMING = word_set("called named termed nicknamed doing")
NOUNS_IN_ING = word_set(
    "building ceiling clothing covering dressing filling flooring frosting icing lighting painting "
    "ring setting string swing thing topping wedding wing"
)
CLAUSE_OPENERS = word_set("that which who where when if while because")


class Clause(NamedTuple):
    subject: Words
    auxiliary: Words  # With its "n't", if any.
    predicate: Words

    def in_order(self) -> Pieces:
        auxiliary = "".join(word.lower_ for word in self.auxiliary)
        verb = next((word for word in self.predicate if word.pos_ != "ADV"), None)
        if auxiliary not in ("do", "does") or verb is None or verb.pos_ in ("PART", "DET"):
            return [*self.subject, auxiliary, *self.predicate]
        inflected = _third_person(verb.lower_) if auxiliary == "does" else verb
        return [*self.subject, *(inflected if word == verb else word for word in self.predicate)]


def parse_inverted(words: Words, *, lacks_object: bool = False) -> Clause | None:
    """Splits "auxiliary subject predicate", or gives None if the words have another order.

    `lacks_object` says that a question word has taken the place of an object or a complement.
    """
    if not words or words[0].lower_ not in AUXILIARIES:
        return None
    size = 2 if len(words) > 1 and words[1].lower_ == "n't" else 1
    auxiliary, rest = words[:size], words[size:]
    if not rest or not (_starts_subject(rest) or rest[0].i == 1):
        return None
    end: int | None
    if rest[0].lower_ in PRONOUNS and auxiliary[0].lower_ not in HAVE:
        end = 1
    elif auxiliary[0].lower_ in BE:
        end = _find_complement(auxiliary[0], rest, lacks_object)
    else:
        end = _find_verb(auxiliary[0], rest)
    if end is None:
        return None
    while 1 < end < len(rest) and _modifies_predicate(rest[end - 1]):
        end -= 1
    return Clause(rest[:end], auxiliary, rest[end:])


def _starts_subject(words: Words) -> bool:
    first = words[0]
    if first.lower_ in PRONOUNS | DEMONSTRATIVES or first.pos_ in ("DET", "PRON", "NUM"):
        return True
    if first.tag_ == "VBN" and is_preposition(first.nbor()):
        return False
    if first.pos_ == "ADJ" or first.dep_ in ("amod", "compound"):
        return is_noun(first.head) or first.dep_ == "nsubj"
    return is_noun(first) or first.dep_ in ("csubj", "nsubj", "nsubjpass")


def _modifies_predicate(word: Token) -> bool:
    is_adverb = word.pos_ == "ADV" and word.lower_ not in ("here", "there", "above", "below")
    return is_adverb or word.lower_ in ("not", "being", "been", "be", "likely", "most", "best")


def _find_verb(auxiliary: Token, words: Words) -> int | None:
    """Where the main verb is, after "do", "have" or a modal."""
    tags = ("VBN",) if auxiliary.lower_ in HAVE else ("VB", "VBP")
    verbs = [word for word in words[1:] if word.tag_ in tags and word.nbor(-1).tag_ != "TO"]
    if auxiliary.lower_ in HAVE:
        has_verb = auxiliary.head in verbs or auxiliary.i == 0
        verbs = verbs if has_verb else []
    elif not verbs and len(words) > 1:  # The tagger took it for a noun: "does this plant need".
        verbs = _likely_verbs(words)
    if not verbs:
        return None
    return words.index(auxiliary.head if auxiliary.head in verbs else verbs[0])


def _likely_verbs(words: Words) -> Words:
    tagged = [word for word in words[1:] if word.pos_ == "VERB" and word.tag_ not in PARTICIPLES]
    likes = [
        word
        for word in words[1:]
        if word.lower_ == "like" and word.nbor().lower_ not in DEMONSTRATIVES
    ]
    ends_noun_run = [
        word
        for word in words[1:]
        if word.tag_ == "NN"
        and word.nbor(-1).pos_ in ("NOUN", "PROPN", "PRON", "ADV")
        and not (word != words[-1] and is_noun(word.nbor()))
    ]
    last = [word for word in words[1:] if not is_preposition(word)][-1:]
    return tagged or ends_noun_run or likes or last


def _find_complement(be: Token, words: Words, lacks_object: bool) -> int:
    """Where the subject ends, after a form of "be"."""
    first = words[0]
    if first.lower_ in DEMONSTRATIVES and _stands_alone(words):
        return 1
    main = _main_clause(words)
    participles = [word for word in main[1:] if _is_predicate_participle(word)]
    if lacks_object:
        return _find_gap(words, main, participles)
    if be.head in participles:
        return words.index(be.head)
    if participles:
        return words.index(participles[0])
    for word in main[1:]:
        if word.head == be and word.dep_ in ("acomp", "attr") and word.left_edge.i > first.i:
            return words.index(word.left_edge)
    needs_complement = be.i == 0 or be.nbor(-1).lower_ in ("why", "or", "and")
    return _guess_complement(words) if needs_complement else len(words)


def _stands_alone(words: Words) -> bool:
    """Whether the opening "this" is a pronoun, not the determiner of a noun."""
    if len(words) == 1 or words[1].pos_ in ("DET", "ADP", "AUX", "SCONJ"):
        return True
    for word in words[1:]:
        if is_noun(word) or word.lower_ in ("one", "ones"):
            return False
        if word.pos_ in ("DET", "ADP", "PRON") or word.lower_ in ("or", "to"):
            break
    return True


def _main_clause(words: Words) -> Words:
    """The words before any clause that depends on them."""
    for index, word in enumerate(words[1:], start=1):
        is_determiner = word.tag_ == "DT"
        if (word.lower_ in CLAUSE_OPENERS and not is_determiner) or word.lower_ in PRONOUNS:
            return words[:index]
    return words


def _is_predicate_participle(word: Token) -> bool:
    before = word.nbor(-1)
    if _is_mistagged_participle(word):
        return True
    is_adjective = word.dep_ in ("amod", "compound") and is_noun(word.nbor())
    opens_phrase = before.lower_ in ("a", "an", "the") or before.tag_ in ("IN", "HYPH", "POS")
    has_own_auxiliary = before.lower_ in BE | HAVE  # "the bag that the man is carrying"
    return word.tag_ in PARTICIPLES and not (
        is_adjective or opens_phrase or has_own_auxiliary or word.lower_ in SEEN
    )


def _is_mistagged_participle(word: Token) -> bool:
    """The tagger reads "the plane landing" at the end of a question as a compound noun."""
    is_last = word.nbor().text == "?" or _is_stranded(word.nbor())
    has_ending = word.lower_.endswith("ing") and word.lower_ not in NOUNS_IN_ING
    return is_last and has_ending and is_noun(word.nbor(-1))


def _find_gap(words: Words, main: Words, participles: Words) -> int:
    """Where the predicate that lacks its object starts. With none, all words are the subject."""
    stranded = [word for word in main[1:] if _is_stranded(word)]
    for word in words[1:]:
        if word.lower_ in NAMING and word.nbor(-1).lower_ not in BE:
            return words.index(word)
    if stranded and not _ends_relative_clause(stranded[0]):
        before = [word for word in participles if word.i < stranded[0].i]
        return words.index(before[-1] if before else _phrase_start(stranded[0], words))
    for word in reversed(participles):
        has_object = any(child.dep_ == "dobj" for child in word.rights)
        if word.dep_ == "ROOT" or (word.lower_.endswith("ing") and not has_object):
            return words.index(word)
    last = len(words) - 1 - _is_stranded(words[-1])
    is_verb = words[last].lower_ in ("located", "made") or (
        words[last] != words[-1] and words[last].tag_ in PARTICIPLES
    )
    return last if last > 0 and is_verb and words[last - 1].lower_ not in BE else len(words)


def _ends_relative_clause(preposition: Token) -> bool:
    """True of "in" in "what is the park the benches stand in", which leaves no gap of its own."""
    verb = preposition.nbor(-1)
    has_own_auxiliary = verb.tag_ in PARTICIPLES and verb.nbor(-1).lower_ in BE
    return has_own_auxiliary or verb.tag_ in ("VB", "VBP")


def _is_stranded(word: Token) -> bool:
    """Whether this is a preposition without its object."""
    after = word.nbor()
    return is_preposition(word) and (
        after.text == "?" or (word.tag_ == "IN" and after.lower_ in ("in", "when", "if", "on"))
    )


def _phrase_start(preposition: Token, words: Words) -> Token:
    """The start of "on top of" or "a part of", given its last word."""
    index = words.index(preposition)
    if preposition.lower_ in ("of", "to", "for", "with"):
        for start in range(index - 1, max(index - 4, 0), -1):
            word = words[start]
            if word.lower_ in ("a", "an", "on", "in", "next", "part"):
                return words[start - 1] if words[start - 1].lower_ == "a" and start > 1 else word
        if index > 1 and words[index - 1].pos_ == "ADJ":
            return words[index - 1]
    return preposition


def _guess_complement(words: Words) -> int:
    """For a question that must have a complement, but was parsed as one long noun phrase."""
    for index, word in enumerate(words[1:], start=1):
        if word.lower_ in ("a", "an") and not is_preposition(words[index - 1]):
            return index
        if word.lower_ == "or" and index > 1:
            return index - 1
    places = (i for i, word in enumerate(words) if i and word.tag_ == "IN" and word.lower_ != "of")
    return next(places, max(len(words) - 1, 1))


def _third_person(verb: str) -> str:
    if verb in ("have", "be"):
        return "has" if verb == "have" else "is"
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    if re.search(r"(ss|sh|ch|x|z|[^o]o)$", verb):
        return f"{verb}es"
    return verb if re.search(r"(s|\w[^eh]ed|\w{3}ing)$", verb) else f"{verb}s"
