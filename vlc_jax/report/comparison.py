"""Groups runs that differ only in their seed, and compares each group with the first."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import msgspec
import numpy as np

from vlc_jax.config import differences
from vlc_jax.errors import InputError
from vlc_jax.files import digest
from vlc_jax.report.outcome import Outcome
from vlc_jax.run import Run

DRAWS = 4000


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # Needs two seeds.

    def __str__(self) -> str:
        return f"{self.mean:.2f}" + ("" if self.deviation is None else f" ± {self.deviation:.2f}")


class Difference(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.2f} [{self.low:+.2f}, {self.high:+.2f}]"


@dataclasses.dataclass
class Variant:
    """One recipe, with a run for each seed."""

    name: str
    runs: list[Run]
    outcomes: list[Outcome]

    def figure(self, *path: str) -> Spread | None:
        """A score by its keys, such as ("by_category", "Other"), if the data set has it."""
        values: list[Any] = [outcome.scores for outcome in self.outcomes]
        for key in path:
            values = [scores[key] for scores in values if scores.get(key) is not None]
        if not values:
            return None
        return Spread(fmean(values), stdev(values) if len(values) > 1 else None)

    def points(self, subset: bool) -> np.ndarray:
        """A row for each seed, and a column for each question that counts."""
        return np.array(
            [
                [
                    reply.points
                    for question, reply in zip(outcome.questions, outcome.replies, strict=True)
                    if not question.difficult and (not subset or question.removed_by == ())
                ]
                for outcome in self.outcomes
            ]
        )


class Comparison(NamedTuple):
    name: str
    changes: list[str]
    seeds: int
    accuracy: Spread | None
    difference: Difference | None
    subset_accuracy: Spread | None
    subset_difference: Difference | None
    published: float | None


def group_by_recipe(runs: Sequence[Run], outcomes: Sequence[Outcome]) -> list[Variant]:
    asked = [[(q.id, q.text, q.answers) for q in outcome.questions] for outcome in outcomes]
    groups: dict[tuple[str, int], list[int]] = defaultdict(list)
    repeats: Counter[tuple[str, int]] = Counter()
    for at, run in enumerate(runs):
        if asked[at] != asked[0]:
            raise InputError(
                f"{run.folder} and {runs[0].folder} answer different questions, so one report "
                "cannot compare them. Report each alone, or give both the same --records."
            )
        manifest, unseeded = run.manifest, msgspec.structs.replace(run.config, seed=0)
        parents = [(ancestor.id, ancestor.unfinished_at) for ancestor in manifest.ancestors]
        origin = [manifest.records or manifest.id, parents, manifest.trainer]
        recipe = digest([unseeded, origin, outcomes[at].unfinished_at])
        # A second run of one seed is no further sample, so it starts a group of its own.
        repeats[recipe, run.config.seed] += 1
        groups[recipe, repeats[recipe, run.config.seed]].append(at)
    names = _short_names(
        [[Path(runs[at].folder).resolve() for at in group] for group in groups.values()]
    )
    variants = []
    for name, group in zip(names, groups.values(), strict=True):
        step = outcomes[group[0]].unfinished_at
        label = name if step is None else f"{name} (unfinished, step {step})"
        variants.append(Variant(label, [runs[at] for at in group], [outcomes[at] for at in group]))
    return variants


def compare(variants: Sequence[Variant], published: Mapping[str, float]) -> list[Comparison]:
    first = variants[0]

    def difference(variant: Variant, subset: bool) -> Difference | None:
        ours, theirs = variant.points(subset), first.points(subset)
        is_comparable = variant is not first and ours.shape[1] == theirs.shape[1] > 0
        return paired_bootstrap(ours, theirs) if is_comparable else None

    def changes(variant: Variant) -> list[str]:
        found = differences(first.runs[0].config, variant.runs[0].config)
        return [change for key, change in found.items() if key != "seed"]

    return [
        Comparison(
            variant.name,
            changes(variant),
            len(variant.runs),
            variant.figure("accuracy"),
            difference(variant, subset=False),
            variant.figure("subset_accuracy"),
            difference(variant, subset=True),
            published.get(variant.name),
        )
        for variant in variants
    ]


def paired_bootstrap(ours: np.ndarray, theirs: np.ndarray) -> Difference:
    """The gap between two sets of `points[seed, question]`, with its 95% interval.

    Each draw resamples the questions, alike for both sides, and each side's seeds.
    """
    random, count = np.random.default_rng(0), ours.shape[1]

    def draw() -> float:
        mine, other = (random.choice(side, len(side)).mean(axis=0) for side in (ours, theirs))
        return random.choice(mine - other, count).mean()

    low, high = np.percentile([draw() for _ in range(DRAWS)], [2.5, 97.5]).tolist()
    return Difference(float(ours.mean() - theirs.mean()), low, high)


def _short_names(groups: list[list[Path]]) -> list[str]:
    """For each group of folders, the part of the path that tells it from the others."""
    if len(groups) == 1:
        return [Path(os.path.commonpath(groups[0])).name]
    shared = os.path.commonpath([group[0].parent for group in groups])
    paths = [group[0].relative_to(shared) for group in groups]
    tops = [path.parts[0] for path in paths]
    return tops if len(set(tops)) == len(tops) else [*map(str, paths)]
