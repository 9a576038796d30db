"""Runs the stages that a config asks for, and gives each image and question as a record."""

from collections.abc import Mapping, Sequence
from typing import Any

from preprocess.context import Context
from preprocess.datasets.authors import AuthorsInferences
from preprocess.datasets.bottom_up import BottomUp
from preprocess.embedder import Embedder
from preprocess.knowledge.sentences import mentions_answer
from preprocess.knowledge.stages import Knowledge
from preprocess.vision.stages import Vision, locate_images
from preprocess.word_pieces import WordPieces
from vlc_jax.records.schema import Widths
from vlc_jax.vqa.datasets import Dataset
from vlc_jax.vqa.questions import Question


class Pipeline:
    def __init__(
        self, context: Context, dataset: Dataset, splits: Mapping[str, Sequence[Question]]
    ) -> None:
        """Finds every image and model, so that what is missing shows before the work starts."""
        config = context.config
        self.splits = splits
        self.questions = [question for split in splits.values() for question in split]
        self.has_choices = any(question.choices for question in self.questions)
        names = dict.fromkeys(question.image for question in self.questions)
        self.images = {name: position for position, name in enumerate(names)}

        self.vision = Vision(context)
        self._paths = locate_images(dataset, list(names)) if self.vision.needs_files else {}
        context.sources += self._paths.values()
        self._bottom_up = BottomUp(context) if config.vision.features == "bottom-up" else None
        self.word_pieces = WordPieces(context)
        for split, questions in splits.items():
            self.word_pieces.check_lengths(questions, f"The {split} split in {context.data}")
        self.embedder = Embedder(context, config.text.embedder) if config.text.embedder else None
        self.knowledge: Knowledge | AuthorsInferences | None = None
        if config.knowledge.source == "generated":
            self.knowledge = Knowledge(context, self.vision.tags)
        elif config.knowledge.source == "authors":
            self.knowledge = AuthorsInferences(context, splits)

    def run(self, answers: Sequence[str]) -> None:
        if self._bottom_up:
            self._bottom_up.run(list(self.images))
        self.vision.run(self._paths)
        if isinstance(self.knowledge, Knowledge):
            self.knowledge.run(self.splits)
        if self.embedder:
            texts = dict.fromkeys(answers if self.has_choices else ())
            for question in self.questions:
                inferences = self.knowledge.about(question)["inferences"] if self.knowledge else []
                texts |= dict.fromkeys([question.text, *question.choices, *inferences])
            self.embedder.run(texts)

    @property
    def inputs(self) -> dict[str, str]:
        makers = {
            "tokenizer": self.word_pieces,
            "features": self.vision,
            "embedder": self.embedder,
            "inferences": self.knowledge,
        }
        return {kind: maker.description for kind, maker in makers.items() if maker}  # type: ignore[attr-defined]

    @property
    def widths(self) -> Widths:
        image = self.image_record(self.questions[0].image)
        return Widths(
            word_pieces=self.word_pieces.count,
            features=image["features"].shape[1] if "features" in image else 0,
            embedding=self.embedder.width if self.embedder else 0,
        )

    def image_digest(self, image: str) -> str:
        """Of the file; without one, the name must do."""
        return self.vision.digests.get(image, image)

    def image_record(self, image: str) -> dict[str, Any]:
        return {"name": image, **(self._bottom_up or self.vision).features(image)}

    def question_record(self, question: Question) -> dict[str, Any]:
        record: dict[str, Any] = {
            "id": str(question.id),
            "text": question.text,
            "image": self.images[question.image],
            "answers": list(question.answers),
            "word_pieces": self.word_pieces.of_question(question.text),
        }
        if self.embedder:
            record["embedding"] = self.embedder.vectors([question.text])
            if self.has_choices:
                record["choice_embeddings"] = self.embedder.vectors(question.choices)
            if self.knowledge:
                record |= self.knowledge.about(question)
                sentences = record["inferences"]
                record["inference_embeddings"] = self.embedder.vectors(sentences)
                record["mentions_answer"] = [
                    int(mentions_answer(s, question.answers)) for s in sentences
                ]
        return record
