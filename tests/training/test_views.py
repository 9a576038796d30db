"""A frozen ViT's outputs are kept between commands, and never given for other inputs."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from baselines.synthetic import synthetic_contents
from preprocess.vision.images import vit_pixels
from tests.tiny import WIDTHS, write_tiny_vit
from vlc_jax.config import load_config, settings
from vlc_jax.families import views
from vlc_jax.mesh import Devices
from vlc_jax.records.memory import MemoryRecords
from vlc_jax.records.reader import Records
from vlc_jax.records.writer import write_records
from vlc_jax.weights.pretrained import vit_sizes


def pictures(shade):
    contents = synthetic_contents(load_config("binary-attention"), {"train": 4}, widths=WIDTHS)
    contents.image_record = lambda name: {
        "name": name,
        "size": [8, 8],
        "pixels": vit_pixels(Image.new("RGB", (8, 8), (shade, 60 * int(name[-1]), 0))),
    }
    return contents


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    for name, shade in {"dark": 0, "light": 255}.items():
        write_records(folder / name, pictures(shade))
    write_tiny_vit(folder / "vit", patch=112)
    return folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VLC_JAX_CACHE", str(folder := tmp_path / "cache"))
    return folder


@pytest.fixture
def see(inputs, monkeypatch):
    """As a new command would. Returns the views, and whether it had to load the ViT."""
    loads, load = [], views.pretrained_vit
    monkeypatch.setattr(views, "pretrained_vit", lambda *given: loads.append(1) or load(*given))

    def see(kind=settings.BinaryAttention, records=None, images=(0, 1, 2), **chosen):
        loads.clear()
        model = kind(**{"vit": str(inputs / "vit"), "dtype": "float32", **chosen})
        records = records or Records(inputs / "dark")
        seen = views.Views(model, vit_sizes(model.vit)).of(records, np.array(images), Devices())
        return seen, bool(loads)

    return see


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_one_pass_serves_both_models_with_what_each_would_compute(see, own_cache, dtype):
    joint, _ = see(settings.BinaryJoint, dtype=dtype)
    shutil.rmtree(own_cache)
    patches, loaded = see(dtype=dtype)
    assert loaded
    for kind, expected in {settings.BinaryAttention: patches, settings.BinaryJoint: joint}.items():
        seen, loaded = see(kind, dtype=dtype, dropout=0.1)
        assert not loaded
        np.testing.assert_array_equal(seen, expected, strict=True)


def test_any_change_to_what_is_encoded_is_encoded_afresh(see, inputs, tmp_path):
    vit = str(shutil.copytree(inputs / "vit", tmp_path / "vit"))
    assert see(vit=vit)[1]
    assert not see()[1]  # A copy is the same ViT.
    for change in (
        {"records": Records(inputs / "light")},
        {"images": (0, 1, 3)},
        {"grid": 1},
        {"dtype": "bfloat16"},
    ):
        assert see(**change)[1], change
    tensors = safetensors.numpy.load_file(file := f"{vit}/model.safetensors")
    safetensors.numpy.save_file({name: 2 * value for name, value in tensors.items()}, file)
    assert see(vit=vit)[1]


def test_a_file_cut_short_is_made_again(see, own_cache):
    whole, _ = see()
    for file in (own_cache / "views").iterdir():
        file.write_bytes(file.read_bytes()[:-1])
    np.testing.assert_array_equal(see()[0], whole)
    assert not see()[1]


def test_a_cache_that_cannot_be_written_costs_only_time(see, own_cache, caplog, monkeypatch):
    monkeypatch.setattr(views.log, "handlers", [caplog.handler])
    own_cache.touch()
    assert see()[0].shape == (3, 4, 32)
    assert f"not kept in {own_cache}" in caplog.text


def test_the_images_given_to_ask_are_not_mistaken_for_each_other(see):
    dark, light = (see(records=MemoryRecords(pictures(shade)))[0] for shade in (0, 255))
    assert abs(dark - light).max() > 0.01
