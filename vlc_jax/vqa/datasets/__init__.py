"""One reader for each layout of question files."""

from pathlib import Path

from vlc_jax.errors import InputError
from vlc_jax.vqa.datasets.abstract import AbstractScenes
from vlc_jax.vqa.datasets.aokvqa import Aokvqa
from vlc_jax.vqa.datasets.base import Dataset
from vlc_jax.vqa.datasets.custom import Custom
from vlc_jax.vqa.datasets.vqa import Okvqa, Vqa

DATASETS: dict[str, type[Dataset]] = {
    reader.name: reader for reader in (Vqa, Okvqa, Aokvqa, AbstractScenes, Custom)
}


def open_dataset(name: str, data: Path) -> Dataset:
    if name not in DATASETS:
        raise InputError(f"Unknown data set '{name}'. Choose from {', '.join(DATASETS)}.")
    return DATASETS[name](data)
