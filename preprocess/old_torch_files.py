"""Repacks a file from before PyTorch 1.6, as the authors' and COMET's may be, as a zip file.

`weights_only` reads only the zip format. Repacking lists a pickle's opcodes and runs none of them,
so `weights_only` still decides what is loaded.
"""

import contextlib
import pickletools
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from vlc_jax.errors import InputError

MAGIC = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."
ITEM_BYTES = {
    **dict.fromkeys(("Double", "Long"), 8),
    **dict.fromkeys(("Float", "Int"), 4),
    **dict.fromkeys(("Half", "BFloat16", "Short"), 2),
    **dict.fromkeys(("Byte", "Char", "Bool"), 1),
}


@contextlib.contextmanager
def as_zip(path: Path) -> Iterator[Path]:
    """`path`, or its repacked copy in a temporary folder that links to the files beside it."""
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            yield path
            return
        with tempfile.TemporaryDirectory() as folder:
            try:
                _repack(file, copy := Path(folder, path.name))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(f"{path} is cut short or damaged: {error}") from error
            for other in {*path.parent.iterdir()} - {path}:
                Path(folder, other.name).symlink_to(other.absolute())
            yield copy


def _repack(file: IO[bytes], out: Path) -> None:
    """After the magic come four pickles, and then each storage behind its length."""
    _version, _system = _strings(file), _strings(file)
    contents, sizes = _contents(file)
    end = Path(file.name).stat().st_size
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("archive/version", "3")
        archive.writestr("archive/data.pkl", contents)
        for key in _strings(file):
            file.read(8)
            if sizes[key] > end - file.tell():
                raise ValueError("a tensor ends after the file does")
            archive.writestr(f"archive/data/{key}", file.read(sizes[key]))


def _strings(file: IO[bytes]) -> list[str]:
    return [value for _, value, _ in pickletools.genops(file) if isinstance(value, str)]


def _contents(file: IO[bytes]) -> tuple[bytes, dict[str, int]]:
    """The saved object's pickle as the zip format has it, and each storage's size in bytes."""
    start, sizes, unwanted = file.tell(), {}, []
    seen: list[tuple[Any, Any]] = []  # Each opcode's position and argument.
    memo: dict[Any, Any] = {}
    for opcode, value, position in pickletools.genops(file):
        if opcode.name.endswith("PUT"):
            memo[value] = seen[-1][1]
            continue
        if opcode.name == "BINPERSID":
            # A storage is ("storage", class, key, device, items, None); a zip's has no None.
            (_, kind), (_, key), _, (_, items), (none_at, _), _ = seen[-6:]
            sizes[key] = items * ITEM_BYTES[kind.removeprefix("torch ").removesuffix("Storage")]
            unwanted.append(none_at)
        seen.append((position, memo[value] if opcode.name.endswith("GET") else value))
    end = file.tell()
    file.seek(start)
    parts = [file.read(stop + 1 - file.tell())[:-1] for stop in unwanted]
    return b"".join(parts) + file.read(end - file.tell()), sizes
