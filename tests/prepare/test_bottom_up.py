import json
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocess.context import Context
from preprocess.datasets.bottom_up import BottomUp
from preprocess.workers import Workers
from tests.reference.build_case import encode
from vlc_jax.config import load_config
from vlc_jax.errors import InputError

BOXES, FEATURES = np.array([[0, 0, 10, 10], [5, 5, 70, 20]]), np.array([[1, 2, 3], [3, 4, 5]])


def row(image_id, count=2, boxes=BOXES, features=FEATURES):
    return "\t".join(map(str, [image_id, 64, 48, count, encode(boxes), encode(features)]))


def entry(image_id):
    names = ["image_id", "image_w", "image_h", "num_boxes", "boxes", "features"]
    return dict(zip(names, row(image_id).split("\t"), strict=True))


def read(data, images):
    config = load_config("vqa-authors", sets=["vision.bottom_up=features"])
    importer = BottomUp(Context(config, data, data / "cache", Workers()))
    importer.run(names := [f"coco/{image}" for image in images])
    return [importer.features(name) for name in names]


def write(data, name, text):
    (data / "features").mkdir(exist_ok=True)
    (data / "features" / name).write_bytes(text.encode())


def test_tsv_and_json_give_the_whole_image_first(tmp_path):
    write(tmp_path, "train.tsv.0", f"\ufeff{row(1)}\r\n\r\n{row(2)}")
    whole = {"image_box_feature": encode(np.array([9, 9, 9]))}
    write(tmp_path, "3.json", json.dumps(entry(3) | whole))
    first, second, third = read(tmp_path, [1, 2, 3])
    assert first["boxes"].tolist() == [[0, 0, 63, 47], [0, 0, 10, 10], [5, 5, 63, 20]]
    assert second["features"].tolist() == [[2, 3, 4], [1, 2, 3], [3, 4, 5]]
    assert third["features"][0].tolist() == [9, 9, 9]


def test_every_broken_row_is_named(tmp_path):
    many = row(5, 1000, np.ones((1000, 4)), np.ones((1000, 3)))
    rows = [
        row(1),
        row(2)[:-9],
        row(3, count=3),
        row(4, features=FEATURES * np.nan),
        many,
        row(6, 0, BOXES[:0], FEATURES[:0]),
    ]
    write(tmp_path, "all.tsv", "\n".join(rows))
    with pytest.raises(InputError, match="5 failed") as error:
        read(tmp_path, range(1, 7))
    for line in range(2, 7):
        assert f"all.tsv line {line} (image {line}) is broken" in str(error.value)
    with pytest.raises(InputError, match="no features for coco/7"):
        read(tmp_path, [1, 7])


def test_an_image_and_its_features_are_never_paired_by_chance(tmp_path, monkeypatch):
    monkeypatch.setattr("preprocess.datasets.bottom_up.log", log := Mock())
    write(tmp_path, "all.tsv", f"{row(1)}\n{row(1, features=2 * FEATURES)}")
    assert read(tmp_path, [1])[0]["features"][1].tolist() == [2, 4, 6]
    assert "all.tsv line 1 and" in log.warning.call_args.args[1]
    with pytest.raises(InputError, match=r"cats/1\.jpg shares with coco/dogs/1\.jpg"):
        read(tmp_path, ["cats/1.jpg", "dogs/1.jpg"])


floats = st.lists(st.floats(width=32), min_size=6, max_size=8).map(np.array).map(encode)
values = floats | st.integers() | st.sampled_from([10**19, 10**30, 0.5, None, [], "", "é"])
fields = st.dictionaries(st.sampled_from([*entry(1), "image_box_feature"]), values, max_size=2)
damaged_files = st.one_of(
    fields.map(lambda changes: ("1.json", json.dumps(entry(1) | changes))),
    fields.map(lambda changes: ("all.tsv", "\t".join(map(str, (entry(1) | changes).values())))),
    st.builds(
        lambda at, cut, inserted: ("all.tsv", row(1)[:at] + inserted + row(1)[at + cut :]),
        *(st.integers(0, len(row(1))), st.integers(0, 9), st.text(max_size=4)),
    ),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(damaged_files)
def test_a_damaged_file_is_refused_or_read_in_a_sound_shape(tmp_path_factory, file):
    write(data := tmp_path_factory.mktemp("fuzz"), *file)
    try:
        (image,) = read(data, [1])
    except InputError as error:
        assert str(data / "features") in str(error)
    else:
        assert len(image["boxes"]) == len(image["features"]) == 3
        assert np.isfinite(image["features"]).all()
        assert ((image["boxes"] >= 0) & (image["boxes"] < np.tile(image["size"], 2))).all()
