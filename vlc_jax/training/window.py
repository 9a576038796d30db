"""Sums the updates since the last log line up into the next one."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np


class Window:
    def __init__(self) -> None:
        self.figures: list[Mapping[str, Any]] = []
        self._started, self._waited = time.perf_counter(), 0.0

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        since = time.perf_counter()
        yield
        self._waited += time.perf_counter() - since

    def columns(self) -> dict[str, np.ndarray]:
        """Each figure's value in each update. This waits for the devices."""
        return jax.tree.map(lambda *values: np.array(values), *jax.device_get(self.figures))

    def line(self, step: int, schedule: np.ndarray, epochs: int) -> dict[str, Any]:
        means = {name: float(values.mean()) for name, values in self.columns().items()}
        count, seconds = len(self.figures), time.perf_counter() - self._started
        return {
            "step": step,
            "epoch": step * epochs / len(schedule),
            **means,
            "examples_per_second": int((schedule[step - count : step] >= 0).sum()) / seconds,
            "input_wait": self._waited / seconds,
            "seconds_left": (len(schedule) - step) * seconds / count,
            "time": time.time(),
        }
