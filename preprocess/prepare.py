"""`prepare`: from a data folder to records."""

import importlib.metadata
import logging
import time
from collections.abc import Sequence
from pathlib import Path

from preprocess import freshness
from preprocess.context import Context
from preprocess.stage import REVISION
from preprocess.workers import Workers
from vlc_jax.config import Config
from vlc_jax.errors import InputError
from vlc_jax.files import digest
from vlc_jax.records.contents import preparing_settings
from vlc_jax.records.writer import check_writable, is_records, write_records
from vlc_jax.vqa.datasets import Dataset, open_dataset
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.splits import read_splits
from vlc_jax.vqa.vocabulary import build_vocabulary, read_vocabulary

log = logging.getLogger(__name__)


def prepare(config: Config, data: Path, out: Path, cache: Path) -> None:
    dataset = open_dataset(config.dataset, data)
    files = [file for split in dataset.split_names for file in dataset.files(split)]
    files += dataset.extra_files()
    version = importlib.metadata.version("vlc-jax")
    places = [str(path.absolute()) for path in (out, *files)]
    job = digest([version, REVISION, preparing_settings(config), places])
    if is_records(out) and freshness.is_fresh(out, job):
        log.info("%s is up to date.", out)
        return
    check_writable(out)

    context = Context(config, data, cache.absolute(), Workers(config.prepare.dtype))
    context.notes["data"] = str(data.absolute())
    context.depends_on(files)
    settings = config.prepare
    splits, extra = read_splits(
        dataset, holdout=settings.holdout, extra=settings.extra_scenes, seed=settings.seed
    )
    if config.text.embedder is None and any(split[0].choices for split in splits.values()):
        raise InputError(f"The multiple choice of {config.dataset} needs a text.embedder.")
    if extra:
        context.notes["extra_questions"] = extra
    answers = _vocabulary(context, dataset, splits.get("train", []))

    from preprocess.pipeline import Pipeline  # PyTorch takes seconds to import.

    pipeline = Pipeline(context)
    for split, questions in splits.items():
        file = dataset.files("train" if split == "holdout" else split)[0]
        pipeline.word_pieces.check(questions, file)
    contents = pipeline.run(dataset, splits, answers)
    if context.workers.is_leader:
        started = time.perf_counter()
        manifest = write_records(out, contents, digest([job, context.sources]))
        freshness.remember(out, job, context.sources)
        log.info("write: %s, %.1f s", out, time.perf_counter() - started)
        for split, summary in manifest.splits.items():
            if summary.reachable is not None:
                log.info(
                    "The %d answers can reach %.1f on %s.", len(answers), summary.reachable, split
                )
    context.workers.meet()


def _vocabulary(context: Context, dataset: Dataset, training: Sequence[Question]) -> list[str]:
    wanted = context.config.vocabulary
    if wanted.file:
        found = context.local(wanted.file)
        return read_vocabulary(Path(found.source if found else wanted.file))
    rule = {key: value for key in ("min_count", "size") if (value := getattr(wanted, key))}
    if dataset.vocabulary_file and not (rule and training):
        context.depends_on([file := context.data / dataset.vocabulary_file])
        if file.exists():
            return read_vocabulary(file)
    return build_vocabulary(training, **(rule or dataset.vocabulary_rule))
