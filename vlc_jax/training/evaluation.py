"""`evaluate` and `predict`: a stored run applied to a split of some records."""

import functools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from vlc_jax.errors import InputError
from vlc_jax.families import family_of
from vlc_jax.families.base import Family
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Weights
from vlc_jax.records.reader import Records
from vlc_jax.run import Run
from vlc_jax.training import fit, hosts
from vlc_jax.training.checkpoints import Checkpoints
from vlc_jax.training.inference import Answers, Forward, Predictor
from vlc_jax.vqa import bounds
from vlc_jax.vqa.questions import QuestionId
from vlc_jax.vqa.scoring import Prediction, score

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    family: Family
    weights: Weights
    # The step of the weights, if the run has not finished.
    unfinished_at: int | None


def load_model(run: Run, devices: Devices) -> Loaded:
    fit.check_architecture(run)
    family = family_of(run.config, run.manifest.widths, run.answers)
    fit.check_vit(run, family.frozen_vit)
    checkpoints = Checkpoints(run.folder)
    weights = checkpoints.result(family.blueprint.shapes, devices)
    if (progress := checkpoints.progress()).finished:
        return Loaded(family, weights, None)
    log.warning("%s has not finished; using its weights at step %d.", run.folder, progress.step)
    return Loaded(family, weights, progress.step)


class Evaluation:
    def __init__(self, run: Run, records: Records, split: str) -> None:
        self.run, self.records, self.split = run, records, split
        self.dataset = records.manifest.dataset
        if run.manifest.has_masked_word_head:
            raise InputError(
                f"{run.folder} predicts words, not answers. Use it with `train --init`."
            )
        if run.manifest.records and run.config.dataset != self.dataset:
            raise InputError(
                f"{records.folder} holds {self.dataset}, but {run.folder} was trained on "
                f"{run.config.dataset}. To test it there, add --set dataset={self.dataset}."
            )
        fit.check_preparing(run, records)
        self.devices, self.is_leader = Devices(), hosts.is_leader()
        self.family, self.weights, self.unfinished_at = load_model(run, self.devices)
        fit.check_records(run, records, self.family.inputs)
        batch_size = run.config.train.batch_size
        self.predictor = Predictor(Forward(self.family, self.devices), records, split, batch_size)

    @functools.cached_property
    def answers(self) -> Answers:
        return self.predictor.answers(self.weights)

    def predictions(self) -> dict[QuestionId, Prediction]:
        return self.predictor.predictions(self.answers)

    def details(self) -> Iterator[dict[str, Any]]:
        return self.predictor.details(self.answers)

    def scores(self) -> dict[str, Any]:
        questions = self.predictor.questions
        scores = score(self.dataset, questions, self.predictions())
        del scores["by_question"]
        images = self.records.images_of(self.split)
        return {
            **scores,
            "question_only": self.records.manifest.splits[self.split].question_only,
            "reachable": bounds.reachable(self.dataset, self.family.answers, questions),
            "images": len(images),
            "images_trained_on": sum(not self.run.trained_images.isdisjoint(one) for one in images),
            "training_history_known": not self.run.manifest.has_unknown_history,
        }
