"""Writes a records folder, which appears whole or not at all."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import safetensors.numpy
from tqdm import tqdm

from vlc_jax.errors import InputError
from vlc_jax.files import check_creatable, write_json, write_whole
from vlc_jax.records import tfrecord
from vlc_jax.records.contents import Contents, index_columns, index_row
from vlc_jax.records.examples import Record, serialize, tfds_features
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import (
    ALL_IMAGES,
    MANIFEST,
    SELECTOR,
    SHARD_SIZES,
    Manifest,
    Widths,
    shard_name,
)
from vlc_jax.vqa.questions import Question

STAGING = ".staging"


def is_records(folder: Path) -> bool:
    """The manifest's name alone proves nothing: anyone may have a records.json and images."""
    try:
        Records(folder)
    except InputError:
        return False
    return True


def check_writable(folder: Path) -> None:
    """Refuses a folder that holds anything but records, which can always be made again."""
    check_creatable(folder, folder)
    is_ours = is_records(folder) or (folder / STAGING).exists()
    if not is_ours and folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} holds no records that this version can read, and is not empty. "
            "Choose a new or empty folder."
        )


def write_records(folder: Path, contents: Contents, job: str = "job") -> Manifest:
    """`job` names the contents, so that the shards of an interrupted job can be kept."""
    check_writable(folder)
    staging = _Staging(folder / STAGING / job, contents.widths)
    answered = {q.image for split in contents.splits.values() for q in split if q.answers}
    images = {ALL_IMAGES: list(contents.images)}
    staging.write_table("images", images, contents.image_record, lambda name: name in answered)
    staging.write_table("questions", contents.splits, contents.question_record, _has_answers)
    names = list(contents.images.items())
    staging.write_json("index/images.json", names, [one for one in names if one[0] in answered])
    for split, questions in contents.splits.items():
        name = f"index/questions-{split}.json"
        staging.write_json(name, questions, list(filter(_has_answers, questions)))
    staging.write_json("vocabulary.json", contents.vocabulary, contents.vocabulary)
    staging.write_arrays("index/embeddings.safetensors", contents.embeddings)
    if contents.selector:
        shutil.copytree(contents.selector, staging.folder / SELECTOR, dirs_exist_ok=True)
    manifest = msgspec.structs.replace(
        contents.manifest(fingerprint=staging.content.hexdigest()[:24]),
        answered_fingerprint=staging.answered.hexdigest()[:24],
        checksums=staging.checksums,
    )

    # The manifest goes first and comes back last, so that no reader meets a mixture.
    (folder / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(folder / SELECTOR, ignore_errors=True)
    for entry in list(staging.folder.iterdir()):
        shutil.rmtree(folder / entry.name, ignore_errors=True)
        entry.replace(folder / entry.name)
    write_json(folder / MANIFEST, manifest, indent=2)
    shutil.rmtree(folder / STAGING)
    return manifest


def _has_answers(question: Question) -> bool:
    return bool(question.answers)


def _json_line(value: Any) -> bytes:
    return msgspec.json.encode(value) + b"\n"


class _Staging:
    def __init__(self, folder: Path, widths: Widths) -> None:
        self.folder, self.widths = folder, widths
        self.content, self.answered = hashlib.sha256(), hashlib.sha256()
        self.checksums: dict[str, int] = {}
        for abandoned in set(folder.parent.glob("*")) - {folder}:
            shutil.rmtree(abandoned)
        for interrupted in list(folder.rglob(".*.partial")):
            interrupted.unlink()
        folder.mkdir(parents=True, exist_ok=True)

    def write_table(
        self,
        table: str,
        splits: Mapping[str, Sequence[Any]],
        record: Callable[[Any], dict],
        is_answered: Callable[[Any], bool],
    ) -> None:
        """Writes `record(item)` for each split's items, with an index and TFDS's metadata."""
        import tensorflow_datasets as tfds

        features = tfds_features(table, record(next(iter(splits.values()))[0]), self.widths)
        infos = []
        for split, items in splits.items():
            size = SHARD_SIZES[table]
            shards = [items[at : at + size] for at in range(0, len(items), size)]
            rows, total_bytes = [], 0
            for number, shard in enumerate(tqdm(shards, f"write {table}", leave=False, delay=2)):
                path = self.folder / shard_name(table, split, number, len(items))
                if not path.exists():
                    payloads = (serialize(features, record(item)) for item in shard)
                    write_whole(path, tfrecord.frame(payloads))
                rows += self._read_back(table, path, map(is_answered, shard))
                total_bytes += path.stat().st_size
            self.write_arrays(f"index/{table}-{split}.safetensors", index_columns(rows))
            lengths = [len(shard) for shard in shards]
            infos.append(tfds.core.SplitInfo(split, shard_lengths=lengths, num_bytes=total_bytes))
        tfds.folder_dataset.write_metadata(
            data_dir=self.folder / table, features=features, split_infos=infos, check_data=False
        )

    def write_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        self._write(name, safetensors.numpy.save(arrays))

    def write_json(self, name: str, value: Any, answered_part: Any) -> None:
        self._write(name, content := _json_line(value))
        self.content.update(content)
        if answered_part:
            self.answered.update(_json_line(answered_part))

    def _write(self, name: str, content: bytes) -> None:
        write_whole(self.folder / name, content)
        self.checksums[name] = tfrecord.checksum(content)

    def _read_back(self, table: str, shard: Path, answered: Iterable[bool]) -> list[dict[str, int]]:
        rows = []
        with shard.open("rb") as file:
            for (offset, payload), counts in zip(tfrecord.scan(file, shard), answered, strict=True):
                rows.append(
                    {"offset": offset, **index_row(table, Record(table, payload, self.widths))}
                )
                self.content.update(payload)
                if counts:
                    self.answered.update(payload)
        return rows
