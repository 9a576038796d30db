"""Runs transformers' BART and T5 modules one token at a time, for all beams of a prompt at once.

The beams of a prompt are the query positions of one attention problem. They share the encoder's
keys and values, and one list of the keys and values of every token tried so far, in which a mask
shows each beam its own ancestors. So nothing is copied for a beam, and nothing is reordered.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from transformers import PreTrainedModel

Tokens = Int[Tensor, "prompts beams"]
States = Float[Tensor, "prompts length dim"]


class Memory(NamedTuple):
    """What one attention layer looks at."""

    keys: Float[Tensor, "prompts heads slots head_dim"]
    values: Float[Tensor, "prompts heads slots head_dim"]

    def joined(self, later: Memory) -> Memory:
        return Memory(*(torch.cat(pair, dim=2) for pair in zip(self, later, strict=True)))

    def select(self, prompts: Int[Tensor, " kept"]) -> Memory:
        return Memory(*(part.index_select(0, prompts) for part in self))


class Attention(NamedTuple):
    """The projections of an attention module, under the same names for BART and T5."""

    query: nn.Module
    key: nn.Module
    value: nn.Module
    out: nn.Module
    heads: int
    scale: float

    def remember(self, states: States) -> Memory:
        keys, values = self._split(self.key(states)), self._split(self.value(states))
        return Memory(keys.contiguous(), values.contiguous())

    def __call__(self, states: States, memory: Memory, mask: Tensor) -> States:
        """The float32 `mask` is added to the scores."""
        # With so few queries and keys, plain products are faster than the fused CPU kernel.
        scores = self._split(self.query(states)) @ memory.keys.mT
        weights = mask.add(scores, alpha=self.scale).softmax(dim=-1).to(scores.dtype)
        return self.out((weights @ memory.values).transpose(1, 2).flatten(2))

    def _split(self, states: States) -> Float[Tensor, "prompts heads length head_dim"]:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class Decoder(ABC):
    """The decoder's state for one batch of prompts. Every prompt starts with a single beam."""

    def __init__(
        self,
        model: PreTrainedModel,
        prompts: Int[Tensor, "prompts length"],
        is_token: Int[Tensor, "prompts length"],
    ) -> None:
        self.model = model
        self.stack = model.get_decoder()
        self.device = prompts.device
        self.position = 0
        self._self_attention, self._cross_attention = zip(*self._attentions(), strict=True)

        encoded = model.get_encoder()(input_ids=prompts, attention_mask=is_token).last_hidden_state
        self._prompt = [attention.remember(encoded) for attention in self._cross_attention]
        self._prompt_mask = torch.where(is_token.bool(), 0.0, -torch.inf)[:, None, None]

        self._past: dict[int, Memory] = {}
        self._slot_positions = prompts.new_empty(0)
        self._ancestors: Bool[Tensor, "prompts beams slots"] = prompts.new_empty(
            len(prompts), 1, 0, dtype=torch.bool
        )

    def step(self, tokens: Tokens) -> States:
        """Appends a token to each beam, and returns the states that `logits` takes."""
        prompts, beams = tokens.shape
        itself = torch.eye(beams, dtype=torch.bool, device=self.device).expand(prompts, -1, -1)
        self._ancestors = torch.cat([self._ancestors, itself], dim=2)
        self._slot_positions = nn.functional.pad(
            self._slot_positions, (0, beams), value=self.position
        )
        self._past_mask = torch.where(self._ancestors[:, None], self._position_bias(), -torch.inf)
        states = self._forward(tokens)
        self.position += 1
        return states

    def branch(self, parents: Int[Tensor, "prompts beams"]) -> None:
        """Replaces the beams with continuations of these ones."""
        self._ancestors = self._ancestors.take_along_dim(parents[..., None], dim=1)

    def keep(self, prompts: Int[Tensor, " kept"]) -> None:
        """Drops all other prompts from the batch."""
        self._prompt = [memory.select(prompts) for memory in self._prompt]
        self._past = {layer: memory.select(prompts) for layer, memory in self._past.items()}
        self._prompt_mask = self._prompt_mask[prompts]
        self._ancestors = self._ancestors[prompts]

    @abstractmethod
    def logits(self, states: States) -> Float[Tensor, "prompts beams vocabulary"]: ...

    @abstractmethod
    def _attentions(self) -> list[tuple[Attention, Attention]]:
        """Each layer's self-attention and cross-attention."""

    @abstractmethod
    def _position_bias(self) -> Tensor:
        """What self-attention adds to the score of each slot."""

    @abstractmethod
    def _forward(self, tokens: Tokens) -> States: ...

    def _attend_to_past(self, layer: int, states: States) -> States:
        attention = self._self_attention[layer]
        new = attention.remember(states)
        self._past[layer] = self._past[layer].joined(new) if self.position else new
        return attention(states, self._past[layer], self._past_mask)

    def _attend_to_prompt(self, layer: int, states: States) -> States:
        return self._cross_attention[layer](states, self._prompt[layer], self._prompt_mask)


class BartDecoder(Decoder):
    def logits(self, states: States) -> Float[Tensor, "prompts beams vocabulary"]:
        return self.model.lm_head(states).add_(self.model.final_logits_bias)

    def _attentions(self) -> list[tuple[Attention, Attention]]:
        def named(bart: PreTrainedModel) -> Attention:
            projections = bart.q_proj, bart.k_proj, bart.v_proj, bart.out_proj
            return Attention(*projections, heads=bart.num_heads, scale=bart.scaling)

        return [(named(block.self_attn), named(block.encoder_attn)) for block in self.stack.layers]

    def _position_bias(self) -> Tensor:
        return torch.zeros(1, device=self.device)

    def _forward(self, tokens: Tokens) -> States:
        positions = self.stack.embed_positions
        x = self.stack.embed_tokens(tokens) + positions.weight[positions.offset + self.position]
        x = self.stack.layernorm_embedding(x)
        for layer, block in enumerate(self.stack.layers):
            x = block.self_attn_layer_norm(x + self._attend_to_past(layer, x))
            x = block.encoder_attn_layer_norm(x + self._attend_to_prompt(layer, x))
            x = block.final_layer_norm(x + block.fc2(block.activation_fn(block.fc1(x))))
        return x


class T5Decoder(Decoder):
    def logits(self, states: States) -> Float[Tensor, "prompts beams vocabulary"]:
        if self.model.config.scale_decoder_outputs:
            states = states * self.model.model_dim**-0.5
        return self.model.lm_head(states)

    def _attentions(self) -> list[tuple[Attention, Attention]]:
        def named(t5: PreTrainedModel) -> Attention:
            return Attention(t5.q, t5.k, t5.v, t5.o, heads=t5.n_heads, scale=1.0)

        return [
            (named(block.layer[0].SelfAttention), named(block.layer[1].EncDecAttention))
            for block in self.stack.block
        ]

    def _position_bias(self) -> Tensor:
        length = self.position + 1
        bias = self.stack.block[0].layer[0].SelfAttention.compute_bias(length, length)
        return bias[:, :, -1:, self._slot_positions].float()

    def _forward(self, tokens: Tokens) -> States:
        x = self.stack.embed_tokens(tokens)
        for layer, block in enumerate(self.stack.block):
            past, prompt, feed_forward = block.layer
            x = x + self._attend_to_past(layer, past.layer_norm(x))
            x = x + self._attend_to_prompt(layer, prompt.layer_norm(x))
            x = feed_forward(x)
        return self.stack.final_layer_norm(x)


DECODERS: dict[str, type[Decoder]] = {"bart": BartDecoder, "t5": T5Decoder}
