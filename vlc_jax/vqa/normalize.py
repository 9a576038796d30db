"""The official VQA evaluator's answer normalisation, quirks included."""

import functools
import re

PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
ARTICLES = {"a", "an", "the"}
NUMBERS = "zero one two three four five six seven eight nine ten"
DIGITS = {"none": "0"} | {word: str(value) for value, word in enumerate(NUMBERS.split())}
CONTRACTIONS = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't
    hadn't've hasn't haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am
    might've mightn't mightn't've must've mustn't needn't not've o'clock oughtn't shan't she'd've
    should've shouldn't shouldn't've somebody'd somebody'd've somebody'll somebody's someone'd
    someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've wasn't we'd've we've
    weren't what'll what're what's what've when's where'd where's where've who'd who'd've who'll
    who's who've why'll why're why's won't would've wouldn't wouldn't've y'all y'all'd've y'all'll
    you'd you'd've you'll you're you've
"""
WITH_APOSTROPHE = {
    word[:at] + word[at + 1 :]: word
    for word in CONTRACTIONS.split()
    for at, character in enumerate(word)
    if character == "'"
}
# The evaluator passes re.UNICODE, which is 32, where `sub` expects a count.
MOST_STOPS_DELETED = 32


def strip_whitespace(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@functools.lru_cache(maxsize=1 << 17)
def normalize(answer: str) -> str:
    original = text = strip_whitespace(answer)
    has_grouped_digits = re.search(r"\d,\d", original)
    for mark in PUNCTUATION:
        if mark in original:
            touches_space = f"{mark} " in original or f" {mark}" in original
            text = text.replace(mark, "" if touches_space or has_grouped_digits else " ")
    text = re.sub(r"\.(?!\d)", "", text, count=MOST_STOPS_DELETED)
    words = (DIGITS.get(word, word) for word in text.lower().split())
    return " ".join(WITH_APOSTROPHE.get(word, word) for word in words if word not in ARTICLES)
