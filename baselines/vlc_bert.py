"""VL-BERT and VLC-BERT from stock PyTorch modules, with the release's parameter names."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig
from transformers.models.bert.modeling_bert import (
    BertEncoder,
    BertLayer,
    BertPredictionHeadTransform,
)

from vlc_jax.config import settings
from vlc_jax.models.vlc_bert import FREQUENCIES, GEOMETRY_WIDTH, POSITIONS, Role
from vlc_jax.records.schema import Widths

Tensors = dict[str, Tensor]


class Fusion(nn.Module):
    def __init__(self, config: settings.VLCBert) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.fusion = nn.MultiheadAttention(
            config.width, config.fusion_heads, config.dropout, batch_first=True
        )

    def forward(self, inferences: Tensor, question: Tensor) -> tuple[Tensor, Tensor]:
        keys = self.norm(torch.cat([inferences.float(), question[:, None].float()], dim=1))
        token, attention = self.fusion(keys[:, -1:], keys, keys)
        return token[:, 0], attention[:, 0]


class VLCBert(nn.Module):
    def __init__(
        self, config: settings.VLCBert, widths: Widths, answers: int, as_released: bool = False
    ) -> None:
        """The release has plain attention, and computes every token in the last layer too."""
        super().__init__()
        self.config, self.as_released, width = config, as_released, config.width
        bert = BertConfig(
            hidden_size=width,
            num_hidden_layers=config.layers,
            num_attention_heads=config.heads,
            intermediate_size=config.mlp_width,
            hidden_dropout_prob=config.dropout,
            attention_probs_dropout_prob=config.dropout,
            attn_implementation="eager" if as_released else "sdpa",
        )
        region = nn.Linear(GEOMETRY_WIDTH + widths.features, width)
        downsample = nn.Sequential(nn.Dropout(config.dropout), region, nn.ReLU())
        self.image_feature_extractor = nn.Sequential(OrderedDict(obj_downsample=downsample))
        self.object_linguistic_embeddings = nn.Embedding(1, width)
        self.vlbert = nn.ModuleDict(
            {
                "word_embeddings": nn.Embedding(widths.word_pieces, width),
                "end_embedding": nn.Embedding(1, width),
                "position_embeddings": nn.Embedding(POSITIONS, width),
                "token_type_embeddings": nn.Embedding(4 if config.inferences else 3, width),
                "embedding_LayerNorm": nn.LayerNorm(width, eps=1e-12),
                "visual_ln_text": nn.LayerNorm(width, eps=1e-12),
                "visual_ln_object": nn.LayerNorm(width, eps=1e-12),
                "encoder": BertEncoder(bert),
                **({"commonsense_fusion": Fusion(config)} if config.inferences else {}),
            }
        )
        self.final_mlp = nn.Sequential(
            BertPredictionHeadTransform(bert), nn.Dropout(config.dropout), nn.Linear(width, answers)
        )

    def forward(self, rows: Tensors) -> tuple[Tensor, Tensor | None]:
        """Takes padded or packed rows. Results are for the real examples, row by row."""
        row, slot = (rows["example"] >= 0).nonzero(as_tuple=True)
        x, attention = self._embed(rows, row, slot)
        bias = -1e4 * (rows["slot"][:, None, :, None] != rows["slot"][:, None, None, :])
        *early, last = self.get_submodule("vlbert.encoder.layer").children()
        for layer in early:
            x = layer(x, bias)
        masks = rows["mask_at"]
        x = _select(last(x, bias), masks) if self.as_released else _only_at(masks, last, x, bias)
        return self.final_mlp(x[row, slot]).float(), attention

    def _embed(self, rows: Tensors, row: Tensor, slot: Tensor) -> tuple[Tensor, Tensor | None]:
        parts, is_region = self.vlbert, rows["role"] == Role.REGION
        divisors = 1000 ** (torch.arange(FREQUENCIES, device=row.device) / FREQUENCIES)
        angles = 100 * rows["geometry"][is_region][..., None] / divisors
        geometry = torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(1)
        regions = self.image_feature_extractor(
            torch.cat([geometry, rows["features"][is_region].float()], 1)
        ).float()

        x, attention = parts["word_embeddings"](rows["word"]), None
        if self.config.inferences:
            fused, attention = parts["commonsense_fusion"](
                rows["inferences"][row, slot], rows["question"][row, slot]
            )
            x[rows["role"] == Role.FUSED] = fused.float()
        region_number = is_region.flatten().cumsum(0).view_as(is_region) - 1
        whole_image = region_number.gather(
            1, rows["whole_image_at"].gather(1, rows["slot"].clamp(0))
        )
        x = x + parts["visual_ln_text"](functional.embedding(whole_image.clamp(0), regions))
        x[is_region] = self.object_linguistic_embeddings.weight + parts["visual_ln_object"](regions)
        x[rows["role"] == Role.END] = parts["end_embedding"].weight
        x = x + parts["position_embeddings"](rows["position"])
        x = x + parts["token_type_embeddings"](rows["token_type"])
        x = parts["embedding_LayerNorm"](x)
        return functional.dropout(x, self.config.dropout, self.training), attention

    def loss_sums(self, rows: Tensors) -> Tensors:
        """Each loss term, summed over the examples that count for it."""
        logits, attention = self(rows)
        real, cross_entropy = rows["example"] >= 0, functional.binary_cross_entropy_with_logits
        sums = {"answer": cross_entropy(logits, rows["answer"][real], reduction="sum")}
        if attention is not None:
            attention, target = attention.float(), rows["attention"][real]
            if self.config.attention_loss == "paper":
                terms = cross_entropy(attention, target, reduction="none")
            else:
                terms = -target * (attention + 1e-6).log()
            sums["attention"] = (terms.sum(dim=1) * rows["counted_attention"][real]).sum()
        return sums


def _select(x: Tensor, positions: Tensor) -> Tensor:
    return x.take_along_dim(positions[..., None], dim=1)


def _only_at(positions: Tensor, layer: BertLayer, x: Tensor, bias: Tensor) -> Tensor:
    """What `layer` gives at these positions. Ours skips the others, so PyTorch may too."""
    attend, wanted = layer.attention.self, _select(x, positions)
    query, key, value = (
        projected.unflatten(-1, (attend.num_attention_heads, -1)).transpose(1, 2)
        for projected in (attend.query(wanted), attend.key(x), attend.value(x))
    )
    bias, rate = _select(bias[:, 0], positions)[:, None], attend.dropout.p * layer.training
    mixed = functional.scaled_dot_product_attention(query, key, value, bias, rate)
    attended = layer.attention.output(mixed.transpose(1, 2).flatten(2), wanted)
    return layer.feed_forward_chunk(attended)
