"""Checks an archive and unpacks it, so that only whole, sound files get their final names."""

import gzip
import hashlib
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from tqdm import tqdm

from vlc_jax.download.catalog import Archive
from vlc_jax.errors import InputError

DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


class _UnusableError(Exception):
    pass


def unpack(path: Path, archive: Archive, data: Path) -> None:
    """Adds the archive's files to its folder. A file that is there already stays as it is."""
    folder = (data / archive.folder).resolve()
    # Beside the real folder, which may be linked from another disk, so that moving is renaming.
    staging = folder.with_name(f".{folder.name}.unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        _check_sum(path, archive.sha256)
        _extract(path, staging)
        _move_in(staging, folder, archive.pattern)
    except (_UnusableError, *DAMAGE) as error:
        path.unlink()
        raise InputError(
            f"The archive from {archive.url} is unusable: {error}. "
            "It has been deleted; run the command again to fetch it afresh."
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _check_sum(path: Path, sha256: str) -> None:
    with path.open("rb") as file:
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise _UnusableError(f"its SHA-256 is not {sha256}")


def _extract(path: Path, staging: Path) -> None:
    members = _zip_members(path) if path.suffix == ".zip" else _tar_members(path)
    for name, content in tqdm(members, desc=f"Unpacking {path.name}", unit=" files"):
        # Windows' rules are the stricter ones: they also know backslashes and drives.
        member = PureWindowsPath(name)
        if member.anchor or ".." in member.parts:
            raise _UnusableError(f"{name} would land outside its folder")
        if content is None:
            raise _UnusableError(f"{name} is a link or a device")
        if any(part.startswith((".", "__MACOSX")) for part in member.parts):
            continue
        target = staging.joinpath(*member.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(content, file)


def _zip_members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """All but the folders. Reading a member to its end checks its CRC."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                is_link = stat.S_ISLNK(member.external_attr >> 16)
                with archive.open(member) as content:
                    yield member.filename, None if is_link else content


def _tar_members(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with gzip.open(path) as stream, tarfile.open(fileobj=stream) as archive:
        for member in archive:
            if not member.isdir():
                yield member.name, archive.extractfile(member) if member.isfile() else None
        stream.read()  # gzip's CRC lies beyond the point where tarfile stops.


def _move_in(staging: Path, folder: Path, pattern: str) -> None:
    # Some archives wrap their files in a folder and some do not.
    expected = next(staging.rglob(pattern), None)
    if expected is None:
        raise _UnusableError(f"it holds no {pattern}")
    folder.mkdir(exist_ok=True)
    # The files that mark the archive as present go last, in case this is interrupted.
    for source in sorted(expected.parent.iterdir(), key=lambda path: path.match(pattern)):
        target = folder / source.name
        if not (target.exists() or target.is_symlink()):
            source.rename(target)
