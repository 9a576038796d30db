"""Random examples with the sizes of real ones, for benchmarks and tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vlc_jax.config import Config
from vlc_jax.config.settings import KEPT_INFERENCES
from vlc_jax.records.contents import Contents
from vlc_jax.records.schema import SpecialTokens, VocabularyFile, Widths
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.vocabulary import UNKNOWN

FULL_WIDTHS = Widths(word_pieces=30522, features=2048, embedding=768)
AOKVQA_QUESTIONS, AOKVQA_ANSWERS = 17056, 4550
# Records are slices of one random table, so that making them takes no time.
POOL = 512


def synthetic_contents(
    config: Config,
    splits: Mapping[str, int],
    *,
    widths: Widths = FULL_WIDTHS,
    answers: int = AOKVQA_ANSWERS,
    regions: int | None = None,
    seed: int = 0,
) -> Contents:
    """One image a question, with 10 to 100 regions (32 on average) unless `regions` is given.

    The first word piece tells the commonest answer, so there is something to learn.
    """
    random, total = np.random.default_rng(seed), sum(splits.values())
    counts = np.minimum(10 + random.gamma(2.5, 8.8, total).round(), 100).astype(int)
    counts = 1 + (np.full(total, regions) if regions else counts)
    lengths = np.minimum(3 + random.gamma(3, 2, total).round(), 30).astype(int)
    starts = random.integers(POOL - 101, size=total)
    features = np.maximum(random.normal(size=(POOL, widths.features)), 0).astype(np.float16)
    boxes = np.sort(random.uniform(0, 479, (POOL, 2, 2)), axis=1).reshape(-1, 4).astype(np.float32)
    vectors = random.normal(0, widths.embedding**-0.5, (POOL, widths.embedding)).astype(np.float16)
    pieces = random.integers(4, widths.word_pieces, POOL, np.int32)
    mentions = (random.random(POOL) < 0.1).astype(int).tolist()
    names = [UNKNOWN, *(f"answer {number}" for number in range(1, answers))]

    def question(number: int) -> Question:
        given = [names[1 + piece % (answers - 1)] for piece in pieces[starts[number] :][:3]]
        crowd = (given[0],) * 7 + (given[1],) * 2 + (given[2],)
        return Question(number, f"question {number}", f"random/{number}", crowd)

    def image_record(name: str) -> dict[str, Any]:
        number = int(name.removeprefix("random/"))
        rows = slice(starts[number], starts[number] + counts[number])
        return {"name": name, "size": [640, 480], "boxes": boxes[rows], "features": features[rows]}

    def question_record(asked: Question) -> dict[str, Any]:
        start = starts[int(asked.id)]
        return {
            "id": str(asked.id),
            "text": asked.text,
            "image": asked.id,
            "answers": list(asked.answers),
            "word_pieces": pieces[start : start + lengths[int(asked.id)], None].repeat(2, axis=1),
            "embedding": vectors[start : start + 1],
            "inferences": [f"inference {rank}" for rank in range(KEPT_INFERENCES)],
            "inference_embeddings": vectors[start + 1 :][:KEPT_INFERENCES],
            "mentions_answer": mentions[start : start + KEPT_INFERENCES],
        }

    numbers = iter(range(total))
    return Contents(
        config=config,
        inputs=dict.fromkeys(("tokenizer", "features", "embedder", "inferences"), "random"),
        widths=widths,
        special_tokens=SpecialTokens(cls=1, sep=2, mask=3),
        vocabulary=VocabularyFile(names, [[pieces.item(at % POOL)] for at in range(answers)]),
        splits={
            split: [question(next(numbers)) for _ in range(size)] for split, size in splits.items()
        },
        images={f"random/{number}": f"random/{number}" for number in range(total)},
        image_record=image_record,
        question_record=question_record,
        embeddings={"empty": vectors[:1]},
    )
