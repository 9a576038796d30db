"""Finds COCO images by id, which is the same in every year's folders."""

import functools
from pathlib import Path

from vlc_jax.vqa.datasets.base import Dataset

FOLDERS = ("train2014", "val2014", "train2017", "val2017", "test2015", "test2017")


class OnCoco(Dataset):
    def possible_folders(self) -> list[Path]:
        return [root / name for root in (self.data / "coco", self.data) for name in FOLDERS]

    @functools.cached_property
    def _folders(self) -> list[Path]:
        usual = self.possible_folders()
        return [folder for folder in usual if folder.is_dir()] or usual[:1]

    def image_paths(self, image: str) -> list[Path]:
        name = f"{int(image.removeprefix('coco/')):012}.jpg"
        return [
            folder / (name if folder.name.endswith("2017") else f"COCO_{folder.name}_{name}")
            for folder in self._folders
        ]
