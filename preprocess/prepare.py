"""`prepare`: from a data folder to records."""

import importlib.metadata
import logging
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from preprocess import freshness
from preprocess.context import Context
from preprocess.stage import REVISION
from preprocess.workers import Workers
from vlc_jax.config import Config, settings
from vlc_jax.errors import InputError
from vlc_jax.files import digest
from vlc_jax.records.reader import ALL_IMAGES
from vlc_jax.records.schema import FORMAT_VERSION, Manifest, SplitSummary, VocabularyFile
from vlc_jax.records.writer import RecordsWriter, check_writable
from vlc_jax.vqa import bounds
from vlc_jax.vqa.datasets import Dataset, open_dataset
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.splits import read_splits
from vlc_jax.vqa.vocabulary import build_vocabulary, read_vocabulary

if TYPE_CHECKING:
    from preprocess.pipeline import Pipeline

log = logging.getLogger(__name__)


def prepare(config: Config, data: Path, out: Path, cache: Path) -> None:
    data = data.absolute()
    dataset = open_dataset(config.dataset, data)
    dataset.splits()
    files = [
        file for split in dataset.split_names for file in dataset.files(split)
    ] + dataset.extra_files()
    version = importlib.metadata.version("vlc-jax")
    job = digest([version, REVISION, _preparing(config), [*map(str, files)], str(out.absolute())])
    if freshness.is_fresh(out, job):
        log.info("%s is up to date.", out)
        return
    check_writable(out)

    context = Context(config, data, cache.absolute(), Workers(config.prepare.dtype), files)
    # Stamped before they are read: a file that changes during the job must count as changed.
    read_as = freshness.stamps(files)
    splits, extra = read_splits(
        dataset,
        holdout=config.prepare.holdout,
        extra=config.prepare.extra_scenes,
        seed=config.prepare.seed,
    )
    if extra:
        context.notes["extra_questions"] = extra
    answers = _vocabulary(context, dataset, splits.get("train", []))
    if config.text.embedder is None and config.dataset == "aokvqa":
        raise InputError("A-OKVQA's multiple choice needs a text.embedder.")

    from preprocess.pipeline import Pipeline  # PyTorch takes seconds to import.

    pipeline = Pipeline(context, dataset, splits)
    read_as = freshness.stamps(context.sources) | read_as
    pipeline.run(answers)
    read_as = freshness.stamps(context.sources) | read_as
    if context.workers.is_leader:
        started = time.perf_counter()
        _write(
            context, pipeline, answers, RecordsWriter(out, pipeline.widths, digest([job, read_as]))
        )
        freshness.remember(out, job, read_as)
        log.info("write: %s, %.1f s", out, time.perf_counter() - started)
    context.workers.meet()


def _preparing(config: Config) -> dict:
    return {key: msgspec.to_builtins(getattr(config, key)) for key in settings.PREPARING}


def _vocabulary(context: Context, dataset: Dataset, training: Sequence[Question]) -> list[str]:
    wanted = context.config.vocabulary
    if wanted.file:
        file = next(filter(Path.exists, [context.data / wanted.file]), Path(wanted.file))
        context.sources.append(file)
        return read_vocabulary(file)
    if dataset.vocabulary_file and not wanted.size:
        context.sources.append(file := context.data / dataset.vocabulary_file)
        if file.exists():
            return read_vocabulary(file)
    rule = {key: value for key in ("min_count", "size") if (value := getattr(wanted, key))}
    return build_vocabulary(training, **(rule or dataset.vocabulary_rule))


def _write(
    context: Context, pipeline: "Pipeline", answers: list[str], writer: RecordsWriter
) -> None:
    dataset, splits = context.config.dataset, pipeline.splits
    writer.write_table("images", {ALL_IMAGES: list(pipeline.images)}, pipeline.image_record)
    writer.write_table("questions", splits, pipeline.question_record)
    writer.write_json(
        "index/images.json", [(name, pipeline.image_digest(name)) for name in pipeline.images]
    )
    pieces = [pipeline.word_pieces.of_answer(answer) for answer in answers]
    writer.write_json("vocabulary.json", VocabularyFile(answers, pieces))
    if pipeline.embedder:
        texts = {"empty": [""], "answers": answers if pipeline.has_choices else []}
        vectors = {name: pipeline.embedder.vectors(some) for name, some in texts.items()}
        writer.write_arrays("index/embeddings.safetensors", vectors)
        context.notes["dtype"] = context.workers.dtype_name
    if tuned := getattr(pipeline.knowledge, "tuned_selector", None):
        shutil.copytree(tuned, writer.staging / "selector", dirs_exist_ok=True)

    summaries = {}
    for split, questions in splits.items():
        writer.write_json(f"index/questions-{split}.json", questions)
        summaries[split] = SplitSummary(len(questions))
        if split != "train" and questions[0].answers:
            reachable = bounds.reachable(dataset, answers, questions)
            question_only = bounds.question_only(dataset, splits.get("train", []), questions)
            summaries[split] = SplitSummary(len(questions), reachable, question_only)
            log.info("The %d answers can reach %.1f on %s.", len(answers), reachable or 0, split)
    writer.commit(
        Manifest(
            format_version=FORMAT_VERSION,
            fingerprint=writer.fingerprint,
            dataset=dataset,
            inputs=pipeline.inputs,
            settings=_preparing(context.config),
            widths=writer.widths,
            special_tokens=pipeline.word_pieces.special,
            splits=summaries,
            images=len(pipeline.images),
            notes=context.notes,
        )
    )
