"""The process behind `vlc-jax` and `python -m vlc_jax`, which is how `torchrun -m` starts it."""

import sys

from vlc_jax.allocator import restart_with_tuned_allocator


def start() -> None:
    restart_with_tuned_allocator()
    from vlc_jax.cli.main import main

    sys.exit(main())


if __name__ == "__main__":
    start()
