"""Checks, before the work starts, that a command's files can be written and destroy nothing."""

import os
import re
from pathlib import Path

from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import check_creatable, exists, is_remote

# How each kind of file starts when we write it. Only such a file is ever replaced.
SIGNATURES = {
    "predictions": rb'\[{"question_id":"?[^"]*"?,"answer":|{"[^"]*":{"multiple_choice":',
    "details": rb'{"question_id":"?[^"]*"?,"answers":\[{"answer":.*"probability":',
    "page": rb'(?s)<!doctype html>.*<script id="examples" type="text/plain">',
    # Once a category is filled in, the sheet holds someone's work.
    "blank_sheet": rb"\xef\xbb\xbfquestion_id,image,question,gold_answers,.*\n([^\r]*,\r\n)*\Z",
    "export": rb"(?s)PK.{28}archive/data\.pkl",
}
SIGNATURE_BYTES = 1 << 20


def check_outputs(**files: epath.PathLike | None) -> None:
    """Each keyword is a kind in SIGNATURES; None is a file that was not asked for."""
    wanted = {kind: epath.Path(file) for kind, file in files.items() if file is not None}
    if len({*map(os.path.realpath, wanted.values())}) < len(wanted):
        raise InputError(f"{wanted.popitem()[1]} is named for two results. Give each a file.")
    for kind, path in wanted.items():
        if exists(path):
            _check_replaceable(path, kind)
        if not is_remote(path):
            check_creatable(path, Path(path).parent)


def _check_replaceable(path: epath.Path, kind: str) -> None:
    if not is_remote(path) and not Path(path).is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    if start and not re.match(SIGNATURES[kind], start):
        raise InputError(
            f"{path} exists, and is not as this command would have left it. "
            "Choose another name, or delete it."
        )
