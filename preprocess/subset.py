"""The commonsense subset: the rules of the supplement's section 1.5, which remove questions."""

import logging
import re
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
from word2number import w2n

from preprocess.context import Context
from preprocess.knowledge.phrase import HOW_TO_INSTALL
from vlc_jax.vqa.questions import Question, Rule

log = logging.getLogger(__name__)

DATASETS = ("okvqa", "aokvqa")
DIRECTIONS = {
    *("right", "left", "top", "bottom", "behind", "under"),
    *("inside", "over", "front", "back", "near", "next"),
}
SYMBOLS = {"logo", "symbol", "name", "company", "mascot", "word", "brand"}
COLORS = {"blue", "green", "red", "black", "white", "grey", "purple", "pink", "yellow", "orange"}
TIMES = {"century", "year", "time", "month", "day"}


def rules_against(question: Question, has_entity: Callable[[str], bool]) -> tuple[Rule, ...]:
    asked = _words(question.text)
    asked_or_answered = asked.union(*map(_words, question.answers))
    applies: dict[Rule, object] = {
        "entity": any(map(has_entity, _texts(question))),
        "numerical": any(map(_is_number, asked_or_answered)),
        "directional": asked & DIRECTIONS,
        "symbol": asked & SYMBOLS,
        "color": asked_or_answered & COLORS,
        "time": asked & TIMES,
    }
    return tuple(rule for rule in applies if applies[rule])


def mark_subset(
    context: Context, splits: Mapping[str, Sequence[Question]]
) -> Mapping[str, Sequence[Question]]:
    """Fills in `removed_by` wherever a split can be scored and is not the training split."""
    scored = [split for split in splits if split != "train" and splits[split][0].answers]
    if context.config.dataset not in DATASETS or not scored:
        return splits
    import spacy

    name = context.config.knowledge.parser
    try:
        recognizer = spacy.load(name, enable=["ner"])
        recognizer.get_pipe("ner")
    except OSError, KeyError:  # Configs that generate nothing need spaCy for this alone.
        log.warning(
            "No commonsense subset: %r is no spaCy model of entities. %s", name, HOW_TO_INSTALL
        )
        # Installing it then makes the records stale.
        context.depends_on([Path(sysconfig.get_path("purelib"), name)])
        return splits
    entities = context.stage(
        "entities",
        [recognizer.meta["name"], recognizer.meta["version"], context.local(name)],
        lambda: lambda texts: [bool(parsed.ents) for parsed in recognizer.pipe(texts)],
        chunk=2048,
    )
    entities.run(text for split in scored for one in splits[split] for text in _texts(one))

    def mark(question: Question) -> Question:
        rules = rules_against(question, entities.__getitem__)
        return msgspec.structs.replace(question, removed_by=rules)

    return {**splits, **{split: [*map(mark, splits[split])] for split in scored}}


def _texts(question: Question) -> list[str]:
    return [question.text, *dict.fromkeys(question.answers)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _is_number(word: str) -> bool:
    if word.isdigit():
        return True
    try:
        w2n.word_to_num(word)
    except ValueError:
        return False
    return True
