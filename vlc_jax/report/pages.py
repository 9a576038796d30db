"""Writes the pages: a report on runs, and one answer of `ask`."""

import base64
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import jinja2
from etils import epath

from vlc_jax.files import write_whole
from vlc_jax.report.charts import learning_curves
from vlc_jax.report.comparison import Comparison, compare, group_by_recipe
from vlc_jax.report.errors import error_sheet, sample_errors
from vlc_jax.report.examples import choose_cards, example, packed, shown_reply
from vlc_jax.report.outcome import Mark, outcome_of
from vlc_jax.report.pictures import embed_images, find_images
from vlc_jax.run import Run

log = logging.getLogger(__name__)

# The images get what the examples' text leaves of this many bytes, and at least a quarter.
PAGE_BUDGET = 18_000_000
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vlc_jax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    runs: Sequence[epath.PathLike],
    out: epath.PathLike,
    *,
    split: str = "val",
    records: str | None = None,
    data: Path | None = None,
    errors: epath.PathLike | None = None,
    seed: int = 0,
    published: Mapping[str, float] | None = None,
) -> list[Comparison]:
    """Compares the runs with the first. `errors` is a file for the sample that `seed` draws."""
    # A run that is named twice must not pass for two seeds.
    stored = [*map(Run, {os.path.realpath(folder): folder for folder in runs}.values())]
    variants = group_by_recipe(stored, [outcome_of(run, split, records) for run in stored])
    outcomes = [variant.outcomes[0] for variant in variants]
    first, questions = outcomes[0], outcomes[0].questions

    sample = sample_errors(first, seed)
    cards = choose_cards(questions, required=sample)
    shown = [at for card in cards for at in card]
    examples = packed([[example(outcomes, at, at in sample) for at in card] for card in cards])
    images = list(dict.fromkeys(questions[at].image for at in shown))
    paths = find_images(stored[0], first, images, data)
    sheet = error_sheet(first, sample, paths)
    comparisons = compare(variants, published or {})
    _render(
        "report.html",
        out,
        split=split,
        first=first,
        variants=variants,
        comparisons=comparisons,
        charts=learning_curves(variants),
        marks=get_args(Mark),
        mark_counts=[Counter(m for reply in one.replies for m in reply.marks) for one in outcomes],
        shown=len(shown),
        sampled=len(sample),
        sheet=base64.b64encode(sheet).decode(),
        examples=examples,
        images=embed_images(paths, max(PAGE_BUDGET - len(examples), PAGE_BUDGET // 4)),
    )
    if errors:
        write_whole(errors, sheet)
    return comparisons


def write_reply(reply: dict[str, Any], image: Path, out: epath.PathLike) -> None:
    """`reply` is what an `Answerer` gave for this image."""
    replies = [shown_reply(reply, reply["tags"])]
    _render(
        "reply.html",
        out,
        question=reply["question"],
        examples=packed([[{"question": reply["question"], "image": "asked", "replies": replies}]]),
        images=embed_images({"asked": image}, PAGE_BUDGET),
    )


def _render(template: str, out: epath.PathLike, **values: Any) -> None:
    write_whole(out, TEMPLATES.get_template(template).render(values).encode())
    log.info("Wrote %s.", out)
