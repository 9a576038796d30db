"""Runs the stages that a config asks for, and gives each image and question as a record."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from preprocess.context import Context
from preprocess.datasets.authors import AuthorsInferences
from preprocess.datasets.bottom_up import BottomUp
from preprocess.embedder import Embedder
from preprocess.knowledge.sentences import mentions_answer
from preprocess.knowledge.stages import Knowledge
from preprocess.subset import mark_subset
from preprocess.vision.stages import Vision, locate_images
from preprocess.word_pieces import WordPieces
from vlc_jax.records.contents import Contents
from vlc_jax.records.schema import BY_WEIGHTS, VocabularyFile, Widths
from vlc_jax.vqa.datasets import Dataset
from vlc_jax.vqa.datasets.coco import OnCoco
from vlc_jax.vqa.questions import Question

log = logging.getLogger(__name__)


class Pipeline:
    def __init__(self, context: Context) -> None:
        """Finds every model, so that a missing one shows before the work starts."""
        self._context, config = context, context.config
        self._vision = Vision(context)
        self._bottom_up = BottomUp(context) if config.vision.features == "bottom-up" else None
        self.word_pieces = WordPieces(context)
        self._embedder = Embedder(context, config.text.embedder) if config.text.embedder else None
        self._knowledge: Knowledge | AuthorsInferences | None = None
        if config.knowledge.source == "generated":
            self._knowledge = Knowledge(context, self._vision.tags)
        elif config.knowledge.source == "authors":
            self._knowledge = AuthorsInferences(context)
        self._inputs = self._describe_inputs()

    def run(
        self, dataset: Dataset, splits: Mapping[str, Sequence[Question]], answers: list[str]
    ) -> Contents:
        context = self._context
        splits = {
            name: split
            for name, split in splits.items()
            if not (name == "test" and len(splits) > 1 and self._was_never_fetched(dataset, split))
        }
        questions = [question for split in splits.values() for question in split]
        # Answered first, so that a test split moves none of the images that a run was trained on.
        in_order = sorted(questions, key=lambda question: not question.answers)
        images = list(dict.fromkeys(question.image for question in in_order))
        paths = locate_images(dataset, splits) if self._vision.needs_files else {}
        context.depends_on(paths.values())

        splits = mark_subset(context, splits)
        if self._bottom_up:
            self._bottom_up.run(images)
        self._vision.run(paths)
        if self._knowledge:
            self._knowledge.run(splits)
        embeddings = self._embed(questions, answers)

        positions = {image: position for position, image in enumerate(images)}
        first = self._image_record(images[0])
        return Contents(
            config=context.config,
            inputs=self._inputs,
            widths=Widths(
                word_pieces=self.word_pieces.count,
                features=first["features"].shape[1] if "features" in first else 0,
                embedding=self._embedder.width if self._embedder else 0,
            ),
            special_tokens=self.word_pieces.special,
            vocabulary=VocabularyFile(answers, [*map(self.word_pieces.of_answer, answers)]),
            splits=splits,
            # Without a file to digest, the name must do.
            images={image: self._vision.digests.get(image, image) for image in images},
            image_record=self._image_record,
            question_record=lambda one: {
                "image": positions[one.image],
                **self._question_record(one),
            },
            embeddings=embeddings,
            notes=context.notes,
            selector=context.selector,
        )

    def _was_never_fetched(self, dataset: Dataset, test: Sequence[Question]) -> bool:
        """A-OKVQA's test questions come with the others, but their images are a download apart."""
        if not isinstance(dataset, OnCoco):
            return False
        images = {question.image for question in test}
        if self._bottom_up and not any(map(self._bottom_up.has, images)):
            cause, awaited = "no bottom-up features.", self._bottom_up.folders()
        elif self._vision.needs_files and not any(map(dataset.find_image, images)):
            cause, awaited = f"no images. {dataset.how_to_get('test')}", dataset.possible_folders()
        else:
            return False
        self._context.depends_on(awaited)
        log.warning("The test split is left out, as it has %s", cause)
        return True

    def _embed(self, questions: Sequence[Question], answers: list[str]) -> dict[str, Any]:
        """Embeds every text, and returns the vectors that belong to no one question."""
        if self._embedder is None:
            return {}
        shared = {"empty": [""], "answers": answers if questions[0].choices else []}
        texts = dict.fromkeys(shared["answers"])
        for question in questions:
            inferences = self._knowledge.about(question)["inferences"] if self._knowledge else []
            texts |= dict.fromkeys([question.text, *question.choices, *inferences])
        self._embedder.run(texts)
        return {name: self._embedder.vectors(some) for name, some in shared.items()}

    def _describe_inputs(self) -> dict[str, str]:
        inputs, by_weights = {"tokenizer": self.word_pieces.description}, {}
        for kind, maker in (("features", self._vision), ("embedder", self._embedder)):
            if maker:
                inputs[kind] = maker.describe(str)
                if (exact := maker.describe(self._context.by_weights)) != inputs[kind]:
                    by_weights[kind] = exact
        if by_weights:
            self._context.notes[BY_WEIGHTS] = by_weights
        if self._knowledge:
            inputs["inferences"] = self._knowledge.description
        return inputs

    def _image_record(self, image: str) -> dict[str, Any]:
        return {"name": image, **(self._bottom_up or self._vision).features(image)}

    def _question_record(self, question: Question) -> dict[str, Any]:
        record: dict[str, Any] = {
            "id": str(question.id),
            "text": question.text,
            "answers": list(question.answers),
            "word_pieces": self.word_pieces.of_question(question.text),
        }
        if self._embedder is None:
            return record
        record["embedding"] = self._embedder.vectors([question.text])
        if question.choices:
            record["choice_embeddings"] = self._embedder.vectors(question.choices)
        if self._knowledge:
            record |= self._knowledge.about(question)
            sentences = record["inferences"]
            record["inference_embeddings"] = self._embedder.vectors(sentences)
            record["mentions_answer"] = [
                int(mentions_answer(s, question.answers)) for s in sentences
            ]
        return record
