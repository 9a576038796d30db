"""Reading and writing whole files, on disk or in a bucket."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fsspec.config
import msgspec
from etils import epath

from vlc_jax.errors import InputError

if TYPE_CHECKING:
    import tensorstore

# A bucket answers slowly, but takes many requests at once.
BUCKET_REQUESTS = 256

# Other hosts, and Orbax's own client, write to a bucket too, so a remembered listing goes stale.
fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


def exists(path: epath.Path) -> bool:
    """The first look at a path that the user gave, which is where a bucket refuses access."""
    if is_remote(path) and not os.fspath(path).startswith("gs://"):
        raise InputError(f"{path} is neither a local path nor a gs:// address.")
    with explained(f"Cannot reach {path}"):
        return path.exists()


def check_creatable(path: epath.PathLike, folder: Path) -> None:
    """Refuses now, rather than after the work, a `folder` in which `path` could not be written."""
    nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not nearest.is_dir():
        raise InputError(f"Cannot write {path}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: {nearest} is read-only.")


def read_bytes(path: epath.PathLike) -> bytes:
    try:
        return epath.Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def read_text(path: epath.PathLike) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_json[T](path: epath.PathLike, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(read_text(path), type=schema)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is malformed: {error}.") from error


def is_remote(path: epath.PathLike) -> bool:
    return "://" in os.fspath(path)


def open_bucket(folder: epath.Path) -> tensorstore.KvStore:
    """For what epath lacks: ranges of an object, and writes on a condition."""
    import tensorstore

    context = tensorstore.Context({"gcs_request_concurrency": {"limit": BUCKET_REQUESTS}})
    return tensorstore.KvStore.open(f"{folder}/", context=context).result()


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Makes an InputError of any failure, as the storage libraries share no class of error."""
    try:
        yield
    except Exception as error:
        if isinstance(_root_cause(error), KeyboardInterrupt):  # Orbax wraps even that.
            raise KeyboardInterrupt from error
        raise InputError(f"{what}: {reason(error)}") from error


def reason(error: BaseException) -> str:
    """The first line of an error's root cause, less the state that TensorStore appends."""
    error = _root_cause(error)
    return re.split(r"\n| \[[a-z_ ]+='", str(error))[0] or type(error).__name__


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error


def write_whole(path: epath.PathLike, content: bytes | memoryview) -> None:
    """Replaces a file in one step, so that a kill leaves the old content or the new."""
    path = epath.Path(path)
    if is_remote(path):  # An object appears only when its upload is complete.
        with explained(f"Cannot write {path}"):
            path.write_bytes(bytes(content))
        return
    target = Path(os.path.realpath(path))  # A link stays a link.
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # A full disk names no file.
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: epath.PathLike, value: Any, *, indent: int = 0) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(value), indent=indent or -1) + b"\n")


def copy_folder(source: epath.Path, target: epath.Path) -> None:
    for entry in source.iterdir():
        if entry.is_dir():
            copy_folder(entry, target / entry.name)
        else:
            write_whole(target / entry.name, entry.read_bytes())


def json_lines(values: Any) -> bytes:
    return msgspec.json.Encoder().encode_lines(values)


def digest(value: Any) -> str:
    """A short name that changes whenever the value does."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
