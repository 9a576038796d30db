"""The binary VQA paper's equations in plain PyTorch, as they are printed."""

import math

import torch
from torch import Tensor, nn

from vlc_jax.config import settings


class _Classified(nn.Module):
    def __init__(self, config: settings.BinaryJoint | settings.BinaryAttention) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.hidden = nn.Linear(config.width, config.hidden_width)
        self.output = nn.Linear(config.hidden_width, 1)

    def classify(self, combined: Tensor) -> Tensor:
        """The logit of "yes"."""
        return self.output(self.dropout(self.hidden(combined).relu()))[:, 0].float()


class JointEmbedding(_Classified):
    def __init__(self, config: settings.BinaryJoint, image_width: int, text_width: int) -> None:
        super().__init__(config)
        self.image = nn.Linear(image_width, config.width)
        self.question = nn.Linear(text_width, config.width)

    def forward(self, image: Tensor, question: Tensor) -> Tensor:
        return self.classify(
            self.dropout(self.image(image).relu()) * self.dropout(self.question(question).relu())
        )


class PatchAttention(_Classified):
    """Takes patches that `normalize_channels` has been applied to."""

    def __init__(self, config: settings.BinaryAttention, image_width: int, text_width: int) -> None:
        super().__init__(config)
        self.heads = config.heads
        self.query = nn.Linear(text_width, config.width)
        self.key = nn.Linear(image_width, config.width, bias=False)
        self.value = nn.Linear(image_width, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, patches: Tensor, question: Tensor) -> Tensor:
        query = self.query(question)
        return self.classify(self.norm(self.attend(patches, query)) + query)

    def attend(self, patches: Tensor, query: Tensor) -> Tensor:
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (query[:, None], self.key(patches), self.value(patches))
        )
        mask = torch.softmax(q @ k.mT / math.sqrt(q.shape[-1]), dim=-1)
        return (mask @ v).flatten(1)


class ShortcutAttention(PatchAttention):
    """One head, with our shortcut: only the query and the attended patch are projected."""

    def attend(self, patches: Tensor, query: Tensor) -> Tensor:
        probe = query @ self.key.weight / math.sqrt(query.shape[-1])
        mask = torch.softmax(probe[:, None] @ patches.mT, dim=-1)
        return self.value((mask @ patches)[:, 0])


def normalize_channels(patches: Tensor) -> Tensor:
    return nn.functional.normalize(patches, dim=1)
