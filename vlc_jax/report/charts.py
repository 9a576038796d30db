"""Learning curves, as coordinates for the template's SVG."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vlc_jax.report.comparison import Variant
from vlc_jax.run import Run, read_metrics

TITLES = {"loss": "Answer loss in training", "accuracy": "Accuracy on {split}, %"}
MOST_POINTS = 200


class Axis(NamedTuple):
    ticks: list[float]
    scale: Callable[[float], float] = float

    def share(self, value: float) -> float:
        low, at, high = map(self.scale, (self.ticks[0], value, self.ticks[-1]))
        return (at - low) / (high - low)


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    # A line for each run: its variant's position, and its (epoch, value) points.
    lines: list[tuple[int, np.ndarray]]


def learning_curves(variants: Sequence[Variant]) -> list[Chart]:
    logs = [(at, _log_of(run)) for at, one in enumerate(variants) for run in one.runs]
    splits = dict.fromkeys(one.runs[0].config.train.eval_split for one in variants)
    watched, charts = " or ".join(filter(None, splits)), []
    for key, title in TITLES.items():
        lines = [
            (at, _thinned(points))
            for at, log in logs
            if (points := [(line["epoch"], line[key]) for line in log if key in line])
        ]
        if lines:
            epochs, values = np.concatenate([points for _, points in lines]).T
            low, high = values.min(), values.max()
            # The first few losses would flatten all the later ones.
            y_axis = _log_axis if key == "loss" and high > 5 * low > 0 else _axis
            x, y = _axis(0, epochs.max()), y_axis(low, high)
            charts.append(Chart(title.format(split=watched), x, y, lines))
    return charts


def _log_of(run: Run) -> list[dict[str, Any]]:
    """Without the attention loss, which grows with K and so does not compare across runs."""
    lines = read_metrics(run.folder)
    return [line | {"loss": line.get("answer_loss", line["loss"])} for line in lines]


def _thinned(points: list[tuple[float, float]]) -> np.ndarray:
    parts = np.array_split(np.array(points), min(len(points), MOST_POINTS))
    return np.array([part.mean(axis=0) for part in parts])


def _axis(low: float, high: float) -> Axis:
    """About five round ticks that span the values."""
    high = high if high > low else low + 1
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= (high - low) / 5)
    return Axis([step * at for at in range(math.floor(low / step), math.ceil(high / step) + 1)])


def _log_axis(low: float, high: float) -> Axis:
    decades = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    sizes = (1, 2, 5) if len(decades) < 5 else (1,)
    ticks = [size * 10.0**decade for decade in decades for size in sizes]
    first = max(0, bisect.bisect_right(ticks, low) - 1)
    return Axis(ticks[first : bisect.bisect_left(ticks, high) + 1], math.log)
