"""The process behind `vlc-jax` and `python -m vlc_jax`, which is how `torchrun -m` starts it."""

import atexit
import gc
import os
import signal
import sys
import threading
from typing import Any

from vlc_jax.allocator import restart_with_tuned_allocator


def start() -> None:
    restart_with_tuned_allocator()
    sys.unraisablehook = _repeat_lost_interrupt
    status = 1
    atexit.register(lambda: _skip_teardown_if_frozen(status))  # First, so that it runs last.
    try:
        from vlc_jax.cli.main import main

        status = main()
    except KeyboardInterrupt:
        print("vlc-jax: interrupted. Run the same command to go on.", file=sys.stderr)
        status = 130
    sys.exit(status)


def _skip_teardown_if_frozen(status: int) -> None:
    """`ask` freezes what it loads, and at teardown Triton would list all of its own as leaks."""
    if gc.get_freeze_count():
        sys.stdout.flush()
        os._exit(status)


def _repeat_lost_interrupt(event: Any) -> None:
    """Python drops a Ctrl-C that lands in a garbage collector's callback, and JAX has one."""
    if event.exc_type is KeyboardInterrupt:
        # A moment later, or it would be dropped here too.
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(event)


if __name__ == "__main__":
    start()
