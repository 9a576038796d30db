"""Fills VLC-BERT's packed rows and their targets from records."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vlc_jax.config import settings
from vlc_jax.data.batch import Batch, Plan, Share, aligned_zeros
from vlc_jax.data.layout import Layout, geometry, ranges
from vlc_jax.data.order import Stream, evenly_long, random
from vlc_jax.data.packing import one_a_row, pack
from vlc_jax.data.supervision import attention_target, draw_supervised
from vlc_jax.models.vlc_bert import Rows
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records
from vlc_jax.vqa.mirror import mirror_words
from vlc_jax.vqa.vocabulary import soft_targets


class Placed(NamedTuple):
    """The examples of one host's share of a batch, and where each goes."""

    example: np.ndarray
    row: np.ndarray
    slot: np.ndarray
    start: np.ndarray
    mirrored: np.ndarray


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
        self.layout = Layout(records.manifest.special_tokens, fused=config.inferences > 0)

        index = self.questions.index
        self.regions = self.images.index["regions"][index["image"]]
        self.text_lengths = self.layout.text_lengths(index["word_pieces"])
        self.lengths = self.text_lengths + self.regions + 1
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
        batch, placed = self._blank(len(mine)), self._placed(step, mine)
        if not len(placed.example):
            return batch
        # Both reads start before either is waited for.
        asked = self.questions.read(placed.example)
        images = self.images.read(self.questions.index["image"][placed.example])
        questions = list(asked)
        batch.example[placed.row, placed.slot] = placed.example
        self._add_tokens(batch.inputs, placed, questions)
        self._add_regions(batch.inputs, placed, images)
        for question, row, slot, mirrored in zip(
            questions, placed.row, placed.slot, placed.mirrored, strict=True
        ):
            if self.config.inferences:
                self._add_inferences(batch.inputs, row, slot, question)
            if self.seed is not None:
                self._add_targets(batch, row, slot, question, mirrored)
        return batch

    def _placed(self, step: int, mine: range) -> Placed:
        row, slot, start = (part[step].astype(int) for part in self.packing.placement)
        mirrored = np.zeros(len(row), bool)
        if self.seed is not None and self.config.mirror:
            mirrored = random(self.seed, Stream.MIRROR, step).random(len(row)) < 0.5
        here = (mine.start <= row) & (row < mine.stop)
        columns = self.schedule[step], row - mine.start, slot, start, mirrored
        return Placed(*(column[here] for column in columns))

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
            "features": aligned_zeros((*tokens, self.widths.features), np.float16),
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

    def _add_tokens(self, rows: Any, placed: Placed, questions: Sequence[Record]) -> None:
        words = [
            question["word_pieces"][:, int(mirrored)]
            for question, mirrored in zip(questions, placed.mirrored, strict=True)
        ]
        lengths = self.lengths[placed.example]
        at = placed.row.repeat(lengths), ranges(placed.start, lengths)
        rows.slot[at] = placed.slot.repeat(lengths)
        for name, values in self.layout.tokens(words, self.regions[placed.example]).items():
            getattr(rows, name)[at] = values

    def _add_regions(self, rows: Any, placed: Placed, images: Iterable[Record]) -> None:
        counts = self.regions[placed.example]
        starts = placed.start + self.text_lengths[placed.example]
        rows.whole_image_at[placed.row, placed.slot] = starts
        rows.mask_at[placed.row, placed.slot] = starts - 2
        boxes, sizes = [], []
        # One image at a time, while its features are still in the processor's cache.
        for image, row, start, count in zip(images, placed.row, starts, counts, strict=True):
            rows.features[row, start : start + count] = image["features"]
            boxes.append(image["boxes"])
            sizes.append(image["size"])
        rows.geometry[placed.row.repeat(counts), ranges(starts, counts)] = geometry(
            np.concatenate(boxes),
            np.array(sizes, np.float32).repeat(counts, axis=0),
            placed.mirrored.repeat(counts),
        )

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
