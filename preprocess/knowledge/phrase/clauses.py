"""Splits a question as typed into tidy clauses, since the parser was trained on edited prose."""

import re

CONJUNCTIONS = ("and", "or")

_MENDS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"[\u2018\u2019`]", "'"),
        (r"^(?:[^t\W]?what|wh?at+|wht|waht|whta|hwat|wha)\b", "what"),
        (r"^(?:\w?whichi?|whic|wich|whihc|whch)\b", "which"),
        (r"^(?:wher|whre|wehre)\b", "where"),
        (r"^(what \w+) where (?=(?:the|these|those|they)\b)", r"\1 were "),
        (r"^hwo\b", "how"),
        (r"\b(what|where|who|when|why|how)'?s\b", r"\1 is"),
        (r"\b(what|where|who|how)'re\b", r"\1 are"),
        (r"^(what|who) (?=(?:an?|the) (?!.*\b(?:is|are|was|were)\b))", r"\1 is "),
        (r"^how come\b", "why"),
        (r"\bi\b(?!\.)", "I"),
    ]
]
_BOUNDARY = re.compile(
    r"\s*[?!;][?!;.\s]*"
    r"|(?:(?<=\w{4})|(?=\.+ (?:wh|how\b|is\b|are\b)))\.+ "  # A stop, but not that of "St. Louis".
    r"|,? (?=(?:and|or) (?:what|where|why|how"  # The start of a second question.
    r"|(?:is|are|was|were|do|does|did) (?:it|s?he|they|this|these|there|someone))\b)",
    re.IGNORECASE,
)


def split_clauses(question: str) -> list[str]:
    """Gives each sentence, and each of two joined questions, ending in a question mark."""
    text = " ".join("".join(char if char.isprintable() else " " for char in question).split())
    if text.isupper() or text.istitle():  # The parser would take every word for a name.
        text = text.lower()
    clauses = (clause.strip(" .,:") for clause in _BOUNDARY.split(text))
    return [_mend(clause) for clause in clauses if any(map(str.isalnum, clause))]


def _mend(clause: str) -> str:
    for pattern, replacement in _MENDS:
        clause = pattern.sub(replacement, clause)
    return f"{clause[0].upper()}{clause[1:]}?"
