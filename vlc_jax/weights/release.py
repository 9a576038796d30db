"""The tensor names in the checkpoints of the VLC-BERT and VL-BERT releases."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from vlc_jax.config import settings
from vlc_jax.errors import InputError
from vlc_jax.models.vlc_bert import GEOMETRY_WIDTH
from vlc_jax.records.schema import Widths
from vlc_jax.weights.pretrained import BERT_BLOCK
from vlc_jax.weights.table import Shapes, Tensors, blocks, from_pytorch, to_pytorch

FUSION = "vlbert.commonsense_fusion"
# nn.MultiheadAttention keeps these three in one tensor.
PROJECTIONS = {
    f"fusion.attention.{part}": f"{FUSION}.fusion.in_proj.{part}"
    for part in ("query", "key", "value")
}
RELEASE = PROJECTIONS | {
    "embeddings.region": "image_feature_extractor.obj_downsample.1",
    "embeddings.region_word": "object_linguistic_embeddings",
    "embeddings.words": "vlbert.word_embeddings",
    "embeddings.end": "vlbert.end_embedding",
    "embeddings.positions": "vlbert.position_embeddings",
    "embeddings.token_types": "vlbert.token_type_embeddings",
    "embeddings.norm": "vlbert.embedding_LayerNorm",
    "embeddings.text_norm": "vlbert.visual_ln_text",
    "embeddings.region_norm": "vlbert.visual_ln_object",
    "fusion.norm": f"{FUSION}.norm",
    "fusion.attention.output": f"{FUSION}.fusion.out_proj",
}
ANSWER_HEAD = {
    "head.transform": "final_mlp.0.dense",
    "head.norm": "final_mlp.0.LayerNorm",
    "head.answers": "final_mlp.2",
}
MASKED_WORD_HEAD = {
    "head.transform": "vlbert.mlm_head.predictions.transform.dense",
    "head.norm": "vlbert.mlm_head.predictions.transform.LayerNorm",
}
PRETRAINING_ONLY = (
    r"(vlbert\.)?(mvrc_head|relationsip_head|pooler|object_mask_|aux_text_"
    r"|mlm_head\.predictions\.(bias|decoder))"
)
HEAD_WIDTH = 64  # The number of heads is not in the file; every BERT's are this wide.


class Sizes(NamedTuple):
    model: settings.VLCBert
    widths: Widths
    # None for the Conceptual Captions checkpoint, which predicts words.
    answers: int | None


def without_prefix(tensors: Tensors) -> Tensors:
    return {name.removeprefix("module."): value for name, value in tensors.items()}


def read_sizes(tensors: Tensors, source: object) -> Sizes:
    def shape(module: str) -> tuple[int, ...]:
        if f"{module}.weight" not in tensors:
            raise InputError(f"{source} is not a VL-BERT checkpoint: it has no {module}.weight.")
        return tensors[f"{module}.weight"].shape

    word_pieces, width = shape(RELEASE["embeddings.words"])
    layers = {found[1] for name in tensors if (found := re.search(r"\.layer\.(\d+)\.", name))}
    has_fusion = any(name.startswith(FUSION) for name in tensors)
    model = settings.VLCBert(
        layers=len(layers),
        width=width,
        heads=max(1, width // HEAD_WIDTH),
        mlp_width=shape("vlbert.encoder.layer.0.intermediate.dense")[0],
        inferences=settings.VLCBert().inferences if has_fusion else 0,
    )
    features = shape(RELEASE["embeddings.region"])[1] - GEOMETRY_WIDTH
    predicts_words = f"{MASKED_WORD_HEAD['head.transform']}.weight" in tensors
    answers = None if predicts_words else shape(ANSWER_HEAD["head.answers"])[0]
    return Sizes(model, Widths(word_pieces, features, width if has_fusion else 0), answers)


def from_release(tensors: Tensors, sizes: Sizes, shapes: Shapes, source: object) -> Tensors:
    tensors = dict(tensors)
    for leaf in ("weight", "bias"):
        if (joined := tensors.pop(f"{FUSION}.fusion.in_proj_{leaf}", None)) is not None:
            names = [f"{module}.{leaf}" for module in PROJECTIONS.values()]
            tensors.update(zip(names, np.array_split(joined, 3), strict=True))
    head = MASKED_WORD_HEAD if sizes.answers is None else ANSWER_HEAD
    return from_pytorch(tensors, _table(sizes.model) | head, shapes, source, PRETRAINING_ONLY)


def to_release(weights: Mapping[str, np.ndarray], model: settings.VLCBert) -> Tensors:
    tensors = to_pytorch(weights, _table(model) | ANSWER_HEAD)
    for leaf in ("weight", "bias") if model.inferences else ():
        parts = [tensors.pop(f"{module}.{leaf}") for module in PROJECTIONS.values()]
        tensors[f"{FUSION}.fusion.in_proj_{leaf}"] = np.concatenate(parts)
    return tensors


def _table(model: settings.VLCBert) -> dict[str, str]:
    return RELEASE | blocks("vlbert.encoder.layer", model.layers, BERT_BLOCK)
