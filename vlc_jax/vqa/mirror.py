"""What becomes of words when the image is mirrored."""

import functools
import re

OPPOSITE = {"left": "right", "right": "left"}


@functools.lru_cache(maxsize=1 << 16)
def mirror_words(text: str) -> str:
    # Matched as ASCII, or Turkish's dotless i would count as an i.
    return re.sub(r"\b(?ai:left|right)\b", lambda word: OPPOSITE[word[0].lower()], text)
