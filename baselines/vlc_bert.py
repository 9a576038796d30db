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

type Tensors = dict[str, Tensor]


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
        """Takes padded or packed rows. No shape depends on a value, so a GPU never has to wait."""
        x, bias, attention = self.embed(rows)
        for layer in self.layers[:-1]:
            x = layer(x, bias)
        return self.answer(x, bias, rows["mask_at"], rows["real_slots"]), attention

    @property
    def layers(self) -> list[BertLayer]:
        return [*self.get_submodule("vlbert.encoder.layer").children()]

    def compile_parts(self, dynamic: bool) -> None:
        """Layers share their code, so this takes a fraction of the time of compiling the whole."""
        for layer in self.layers:
            layer.compile(dynamic=dynamic)
        if self.final_mlp[-1].weight.is_cuda:
            for part in ("embed", "answer"):
                setattr(self, part, torch.compile(getattr(self, part), dynamic=dynamic))

    def embed(self, rows: Tensors) -> tuple[Tensor, Tensor, Tensor | None]:
        parts, role, slot = self.vlbert, rows["role"], rows["slot"]
        divisors = 1000 ** (torch.arange(FREQUENCIES, device=role.device) / FREQUENCIES)
        angles = 100 * rows["geometry"][..., None] / divisors
        geometry = torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(1)
        regions = self.image_feature_extractor(torch.cat([geometry, rows["features"].float()], 1))

        def put(wanted: Role, values: Tensor, others: Tensor) -> Tensor:
            return torch.where((role == wanted)[..., None], values, others)

        x, attention = parts["word_embeddings"](rows["word"]), None
        if self.config.inferences:
            fused, attention = parts["commonsense_fusion"](rows["inferences"], rows["question"])
            x = put(Role.FUSED, functional.embedding(rows["example_number"], fused.float()), x)
        regions = functional.embedding(rows["region_number"], regions.float())
        whole_images = parts["visual_ln_text"](_select(regions, rows["whole_image_at"]))
        x = x + _select(whole_images, slot.clamp(0))
        x = put(
            Role.REGION,
            self.object_linguistic_embeddings.weight + parts["visual_ln_object"](regions),
            x,
        )
        x = put(Role.END, parts["end_embedding"](role.new_zeros(1)), x)
        x = x + parts["position_embeddings"](rows["position"])
        x = x + parts["token_type_embeddings"](rows["token_type"])
        x = functional.dropout(parts["embedding_LayerNorm"](x), self.config.dropout, self.training)
        bias = -1e4 * (slot[:, None, :, None] != slot[:, None, None, :])
        if torch.is_autocast_enabled(x.device.type):  # Once, rather than in each layer.
            bias = bias.bfloat16()
        return x, bias, attention

    def answer(self, x: Tensor, bias: Tensor, masks: Tensor, real_slots: Tensor) -> Tensor:
        last = self.layers[-1]
        x = _select(last(x, bias), masks) if self.as_released else _only_at(masks, last, x, bias)
        return self.final_mlp(x.flatten(0, 1).index_select(0, real_slots)).float()

    def loss_sums(self, rows: Tensors) -> Tensors:
        """Each loss term, summed over the examples that count for it."""
        logits, attention = self(rows)
        cross_entropy = functional.binary_cross_entropy_with_logits
        sums = {"answer": cross_entropy(logits, rows["answer"], reduction="sum")}
        if attention is not None:
            attention, target = attention.float(), rows["attention"]
            if self.config.attention_loss == "paper":
                terms = cross_entropy(attention, target, reduction="none")
            else:
                terms = -target * (attention + 1e-6).log()
            sums["attention"] = (terms.sum(dim=1) * rows["counted_attention"]).sum()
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
