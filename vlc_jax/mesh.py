"""The devices, and how batches and weights are spread over them. Models know none of this."""

import contextlib
import os
from collections.abc import Generator, Iterable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from vlc_jax.data.batch import Batch, Feed, Share
from vlc_jax.data.prefetch import prefetch
from vlc_jax.errors import InputError

# Leaves room for the model and for a second split.
RESIDENT_SHARE_OF_MEMORY = 0.25


class Devices:
    """A (data, fsdp) mesh. Batches are split over both axes, and weights over `fsdp`."""

    def __init__(self, fsdp: int = 1) -> None:
        self.count, self.fsdp = jax.device_count(), fsdp
        if self.count % fsdp:
            raise InputError(f"train.fsdp={fsdp} must divide the {self.count} devices.")
        # Host by host, so that each host's share of a batch is one run of rows.
        devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
        grid = np.reshape(devices, (-1, fsdp))
        self.mesh = Mesh(grid, ("data", "fsdp"), axis_types=(AxisType.Auto, AxisType.Auto))
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.by_rows = NamedSharding(self.mesh, PartitionSpec(("data", "fsdp")))
        self.share = Share(jax.process_index(), jax.process_count())

    def for_state(self, shape: tuple[int, ...]) -> NamedSharding:
        """Splits a matrix along its longest axis that the `fsdp` devices divide."""
        axes = [axis for axis, size in enumerate(shape) if size % self.fsdp == 0]
        if self.fsdp == 1 or len(shape) < 2 or not axes:
            return self.replicated
        longest = max(axes, key=shape.__getitem__)
        return NamedSharding(self.mesh, PartitionSpec(*[None] * longest, "fsdp"))

    def shard(self, rows: Any) -> Any:
        """Joins each host's share of the rows into arrays over all devices."""
        if self.share.hosts == 1:
            return jax.device_put(rows, self.by_rows)
        return jax.make_array_from_process_local_data(self.by_rows, rows)

    def stream(self, feed: Feed, steps: Iterable[int]) -> Generator[Batch]:
        """These steps' batches on the devices. The next few are made meanwhile."""
        shares = prefetch(lambda step: feed.batch(step, self.share), steps, feed.threads)
        with contextlib.closing(shares):
            yield from map(self.shard, shares)

    def replicate(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: _put(array, self.replicated), tree)

    def place_state(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: _put(array, self.for_state(array.shape)), tree)

    def has_room_for(self, size: int) -> bool:
        host_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        stats = jax.local_devices()[0].memory_stats() or {}
        memory = stats.get("bytes_limit", host_memory / jax.local_device_count())
        return size < RESIDENT_SHARE_OF_MEMORY * memory


def _put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Every host has the whole array, and each device receives only its part."""
    return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])
