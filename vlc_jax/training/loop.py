"""The training loop: update, log, evaluate, save."""

import contextlib
import dataclasses
import logging
import signal
import threading
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from vlc_jax.config import settings
from vlc_jax.data.batch import Batch, Feed
from vlc_jax.models.base import Weights
from vlc_jax.training import hosts
from vlc_jax.training.checkpoints import Checkpoints, Progress
from vlc_jax.training.inference import Predictor
from vlc_jax.training.metrics import Metrics
from vlc_jax.training.step import State, Stepper
from vlc_jax.training.window import Window
from vlc_jax.vqa.scoring import score

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Loop:
    train: settings.Train
    stepper: Stepper
    feed: Feed
    schedule: np.ndarray
    predictor: Predictor | None
    checkpoints: Checkpoints
    metrics: Metrics
    progress: Progress
    # With early stopping, the weights of the best epoch so far.
    best: Weights | None

    def run(self, state: State) -> Progress:
        steps = range(self.progress.step, len(self.schedule))
        batches = self.stepper.devices.stream(self.feed, steps)
        # In this order, a signal cannot cut the last save short.
        with (
            _stop_on_signals() as told_to_stop,
            contextlib.closing(self.checkpoints),
            contextlib.closing(batches),
        ):
            self._update_until_stopped(state, batches, told_to_stop)
        return self.progress

    def _update_until_stopped(
        self, state: State, batches: Iterator[Batch], told_to_stop: threading.Event
    ) -> None:
        devices, progress = self.stepper.devices, self.progress
        flags = [devices.shard(np.full(jax.local_device_count(), on)) for on in (False, True)]
        window, told, stop = Window(), False, False
        while not (progress.finished or stop):
            with window.waiting():
                batch = next(batches)
            flag = flags[told_to_stop.is_set()]
            state, figures = self.stepper.update(state, batch, self.feed.resident, flag)
            window.figures.append(figures)
            progress.step += 1
            # Waiting for the update before this one leaves the devices something to do.
            stop, told = bool(told), figures.pop("stop")

            ends_epoch = progress.step % (len(self.schedule) // self.train.epochs) == 0
            saves = stop or ends_epoch or progress.step % self.train.checkpoint_every == 0
            if saves or progress.step % self.train.log_every == 0:
                self._check_finite(window)
                line = window.line(progress.step, self.schedule, self.train.epochs)
                self.metrics.add(line | self._end_epoch(state.weights) if ends_epoch else line)
                if saves:
                    self._save(state)
                window = Window()

    def _save(self, state: State) -> None:
        # First, so that a checkpoint is never ahead of the metrics, nor saved without the lock.
        hosts.from_leader(self.metrics.write)
        optimizer = None if self.progress.finished else state.optimizer
        self.checkpoints.save(
            self.progress, weights=state.weights, optimizer=optimizer, best=self.best
        )

    def _check_finite(self, window: Window) -> None:
        figures = window.columns()
        finite = np.isfinite(figures["loss"] + figures["gradient_norm"])
        if not finite.all():
            first_bad = self.progress.step - len(finite) + finite.argmin() + 1
            hosts.from_leader(self.metrics.write)
            raise hosts.SharedError(
                f"The loss or its gradient is not finite at step {first_bad}. "
                f"{self.checkpoints.run} keeps its last good checkpoint, if it had one. "
                "A lower train.learning_rate may help, in a new folder."
            )

    def _end_epoch(self, weights: Weights) -> dict[str, float]:
        progress, predictor = self.progress, self.predictor
        progress.finished = progress.step == len(self.schedule)
        if predictor is None:
            return {}
        predictions = predictor.predictions(predictor.answers(weights))
        scores = score(predictor.records.manifest.dataset, predictor.questions, predictions)
        if self.train.patience:
            progress.epochs_since_best += 1
            if progress.best_accuracy is None or scores["accuracy"] > progress.best_accuracy:
                progress.best_accuracy, progress.epochs_since_best = scores["accuracy"], 0
                self.best = jax.tree.map(jnp.copy, weights)
            if progress.epochs_since_best >= self.train.patience:
                log.info(
                    "Stopping early; keeping the weights that scored %.2f.", progress.best_accuracy
                )
                progress.finished = True
        return {name: value for name, value in scores.items() if isinstance(value, float)}


@contextlib.contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Turns a first SIGTERM or Ctrl-C into a request to save and stop. A second Ctrl-C is final."""
    requested = threading.Event()

    def request(number: int, frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()
        log.info("Saving, then stopping. Run the same command to resume.")

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if in_main_thread else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
