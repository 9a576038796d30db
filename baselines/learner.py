"""Updates and evaluates the PyTorch model on the batches that the JAX trainer gets."""

from typing import NamedTuple

import numpy as np
import torch

from baselines.graphs import graphed
from baselines.vlc_bert import Tensors, VLCBert
from vlc_jax.config import settings
from vlc_jax.data.batch import Batch
from vlc_jax.models.base import Weights
from vlc_jax.models.vlc_bert import Role
from vlc_jax.weights.release import to_release

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BY_TOKEN = ("slot", "role", "word", "token_type", "position", "geometry", "features")
BY_SLOT = ("mask_at", "whole_image_at")


class Setup(NamedTuple):
    """How an update is carried out. All setups compute the same update."""

    passes: int
    bfloat16: bool = True
    # Several examples a row, with a block mask; otherwise one a row, padded to a pass's longest.
    packed: bool = False
    compiled: bool = False
    # The whole update, optimiser included, as one CUDA graph.
    graphed: bool = False
    # The authors' recipe: no sorting by length, no SDPA, no fused AdamW, the whole last layer.
    as_released: bool = False

    def __str__(self) -> str:
        chosen = [name for name, value in self._asdict().items() if value is True]
        return ", ".join([f"passes {self.passes}", *chosen])


RELEASED = Setup(4, bfloat16=False, as_released=True)


def to_passes(batch: Batch, setup: Setup) -> list[Tensors]:
    """Splits a batch's rows into passes on the device."""
    arrays = {name: array for name, array in batch.inputs._asdict().items() if array is not None}
    arrays |= {"example": batch.example, **batch.targets}
    arrays |= {f"counted_{name}": counted for name, counted in batch.counted.items()}
    lengths = (arrays["slot"] >= 0).sum(axis=1)
    order = np.argsort(batch.example[:, 0] if setup.as_released else lengths)
    # Graphs need few shapes. Otherwise, all padding that can go is cut.
    if not setup.graphed:
        order = order[lengths[order] > 0]

    def one_pass(rows: np.ndarray) -> Tensors:
        length = None if setup.graphed else lengths[rows].max()
        part = {n: a[rows, :length] if n in BY_TOKEN else a[rows] for n, a in arrays.items()}
        real, is_region = part["example"] >= 0, part["role"] == Role.REGION
        projected = is_region | setup.graphed
        part |= {name: part[name][projected] for name in ("geometry", "features")}
        part |= {name: part[name][real] for name in part.keys() - {*BY_TOKEN, *BY_SLOT}}
        part |= {
            "real_slots": np.flatnonzero(real),
            "region_number": _count_up(projected),
            "example_number": _count_up(part["role"] == Role.FUSED),
        }
        return {
            name: torch.tensor(a, dtype=torch.long if a.dtype == np.int32 else None, device=DEVICE)
            for name, a in part.items()
        }

    return [*map(one_pass, np.array_split(order, min(setup.passes, len(order))))]


def _count_up(chosen: np.ndarray) -> np.ndarray:
    """Each chosen token's number among them. The others get any valid one."""
    return np.maximum(chosen.cumsum() - 1, 0).reshape(chosen.shape)


def load_weights(model: VLCBert, weights: Weights) -> VLCBert:
    tensors = to_release(weights, model.config)
    model.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    return model


class Learner:
    def __init__(self, model: VLCBert, train: settings.Train, steps: int, setup: Setup) -> None:
        self.model, self.train, self.setup = model.to(DEVICE), train, setup
        if setup.compiled:
            model.compile_parts(dynamic=not setup.graphed)
        if setup.graphed:
            self._descend, self.logits = graphed(self._descend), graphed(self.logits)  # type: ignore[method-assign,assignment]
        rate = train.learning_rate
        self.optimizer = torch.optim.AdamW(
            model.parameters(),
            torch.tensor(rate, device=DEVICE) if setup.graphed else rate,
            eps=train.adam_epsilon,
            weight_decay=train.weight_decay,
            fused=not setup.as_released,
            capturable=setup.graphed,
        )

        def share_of_peak(step: int) -> float:
            if step < train.warmup_steps:
                return step / train.warmup_steps
            left = (steps - step) / max(1, steps - train.warmup_steps)
            return left if train.decay == "linear" else 1

        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, share_of_peak)

    def autocast(self) -> torch.autocast:
        return torch.autocast(DEVICE.type, torch.bfloat16, self.setup.bfloat16)

    def backward(self, passes: list[Tensors]) -> Tensors:
        """Adds the batch's gradient to the parameters', and returns each loss term."""
        self.model.train()
        terms: Tensors = {}
        for rows in passes:
            with self.autocast():
                sums = self.model.loss_sums(rows)
            shares = {name: total / _count(passes, name) for name, total in sums.items()}
            torch.stack([*shares.values()]).sum().backward()
            terms = {name: terms.get(name, 0) + share.detach() for name, share in shares.items()}
        return terms

    def update(self, passes: list[Tensors]) -> Tensors:
        """Returns the losses under the names that our trainer logs."""
        losses = self._descend(passes)
        self.schedule.step()
        return losses

    def _descend(self, passes: list[Tensors]) -> Tensors:
        terms = self.backward(passes)
        if self.train.clip_norm:
            torch.nn.utils.clip_grad_norm_(
                self.model.parameters(), self.train.clip_norm, foreach=True
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        named = {f"{name}_loss": value for name, value in terms.items()}
        return {"loss": torch.stack([*terms.values()]).sum(), **named}

    @torch.no_grad()
    def logits(self, passes: list[Tensors]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each example's position in its split, and its logits."""
        self.model.eval()
        with self.autocast():
            logits = torch.cat([self.model(rows)[0] for rows in passes])
        return torch.cat([rows["example"] for rows in passes]), logits


def _count(passes: list[Tensors], term: str) -> torch.Tensor:
    return torch.cat([rows[f"counted_{term}"] for rows in passes]).sum().clamp(1)
