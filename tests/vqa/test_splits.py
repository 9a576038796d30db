import json

from vlc_jax.vqa.datasets import open_dataset
from vlc_jax.vqa.datasets.abstract import COMPLEMENT
from vlc_jax.vqa.splits import read_splits


def write_subset(data, subset, ids, answer_type="yes/no"):
    places = [{"question_id": n, "image_id": n if n > COMPLEMENT else n // 10} for n in ids]
    questions = [place | {"question": "Is it day?"} for place in places]
    labels = [
        place | {"answer_type": answer_type, "answers": [{"answer": "no"}]} for place in places
    ]
    (folder := data / "abstract").mkdir(exist_ok=True)
    (folder / f"OpenEnded_abstract_v002_{subset}_questions.json").write_text(
        json.dumps({"questions": questions})
    )
    (folder / f"abstract_v002_{subset}_annotations.json").write_text(
        json.dumps({"annotations": labels})
    )


def test_no_source_scene_crosses_a_split(tmp_path):
    write_subset(
        tmp_path,
        "train2017",
        [
            twin + 10 * scene + k
            for scene in range(1, 51)
            for k in (0, 1)
            for twin in (0, COMPLEMENT)
        ],
    )
    # Scene 101 is in the test set only as a complement, under another image id.
    write_subset(tmp_path, "val2017", [1000, COMPLEMENT + 1010])
    write_subset(tmp_path, "train2015", [10 * scene + k for scene in range(1, 51) for k in (1, 2)])
    write_subset(tmp_path, "val2015", [1002, 1012, 1022])

    splits, extra = read_splits(open_dataset("abstract", tmp_path), holdout=0.1, extra=True, seed=0)

    scenes = {
        name: {q.id % COMPLEMENT // 10 for q in questions} for name, questions in splits.items()
    }
    assert len(scenes["holdout"]) == 5
    assert scenes["train"] == {*range(1, 51), 102} - scenes["holdout"]
    assert extra == {"added": 45 + 1, "removed_as_leaks": 5 * 2 + 2}
    assert len({question.id for question in splits["train"]}) == len(splits["train"])
