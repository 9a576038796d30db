import json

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
    names = ["image_id", "image_w", "image_h", "num_boxes", "boxes", "features"]
    entry = dict(zip(names, row(3).split("\t"), strict=True))
    write(
        tmp_path, "3.json", json.dumps(entry | {"image_box_feature": encode(np.array([9, 9, 9]))})
    )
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


@settings(derandomize=True, deadline=None)
@given(st.integers(0, len(row(1))), st.integers(0, 9), st.text(max_size=4))
def test_a_damaged_row_is_refused_or_read_in_a_sound_shape(tmp_path_factory, at, cut, inserted):
    write(
        data := tmp_path_factory.mktemp("fuzz"),
        "all.tsv",
        row(1)[:at] + inserted + row(1)[at + cut :],
    )
    try:
        (image,) = read(data, [1])
    except InputError as error:
        assert str(data / "features") in str(error)
    else:
        assert len(image["boxes"]) == len(image["features"]) == 3
        assert np.isfinite(image["features"]).all()
