"""Keeps a second trainer out of a run's folder."""

import contextlib
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import filelock
from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import explained, is_remote, open_bucket
from vlc_jax.training import hosts

log = logging.getLogger(__name__)

LOCK = ".lock"
RENEWAL_SECONDS = 4.0
# A lease that misses this many renewals in a row has lost its holder.
MISSED_RENEWALS = 5

# Raises an InputError if the folder has passed to another trainer.
type Confirm = Callable[[], None]


@contextlib.contextmanager
def sole_trainer(folder: epath.Path) -> Iterator[Confirm]:
    """The leader holds the lock for all hosts."""
    lock = _lease if is_remote(folder) else _file_lock
    with contextlib.ExitStack() as stack:
        with hosts.together():
            confirm = stack.enter_context(lock(folder)) if hosts.is_leader() else lambda: None
        yield confirm


@contextlib.contextmanager
def _file_lock(folder: epath.Path) -> Iterator[Confirm]:
    """The system releases it when its process ends, however that happens, and never before."""
    is_new = not folder.exists()
    try:
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another trainer is writing to {folder}.") from error
    with held:
        for interrupted in (*folder.glob(".*.partial"), *folder.glob("*/.*.partial")):
            interrupted.unlink()
        try:
            yield lambda: None
        finally:
            if list(folder.iterdir()) == [folder / LOCK]:  # A refused run leaves nothing.
                (folder if is_new else folder / LOCK).rmtree()


@contextlib.contextmanager
def _lease(folder: epath.Path) -> Iterator[Confirm]:
    lease, done = Lease(folder), threading.Event()

    def keep_renewing() -> None:
        while not done.wait(RENEWAL_SECONDS):
            # The trainer meets a lasting fault itself, before it next writes.
            with contextlib.suppress(InputError):
                lease.confirm()

    lease.take()
    renewing = threading.Thread(target=keep_renewing, daemon=True)
    renewing.start()
    try:
        yield lease.confirm
    finally:
        done.set()
        renewing.join()
        with contextlib.suppress(InputError):  # Then it runs out.
            lease.release()


class Lease:
    """A bucket cannot tell when a process dies, so the holder keeps rewriting one object.

    Each write is on condition that the object is still as it was read. No clocks are compared.
    """

    def __init__(self, folder: epath.Path) -> None:
        self._folder, self._bucket = folder, open_bucket(folder)
        self._name = f"{socket.gethostname()}, process {os.getpid()}\n{uuid.uuid4()}".encode()
        self._renewing, self._renewed_at = threading.Lock(), 0.0

    def take(self) -> None:
        found = self._read()
        if found.value:
            seconds = MISSED_RENEWALS * RENEWAL_SECONDS
            log.info("Waiting up to %.0f s to see if the last trainer is still alive.", seconds)
            deadline, first = time.monotonic() + seconds, found.stamp.generation
            while found.stamp.generation == first and time.monotonic() < deadline:
                time.sleep(RENEWAL_SECONDS / 4)
                found = self._read()
            if found.value and found.stamp.generation != first:
                raise self._taken(found)
        self._replace(found, self._name)

    def confirm(self) -> None:
        with self._renewing:
            if (found := self._read()).value != self._name:
                raise self._taken(found)
            # A bucket takes about one write a second to the same object.
            if time.monotonic() - self._renewed_at > RENEWAL_SECONDS / 2:
                self._replace(found, self._name)

    def release(self) -> None:
        if (found := self._read()).value == self._name:
            self._replace(found, None)

    def _read(self) -> Any:
        return self._wait_for(self._bucket.read(LOCK))

    def _replace(self, found: Any, content: bytes | None) -> None:
        self._wait_for(self._bucket.write(LOCK, content, if_equal=found.stamp.generation))
        # The reply cannot tell a race that was lost from a write that was sent twice.
        if content and (now := self._read()).value != content:
            raise self._taken(now)
        self._renewed_at = time.monotonic()

    def _wait_for(self, request: Any) -> Any:
        with explained(f"Cannot lock {self._folder}"):
            return request.result()

    def _taken(self, found: Any) -> InputError:
        holder = found.value.decode(errors="replace").partition("\n")[0] or "since gone"
        return InputError(f"Another trainer ({holder}) is writing to {self._folder}.")
