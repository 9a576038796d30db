"""What can be downloaded, from where, and how to tell that it is there already."""

from pathlib import Path
from typing import NamedTuple

# images.cocodataset.org has no certificate of its own. This is the same bucket, over HTTPS.
COCO = "https://s3.amazonaws.com/images.cocodataset.org/zips"
VQA = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
ABSTRACT = "https://s3.amazonaws.com/cvmlp/vqa/abstract_v002"
OKVQA = "https://okvqa.allenai.org/static/data"
MOSAIC = "https://storage.googleapis.com/ai2-mosaic-public/projects/mosaic-kgs"

JSON_GROWTH = 20


class Archive(NamedTuple):
    """An archive that fills `folder` with at least `files` files that match `pattern`."""

    url: str
    folder: str
    pattern: str
    files: int = 1
    sha256: str = ""
    # Other archives that hold the same content between them.
    equivalent: tuple["Archive", ...] = ()
    # Unpacked size over packed size, guessed generously. Images and weights hardly compress.
    growth: float = 1.1

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def is_in(self, data: Path) -> bool:
        # VLC-BERT's authors keep the image folders without the coco/ level.
        folders = {data / self.folder, data / self.folder.removeprefix("coco/")}
        if any(len(list(folder.glob(self.pattern))) >= self.files for folder in folders):
            return True
        return bool(self.equivalent) and all(other.is_in(data) for other in self.equivalent)


# The checksums are those that TensorFlow Datasets publishes.
COCO_SHA256 = {
    "train2014": "ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
    "val2014": "fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
    "test2015": "1a2aa896b81140a850a78fa8bff07d455698d2abf364ff05721763458a8101ca",
    "train2017": "69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929",
    "val2017": "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
    "test2017": "c7908c3c9f94ba2f3340ebbeec58c25db6be8774f18d68c2f15d0e369d95baba",
}


def _coco(split: str, images: int, equivalent: tuple[Archive, ...] = ()) -> Archive:
    url = f"{COCO}/{split}.zip"
    return Archive(url, f"coco/{split}", "*.jpg", images, COCO_SHA256[split], equivalent)


def _labels(base: str, folder: str, archive: str, stem: str, prefix: str = "") -> list[Archive]:
    """A split's questions and its annotations, named as on visualqa.org."""
    files = {
        "Questions": f"OpenEnded_{stem}_questions.json",
        "Annotations": f"{stem}_annotations.json",
    }
    return [
        Archive(f"{base}/{prefix}{kind}_{archive}.zip", folder, prefix + file, growth=JSON_GROWTH)
        for kind, file in files.items()
    ]


def _vqa(part: str, split: str) -> list[Archive]:
    return _labels(VQA, "vqa", f"{part}_mscoco", f"mscoco_{split}", prefix="v2_")


def _okvqa(split: str) -> list[Archive]:
    files = f"OpenEnded_mscoco_{split}_questions.json", f"mscoco_{split}_annotations.json"
    return [Archive(f"{OKVQA}/{file}.zip", "okvqa", file, growth=JSON_GROWTH) for file in files]


def _abstract(part: str, split: str, scenes: int) -> list[Archive]:
    binary = "binary_" if part.startswith("Binary") else ""
    url = f"{ABSTRACT}/scene_img/scene_img_abstract_v002_{binary}{split}.zip"
    return [
        *_labels(f"{ABSTRACT}/vqa", "abstract", f"{part}_abstract_v002", f"abstract_v002_{split}"),
        Archive(url, f"abstract/scene_img_abstract_v002_{split}", "*.png", scenes),
    ]


# 2017 divides the same 123,287 images differently, so either year serves all three data sets.
COCO_2017 = _coco("train2017", 118_287), _coco("val2017", 5_000)
COCO_2014 = _coco("train2014", 82_783, COCO_2017), _coco("val2014", 40_504, COCO_2017)
AOKVQA = Archive(
    "https://prior-datasets.s3.us-east-2.amazonaws.com/aokvqa/aokvqa_v1p0.tar.gz",
    folder="aokvqa",
    pattern="aokvqa_v1p0_*.json",
    files=3,
    growth=JSON_GROWTH,
    # Its authors publish none; several projects that use the archive record this one.
    sha256="3992b488babc0c1147f0def18c7a55274aeeb37ab668cf80226b8f62ee35a8e1",
)

CATALOG: dict[str, list[Archive]] = {
    "vqa": [*_vqa("Train", "train2014"), *_vqa("Val", "val2014"), *COCO_2014],
    "vqa-test": [_vqa("Test", "test2015")[0], _coco("test2015", 81_434)],
    "okvqa": [*_okvqa("train2014"), *_okvqa("val2014"), *COCO_2014],
    "aokvqa": [AOKVQA, *COCO_2014],
    "aokvqa-test": [AOKVQA, _coco("test2017", 40_670)],
    "abstract": [
        *_abstract("Binary_Train2017", "train2017", 20_629),
        *_abstract("Binary_Val2017", "val2017", 10_696),
        *_abstract("Train", "train2015", 20_000),
        *_abstract("Val", "val2015", 10_000),
    ],
    "comet": [Archive(f"{MOSAIC}/comet-atomic_2020_BART.zip", "comet", "config.json")],
}
