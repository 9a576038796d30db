"""VQA v2 and OK-VQA."""

from pathlib import Path
from typing import ClassVar

from vlc_jax.vqa.datasets.coco import OnCoco
from vlc_jax.vqa.datasets.official import read_official
from vlc_jax.vqa.questions import Question

SUBSETS = {"train": "train2014", "val": "val2014", "test": "test2015"}


class Vqa(OnCoco):
    name = "vqa"
    is_downloadable = True
    vocabulary_rule: ClassVar = {"size": 3129}
    prefix = "v2_"

    def files(self, split: str) -> list[Path]:
        folder, subset = self.data / self.name, SUBSETS[split]
        questions = folder / f"{self.prefix}OpenEnded_mscoco_{subset}_questions.json"
        annotations = folder / f"{self.prefix}mscoco_{subset}_annotations.json"
        return [questions] if split == "test" else [questions, annotations]

    def read(self, split: str) -> list[Question]:
        return read_official("coco", *self.files(split))


class Okvqa(Vqa):
    name = "okvqa"
    split_names = ("train", "val")
    vocabulary_rule: ClassVar = {"min_count": 10}
    prefix = ""
