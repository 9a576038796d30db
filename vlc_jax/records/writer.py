"""Writes a records folder, which appears whole or not at all."""

import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from tqdm import tqdm

from vlc_jax.config.settings import KEPT_INFERENCES
from vlc_jax.errors import InputError
from vlc_jax.files import write_json, write_whole
from vlc_jax.records import tfrecord
from vlc_jax.records.reader import SHARD_SIZES, shard_name
from vlc_jax.records.schema import MANIFEST, Manifest, Record, Widths, tfds_features

STAGING = ".staging"


def check_writable(folder: Path) -> None:
    """Refuses a folder that holds anything but records, which can always be made again."""
    if not folder.exists() or (folder / MANIFEST).exists() or (folder / STAGING).exists():
        return
    if not folder.is_dir() or any(folder.iterdir()):
        raise InputError(f"{folder} exists and holds no records. Choose a new or empty folder.")


class RecordsWriter:
    def __init__(self, folder: Path, widths: Widths, job: str) -> None:
        """`job` names the content, so that the shards of an interrupted job can be kept."""
        check_writable(folder)
        self.folder, self.widths = folder, widths
        self.staging = folder / STAGING / job
        for abandoned in set((folder / STAGING).glob("*")) - {self.staging}:
            shutil.rmtree(abandoned)
        self.staging.mkdir(parents=True, exist_ok=True)
        self._content = hashlib.sha256()

    @property
    def fingerprint(self) -> str:
        return self._content.hexdigest()[:24]

    def write_table(
        self, table: str, splits: Mapping[str, Sequence[Any]], example: Callable[[Any], dict]
    ) -> None:
        """Writes `example(item)` for each split's items, with an index and TFDS's metadata."""
        import tensorflow_datasets as tfds

        features = tfds_features(table, example(next(iter(splits.values()))[0]), self.widths)
        infos = []
        for split, items in splits.items():
            size = SHARD_SIZES[table]
            shards = [items[at : at + size] for at in range(0, len(items), size)]
            rows, total_bytes = [], 0
            for number, shard in enumerate(tqdm(shards, f"write {table} {split}", leave=False)):
                path = self.staging / shard_name(table, split, number, len(items))
                if not path.exists():
                    payloads = (features.serialize_example(example(item)) for item in shard)
                    write_whole(path, tfrecord.frame(payloads))
                rows += self._index(table, path)
                total_bytes += path.stat().st_size
            columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
            self.write_arrays(f"index/{table}-{split}.safetensors", columns)
            lengths = [len(shard) for shard in shards]
            infos.append(tfds.core.SplitInfo(split, shard_lengths=lengths, num_bytes=total_bytes))
        for interrupted in (self.staging / table).glob(".*.partial"):
            interrupted.unlink()
        tfds.folder_dataset.write_metadata(
            data_dir=self.staging / table, features=features, split_infos=infos, check_data=False
        )

    def write_arrays(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        write_whole(self.staging / name, safetensors.numpy.save(arrays))

    def write_json(self, name: str, value: Any) -> None:
        write_json(self.staging / name, value)
        self._content.update((self.staging / name).read_bytes())

    def commit(self, manifest: Manifest) -> None:
        # The manifest goes first and comes back last, so no reader meets a mixture.
        (self.folder / MANIFEST).unlink(missing_ok=True)
        for entry in list(self.staging.iterdir()):
            shutil.rmtree(self.folder / entry.name, ignore_errors=True)
            entry.replace(self.folder / entry.name)
        write_json(self.folder / MANIFEST, manifest, indent=2)
        shutil.rmtree(self.folder / STAGING)

    def _index(self, table: str, shard: Path) -> list[dict[str, int]]:
        """Reads a shard back, and notes what batches are planned from."""
        rows = []
        with shard.open("rb") as file:
            for offset, payload in tfrecord.scan(file, shard):
                record = Record(table, payload, self.widths)
                if table == "images":
                    row = {"regions": len(record["boxes"]) if "boxes" in record else 0}
                else:
                    mentions = record["mentions_answer"]
                    row = {
                        "image": record["image"],
                        "word_pieces": len(record["word_pieces"]),
                        "first_mention": mentions.index(1) if 1 in mentions else KEPT_INFERENCES,
                    }
                rows.append({"offset": offset, **row})
                self._content.update(payload)
        return rows
