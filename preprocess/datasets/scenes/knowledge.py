"""Scenes in OK-VQA's format, whose questions need both the picture and a fact about its object."""

from pathlib import Path
from random import Random

from preprocess.datasets.scenes.canvas import background, place
from preprocess.datasets.scenes.objects import OBJECTS
from preprocess.datasets.scenes.official import Entry, write_split

SIDE, MARGIN = 224, 8
# By the fact that each asks for. They are few, because every wording costs 30 beam searches a tag.
QUESTIONS = {
    "use": "What is this object used for?",
    "place": "Where would you usually find this?",
    "material": "What is this object made of?",
    "nutrient": "What nutrient is this rich in?",
}


def write_knowledge_scenes(data: Path, train: int, val: int, seed: int = 0) -> None:
    """Draws `train` and `val` scenes, each with one object and three questions."""
    splits = {"train2014": range(1, train + 1), "val2014": range(train + 1, train + val + 1)}
    entries = {split: _draw_split(data, split, ids, seed) for split, ids in splits.items()}
    categories = {fact: fact.capitalize() for fact in QUESTIONS}
    for split in splits:
        write_split(data / "okvqa", "mscoco", split, entries[split], question_types=categories)


def _draw_split(data: Path, split: str, image_ids: range, seed: int) -> list[Entry]:
    folder = data / "coco" / split
    folder.mkdir(parents=True, exist_ok=True)
    random = Random(f"{seed} {split}")
    entries = []
    for image_id in image_ids:
        # Taking turns keeps the answers even, however few scenes there are.
        thing = OBJECTS[image_id % len(OBJECTS)]
        scene = background(SIDE, SIDE, random)
        place(scene, thing, (MARGIN, MARGIN, SIDE - MARGIN, SIDE - MARGIN), 0.65, random)
        scene.convert("RGB").save(folder / f"COCO_{split}_{image_id:012}.jpg", quality=92)
        entries += [
            Entry(image_id, 10 * image_id + k, question, answer, fact, "other")
            for k, (fact, question) in enumerate(QUESTIONS.items())
            if (answer := getattr(thing, fact))
        ]
    return entries
