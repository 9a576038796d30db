"""Process-wide JAX settings, applied once before any computation."""

import functools
import logging
import os
import sys
import traceback
from typing import Any

import jax

from vlc_jax.cache import cache_folder
from vlc_jax.errors import InputError
from vlc_jax.training import hosts

# A host that is silent for this long is taken for dead, and the others exit.
HEARTBEAT_SECONDS = 30
HOW_TO_JOIN = (
    "--distributed needs a TPU VM, SLURM, or all of JAX_COORDINATOR_ADDRESS (host:port of "
    "process 0), JAX_NUM_PROCESSES and JAX_PROCESS_ID"
)


def start_jax(distributed: bool = False) -> None:
    """With `distributed`, joins the job's other hosts. Without it, nothing is looked up."""
    _quieten_orbax()
    if not distributed:
        # A CPU gains nothing from queued steps, and each would hold its own scratch space.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    _share_gpu_with_pytorch()
    if distributed and not jax.distributed.is_initialized():
        _join_hosts()
    if distributed and jax.process_count() > 1:
        if not hosts.is_leader():
            logging.getLogger("vlc_jax").setLevel(logging.ERROR)
    # Only the leader would fill a cache. On a CPU, the program that it loads from there
    # deadlocks with the one that another host compiles.
    elif not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _share_gpu_with_pytorch() -> None:
    """`ask`, the demos and the ablations run both, and each would keep memory it is not using."""
    if torch := sys.modules.get("torch"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        torch.cuda.empty_cache()


def _join_hosts() -> None:
    # The trainer handles SIGTERM itself, in the same way for one host as for several.
    jax.config.update("jax_enable_preemption_service", False)
    count, number = os.environ.get("JAX_NUM_PROCESSES"), os.environ.get("JAX_PROCESS_ID")
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None,
            process_id=int(number) if number else None,
            # TPU VMs and SLURM describe the job themselves.
            cluster_detection_method="deactivate" if count or number else None,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    except (ValueError, IndexError) as error:  # The second is an address without a port.
        raise InputError(f"{HOW_TO_JOIN}: {error}") from error


@functools.cache
def _quieten_orbax() -> None:
    """Orbax raises a failed save or restore once, but first prints it for every array."""
    logging.getLogger("absl").addFilter(lambda record: not record.exc_info)
    logging.getLogger("asyncio").addFilter(lambda record: "orbax" not in record.getMessage())
    report = sys.unraisablehook

    def report_unless_abandoned(event: Any) -> None:
        origin = "".join(traceback.format_tb(event.exc_traceback))
        if "orbax" not in origin and str(event.exc_value) != "Event loop is closed":
            report(event)

    sys.unraisablehook = report_unless_abandoned
