"""Learning curves, as coordinates for the template's SVG."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vlc_jax.report.comparison import Variant
from vlc_jax.run import read_metrics

TITLES = {"loss": "Training loss", "accuracy": "Accuracy after each epoch, %"}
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
    logs = [(at, read_metrics(run.folder)) for at, one in enumerate(variants) for run in one.runs]
    charts = []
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
            charts.append(Chart(title, _axis(0, epochs.max()), y_axis(low, high), lines))
    return charts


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
