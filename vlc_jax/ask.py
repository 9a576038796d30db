"""Answers questions about any image with a trained run.

from vlc_jax.ask import Answerer
ask = Answerer("work/aokvqa/run")
ask("street.jpg", "Why is she holding an umbrella?")["answer"]
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from preprocess.context import Context
from preprocess.pipeline import Pipeline
from preprocess.workers import Workers
from vlc_jax.cache import cache_folder
from vlc_jax.errors import InputError
from vlc_jax.mesh import Devices
from vlc_jax.records.memory import MemoryRecords
from vlc_jax.records.schema import SELECTOR
from vlc_jax.run import Run
from vlc_jax.training.evaluation import load_model
from vlc_jax.training.inference import Forward, Predictor
from vlc_jax.training.startup import start_jax
from vlc_jax.vqa.datasets.base import checked
from vlc_jax.vqa.datasets.custom import Custom
from vlc_jax.vqa.questions import Question

# Rows are padded to a multiple of this, so that most questions share one compiled shape.
LENGTH_MULTIPLE = 64


class Answerer:
    """Runs the stages that made the run's records, and keeps their models loaded."""

    def __init__(self, run: str | Path, sets: Sequence[str] = ()) -> None:
        stored = Run(run, sets)
        config, prepared = stored.config, stored.manifest.prepared
        if config.vision.features == "bottom-up" or config.knowledge.source == "authors":
            raise InputError(
                f"{run} reads imported features or inferences, which a new image lacks."
            )
        start_jax()
        family, self._weights = load_model(stored, devices := Devices())
        self._forward = Forward(family, devices)

        workers = Workers(prepared.get("dtype", config.prepare.dtype))
        context = Context(config, Path(prepared["data"]), cache_folder(), workers, keep_loaded=True)
        if "selector" in prepared:
            context.selector, context.notes["selector"] = Path(run) / SELECTOR, prepared["selector"]
        self._pipeline = Pipeline(context)

    def __call__(self, image: str | Path, question: str) -> dict[str, Any]:
        """The `answer`, the `tags` and `phrase`, and all that `predict --details` gives."""
        if not Path(image).is_file():
            raise InputError(f"There is no image at {image}.")
        asked = checked([Question("1", question, str(Path(image).absolute()))], "The call")
        records = MemoryRecords(self._pipeline.run(Custom(Path()), {"test": asked}, answers=[]))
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
