"""What becomes of words when the image is mirrored."""

import functools
import re

OPPOSITE = {"left": "right", "right": "left"}


@functools.lru_cache(maxsize=1 << 16)
def mirror_words(text: str) -> str:
    return re.sub(r"(?i)\b(left|right)\b", lambda word: OPPOSITE[word[0].casefold()], text)
