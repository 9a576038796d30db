import itertools
import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw

from preprocess.vision.backbone import Backbone, pool_boxes, pool_grid
from preprocess.vision.detector import best_boxes, import_ultralytics, load_detector
from preprocess.vision.tags import choose_tags
from vlc_jax.errors import InputError
from vlc_jax.images import read_image

CPU = torch.device("cpu")


def half_dark():
    image = Image.new("RGB", (64, 32), "white")
    image.paste((51, 51, 51), (0, 0, 32, 32))
    return image


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # "Turn me clockwise."
    half_dark().transpose(Image.Transpose.ROTATE_90).save(path, "jpeg", exif=exif)


def transparent(path):
    image = Image.new("RGBA", (64, 32), (0, 0, 0, 0))
    image.paste((51, 51, 51, 255), (0, 0, 32, 32))
    image.save(path, "png")


WAYS_TO_SAVE = {
    "greyscale": lambda path: half_dark().convert("L").save(path, "jpeg"),
    "cmyk": lambda path: half_dark().convert("CMYK").save(path, "jpeg"),
    "palette": lambda path: half_dark().convert("P").save(path, "gif"),
    "16 bits": lambda path: Image.fromarray(np.uint16(half_dark().convert("L")) * 257).save(
        path, "png"
    ),
    "rotated": rotated,
    "transparent": transparent,
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_images_read_as_a_viewer_shows_them(tmp_path, way):
    WAYS_TO_SAVE[way](path := tmp_path / "whatever the format.jpg")
    np.testing.assert_allclose(np.int32(read_image(path)), np.int32(half_dark()), atol=3)


def test_a_sliver_of_an_image_is_refused(tmp_path):
    Image.new("RGB", (9000, 1)).save(path := tmp_path / "line.png")
    with pytest.raises(InputError, match=r"line\.png is over 100 times as long"):
        read_image(path)


def test_tags():
    names = ["person", "cat", "dog", "dog", "hot dog", "chair", "bed"]
    scores = [0.99, 0.9, 0.8, 0.75, 0.7, 0.6, 0.4]
    assert choose_tags(names, scores, "Which category is it?", 2) == ["cat", "dog"]
    assert choose_tags(names, scores, "Is the Cat here?", None) == ["dog", "hot dog", "chair"]


@pytest.mark.parametrize(("confident", "kept"), [(3, 10), (40, 40), (150, 100)])
def test_between_10_and_100_boxes_are_kept(confident, kept):
    scores = torch.tensor([0.01] * 50 + [0.9] * confident)
    found = best_boxes(torch.zeros(len(scores), 4), scores, ["thing"] * len(scores))
    assert (len(found["boxes"]), found["scores"][0]) == (kept, pytest.approx(0.9))


def test_a_region_is_pooled_from_its_own_part_of_the_map():
    feature_map = torch.zeros(1, 8, 8)
    feature_map[:, :4, 4:] = 1
    boxes, features = pool_grid(feature_map, (201, 101), grid=2)
    assert (boxes[1].tolist(), features.ravel().tolist()) == ([100, 0, 200, 50], [0, 1, 0, 0])
    np.testing.assert_allclose(
        pool_boxes(feature_map, (201, 101), boxes).ravel(), [0, 1, 0, 0], atol=0.1
    )


def test_a_backbone_saved_in_half_precision_runs(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    transformers.ResNetModel(config).half().save_pretrained(tmp_path)
    transformers.ViTImageProcessor().save_pretrained(tmp_path)
    assert Backbone(str(tmp_path), 32, CPU).feature_maps([half_dark()]).shape == (1, 16, 4, 4)


def test_a_backbone_that_shuffles_its_patches_is_refused(tmp_path):
    transformers.ViTMAEConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="shuffles"):
        Backbone(str(tmp_path), None, CPU)


@pytest.fixture
def released_yolo(tmp_path, monkeypatch):
    """Stands in for ultralytics' downloads with an untrained YOLOv5n, pickled as it was in 2023."""
    ultralytics, fetched = import_ultralytics(tmp_path), []

    def download(url, file, **options):
        fetched.append(url.rpartition("/")[2])
        model = ultralytics.nn.tasks.DetectionModel("yolov5n.yaml", nc=80, verbose=False)
        model.args = ultralytics.cfg.get_cfg()
        torch.save({"model": model.half(), "train_args": {"v5loader": False}}, file)

    for name in ("Conv", "C3", "Bottleneck", "SPPF", "Concat", "Detect", "DFL"):
        layer = getattr(ultralytics.nn.modules, name)
        monkeypatch.setattr(layer, "__module__", "ultralytics.nn.modules")
    monkeypatch.setattr(ultralytics.utils.downloads, "safe_download", download)
    monkeypatch.setattr(ultralytics.utils.downloads, "get_github_assets", lambda *_: ("", []))
    return fetched


def test_yolov5_is_fetched_once_into_the_cache_under_either_name(tmp_path, released_yolo):
    for name in ("yolov5n", "yolov5nu.pt"):
        load_detector(name, 64, CPU, tmp_path)
    assert released_yolo == [path.name for path in tmp_path.glob("*/*.pt")] == ["yolov5nu.pt"]


def test_an_unsure_yolo_still_gives_ten_boxes(tmp_path, released_yolo):
    (found,) = load_detector("yolov5nu", 640, CPU, tmp_path)([half_dark()])
    assert len(found["boxes"]) == 10 and max(found["scores"]) < 0.001


def test_a_stall_costs_no_image_its_boxes(tmp_path, monkeypatch, released_yolo):
    detect, threads = load_detector("yolov5nu", 64, CPU, tmp_path), torch.get_num_threads()
    expected = [len(one["boxes"]) for one in detect([half_dark()] * 3)]
    clock = SimpleNamespace(time=itertools.count(step=60).__next__)
    monkeypatch.setattr("ultralytics.utils.nms.time", clock)
    assert [len(one["boxes"]) for one in detect([half_dark()] * 3)] == expected
    assert min(expected) > 0 and torch.get_num_threads() == threads


def test_an_ultralytics_without_safe_loading_is_refused(tmp_path, monkeypatch, released_yolo):
    monkeypatch.delattr("ultralytics.utils.SAFE_LOAD")
    with pytest.raises(InputError, match="run code"):
        load_detector("yolov5nu", 64, CPU, tmp_path)


def test_a_yolo_file_is_never_unpickled(tmp_path):
    torch.save({"model": os.getcwd}, file := tmp_path / "other.pt")
    with pytest.raises(InputError, match="cannot load"):
        load_detector(str(file), 64, CPU, tmp_path)


@pytest.mark.slow
def test_a_real_yolo_finds_drawn_shapes(tmp_path, monkeypatch):
    """Trains a YOLOv5n from its YAML on discs and squares, then detects through our path."""
    monkeypatch.chdir(tmp_path)
    ultralytics, random = import_ultralytics(tmp_path), np.random.default_rng(0)
    torch.manual_seed(0)

    def draw(kind, size=(64, 64)):
        image, (x, y) = Image.new("RGB", size, "white"), random.integers(4, 28, 2)
        canvas, box = ImageDraw.Draw(image), [x, y, x + 32, y + 32]
        (canvas.ellipse, canvas.rectangle)[kind](box, ("red", "blue")[kind])
        return image, box

    model = ultralytics.nn.tasks.DetectionModel("yolov5n.yaml", nc=2, verbose=False)
    model.args, model.names = ultralytics.cfg.get_cfg(), {0: "disc", 1: "square"}
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    for _ in range(400):
        kinds = random.integers(2, size=8)
        images, boxes = zip(*map(draw, kinds), strict=True)
        batch = {
            "img": torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255,
            "cls": torch.tensor(kinds[:, None]).float(),
            "bboxes": ultralytics.utils.ops.xyxy2xywh(torch.tensor(np.float32(boxes))) / 64,
            "batch_idx": torch.arange(8.0),
        }
        model.loss(batch)[0].sum().backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    del model.criterion, model.args
    torch.save({"model": model, "train_args": {}}, file := tmp_path / "shapes.pt")

    images, boxes = zip(draw(0), draw(1), strict=True)
    found = load_detector(str(file), 64, CPU, tmp_path)(
        [image.resize((128, 128)) for image in images]
    )
    for one, box, name in zip(found, boxes, ("disc", "square"), strict=True):
        assert choose_tags(one["names"], one["scores"], "What is it?", 2) == [name]
        np.testing.assert_allclose(one["boxes"][0], 2 * np.array(box), atol=8)
