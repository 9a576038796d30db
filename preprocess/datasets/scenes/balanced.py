"""Pairs of scenes in the balanced abstract scenes' format: one question, opposite answers."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from PIL import Image

from preprocess.datasets.scenes.canvas import Box, background, place
from preprocess.datasets.scenes.objects import OBJECTS
from preprocess.datasets.scenes.official import Entry, write_split
from vlc_jax.files import write_json
from vlc_jax.vqa.datasets.abstract import COMPLEMENT

WIDTH, HEIGHT = 700, 400
SMALLEST = 0.88  # Even a third of the scene then gives an object about four of ViT-B/32's patches.


def write_balanced_scenes(data: Path, train: int, val: int, seed: int = 0) -> None:
    """Draws `train` and `val` pairs, and notes where the object is whenever the answer is yes."""
    root = data / "abstract"
    splits = {"train": range(1, train + 1), "val": range(train + 1, train + val + 1)}
    entries: dict[str, list[Entry]] = {split: [] for split in splits}
    asked_objects = {}
    for split, source_ids in splits.items():
        folder = root / f"scene_img_abstract_v002_{split}2017"
        folder.mkdir(parents=True, exist_ok=True)
        random = Random(f"{seed} {split}")
        for source_id in source_ids:
            for entry, scene, (left, top, right, bottom) in _draw_pair(source_id, random):
                name = f"abstract_v002_{split}2015_{entry.image_id:012}.png"
                scene.save(folder / name, compress_level=1)
                entries[split].append(entry)
                if entry.answer == "yes":
                    fractions = [left / WIDTH, top / HEIGHT, right / WIDTH, bottom / HEIGHT]
                    asked_objects[entry.question_id] = fractions
    write_json(root / "asked_objects.json", asked_objects)
    for split in splits:
        write_split(root, "abstract_v002", f"{split}2017", entries[split])


def _draw_pair(source_id: int, random: Random) -> Iterator[tuple[Entry, Image.Image, Box]]:
    """The original scene and then its complement, each with the box where "yes" has the object.

    Half of the pairs differ in what is there, and half only in where it is.
    """
    count, asks_where = random.choice((2, 3)), source_id % 4 < 2
    asked, other, *bystanders = random.sample(OBJECTS, count + (not asks_where))
    rooms = [
        (WIDTH * column // count + 3, 20, WIDTH * (column + 1) // count - 3, HEIGHT - 20)
        for column in range(count)
    ]
    if asks_where:
        question = f"Is there {asked.name} on the left?"
        changing = [rooms.pop(0), rooms.pop()]
    else:
        question = f"Is there {asked.name} in the picture?"
        changing = [rooms.pop(random.randrange(count))]
    shared = background(WIDTH, HEIGHT, random)
    for thing, room in zip(bystanders, rooms, strict=True):
        place(shared, thing, room, SMALLEST, random)

    complement_id = COMPLEMENT + 10 * source_id
    ids = (source_id, 10 * source_id), (complement_id, complement_id)
    answers = ("yes", "no") if source_id % 2 else ("no", "yes")
    for (image_id, question_id), answer in zip(ids, answers, strict=True):
        scene, things = shared.copy(), (asked, other) if answer == "yes" else (other, asked)
        boxes = [
            place(scene, thing, room, SMALLEST, random)
            for thing, room in zip(things, changing, strict=False)
        ]
        yield Entry(image_id, question_id, question, answer, "is there", "yes/no"), scene, boxes[0]
