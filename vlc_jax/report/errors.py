"""A sample of errors, as a sheet for sorting them as the supplement's section 3.1 does."""

import csv
import io
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from vlc_jax.report.outcome import Outcome

SAMPLE = 50
CATEGORIES = ("visual", "missing facts", "missing commonsense", "incorporation error", "OCR")
FORMULA_STARTS = ("=", "+", "-", "@")


def sample_errors(outcome: Outcome, seed: int) -> list[int]:
    """Positions in the split."""
    replies = enumerate(outcome.replies)
    errors = [at for at, one in replies if not one.right and not outcome.questions[at].difficult]
    return sorted(random.Random(seed).sample(errors, min(SAMPLE, len(errors))))


def error_sheet(outcome: Outcome, errors: Sequence[int], paths: Mapping[str, Path]) -> bytes:
    sheet = csv.writer(text := io.StringIO())
    columns = ["question_id", "image", "question", "gold_answers", "answer", "tags", "inferences"]
    sheet.writerow([*columns, "marks", f"category ({' / '.join(CATEGORIES)})"])
    for at in errors:
        question, reply = outcome.questions[at], outcome.replies[at]
        inferences = [one for one in reply.details["inferences"] if one["text"]]
        cells = [
            str(question.id),
            str(paths.get(question.image, question.image)),
            question.text,
            " | ".join(question.answers),
            reply.details["answers"][0]["answer"],
            " | ".join(reply.tags),
            " | ".join(f"{one['text']} ({one['attention']:.2f})" for one in inferences),
            " | ".join(reply.marks),
            "",
        ]
        sheet.writerow(map(_as_text, cells))
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell
