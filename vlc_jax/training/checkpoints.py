"""A run's Orbax checkpoints: written in the background, and visible only when complete."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import explained, is_remote, reason
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Weights
from vlc_jax.training import hosts
from vlc_jax.training.step import State
from vlc_jax.weights.table import Shapes

TREES = ("weights", "optimizer", "best")


class Progress(msgspec.Struct):
    step: int = 0
    finished: bool = False
    # With early stopping only.
    best_accuracy: float | None = None
    epochs_since_best: int = 0


class Checkpoints:
    """All hosts must make the same calls. Nothing is written before the first `save`."""

    def __init__(self, run: epath.Path, keep: int = 1) -> None:
        self.run, self._keep = run, keep
        self._folder = (run if is_remote(run) else run.resolve()) / "checkpoints"
        self._progress: Progress | None = None
        self._manager: ocp.CheckpointManager | None = None

    def progress(self) -> Progress:
        """Of the checkpoint that was read last, or else of the latest."""
        if self._progress is None:
            self._read_latest(lambda progress: None)
        return self._progress or Progress()

    def resume(self, like: State) -> tuple[State, Weights | None]:
        """The state, on whatever devices `like` names, and the best weights so far."""

        def read(progress: Progress) -> tuple[State, Weights | None]:
            weights = self._restore(progress, "weights", like.weights)
            optimizer = self._restore(progress, "optimizer", like.optimizer)
            step = jax.make_array_from_callback(
                (), like.step.sharding, lambda _: np.int32(progress.step)
            )
            has_best = progress.best_accuracy is not None
            best = self._restore(progress, "best", like.weights) if has_best else None
            return State(weights, optimizer, step), best

        return self._read_latest(read)

    def result(self, shapes: Shapes, devices: Devices) -> Weights:
        """The run's weights: the best ones with early stopping, else the last."""
        like = {
            name: jax.ShapeDtypeStruct(shape, jnp.float32, sharding=devices.replicated)
            for name, shape in shapes.items()
        }

        def read(progress: Progress) -> Weights:
            tree = "weights" if progress.best_accuracy is None else "best"
            if progress.finished and not (self._folder / str(progress.step) / tree).exists():
                raise InputError("its weights were deleted, as `ablations` does to save space.")
            return self._restore(progress, tree, like)

        if (weights := self._read_latest(read)) is None:
            raise InputError(f"{self.run} has no checkpoint yet.")
        return weights

    def save(self, progress: Progress, **trees: Any) -> None:
        """Returns once the trees are copied off the devices. A failure shows in the next call."""
        items = {name: ocp.args.PyTreeSave(tree) for name, tree in trees.items() if tree}
        items["progress"] = ocp.args.JsonSave(msgspec.to_builtins(progress))
        with self._explaining_failure():
            self._manager = self._manager or self._open_manager()
            self._manager.save(progress.step, args=ocp.args.Composite(**items), force=True)

    def close(self) -> None:
        """Waits for a save in progress."""
        if self._manager:
            with self._explaining_failure():
                self._manager.close()

    def _open_manager(self) -> ocp.CheckpointManager:
        # Trained weights hardly compress, and trying takes the processor from training.
        handlers = {tree: ocp.PyTreeCheckpointHandler(use_compression=False) for tree in TREES}
        return ocp.CheckpointManager(
            self._folder,
            options=ocp.CheckpointManagerOptions(
                max_to_keep=self._keep, cleanup_tmp_directories=True
            ),
            item_handlers={**handlers, "progress": ocp.JsonCheckpointHandler()},
        )

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f"Cannot save a checkpoint in {self.run}: {reason(error)}. The one before is "
                "kept; mend the cause and run the same command to resume."
            ) from error

    def _read_latest(self, read: Callable[[Progress], Any]) -> Any:
        """Starts again on a newer checkpoint if a running trainer deletes this one meanwhile."""
        step = hosts.from_leader(self._latest_step)
        while step is not None:
            try:
                with hosts.together():
                    return self._read(step, read)
            except InputError:
                step, unreadable = hosts.from_leader(self._latest_step), step
                if step == unreadable:
                    raise
        return None

    def _latest_step(self) -> int | None:
        # One look can fall between a new checkpoint's commit and the old one's removal.
        steps = ocp.utils.checkpoint_steps(self._folder) or ocp.utils.checkpoint_steps(self._folder)
        return max(steps, default=None)

    def _read(self, step: int, read: Callable[[Progress], Any]) -> Any:
        folder = self._folder / str(step)
        with explained(f"Cannot load the checkpoint {folder}"):
            saved = ocp.JsonCheckpointHandler().restore(folder / "progress")
            self._progress = msgspec.convert(saved, Progress)
            return read(self._progress)

    def _restore(self, progress: Progress, tree: str, like: Any) -> Any:
        request = ocp.args.PyTreeRestore(
            like, restore_args=ocp.checkpoint_utils.construct_restore_args(like)
        )
        folder = self._folder / str(progress.step) / tree
        return ocp.PyTreeCheckpointHandler().restore(folder, args=request)
