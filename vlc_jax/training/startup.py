"""Process-wide JAX settings, applied once before any computation."""

import os

import jax

from vlc_jax.cache import cache_folder


def start_jax(distributed: bool = False) -> None:
    """With `distributed`, joins the job's other hosts. Without it, nothing is looked up."""
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if not distributed:
        return
    # The trainer handles SIGTERM itself, in the same way for one host as for several.
    jax.config.update("jax_enable_preemption_service", False)
    if "JAX_PROCESS_ID" in os.environ:
        jax.distributed.initialize(
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"),
            num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
            process_id=int(os.environ["JAX_PROCESS_ID"]),
            cluster_detection_method="deactivate",
        )
    else:
        jax.distributed.initialize()  # TPU VMs and SLURM describe the job themselves.
