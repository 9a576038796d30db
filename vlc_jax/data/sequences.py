"""Lays examples out as VLC-BERT's packed rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vlc_jax.config import settings
from vlc_jax.data.batch import Batch, Plan, Share
from vlc_jax.data.order import Stream, evenly_long, random
from vlc_jax.data.packing import one_a_row, pack
from vlc_jax.data.supervision import attention_target, draw_supervised
from vlc_jax.models.vlc_bert import Role, Rows, TokenType
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records
from vlc_jax.vqa.mirror import mirror_words
from vlc_jax.vqa.vocabulary import soft_targets

CORNERS_TO_CENTRE_AND_SIZE = np.array(
    [[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]], np.float32
)


class SequenceFeed:
    def __init__(
        self,
        config: settings.VLCBert,
        answers: Sequence[str],
        records: Records,
        splits: Sequence[str],
        plan: Plan,
    ) -> None:
        self.resident: dict[str, Any] = {}
        self.config, self.seed, self.widths = config, plan.training_seed, records.manifest.widths
        self.questions, self.images = records.examples(*splits), records.images
        self.threads = self.images.threads
        self.answer_count = len(answers)
        self.answer_ids = {answer: at for at, answer in reversed(list(enumerate(answers)))}
        self.empty_inference = records.embeddings["empty"] if config.inferences else None

        # What follows the question: the word, type and role of each token.
        special = self.special = records.manifest.special_tokens
        fused = [
            (0, TokenType.COMMONSENSE, Role.FUSED),
            (special.sep, TokenType.COMMONSENSE, Role.WORD),
        ]
        self.suffix = np.array(
            [
                (special.sep, TokenType.QUESTION, Role.WORD),
                *(fused if config.inferences else []),
                (special.mask, TokenType.ANSWER, Role.WORD),
                (special.sep, TokenType.ANSWER, Role.WORD),
            ]
        ).T

        index = self.questions.index
        regions = self.images.index["regions"][index["image"]]
        self.lengths = 1 + index["word_pieces"] + self.suffix.shape[1] + regions + 1
        training = self.seed is not None
        self.schedule = plan.schedule if training else evenly_long(plan.schedule, self.lengths)
        lengths = np.where(self.schedule >= 0, self.lengths[self.schedule], 0)
        self.packing = (
            pack(lengths, plan.multiple, plan.length_multiple)
            if plan.packed
            else one_a_row(lengths, plan.multiple)
        )
        self.supervised = draw_supervised(
            index["first_mention"] < config.inferences,
            config.supervised_questions if training and config.inferences else 0,
            self.seed or 0,
        )

    def __len__(self) -> int:
        return len(self.schedule)

    def batch(self, step: int, share: Share) -> Batch:
        mine = share.of(self.packing.rows[step])
        rows, slots, starts = (part[step].tolist() for part in self.packing.placement)
        mirrored = [False] * len(rows)
        if self.seed is not None and self.config.mirror:
            mirrored = (random(self.seed, Stream.MIRROR, step).random(len(rows)) < 0.5).tolist()

        placed = [at for at, row in enumerate(rows) if row in mine]
        examples = self.schedule[step, placed]
        questions = self.questions.read(examples)
        images = self.images.read(self.questions.index["image"][examples])
        batch = self._blank(len(mine))
        for at, example, question, image in zip(placed, examples, questions, images, strict=True):
            row, slot = rows[at] - mine.start, slots[at]
            batch.example[row, slot] = example
            self._place(batch.inputs, row, slot, starts[at], question, image, mirrored[at])
            if self.config.inferences:
                self._add_inferences(batch.inputs, row, slot, question)
            if self.seed is not None:
                self._add_targets(batch, row, slot, question, mirrored[at])
        return batch

    def _blank(self, rows: int) -> Batch:
        tokens, slots = (rows, self.packing.row_length), (rows, self.packing.slots)
        k, dim = self.config.inferences, self.widths.embedding
        inputs: dict[str, Any] = {
            **{
                name: np.zeros(tokens, np.int32)
                for name in ("role", "word", "token_type", "position")
            },
            **{name: np.zeros(slots, np.int32) for name in ("mask_at", "whole_image_at")},
            "slot": np.full(tokens, -1, np.int32),
            "geometry": np.zeros((*tokens, 4), np.float32),
            "features": np.zeros((*tokens, self.widths.features), np.float16),
        }
        target_widths = {"answer": self.answer_count}
        if k:
            inputs["inferences"] = np.zeros((*slots, k, dim), np.float16)
            inputs["question"] = np.zeros((*slots, dim), np.float16)
            target_widths["attention"] = k + 1
        terms = target_widths if self.seed is not None else {}
        return Batch(
            inputs=Rows(**inputs),
            targets={name: np.zeros((*slots, width), np.float32) for name, width in terms.items()},
            counted={name: np.zeros(slots, bool) for name in terms},
            example=np.full(slots, -1, np.int32),
        )

    def _place(
        self,
        rows: Any,
        row: int,
        slot: int,
        start: int,
        question: Record,
        image: Record,
        mirror: bool,
    ) -> None:
        words, boxes = question["word_pieces"][:, int(mirror)], image["boxes"]
        suffix = start + 1 + len(words)
        regions = suffix + self.suffix.shape[1]
        end = regions + len(boxes)

        rows.slot[row, start : end + 1] = slot
        rows.word[row, start] = self.special.cls
        rows.word[row, start + 1 : suffix] = words
        for field, values in zip((rows.word, rows.token_type, rows.role), self.suffix, strict=True):
            field[row, suffix:regions] = values
        rows.mask_at[row, slot], rows.whole_image_at[row, slot] = regions - 2, regions

        rows.token_type[row, regions : end + 1] = TokenType.IMAGE
        rows.role[row, regions:end], rows.role[row, end] = Role.REGION, Role.END
        text_length = regions - start
        rows.position[row, start:regions] = np.arange(text_length)
        rows.position[row, regions:end], rows.position[row, end] = text_length, text_length + 1
        rows.geometry[row, regions:end] = geometry(boxes, image["size"], mirror)
        rows.features[row, regions:end] = image["features"]

    def _add_inferences(self, rows: Any, row: int, slot: int, question: Record) -> None:
        best = question["inference_embeddings"][: self.config.inferences]
        rows.inferences[row, slot, : len(best)] = best
        rows.inferences[row, slot, len(best) :] = self.empty_inference
        rows.question[row, slot] = question["embedding"]

    def _add_targets(
        self, batch: Batch, row: int, slot: int, question: Record, mirror: bool
    ) -> None:
        batch.counted["answer"][row, slot] = True
        answers = [*map(mirror_words, question["answers"])] if mirror else question["answers"]
        for answer, target in soft_targets(answers).items():
            if answer in self.answer_ids:
                batch.targets["answer"][row, slot, self.answer_ids[answer]] = target
        if self.supervised[batch.example[row, slot]]:
            batch.counted["attention"][row, slot] = True
            weights = attention_target(question["mentions_answer"], self.config.inferences)
            batch.targets["attention"][row, slot] = weights


def geometry(boxes: np.ndarray, size: Sequence[int], mirror: bool) -> np.ndarray:
    """From corners in pixels to centre and size, as fractions of the image."""
    width, height = size
    centre_and_size = boxes @ CORNERS_TO_CENTRE_AND_SIZE
    if mirror:
        centre_and_size[:, 0] = width - 1 - centre_and_size[:, 0]
    return centre_and_size / np.array([width, height, width, height], np.float32)
