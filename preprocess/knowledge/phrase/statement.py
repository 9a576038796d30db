"""One rule for each kind of question, which makes a statement that the answer would complete."""

import re
from typing import TYPE_CHECKING, NamedTuple

from preprocess.knowledge.phrase.inversion import Clause, parse_inverted
from preprocess.knowledge.phrase.question_word import split_at_question_word
from preprocess.knowledge.phrase.words import (
    ATTRIBUTES,
    BE,
    DEMONSTRATIVES,
    PRONOUNS,
    QUESTION_WORDS,
    Pieces,
    Words,
    is_noun,
    is_preposition,
    render,
    word_set,
)

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

COMMAND = re.compile(
    r"(please )?((can|could) you (please )?)?(name|identify|describe|list|mention|specify|guess"
    r"|explain|tell( me| us)?|give( me)?|do you know|i wonder) (?!of\b)(?=\w)",
    re.IGNORECASE,
)
ENDINGS = {"where": "in", "when": "during", "why": "because", "how": "by"}
QUANTITIES = {"many": "the number", "much": "the amount"}
SENSES = word_set("feel feeling taste look smell sound")


class Statement(NamedTuple):
    pieces: Pieces
    topics: list[Words]  # Where to look for the subject, best first.

    @property
    def text(self) -> str:
        return render(self.pieces)


def to_statement(doc: Doc) -> Statement:
    """Rewrites one clause, which ends in a question mark."""
    words = list(doc)[:-1]
    statement = _command(words) or _open_question(words) or _yes_no(words)
    pieces, topics = statement or _without_question_words(words)
    return Statement(pieces, [*topics, words])


def _without_question_words(words: Words) -> Statement:
    return Statement([word for word in words if word.lower_ not in QUESTION_WORDS], [])


def _command(words: Words) -> Statement | None:
    """Name the breed: the breed is."""
    if not (command := COMMAND.match(words[0].doc.text)):
        return None
    rest = [word for word in words if word.idx >= command.end()]
    if not rest:
        return None
    if rest[0].lower_ in QUESTION_WORDS:
        return _open_question(rest)
    if rest[0].lower_ in ("if", "whether"):
        return Statement(rest[1:], [rest])
    return Statement([*["the"] * is_noun(rest[0]), *rest, _be(rest)], [rest])


def _yes_no(words: Words) -> Statement | None:
    """Is the sand wet: the sand is wet."""
    has_lead_in = words[0].pos_ in ("ADP", "SCONJ", "CCONJ", "ADV", "VERB")
    for index in reversed(range(len(words))) if has_lead_in else [0]:
        if clause := parse_inverted(words[index:]):
            return Statement([*_lead_in(words[:index]), *clause.in_order()], [clause.subject])
    return None


def _open_question(words: Words) -> Statement | None:
    if not (parts := split_at_question_word(words)):
        return None
    before, asker, asked, rest = parts
    if before and not rest:
        return Statement([*before, *_stand_in(asker, asked)], [before])
    if before and is_preposition(before[-1]) and asker.lower_ not in ("where", "when", "why"):
        # In what country is this: this is in some country.
        clause = parse_inverted(rest)
        body = clause.in_order() if clause else rest
        preposition = [] if rest[-1].lower_ == before[-1].lower_ else before[-1:]
        pieces = [*_lead_in(before[:-1]), *body, *preposition, *_stand_in(asker, asked)]
        return Statement(pieces, [clause.subject if clause else [], asked])
    statement: Statement | None
    if asker.lower_ == "how" and any(map(is_noun, asked[1:])) and asked[0].lower_ in QUANTITIES:
        opening = [QUANTITIES[asked[0].lower_], *["of"] * (asked[1].lower_ != "of")]
        statement = _asks_for_noun(opening, asked[1:], rest, "is")
    elif asker.lower_ in ENDINGS:
        statement = _asks_for_circumstance(asker, asked, rest)
    elif asked:
        statement = _asks_which(asker, asked, rest)
    else:
        statement = _asks_for_thing(asker, rest)
    if statement is None:
        return None
    return Statement([*_lead_in(before), *statement.pieces], [*statement.topics, asked, rest])


def _asks_for_thing(asker: Token, rest: Words) -> Statement | None:
    """What is the man holding: the man is holding. Who made this: someone made this."""
    if clause := parse_inverted(rest, lacks_object=True):
        return Statement(clause.in_order(), [clause.subject])
    if not rest:
        return None
    if rest[0].pos_ in ("PRON", "DET"):  # Already in order, as after "tell me".
        return Statement(rest, [])
    one, several = ("someone", "people") if asker.lower_ == "who" else ("something", "things")
    return Statement([several if rest[0].lower_ in ("are", "were") else one, *rest], [])


def _asks_which(asker: Token, asked: Words, rest: Words) -> Statement:
    """What breed is the dog: the breed of the dog is."""
    if asker.lower_ == "whose":
        return _asks_for_noun(["the owner of the"], asked, rest, "is")
    clause = parse_inverted(rest, lacks_object=True)
    if clause and not clause.predicate and clause.auxiliary[0].lower_ in BE:
        return _identifies(asked, clause)
    return _asks_for_noun([_article(asked)], asked, rest, _be(asked))


def _identifies(asked: Words, clause: Clause) -> Statement:
    subject, be = clause.subject, _be(asked)
    if len(subject) == 1 and subject[0].lower_ in DEMONSTRATIVES | {"it", "they"}:
        is_plural = be == "are" and clause.auxiliary[0].lower_ in ("are", "were")
        return Statement(["these", *asked, be] if is_plural else ["this", *asked, "is"], [asked])
    if asked[-1].lower_ in ATTRIBUTES and subject[0].lower_ not in PRONOUNS:
        return Statement(["the", *asked, "of", *subject, be], [subject])
    if subject[0].lower_ in DEMONSTRATIVES | PRONOUNS or subject[0].lower_ == "the":
        return Statement([*clause.in_order(), "some", *asked], [subject, asked])
    # What fruit is a source of iron: the fruit that is a source of iron is.
    return Statement([_article(asked), *asked, "that", *clause.auxiliary, *subject, be], [asked])


def _asks_for_noun(opening: Pieces, asked: Words, rest: Words, be: str) -> Statement:
    """What game do they play: the game that they play is."""
    clause = parse_inverted(rest, lacks_object=True)
    body = clause.in_order() if clause else rest
    link = ["that"] if body and str(body[0]) != "that" else []
    pieces = [*opening, *asked, *link, *body, be]
    return Statement(pieces, [clause.subject if clause else [], asked])


def _asks_for_circumstance(asker: Token, degree: Words, rest: Words) -> Statement | None:
    """Why is he wet: he is wet because. How old is it: it is as old as."""
    if not rest:
        return None
    clause = parse_inverted(rest)
    body = clause.in_order() if clause else rest
    ending: Pieces = [ENDINGS[asker.lower_]]
    if degree and asker.lower_ != "how":  # Where in the world is it: it is in the world in.
        body = [*body, *degree]
    elif degree:
        is_comparative = degree[-1].tag_ in ("JJR", "RBR")
        ending = degree if is_comparative else ["as", *degree, "as"]
    elif asker.lower_ == "how":
        asks_for_adjective = rest[-1].lower_ in SENSES or (clause and not clause.predicate)
        ending = [] if asks_for_adjective else ending
    elif asker.lower_ == "when" and rest[0].lower_ in ("was", "were", "did"):
        ending = ["in"]
    elif asker.lower_ != "why" and is_preposition(rest[-1]):
        ending = []
    return Statement([*body, *ending], [clause.subject] if clause else [])


def _stand_in(asker: Token, asked: Words) -> Pieces:
    """What takes the place of a question word that does not open its clause."""
    if not asked:
        return ["because"] if asker.lower_ == "why" else []
    if asker.lower_ == "how":
        is_amount = asked[0].lower_ in QUANTITIES
        return ["some", *asked[1:]] if is_amount else ["as", *asked, "as"]
    if asked[0].lower_ == "of":
        return ["one", *asked]
    return asked if is_preposition(asked[0]) else ["some", *asked]


def _lead_in(words: Words) -> Pieces:
    needs_comma = words and words[-1].pos_ not in ("PUNCT", "CCONJ")
    return [*words, ","] if needs_comma else words


def _article(noun_phrase: Words) -> str:
    return "the one" if noun_phrase[0].lower_ == "of" else "the"


def _be(noun_phrase: Words) -> str:
    """The form that agrees with the last noun of the first run of nouns."""
    head = None
    for word in noun_phrase:
        if is_noun(word):
            head = word
        elif is_preposition(word) or (head and word.tag_ not in ("POS", "HYPH")):
            break
    return "are" if head and head.tag_ in ("NNS", "NNPS") else "is"
