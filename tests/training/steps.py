"""Training steps on 8 simulated devices, described without being run.

JAX fixes its devices once, so this is a process of its own, which prints JSON.
"""

import io
import json
import math
import re
import sys

import jax
import numpy as np
from msgspec.structs import replace
from PIL import Image

from baselines.synthetic import FULL_WIDTHS, synthetic_contents
from vlc_jax.config import load_config
from vlc_jax.data.batch import Plan, Share
from vlc_jax.data.order import shuffled_epochs
from vlc_jax.families import family_of
from vlc_jax.mesh import Devices
from vlc_jax.records.memory import MemoryRecords
from vlc_jax.records.schema import IMAGE_SIDE
from vlc_jax.training.step import Stepper

COLLECTIVE = re.compile(
    r"= (.*?) (all-gather|all-reduce|all-to-all|reduce-scatter|collective-permute)(?:-start)?\("
)


def describe(name, settings, how):
    config = load_config(name, sets=["model.dtype=bfloat16", *settings])
    devices, size = Devices(config.train.fsdp), config.train.batch_size
    regions = config.vision.grid**2 if config.vision.features == "grid" else None
    contents = synthetic_contents(config, {"train": 2 * size}, regions=regions)
    if name.startswith("binary"):
        questions = contents.splits["train"]
        contents.splits = {"train": [replace(one, answers=("yes",)) for one in questions]}
    if config.vision.features == "pixels":
        Image.new("RGB", (IMAGE_SIDE, IMAGE_SIDE)).save(png := io.BytesIO(), "png")
        contents.image_record = lambda name: {"pixels": png.getvalue()}
    records = MemoryRecords(contents)
    family = family_of(config, FULL_WIDTHS, records.vocabulary.answers)
    plan = Plan(shuffled_epochs(2 * size, size, 1, 0), 8 * config.train.accumulation, 0)
    feed = family.feed(records, ["train"], plan, devices)
    stepper = Stepper(family.blueprint, config.train, 10_000, 0, devices)
    batch, stop = devices.shard((feed.batch(0, Share()), np.zeros(8, bool)))
    arguments = (stepper.abstract_state, batch, feed.resident, stop)

    state = jax.tree.leaves(stepper.abstract_state)
    found = {
        "weights": list(family.blueprint.shapes.values()),
        "state": sum(4 * leaf.size for leaf in state),
        "state_a_device": sum(4 * math.prod(x.sharding.shard_shape(x.shape)) for x in state),
    }
    if how == "export":
        exported = jax.export.export(stepper.update, platforms=("tpu", "cuda"))(*arguments)
        return found | {"platforms": exported.platforms, "devices": exported.nr_devices}
    program = stepper.update.lower(*arguments).compile().as_text()
    moved = [
        (kind, [int(size) for size in shape.split(",") if size])
        for result, kind in COLLECTIVE.findall(program)
        for shape in re.findall(r"\[([\d,]*)\]", result)
    ]
    return found | {"moved": moved}


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    print(json.dumps([describe(*case) for case in json.loads(sys.argv[1])]))
