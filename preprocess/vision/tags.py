"""The object names that give a question its visual context: section 1.1 of the supplement."""

import re
from collections.abc import Sequence

CONFIDENCE = 0.5
# Every other COCO photograph shows a person, and "n/a" fills gaps in DETR's labels.
NEVER = {"person", "n/a"}


def choose_tags(
    names: Sequence[str], scores: Sequence[float], question: str, most: int | None
) -> list[str]:
    """The most confident objects that the question does not already name."""
    ranked = sorted(zip(names, scores, strict=True), key=lambda found: -found[1])
    confident = dict.fromkeys(name for name, score in ranked if score > CONFIDENCE)
    return [
        name
        for name in confident
        if name not in NEVER and not re.search(rf"\b{re.escape(name)}\b", question, re.IGNORECASE)
    ][:most]
