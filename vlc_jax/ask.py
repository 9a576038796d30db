"""Answers questions about any image with a trained run.

from vlc_jax.ask import Answerer
ask = Answerer("work/aokvqa/run")
ask("street.jpg", "Why is she holding an umbrella?")["answer"]
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from etils import epath
from huggingface_hub import constants as hub
from huggingface_hub import logging as hub_logging

from preprocess.context import Context
from preprocess.pipeline import Pipeline
from preprocess.workers import Workers
from vlc_jax.cache import cache_folder
from vlc_jax.config import override
from vlc_jax.errors import InputError
from vlc_jax.files import copy_folder, is_remote
from vlc_jax.images import read_image
from vlc_jax.mesh import Devices
from vlc_jax.records.memory import MemoryRecords
from vlc_jax.records.schema import SELECTOR
from vlc_jax.run import Run
from vlc_jax.training.evaluation import load_model
from vlc_jax.training.fit import check_records
from vlc_jax.training.inference import Forward, Predictor
from vlc_jax.training.startup import start_jax
from vlc_jax.vqa.datasets.custom import Custom
from vlc_jax.vqa.questions import Question, check_question

# Rows are padded to a multiple of this, so that most questions share one compiled shape.
LENGTH_MULTIPLE = 64


class Answerer:
    """Runs the stages that made the run's records, and keeps their models loaded."""

    def __init__(self, run: str | Path, sets: Sequence[str] = ()) -> None:
        self._run = Run(run, sets)
        config = self._run.config
        if config.vision.features == "bottom-up" or config.knowledge.source == "authors":
            raise InputError(
                f"{run} reads imported features or inferences, which a new image lacks."
            )
        start_jax()
        self._family, weights, _ = load_model(self._run, devices := Devices())
        self._weights = self._family.blueprint.for_inference(weights)
        self._forward = Forward(self._family, devices)
        self._pipeline: Pipeline | None = None

    def __call__(self, image: str | Path, question: str) -> dict[str, Any]:
        """The `answer`, the `tags` and `phrase`, and all that `predict --details` gives."""
        check_question(question)
        read_image(Path(image))  # A bad file is refused before any stage loads its model.
        records = self._records(Question("1", question, str(Path(image).absolute())))
        predictor = Predictor(self._forward, records, "test", 1, LENGTH_MULTIPLE)
        (details,) = predictor.details(predictor.answers(self._weights))
        record = records.examples("test")[0]
        del details["question_id"]
        return {
            "question": question,
            "answer": details["answers"][0]["answer"],
            "tags": record["tags"],
            "phrase": record["phrase"] or None,
            **details,
        }

    def _records(self, question: Question) -> MemoryRecords:
        if self._pipeline is None:
            # The downloaded models made the records, and asking for newer ones takes seconds.
            with contextlib.suppress(InputError, OSError, ValueError), _hub_offline():
                return self._prepare(Pipeline(self._context()), question)
        return self._prepare(self._pipeline or Pipeline(self._context()), question)

    def _prepare(self, pipeline: Pipeline, question: Question) -> MemoryRecords:
        if fault := pipeline.word_pieces.fault_of(question.text):
            raise InputError(f"The question {fault}.")
        records = MemoryRecords(pipeline.run(Custom(Path()), {"test": [question]}, answers=[]))
        if self._pipeline is None:
            check_records(self._run, records, self._family.inputs)
            self._pipeline = pipeline
        return records

    def _context(self) -> Context:
        config, prepared = self._run.config, self._run.manifest.prepared
        # The records may hold more than this model reads.
        if "inferences" not in self._family.inputs:
            config = override(config, ["knowledge.source=none"])
        workers = Workers(prepared.get("dtype", config.prepare.dtype))
        data = Path(prepared.get("data", "."))
        context = Context(config, data, cache_folder(), workers, keep_loaded=True)
        if "selector" in prepared and config.knowledge.source != "none":
            context.notes["selector"] = name = prepared["selector"]
            context.selector = Path(selector := self._run.folder / SELECTOR)
            if is_remote(selector):
                context.selector = cache_folder() / "fetched-selectors" / name
                copy_folder(selector, epath.Path(context.selector))
        return context


@contextlib.contextmanager
def _hub_offline() -> Iterator[None]:
    before, verbosity = hub.HF_HUB_OFFLINE, hub_logging.get_verbosity()
    hub.HF_HUB_OFFLINE = True
    hub_logging.set_verbosity_error()  # It would warn of being offline.
    try:
        yield
    finally:
        hub.HF_HUB_OFFLINE = before
        hub_logging.set_verbosity(verbosity)
