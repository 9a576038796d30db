"""Balanced binary abstract scenes, and the yes/no questions of the plain abstract scenes."""

from pathlib import Path

import msgspec

from vlc_jax.errors import InputError
from vlc_jax.vqa.datasets.base import Dataset, checked
from vlc_jax.vqa.datasets.official import read_official
from vlc_jax.vqa.questions import Question

# A complement's image id and question id are this plus its original's question id.
COMPLEMENT = 900_000_000
PLAIN = ("train2015", "val2015")


class AbstractScenes(Dataset):
    name = "abstract"
    is_downloadable = True
    split_names = ("train", "val")

    def files(self, split: str) -> list[Path]:
        return self._files(f"{split}2017")

    def read(self, split: str) -> list[Question]:
        return [
            msgspec.structs.replace(question, pair=int(question.id) % COMPLEMENT)
            for question in read_official("abstract", *self.files(split))
        ]

    def image_paths(self, image: str) -> list[Path]:
        number = int(image.removeprefix("abstract/"))
        return [
            self.data
            / f"abstract/scene_img_abstract_v002_{split}{year}"
            / f"abstract_v002_{split}2015_{number:012}.png"
            for year in (2017, 2015)
            for split in self.split_names
        ]

    def scene(self, question: Question) -> int:
        """The source scene: a complement has an image id of its own, but nearly the same image."""
        number = int(question.image.removeprefix("abstract/"))
        return number if number < COMPLEMENT else (number - COMPLEMENT) // 10

    def extra_files(self) -> list[Path]:
        return [file for subset in PLAIN for file in self._files(subset)]

    def extra_questions(self) -> list[Question]:
        found = [files for files in map(self._files, PLAIN) if any(map(Path.exists, files))]
        if found and "val" not in self.splits():
            raise InputError(
                f"{self.files('val')[0]} is missing, so the test scenes cannot be kept out of the "
                "extra data. Add it, or set prepare.extra_scenes=false."
            )
        return [
            question
            for files in found
            for question in checked(read_official("abstract", *files), files[0])
            if question.answer_type == "yes/no"
        ]

    def _files(self, subset: str) -> list[Path]:
        return [
            self.data / f"abstract/OpenEnded_abstract_v002_{subset}_questions.json",
            self.data / f"abstract/abstract_v002_{subset}_annotations.json",
        ]
