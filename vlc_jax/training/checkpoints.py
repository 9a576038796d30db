"""A run's Orbax checkpoints: written in the background, and visible only when complete."""

from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import orbax.checkpoint as ocp
from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import is_remote
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Weights
from vlc_jax.training.step import State
from vlc_jax.weights.table import Shapes


class Progress(msgspec.Struct):
    step: int = 0
    finished: bool = False
    # With early stopping only.
    best_accuracy: float | None = None
    epochs_since_best: int = 0


class Checkpoints:
    def __init__(self, run: epath.Path, keep: int | None = None) -> None:
        """Without `keep`, the checkpoints are only read."""
        self.run = run
        options = ocp.CheckpointManagerOptions(create=False, save_root_metadata=False)
        if keep:
            options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        # Trained weights hardly compress, and trying takes the processor from training.
        handlers = {
            item: ocp.PyTreeCheckpointHandler(use_compression=False)
            for item in ("weights", "optimizer", "best")
        }
        self._manager = ocp.CheckpointManager(
            (run if is_remote(run) else run.resolve()) / "checkpoints",
            options=options,
            item_handlers={**handlers, "progress": ocp.JsonCheckpointHandler()},
        )

    def progress(self) -> Progress:
        step = self._manager.latest_step()
        if step is None:
            return Progress()
        saved = self._manager.restore(
            step, args=ocp.args.Composite(progress=ocp.args.JsonRestore())
        )
        return msgspec.convert(saved.progress, Progress)

    def save(self, progress: Progress, **items: Any) -> None:
        trees = {
            name: ocp.args.PyTreeSave(tree) for name, tree in items.items() if tree is not None
        }
        json = ocp.args.JsonSave(msgspec.to_builtins(progress))
        self._manager.save(
            progress.step, args=ocp.args.Composite(progress=json, **trees), force=True
        )

    def resume(self, progress: Progress, like: State) -> tuple[State, Weights | None]:
        """The state, on whatever devices `like` names, and the best weights so far."""
        weights = self._restore(progress, "weights", like.weights)
        optimizer = self._restore(progress, "optimizer", like.optimizer)
        step = jax.jit(lambda: jnp.int32(progress.step), out_shardings=like.step.sharding)()
        has_best = progress.best_accuracy is not None
        best = self._restore(progress, "best", like.weights) if has_best else None
        return State(weights, optimizer, step), best

    def result(self, shapes: Shapes, devices: Devices) -> Weights:
        """The run's weights: the best ones with early stopping, else the last."""
        if self._manager.latest_step() is None:
            raise InputError(f"{self.run} has no checkpoint yet.")
        progress = self.progress()
        like = {
            name: jax.ShapeDtypeStruct(shape, jnp.float32, sharding=devices.replicated)
            for name, shape in shapes.items()
        }
        return self._restore(
            progress, "weights" if progress.best_accuracy is None else "best", like
        )

    def close(self) -> None:
        """Waits for a save in progress."""
        self._manager.close()

    def _restore(self, progress: Progress, item: str, like: Any) -> Any:
        request = ocp.args.PyTreeRestore(
            like, restore_args=ocp.checkpoint_utils.construct_restore_args(like)
        )
        try:
            return self._manager.restore(progress.step, args=ocp.args.Composite(**{item: request}))[
                item
            ]
        except (ValueError, KeyError) as error:
            raise InputError(f"Cannot load the checkpoint of {self.run}: {error}") from error
