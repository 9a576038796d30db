"""VLC-BERT, and VL-BERT, which is the same without the fused commonsense token F.

    tokens    [CLS] question [SEP] | F [SEP] | [MASK] [SEP] | whole image, regions | END
    type      0                    | 3       | 1            | 2                    | 2
    position  0, 1, ...                             ... T-1 | T                    | T+1

Several examples share a row, each in its own slot, and attend only to themselves.
"""

import enum
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Float, Int

from vlc_jax.config import settings
from vlc_jax.models.base import Model, Output
from vlc_jax.models.encoder import Encoder
from vlc_jax.models.fusion import CommonsenseFusion
from vlc_jax.models.layers import BERT_INIT, Linear, dropout, gelu, layer_norm, select
from vlc_jax.records.schema import Widths

POSITIONS = 512
FREQUENCIES = 256
GEOMETRY_WIDTH = 4 * 2 * FREQUENCIES


class TokenType(enum.IntEnum):
    QUESTION = 0
    ANSWER = 1
    IMAGE = 2
    COMMONSENSE = 3


class Role(enum.IntEnum):
    WORD = 0
    FUSED = 1
    REGION = 2
    END = 3


class Rows(NamedTuple):
    slot: Int[Array, "rows length"]  # -1 for padding.
    role: Int[Array, "rows length"]
    word: Int[Array, "rows length"]
    token_type: Int[Array, "rows length"]
    position: Int[Array, "rows length"]
    # Centre x, centre y, width and height, as fractions of the image.
    geometry: Float[Array, "rows length 4"]
    features: Float[Array, "rows length features"]
    mask_at: Int[Array, "rows slots"]
    whole_image_at: Int[Array, "rows slots"]
    inferences: Float[Array, "rows slots k dim"] | None = None
    question: Float[Array, "rows slots dim"] | None = None


def encode_geometry(geometry: Float[Array, "... 4"]) -> Float[Array, "... 2048"]:
    angles = 100 * geometry[..., None] / 1000 ** (jnp.arange(FREQUENCIES) / FREQUENCIES)
    waves = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)
    return waves.reshape(*geometry.shape[:-1], GEOMETRY_WIDTH)


class Embeddings(nnx.Module):
    """Every token is a linguistic part plus a visual part, a position and a type."""

    def __init__(self, config: settings.VLCBert, widths: Widths, rngs: nnx.Rngs) -> None:
        def table(rows: int) -> nnx.Embed:
            return nnx.Embed(rows, config.width, embedding_init=BERT_INIT, rngs=rngs)

        self.rate = config.dropout
        self.words = table(widths.word_pieces)
        self.positions = table(POSITIONS)
        self.token_types = table(4 if config.inferences else 3)
        self.region_word = table(1)
        self.end = table(1)
        self.region = Linear(GEOMETRY_WIDTH + widths.features, config.width, config.dtype, rngs)
        # With gains of zero, training starts from plain BERT.
        self.text_norm = layer_norm(config.width, rngs, gain=0)
        self.region_norm = layer_norm(config.width, rngs, gain=0)
        self.norm = layer_norm(config.width, rngs)

    def __call__(
        self, rows: Rows, fused: Float[Array, "rows slots width"] | None, rngs: nnx.Rngs | None
    ) -> Float[Array, "rows length width"]:
        slot, role = jnp.maximum(rows.slot, 0), rows.role[..., None]
        parts = encode_geometry(rows.geometry), rows.features.astype(jnp.float32)
        seen = [dropout(part, self.rate, rngs).astype(self.region.dtype) for part in parts]
        regions = nnx.relu(self.region(jnp.concatenate(seen, axis=-1)))
        whole_image = self.text_norm(select(regions, rows.whole_image_at))

        words = self.words(rows.word)
        if fused is not None:
            words = jnp.where(role == Role.FUSED, select(fused, slot), words)
        x = words + select(whole_image, slot)
        x = jnp.where(
            role == Role.REGION, self.region_word.embedding[0] + self.region_norm(regions), x
        )
        x = jnp.where(role == Role.END, self.end.embedding[0], x)
        x = x + self.positions(rows.position) + self.token_types(rows.token_type)
        return dropout(self.norm(x), self.rate, rngs)


class AnswerHead(nnx.Module):
    """BERT's masked-word head, with answers in place of words."""

    def __init__(self, config: settings.VLCBert, answers: int, rngs: nnx.Rngs) -> None:
        self.rate = config.dropout
        self.transform = Linear(config.width, config.width, config.dtype, rngs)
        self.norm = layer_norm(config.width, rngs)
        self.answers = Linear(config.width, answers, config.dtype, rngs)

    def __call__(self, mask_state: Array, rngs: nnx.Rngs | None) -> Array:
        hidden = dropout(self.norm(gelu(self.transform(mask_state))), self.rate, rngs)
        return self.answers(hidden, jnp.float32)


class VLCBert(Model):
    def __init__(
        self, config: settings.VLCBert, widths: Widths, answers: int, rngs: nnx.Rngs
    ) -> None:
        self.attention_loss = config.attention_loss
        self.fusion = (
            CommonsenseFusion(config, widths.embedding, rngs) if config.inferences else None
        )
        self.embeddings = Embeddings(config, widths, rngs)
        self.encoder = Encoder(
            config, pre_norm=False, rate=config.dropout, dtype=config.dtype, rngs=rngs
        )
        self.head = AnswerHead(config, answers, rngs)

    def __call__(self, inputs: Rows, rngs: nnx.Rngs | None = None) -> Output:
        fused = attention = None
        if self.fusion is not None:
            assert inputs.inferences is not None and inputs.question is not None
            fused, attention = self.fusion(inputs.inferences, inputs.question, rngs)
        same_example = inputs.slot[:, :, None] == inputs.slot[:, None, :]
        x = self.embeddings(inputs, fused, rngs)
        mask_states = self.encoder(x, same_example, inputs.mask_at, rngs)
        return Output(self.head(mask_states, rngs), attention)

    def losses(self, output: Output, targets: Mapping[str, Array]) -> dict[str, Array]:
        losses = {"answer": optax.sigmoid_binary_cross_entropy(output.logits, targets["answer"])}
        if output.attention is not None and self.attention_loss == "paper":
            # The release passes probabilities where logits belong; its results depend on that.
            losses["attention"] = optax.sigmoid_binary_cross_entropy(
                output.attention, targets["attention"]
            )
        elif output.attention is not None:
            # Dropout can zero a weight in every head.
            losses["attention"] = -targets["attention"] * jnp.log(output.attention + 1e-6)
        return {name: terms.sum(axis=-1) for name, terms in losses.items()}
