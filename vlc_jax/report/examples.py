"""The examples, in the form that templates/examples.js draws."""

import base64
import gzip
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from vlc_jax.report.outcome import Outcome, Reply
from vlc_jax.vqa.questions import Question

# All of OK-VQA's test set fits. VQA v2's 214,000 questions do not.
MOST_EXAMPLES = 6000


def choose_cards(questions: Sequence[Question], required: Collection[int]) -> list[list[int]]:
    """Positions in the split: a question alone, or with its twin on the complementary scene."""
    twins = defaultdict(list)
    for at, question in enumerate(questions):
        twins[(at,) if question.pair is None else question.pair].append(at)
    cards = random.Random(0).sample(list(twins.values()), len(twins))
    cards.sort(key=set(required).isdisjoint)
    return sorted(cards[: MOST_EXAMPLES // max(map(len, cards))])


def example(outcomes: Sequence[Outcome], at: int, is_sampled: bool) -> dict[str, Any]:
    question = outcomes[0].questions[at]
    return {
        "id": str(question.id),
        "question": question.text,
        "image": question.image,
        "gold": Counter(question.answers).most_common(),
        "sampled": is_sampled,
        "replies": [_judged(outcome.replies[at]) for outcome in outcomes],
    }


def shown_reply(details: dict[str, Any], tags: list[str]) -> dict[str, Any]:
    kept = ("answers", "inferences", "question_attention", "patch_attention")
    return {"tags": tags, **{key: _rounded(details[key]) for key in kept if key in details}}


def packed(value: Any) -> str:
    """Runs repeat one another's sentences, so this is several times smaller than the JSON."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 6, mtime=0)).decode()


def _judged(reply: Reply) -> dict[str, Any]:
    verdict = {key: getattr(reply, key) for key in ("helpful", "right", "marks")}
    return shown_reply(reply.details, reply.tags) | verdict | {"points": round(reply.points)}


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(one) for key, one in value.items()}
    if isinstance(value, list):
        return [*map(_rounded, value)]
    return round(value, 3) if isinstance(value, float) else value
