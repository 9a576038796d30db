import io
import json
import re
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vlc_jax.errors import InputError
from vlc_jax.records import tfrecord
from vlc_jax.records.examples import Record, serialize, tfds_features
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import Widths
from vlc_jax.records.writer import check_writable

seeded = settings(derandomize=True, deadline=None)


def payloads_of(data):
    return [payload for _, payload in tfrecord.scan(io.BytesIO(data), "file")]


@seeded
@given(st.lists(st.binary(max_size=40), min_size=1), st.data())
def test_framing_round_trips_and_any_damage_is_noticed(payloads, data):
    framed = bytearray(tfrecord.frame(payloads))
    assert payloads_of(framed) == payloads
    with pytest.raises(InputError, match="file: the record at byte"):
        payloads_of(framed[: -data.draw(st.integers(1, 15))])
    framed[data.draw(st.integers(0, len(framed) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(InputError, match="file: the record at byte"):
        payloads_of(framed)


@seeded
@given(st.text(), st.lists(st.text()), arrays(np.float16, st.tuples(st.integers(0, 3), st.just(2))))
def test_we_decode_what_tfds_encodes(text, answers, embeddings):
    example, widths = (
        {"text": text, "answers": answers, "inference_embeddings": embeddings},
        Widths(9, 0, 2),
    )
    record = Record(
        "questions", tfds_features("questions", example, widths).serialize_example(example), widths
    )
    assert (record["text"], record["answers"]) == (text, answers)
    np.testing.assert_array_equal(record["inference_embeddings"], embeddings)


def test_tfds_knows_the_splits_and_decodes_a_record(tiny_records):
    info = tfds.builder_from_directory(tiny_records / "questions").info
    assert {name: split.num_examples for name, split in info.splits.items()} == {
        "train": 90,
        "val": 21,
    }
    theirs = info.features.deserialize_example_np(
        payloads_of(info.splits["val"].filepaths[0].read_bytes())[3]
    )
    np.testing.assert_array_equal(
        theirs["word_pieces"], Records(tiny_records).examples("val")[3]["word_pieces"]
    )


def test_records_of_a_later_format_are_refused(tiny_records, tmp_path):
    manifest = shutil.copytree(tiny_records, tmp_path / "records") / "records.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        Records(manifest.parent)


def read_everything(folder):
    records = Records(folder)
    assert records.vocabulary and records.embeddings and records.image_names
    assert records.questions("train", "val")
    for table in records.images, records.examples("train", "val"):
        list(table.read(range(len(table))))


@pytest.fixture(scope="module")
def spare_records(tiny_records, tmp_path_factory):
    read_everything(folder := shutil.copytree(tiny_records, tmp_path_factory.mktemp("spare") / "r"))
    return folder


@seeded
@given(data=st.data())
def test_any_damage_to_a_shard_or_the_index_names_the_file(spare_records, data):
    patterns = "index/*", "vocabulary.json", "*/*.tfrecord-*"
    file = data.draw(st.sampled_from(sorted(f for p in patterns for f in spare_records.glob(p))))
    sound = file.read_bytes()
    at, flip = data.draw(st.integers(0, len(sound) - 1)), data.draw(st.integers(1, 255))
    flipped = bytes([sound[at] ^ flip]) + sound[at + 1 :]
    file.write_bytes(sound[:at] + data.draw(st.sampled_from([flipped, b""])))
    try:
        with pytest.raises(InputError, match=re.escape(str(file))):
            read_everything(spare_records)
    finally:
        file.write_bytes(sound)


@pytest.mark.parametrize("name", ["notes.txt", "records.json"])
def test_a_folder_of_other_files_is_not_written_to(tmp_path, name):
    (tmp_path / name).write_text("[]")
    with pytest.raises(InputError, match="holds no records"):
        check_writable(tmp_path)
    with pytest.raises(InputError, match=f"{name} is not a folder"):
        check_writable(tmp_path / name / "records")


def test_features_are_serialised_in_one_order():
    example = {"text": "?", "id": "1", "image": 0, "phrase": "", "answers": ["a"]}
    payload = serialize(tfds_features("questions", example, Widths(9, 0, 0)), example)
    places = [payload.index(name.encode()) for name in sorted(example)]
    assert places in (sorted(places), sorted(places, reverse=True))
