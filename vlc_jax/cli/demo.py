"""The demos: every stage, on scenes that they draw themselves."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from preprocess.datasets.scenes import write_balanced_scenes, write_knowledge_scenes
from preprocess.prepare import prepare
from vlc_jax.cache import cache_folder
from vlc_jax.cli.printing import print_scores
from vlc_jax.config import Config, load_config
from vlc_jax.errors import InputError
from vlc_jax.files import read_json
from vlc_jax.records.reader import Records
from vlc_jax.report import write_report
from vlc_jax.run import Run
from vlc_jax.terminal import show
from vlc_jax.training.evaluation import Evaluation
from vlc_jax.training.startup import start_jax
from vlc_jax.training.trainer import train
from vlc_jax.vqa.datasets import open_dataset

DRAWN = ".drawn"


def run_demo(out: Path, binary: bool, sets: Sequence[str]) -> bool:
    """Returns False if training was told to stop."""
    data = out / "data"
    if binary:
        # In this order, one pass of the ViT serves both.
        configs = {
            "run": load_config("demo-binary", sets=sets),
            "run-joint": load_config("demo-binary-joint", sets=sets),
        }
        _draw(data, lambda folder: write_balanced_scenes(folder, train=1500, val=250))
    else:
        configs = {"run": load_config("demo", sets=sets)}
        _draw(data, lambda folder: write_knowledge_scenes(folder, train=400, val=100))
    prepare(configs["run"], data, out / "records", cache_folder())

    start_jax()
    records = Records(out / "records")
    for name, config in configs.items():
        if not train(config, records, out / name).finished:
            return False
        evaluation = Evaluation(Run(out / name), records, "val")
        scores = evaluation.scores()
        if binary and name == "run":
            scores |= attention_on_objects(evaluation, data)
        show(f"\n{out / name} on held-out scenes")
        print_scores(scores)
    write_report([out / name for name in configs], out / "report.html")
    show(f"\nTry it:\n  {_ask_command(configs['run'], out, records)}")
    return True


def attention_on_objects(evaluation: Evaluation, data: Path) -> dict[str, float]:
    """The share of attention inside the box of the object asked about, and what chance gives."""
    boxes = read_json(data / "abstract/asked_objects.json", dict[int, list[float]])
    inside, chance = [], []
    for details in evaluation.details():
        if box := boxes.get(details["question_id"]):
            attention = np.array(details["patch_attention"])
            edges = np.linspace(0, 1, len(attention) + 1)
            across, down = (np.diff(edges.clip(box[axis], box[axis + 2])) for axis in (0, 1))
            covered = np.outer(down, across) * attention.size
            inside.append((attention * covered).sum())
            chance.append(covered.mean())
    return {"attention_on_object": 100 * fmean(inside), "attention_by_chance": 100 * fmean(chance)}


def _draw(data: Path, write: Callable[[Path], None]) -> None:
    if (data / DRAWN).exists():
        return
    if data.exists():
        raise InputError(f"{data} exists, and the demo did not draw it. Choose another --out.")
    data.parent.mkdir(parents=True, exist_ok=True)
    show(f"Drawing scenes into {data}")
    with tempfile.TemporaryDirectory(dir=data.parent, prefix=".drawing") as scratch:
        write(drawn := Path(scratch) / "data")
        (drawn / DRAWN).touch()
        drawn.rename(data)


def _ask_command(config: Config, out: Path, records: Records) -> str:
    question = records.questions("val")[0]
    image = open_dataset(config.dataset, out / "data").find_image(question.image)
    program = Path(sys.executable).with_name("vlc-jax")
    return shlex.join(
        [os.path.relpath(program), "ask", str(out / "run"), str(image), question.text]
    )
