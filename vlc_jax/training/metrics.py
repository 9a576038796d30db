"""Reports training to the terminal, metrics.jsonl and TensorBoard."""

import datetime
import logging
import time
from typing import Any

from etils import epath

from vlc_jax.files import is_remote, json_lines, write_whole
from vlc_jax.run import METRICS, read_metrics
from vlc_jax.training import hosts, tensorboard
from vlc_jax.training.lock import Confirm

log = logging.getLogger(__name__)

EVENTS = "tensorboard/events.out.tfevents.0.vlc-jax"
# Files are replaced whole, since a bucket cannot append. Training waits for that.
SECONDS_BETWEEN_WRITES, SECONDS_BETWEEN_UPLOADS = 5, 30


class Metrics:
    """Does nothing on any host but the leader."""

    def __init__(self, run: epath.Path, resumed_at: int, steps: int, confirm_lock: Confirm) -> None:
        self.run, self.steps, self._confirm_lock = run, steps, confirm_lock
        earlier = read_metrics(run) if hosts.is_leader() else []
        # Steps after the checkpoint are about to be trained again.
        self.lines = [line for line in earlier if line["step"] <= resumed_at]
        self._events: list[bytes] = []
        self._interval = SECONDS_BETWEEN_UPLOADS if is_remote(run) else SECONDS_BETWEEN_WRITES
        self._written_at = self._printed_at = 0.0

    def add(self, line: dict[str, Any]) -> None:
        if not hosts.is_leader():
            return
        self.lines.append(line)
        now = time.monotonic()
        if "accuracy" in line or now - self._printed_at > 1:
            self._printed_at = now
            log.info(self._describe(line))
        if now - self._written_at > self._interval:
            self.write()

    def write(self) -> None:
        if not (unwritten := self.lines[len(self._events) :]):
            return
        self._confirm_lock()
        write_whole(self.run / METRICS, json_lines(self.lines))
        self._events += map(_event, unwritten)
        write_whole(self.run / EVENTS, b"".join(self._events))
        self._written_at = time.monotonic()

    def _describe(self, line: dict[str, Any]) -> str:
        left = datetime.timedelta(seconds=round(line["seconds_left"]))
        return (
            f"step {line['step']}/{self.steps}  epoch {line['epoch']:.2f}  "
            f"loss {line['loss']:.4f}  {line['examples_per_second']:,.1f} examples/s  "
            f"input wait {line['input_wait']:.0%}  {left} left"
            + (f"  accuracy {line['accuracy']:.2f}" if "accuracy" in line else "")
        )


def _event(line: dict[str, Any]) -> bytes:
    scalars = {name: value for name, value in line.items() if name not in ("step", "time")}
    return tensorboard.event(line["step"], line["time"], scalars)
