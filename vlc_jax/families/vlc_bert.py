"""VL-BERT and VLC-BERT: how they start from BERT or from an earlier run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vlc_jax.config import Config, settings
from vlc_jax.config.bert import check_starts_from
from vlc_jax.data.batch import Plan
from vlc_jax.data.sequences import SequenceFeed
from vlc_jax.errors import InputError
from vlc_jax.families.base import Parent
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.models.vlc_bert import TokenType, VLCBert
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import Widths
from vlc_jax.vqa.vocabulary import UNKNOWN
from vlc_jax.weights.pretrained import read_bert, read_bert_head
from vlc_jax.weights.table import check_tensors

TYPES = "embeddings.token_types.embedding"


class VLCBertFamily:
    frozen_vit = None

    def __init__(self, config: Config, widths: Widths, answers: Sequence[str]) -> None:
        model = config.model
        assert isinstance(model, settings.VLCBert)
        if not widths.features:
            raise InputError("VLC-BERT needs region features, but the records hold only pixels.")
        if model.inferences and config.knowledge.source == "none":
            raise InputError(
                "The records hold no inferences. Prepare them with a knowledge.source, or set "
                "model.inferences=0 for VL-BERT."
            )
        if list(answers) == [UNKNOWN]:
            raise InputError(
                "The vocabulary holds no answer. Prepare with a lower vocabulary.min_count."
            )
        self.config, self.model, self.answers = config, model, answers
        knowledge = ("embedder", "inferences") if model.inferences else ()
        self.inputs = ("tokenizer", "features", *knowledge)
        self.blueprint = Blueprint(lambda rngs: VLCBert(model, widths, len(answers), rngs))

    def starting_weights(self, records: Records, parent: Parent | None) -> Weights:
        shapes = self.blueprint.shapes
        if parent is None:
            check_starts_from(self.model, self.config.text.bert)
            weights = read_bert(self.config.text.bert, self.model.layers, shapes)
        else:
            weights = self._inherit(parent)

        # Each answer starts as the mean of its word pieces' embeddings.
        words = weights["embeddings.words.embedding"]
        rows = [words[pieces].mean(axis=0) for pieces in records.vocabulary.word_pieces]
        weights["head.answers.kernel"] = np.stack(rows, axis=1)

        inherited_types = weights.pop(TYPES)[: shapes[TYPES][0]]
        weights |= self.blueprint.initial(self.config.seed, sorted(set(shapes) - set(weights)))
        types = weights[TYPES] = np.array(weights[TYPES])
        types[TokenType.COMMONSENSE :] = inherited_types[TokenType.QUESTION]
        types[: len(inherited_types)] = inherited_types
        return weights

    def _inherit(self, parent: Parent) -> Weights:
        """All but the head; and the fusion only if both runs have one."""
        shapes = self.blueprint.shapes
        both_fuse = self.model.inferences and any(n.startswith("fusion.") for n in parent.weights)
        head = "head.answers." if parent.has_masked_word_head else "head."
        afresh = (head,) if both_fuse else (head, "fusion.")
        weights = {n: value for n, value in parent.weights.items() if not n.startswith(afresh)}
        expected = {n: shape for n, shape in shapes.items() if not n.startswith(afresh)}
        if TYPES in weights:
            expected[TYPES] = (len(weights[TYPES]), self.model.width)
        check_tensors(weights, expected, parent.name)
        if not parent.has_masked_word_head:
            weights |= read_bert_head(self.config.text.bert, shapes)
        return weights

    def feed(
        self, records: Records, splits: Sequence[str], plan: Plan, devices: Devices
    ) -> SequenceFeed:
        return SequenceFeed(self.model, self.answers, records, splits, plan)

    def explain(self, question: Record, attention: np.ndarray | None) -> dict[str, Any]:
        if attention is None:
            return {"inferences": []}
        *weights, on_question = attention.tolist()
        texts = [*question["inferences"], *[""] * len(weights)]
        return {
            "inferences": [
                {"text": text, "attention": weight}
                for text, weight in zip(texts, weights, strict=False)
            ],
            "question_attention": on_question,
        }
