"""`inspect`: what a records folder holds, as text."""

from collections.abc import Iterator

import numpy as np

from vlc_jax.records.reader import Records
from vlc_jax.vqa.vocabulary import soft_targets

EXAMPLES, INFERENCES = 3, 5


def summarise(records: Records) -> Iterator[str]:
    manifest, known = records.manifest, set(records.vocabulary.answers)
    yield f"{manifest.dataset} records, format {manifest.format_version}"
    yield f"{manifest.images:,} images, {len(known):,} answers"
    if manifest.widths.features:
        regions = _spread(records.images.index["regions"] - 1)
        yield f"regions an image: {regions}; {manifest.widths.features} wide"
    yield "\nMade with"
    for name, value in (manifest.inputs | manifest.notes).items():
        yield f"  {name}: {value}"

    for split, summary in manifest.splits.items():
        questions, table = records.questions(split), records.examples(split)
        images = len(records.images_of(split))
        yield f"\n{split}: {summary.questions:,} questions on {images:,} images"
        yield f"  word pieces a question: {_spread(table.index['word_pieces'])}"
        if questions[0].answers:
            covered = np.mean([not known.isdisjoint(soft_targets(q.answers)) for q in questions])
            yield f"  vocabulary coverage: {covered:.1%} of questions have an answer in it"
        if summary.reachable is not None:
            yield f"  best score that the vocabulary can reach: {summary.reachable:.2f}"
        if summary.question_only is not None:
            yield f"  score from the question alone: {summary.question_only:.2f}"
        for record in table.read(range(min(EXAMPLES, len(table)))):
            yield f"  {record['id']}: {record['text']}"
            yield f"    answers: {', '.join(dict.fromkeys(record['answers']))}"
            if "phrase" in record:
                yield f"    tags: {', '.join(record['tags']) or '(none)'}"
                yield f"    phrase: {record['phrase']}"
            yield from (f"    - {sentence}" for sentence in record["inferences"][:INFERENCES])


def _spread(values: np.ndarray) -> str:
    return f"{values.min()} to {values.max()}, mean {values.mean():.1f}"
