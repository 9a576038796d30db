"""Copies a file from a web server, carrying on from whatever an earlier attempt left."""

import logging
from pathlib import Path

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from tqdm import tqdm

from vlc_jax.errors import InputError

BLOCK_BYTES = 16 * 2**20  # One Range request, and so the most that an interruption can cost.
# Each wait is twice the one before.
RETRIES, FIRST_WAIT_SECONDS = 5, 1.0

# It would print every failed attempt across the progress bar.
logging.getLogger("fsspec.http").setLevel(logging.ERROR)


def remote_size(url: str) -> int:
    try:
        size = _web(retries=0).size(url)  # So that a machine without a network hears so at once.
    except OSError as error:
        # fsspec reports every failure as a missing file, with the real one as the cause.
        raise InputError(f"Cannot reach {url}: {_reason(error.__cause__ or error)}.") from error
    if not size:
        raise InputError(f"Cannot download {url}: the server does not state its size.")
    return size


def local_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def fetch(url: str, size: int, path: Path) -> None:
    if local_size(path) > size:  # Left from another version of the file.
        path.unlink()
    with (
        path.open("ab") as file,
        tqdm(desc=path.name, total=size, initial=file.tell(), unit="B", unit_scale=True) as bar,
    ):
        while file.tell() < size:
            bar.update(file.write(_read_block(url, size, file.tell())))


def _read_block(url: str, size: int, start: int) -> bytes:
    try:
        with _web(RETRIES).open(url, size=size, cache_type="none") as remote:
            remote.seek(start)
            block = remote.read(BLOCK_BYTES)
        if len(block) != min(BLOCK_BYTES, size - start):
            raise OSError(f"the file does not have the stated {size:,} bytes")
        return block
    except ValueError as error:
        raise InputError(f"Cannot download {url}: the server ignores byte ranges.") from error
    except (aiohttp.ClientError, OSError) as error:
        raise InputError(
            f"Downloading {url} stopped: {_reason(error)}. Run the command again to resume."
        ) from error


def _web(retries: int) -> HTTPFileSystem:
    # trust_env honours HTTPS_PROXY. Only silence times out, so a slow line still gets there.
    timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
    return HTTPFileSystem(
        client_kwargs={"trust_env": True, "timeout": timeout},
        retries=retries,
        retry_wait=FIRST_WAIT_SECONDS,
    )


def _reason(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        return f"the server answered {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection broke"
    return str(error) or type(error).__name__
