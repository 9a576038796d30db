"""Users' own data: a folder with a table for each split."""

import os
from pathlib import Path

import msgspec

from vlc_jax.errors import InputError
from vlc_jax.vqa.datasets.base import Dataset
from vlc_jax.vqa.datasets.tables import read_table
from vlc_jax.vqa.questions import Question


class Custom(Dataset):
    name = "custom"

    def files(self, split: str) -> list[Path]:
        names = {f"{split}.{suffix}" for suffix in ("csv", "tsv", "jsonl")}
        found = sorted(path for path in self.data.glob("*") if path.name.lower() in names)
        if len(found) > 1:
            raise InputError(f"Both {found[0]} and {found[1]} hold the {split} split. Keep one.")
        return found or [self.data / f"{split}.csv"]

    def read(self, split: str) -> list[Question]:
        folder = self.data.resolve()
        return [
            msgspec.structs.replace(
                question,
                image=os.path.normpath(folder / question.image),
                # "Yes" and "yes" must be one class.
                answers=tuple(" ".join(answer.lower().split()) for answer in question.answers),
            )
            for question in read_table(self.files(split)[0])
        ]

    def image_paths(self, image: str) -> list[Path]:
        return [Path(image)]

    def how_to_get(self, split: str = "train") -> str:
        return (
            "Own data is a folder with train.csv and val.csv, whose columns are image (a path "
            "from that folder), question and answer."
        )
