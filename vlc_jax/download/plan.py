"""Works out which archives are missing and whether they fit, then gets them one by one."""

import difflib
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from vlc_jax.download.catalog import CATALOG, Archive
from vlc_jax.download.fetch import fetch, local_size, remote_size
from vlc_jax.download.unpack import unpack
from vlc_jax.errors import InputError
from vlc_jax.terminal import show


def download(names: Sequence[str], data: Path) -> None:
    """Adds what the named data sets and models need, and `data` lacks, to that folder."""
    wanted = dict.fromkeys(archive for name in names for archive in _archives_of(name))
    missing = [archive for archive in wanted if not archive.is_in(data)]
    if not missing:
        show(f"Nothing to download: {data} has it all.")
        return
    sizes = {archive: remote_size(archive.url) for archive in missing}
    downloads = data / ".downloads"
    try:
        downloads.mkdir(parents=True, exist_ok=True)
        with FileLock(downloads / "lock", timeout=0):
            _announce(sizes, downloads)
            for archive, size in sizes.items():
                path = downloads / archive.name
                fetch(archive.url, size, path)
                unpack(path, archive, data)
                path.unlink()
    except Timeout as error:
        raise InputError(f"Another download into {data} is running.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {data}: {error}.") from error


def _archives_of(name: str) -> list[Archive]:
    if name not in CATALOG:
        (nearest,) = difflib.get_close_matches(name.lower(), CATALOG, n=1, cutoff=0)
        raise InputError(
            f"There is no download named {name!r}. Did you mean {nearest!r}? "
            f"The names are {', '.join(CATALOG)}."
        )
    return CATALOG[name]


def _announce(sizes: dict[Archive, int], downloads: Path) -> None:
    """States the size, and refuses at once if the disk is too small."""
    fetched = sum(local_size(downloads / archive.name) for archive in sizes)
    unpacked = sum(size * archive.growth for archive, size in sizes.items())
    # An archive is deleted once unpacked, so the disk holds only one at a time.
    needed = unpacked + max(sizes.values()) - fetched
    free = shutil.disk_usage(downloads).free
    show(f"To download: {_amount(sum(sizes.values()) - fetched)}")
    if needed > free:
        raise InputError(
            f"Downloading and unpacking needs about {_amount(needed)}, "
            f"but {downloads.parent} has {_amount(free)} free."
        )


def _amount(size: float) -> str:
    return tqdm.format_sizeof(size, suffix="B")
