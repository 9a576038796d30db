"""BERT's and ViT's weights, from their transformers checkpoints."""

from typing import Any

import safetensors.numpy

from vlc_jax.errors import InputError
from vlc_jax.files import digest, file_digest, read_json
from vlc_jax.hub import model_file
from vlc_jax.models.vit import ViTSizes
from vlc_jax.records.schema import IMAGE_SIDE
from vlc_jax.weights.table import Shapes, Tensors, blocks, from_pytorch

BERT_BLOCK = {
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "mlp_norm": "output.LayerNorm",
}
BERT_HEAD = {
    "head.transform": "cls.predictions.transform.dense",
    "head.norm": "cls.predictions.transform.LayerNorm",
}
BERT = BERT_HEAD | {
    "embeddings.words": "embeddings.word_embeddings",
    "embeddings.positions": "embeddings.position_embeddings",
    "embeddings.token_types": "embeddings.token_type_embeddings",
    "embeddings.norm": "embeddings.LayerNorm",
}
# A model with fewer layers than BERT takes the first ones.
BERT_UNUSED = (
    r"pooler\.|cls\.seq_relationship\.|cls\.predictions\.(bias|decoder)|embeddings\.position_ids"
    r"|encoder\.layer\.\d+\.(attention\.(self\.(query|key|value)|output)|intermediate|output)\."
)

VIT_BLOCK = BERT_BLOCK | {
    "attention.query": "attention.attention.query",
    "attention.key": "attention.attention.key",
    "attention.value": "attention.attention.value",
    "attention_norm": "layernorm_before",
    "mlp_norm": "layernorm_after",
}
VIT = {
    "projection": "embeddings.patch_embeddings.projection",
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
    "norm": "layernorm",
    "pooler": "pooler.dense",
}


def read_bert(name: str, layers: int, shapes: Shapes) -> Tensors:
    """The weights that BERT has of VL-BERT's. Its token types are only the first two."""
    table = BERT | blocks("encoder.layer", layers, BERT_BLOCK)
    types = "embeddings.token_types.embedding"
    shapes = {**shapes, types: (2, shapes[types][1])}
    return from_pytorch(_read(name, "bert."), table, shapes, name, BERT_UNUSED)


def read_bert_head(name: str, shapes: Shapes) -> Tensors:
    return from_pytorch(_read(name, "bert."), BERT_HEAD, shapes, name, ignore=".")


def vit_sizes(name: str) -> ViTSizes:
    config = read_json(model_file(name, "config.json", "model.vit"), dict[str, Any])
    if config.get("model_type") != "vit" or config.get("image_size") != IMAGE_SIDE:
        raise InputError(f"model.vit: '{name}' is not a ViT for {IMAGE_SIDE}-pixel images.")
    return ViTSizes(
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        mlp_width=config["intermediate_size"],
        patch=config["patch_size"],
    )


def vit_digest(name: str) -> str:
    """Changes with the ViT's files, wherever they lie."""
    files = (model_file(name, file, "model.vit") for file in ("config.json", "model.safetensors"))
    return digest([*map(file_digest, files)])


def read_vit(name: str, layers: int, shapes: Shapes) -> Tensors:
    tensors = _read(name, "vit.", "model.vit")
    if f"{VIT['pooler']}.weight" not in tensors:
        raise InputError(
            f"model.vit: '{name}' has no pooler, as is usual for a classifier. Use a ViTModel, "
            "such as google/vit-base-patch16-224-in21k."
        )
    for table in {VIT["class_token"], VIT["positions"]} & set(tensors):
        tensors[f"{table}.weight"] = tensors.pop(table)[0]
    if (convolution := f"{VIT['projection']}.weight") in tensors:
        filters = tensors[convolution]
        tensors[convolution] = filters.transpose(0, 2, 3, 1).reshape(len(filters), -1)
    return from_pytorch(tensors, VIT | blocks("encoder.layer", layers, VIT_BLOCK), shapes, name)


def _read(name: str, prefix: str, setting: str = "text.bert") -> Tensors:
    tensors = safetensors.numpy.load_file(model_file(name, "model.safetensors", setting))
    return {
        key.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): value
        for key, value in tensors.items()
    }
