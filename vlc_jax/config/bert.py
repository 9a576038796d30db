"""Checks the model that `text.bert` names, from its config alone."""

from typing import Any

from vlc_jax.config.settings import Encoder
from vlc_jax.errors import InputError
from vlc_jax.files import read_json
from vlc_jax.hub import model_file

SIZE_KEYS = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
}


def bert_config(name: str) -> dict[str, Any]:
    """Refuses any other architecture, whose weights would not load."""
    config = read_json(model_file(name, "config.json", "text.bert"), dict[str, Any])
    # Early BERT checkpoints give no type.
    if (kind := config.get("model_type", "bert")) != "bert":
        raise InputError(
            f"text.bert: '{name}' is of type {kind}, and VLC-BERT can only start from a BERT, "
            "such as google-bert/bert-base-multilingual-cased."
        )
    return config


def check_starts_from(model: Encoder, name: str) -> None:
    """A model may take only BERT's first layers."""
    config = bert_config(name)
    sizes = {ours: config.get(theirs, getattr(model, ours)) for ours, theirs in SIZE_KEYS.items()}
    same_widths = (model.width, model.mlp_width) == (sizes["width"], sizes["mlp_width"])
    if not same_widths or model.layers > sizes["layers"]:
        settings = " ".join(f"--set model.{key}={size}" for key, size in sizes.items())
        raise InputError(f"text.bert: '{name}' is not of the model's size. To use it: {settings}")
