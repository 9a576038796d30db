import json
from collections import Counter, defaultdict

import pytest
from PIL import Image, ImageChops

from preprocess.datasets.scenes import write_balanced_scenes, write_knowledge_scenes


def read_split(folder, stem):
    """Each question joined with its annotation, by question id."""
    questions = json.loads((folder / f"OpenEnded_{stem}_questions.json").read_text())["questions"]
    annotations = json.loads((folder / f"{stem}_annotations.json").read_text())["annotations"]
    return {q["question_id"]: q | a for q, a in zip(questions, annotations, strict=True)}


def answer_of(entry):
    assert len(entry["answers"]) == 10
    (answer,) = {person["answer"] for person in entry["answers"]}
    return answer


def test_knowledge_scenes_have_the_okvqa_layout(tmp_path):
    write_knowledge_scenes(tmp_path, train=10, val=2)
    val = read_split(tmp_path / "okvqa", "mscoco_val2014")
    assert list(val) == [110, 111, 112, 120, 121, 122]
    assert val[110]["question"] == "What is this object used for?"
    assert answer_of(val[110]) == "telling time"
    with Image.open(tmp_path / "coco/val2014/COCO_val2014_000000000011.jpg") as image:
        assert (image.format, image.size) == ("JPEG", (224, 224))
    annotations = json.loads((tmp_path / "okvqa/mscoco_val2014_annotations.json").read_text())
    assert annotations["question_types"][val[111]["question_type"]] == "Place"


def test_the_question_alone_answers_a_fifth_of_knowledge_questions(tmp_path):
    write_knowledge_scenes(tmp_path, train=20, val=0)
    answers = defaultdict(Counter)
    for entry in read_split(tmp_path / "okvqa", "mscoco_train2014").values():
        answers[entry["question"]][answer_of(entry)] += 1
    assert len(answers) == 4
    assert sum(counts.total() for counts in answers.values()) == 60
    assert sum(max(counts.values()) for counts in answers.values()) == 12


def test_balanced_scenes_follow_the_official_ids(tmp_path):
    write_balanced_scenes(tmp_path, train=1, val=2)
    val = read_split(tmp_path / "abstract", "abstract_v002_val2017")
    assert [(key, entry["image_id"], answer_of(entry)) for key, entry in val.items()] == [
        (20, 2, "no"),
        (900000020, 900000020, "yes"),
        (30, 3, "yes"),
        (900000030, 900000030, "no"),
    ]
    assert val[20]["question"] == val[900000020]["question"]
    assert val[20]["answer_type"] == "yes/no"


def test_twins_differ_only_around_the_asked_object(tmp_path):
    write_balanced_scenes(tmp_path, train=10, val=0)
    boxes = json.loads((tmp_path / "abstract/asked_objects.json").read_text())
    train = read_split(tmp_path / "abstract", "abstract_v002_train2017")
    assert set(map(int, boxes)) == {key for key in train if answer_of(train[key]) == "yes"}

    def scene(image_id):
        name = f"scene_img_abstract_v002_train2017/abstract_v002_train2015_{image_id:012}.png"
        with Image.open(tmp_path / "abstract" / name) as image:
            assert (image.mode, image.size) == ("RGBA", (700, 400))
            return image.convert("RGB")

    for question_id, (x1, y1, x2, y2) in boxes.items():
        pair = int(question_id) % 900000000
        difference = ImageChops.difference(scene(pair // 10), scene(900000000 + pair))
        left, top, right, bottom = difference.getbbox()
        if train[int(question_id)]["question"].endswith("on the left?"):
            assert x2 <= 0.5 < right / 700
        else:
            assert right - left <= 350
        assert left < 700 * (x1 + x2) / 2 < right and top < 400 * (y1 + y2) / 2 < bottom
        assert 49 * (x2 - x1) * (y2 - y1) > 4


@pytest.mark.parametrize("write", [write_knowledge_scenes, write_balanced_scenes])
def test_the_seed_decides_every_byte(tmp_path, write):
    def files(name, seed):
        write(tmp_path / name, train=2, val=1, seed=seed)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert files("first", 0) == files("again", 0) != files("other", 1)
