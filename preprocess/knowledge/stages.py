"""The stages that turn a question and its tags into ranked inferences."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import filelock

from preprocess.context import Context
from preprocess.embedder import load_sentence_model
from preprocess.knowledge import selector
from preprocess.knowledge.generator import Generator
from preprocess.knowledge.phrase import load_parser, rephrase, with_tags
from preprocess.knowledge.relations import RELATIONS, comet_prompt, plain_prompt
from preprocess.knowledge.sentences import mentions_answer, to_sentences
from preprocess.stage import Compute, Stage
from vlc_jax.config.settings import KEPT_INFERENCES
from vlc_jax.files import digest
from vlc_jax.vqa.questions import Question

log = logging.getLogger(__name__)

BEAMS = 5
REPORTED_K, REPORTED_QUESTIONS = 5, 1000


class Topic(NamedTuple):
    """All that a question's inferences depend on."""

    question: str
    phrase: str  # With the tags.
    subject: str


class Knowledge:
    def __init__(self, context: Context, tags_of: Callable[[Question], list[str]]) -> None:
        self._context, self._tags_of = context, tags_of
        settings = self._settings = context.config.knowledge
        self.description = (
            f"{settings.generator} with {settings.tags} tags, ranked by {settings.selector}"
        )
        self._generator = context.find(settings.generator, "knowledge.generator")
        self._selector = context.find(settings.selector, "knowledge.selector")
        self._decoding = {"num_beams": BEAMS, **settings.decoding}
        parser = load_parser(settings.parser)

        self._phrase = context.stage(
            "phrase",
            [parser.meta["name"], parser.meta["version"], context.local(settings.parser)],
            lambda: lambda texts: rephrase(texts, parser),
            chunk=512,
        )
        generating = [self._generator, settings.prompt, self._decoding, context.workers.dtype_name]
        self._generate = context.stage("generate", generating, self._load_generator, chunk=32)
        self._untuned = self._select = self._select_stage(self._selector.source, self._selector)
        if context.selector:
            self._use_tuned(context.selector, context.notes["selector"])

    def run(self, splits: Mapping[str, Sequence[Question]]) -> None:
        questions = [question for split in splits.values() for question in split]
        self._phrase.run(question.text for question in questions)
        topics = [self._topic(question) for question in questions]
        self._generate.run(map(self._prompted, topics))
        self._context.notes["decoding"] = self._generate[self._prompted(topics[0])]["decoding"]

        tunes = self._settings.selector_epochs and "train" in splits
        if tunes:
            folder = self._tune(splits["train"])
            self._use_tuned(folder, folder.name)
        self._select.run(topics)
        if tunes:
            split = "val" if "val" in splits and splits["val"][0].answers else "train"
            self._report(split, splits[split][:REPORTED_QUESTIONS])

    def about(self, question: Question) -> dict[str, Any]:
        topic = self._topic(question)
        return {
            "tags": self._tags_of(question),
            "phrase": topic.phrase,
            "inferences": self._select[topic],
        }

    def _topic(self, question: Question) -> Topic:
        phrase, subject = self._phrase[question.text]
        return Topic(question.text, with_tags(phrase, self._tags_of(question)), subject)

    def _prompted(self, topic: Topic) -> tuple[str, str]:
        """What the prompts are made from, so that none is generated twice."""
        return topic.phrase, topic.subject if self._settings.prompt == "plain" else ""

    def _sentences(self, topic: Topic) -> list[str]:
        return to_sentences(topic.subject, self._generate[self._prompted(topic)]["beams"])

    def _load_generator(self) -> Compute:
        workers = self._context.workers
        generator = Generator(
            self._generator.source,
            decoding=self._decoding,
            device=workers.device,
            dtype=workers.dtype,
        )

        def prompt(phrase: str, subject: str, relation: str) -> str:
            plain = self._settings.prompt == "plain"
            return (
                plain_prompt(phrase, subject, relation) if plain else comet_prompt(phrase, relation)
            )

        def generate(chunk: list[tuple[str, str]]) -> list[dict[str, Any]]:
            beams = iter(
                generator([prompt(*item, relation) for item in chunk for relation in RELATIONS])
            )
            return [
                {
                    "beams": {relation: next(beams) for relation in RELATIONS},
                    "decoding": generator.decoding,
                }
                for _ in chunk
            ]

        return generate

    def _use_tuned(self, folder: Path, name: str) -> None:
        self._context.selector, self._context.notes["selector"] = folder, name
        self._select = self._select_stage(str(folder), name)

    def _select_stage(self, source: str, identity: object) -> Stage:
        workers = self._context.workers

        def load() -> Compute:
            encoder = load_sentence_model(source, workers.device, workers.dtype)

            def select(topics: list[Topic]) -> list[list[str]]:
                questions = [topic.question for topic in topics]
                ranked = selector.rank(encoder, questions, [*map(self._sentences, topics)])
                return [sentences[:KEPT_INFERENCES] for sentences in ranked]

            return select

        return self._context.stage("select", [self._generate.id, identity], load, chunk=64)

    def _tune(self, training: Sequence[Question]) -> Path:
        context, settings, seed = self._context, self._settings, self._context.config.prepare.seed
        schedule = [
            settings.selector_epochs,
            settings.selector_batch_size,
            settings.selector_learning_rate,
        ]
        lessons = [(self._topic(question), question.answers) for question in training]
        name = digest([self._generate.id, self._selector, schedule, seed, lessons])
        folder = context.cache / "selectors" / name
        if context.workers.is_leader:
            # Another job may be tuning the very same selector.
            with filelock.FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    started = time.perf_counter()
                    examples = (
                        (question, self._sentences(self._topic(question))) for question in training
                    )
                    pairs = selector.training_pairs(examples, seed)
                    selector.fine_tune(
                        self._selector.source, pairs, settings, seed, context.workers, folder
                    )
                    log.info(
                        "fine-tune selector: %d pairs, %.1f s",
                        len(pairs),
                        time.perf_counter() - started,
                    )
        context.workers.meet()
        return folder

    def _report(self, split: str, questions: Sequence[Question]) -> None:
        self._untuned.run(map(self._topic, questions))

        def share(stage: Stage) -> float:
            best = ((q, stage[self._topic(q)][:REPORTED_K]) for q in questions)
            return 100 * fmean(
                any(mentions_answer(one, q.answers) for one in top) for q, top in best
            )

        before, after = share(self._untuned), share(self._select)
        self._context.notes["answer_word_in_top_5"] = {
            "split": split,
            "questions": len(questions),
            "before_fine_tuning": before,
            "after_fine_tuning": after,
        }
        log.info(
            "The top %d inferences hold an answer word for %.1f%% of %d %s questions before "
            "fine-tuning the selector, and %.1f%% after.",
            *(REPORTED_K, before, len(questions), split, after),
        )
