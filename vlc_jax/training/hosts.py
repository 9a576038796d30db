"""Keeps the hosts of one job in agreement, so that none waits for another that has given up."""

import atexit
import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import msgspec
import numpy as np
from jax.experimental import multihost_utils

from vlc_jax.errors import InputError

MESSAGE_BYTES = 4096


class SharedError(InputError):
    """Raised by every host at the same point, so that they can still leave in good order."""


def is_leader() -> bool:
    """One host writes the run's files."""
    return jax.process_index() == 0


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If any host refuses, all do. The block itself must not wait for other hosts."""
    if jax.process_count() == 1:
        yield
        return
    refusal = ""
    try:
        yield
    except (InputError, OSError) as error:
        refusal = str(error)
    for host, message in enumerate(_from_each_host(refusal)):
        if message:
            raise SharedError(f"Host {host}: {message}" if host else message)


def from_leader(find: Callable[[], Any]) -> Any:
    """Gives every host the small JSON value that the leader finds."""
    with together():
        found = find() if is_leader() else None
    if jax.process_count() == 1:
        return found
    return msgspec.json.decode(_from_each_host(msgspec.json.encode(found).decode())[0])


@contextlib.contextmanager
def leaving_on_error() -> Iterator[None]:
    """Lets a host that fails alone exit at once, which is how the others find out.

    Otherwise JAX has it wait for them at exit, while they wait for its part of the next step.
    """
    try:
        yield
    except BaseException as error:
        if jax.distributed.is_initialized() and not isinstance(error, SharedError):
            error.add_note("If another host stopped first, the cause is in its output.")
            atexit.register(os._exit, 1)
        raise


def _from_each_host(text: str) -> list[str]:
    mine = np.frombuffer(text.encode()[:MESSAGE_BYTES].ljust(MESSAGE_BYTES), np.uint8)
    rows = multihost_utils.process_allgather(mine)
    return [row.tobytes().decode(errors="replace").rstrip() for row in rows]
