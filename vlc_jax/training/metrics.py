"""Reports training to the terminal, metrics.jsonl and TensorBoard."""

import datetime
import logging
import time
from typing import Any

from etils import epath
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from vlc_jax.files import json_lines, write_whole
from vlc_jax.records import tfrecord
from vlc_jax.run import METRICS, read_metrics

log = logging.getLogger(__name__)
# Buckets cannot append, and limit how often one object changes.
SECONDS_BETWEEN_WRITES = 5


class Metrics:
    def __init__(self, run: epath.Path, resumed_at: int, steps: int, is_leader: bool) -> None:
        self.run, self.steps, self.is_leader = run, steps, is_leader
        # Steps after the checkpoint are about to be trained again.
        self.lines = [line for line in read_metrics(run) if line["step"] <= resumed_at]
        self._events: list[bytes] = []
        self._written_at = self._printed_at = 0.0

    def add(self, line: dict[str, Any]) -> None:
        self.lines.append(line)
        now = time.monotonic()
        if self.is_leader and ("accuracy" in line or now - self._printed_at > 1):
            self._printed_at = now
            log.info(self._describe(line))
        if now - self._written_at > SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        self._written_at = time.monotonic()
        if self.is_leader:
            write_whole(self.run / METRICS, json_lines(self.lines))
            self._events += [_event(line) for line in self.lines[len(self._events) :]]
            write_whole(
                self.run / "tensorboard/events.out.tfevents.0.vlc-jax", b"".join(self._events)
            )

    def _describe(self, line: dict[str, Any]) -> str:
        left = datetime.timedelta(seconds=round(line["seconds_left"]))
        return (
            f"step {line['step']}/{self.steps}  epoch {line['epoch']:.2f}  "
            f"loss {line['loss']:.4f}  {line['examples_per_second']:,.1f} examples/s  "
            f"input wait {line['input_wait']:.0%}  {left} left"
            + (f"  accuracy {line['accuracy']:.2f}" if "accuracy" in line else "")
        )


def _event(line: dict[str, Any]) -> bytes:
    """A TensorBoard log is a TFRecord file of events."""
    scalars = [
        Summary.Value(tag=name, simple_value=value)
        for name, value in line.items()
        if name not in ("step", "time")
    ]
    event = Event(wall_time=line["time"], step=line["step"], summary=Summary(value=scalars))
    return tfrecord.frame([event.SerializeToString()])
