"""Updates and evaluates the PyTorch model on the batches that the JAX trainer gets."""

from typing import NamedTuple

import numpy as np
import torch

from baselines.vlc_bert import Tensors, VLCBert
from vlc_jax.config import settings
from vlc_jax.data.batch import Batch
from vlc_jax.models.base import Weights
from vlc_jax.weights.release import to_release

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BY_TOKEN = ("slot", "role", "word", "token_type", "position", "geometry", "features")


class Setup(NamedTuple):
    """How an update is carried out. All setups compute the same update."""

    passes: int
    bfloat16: bool = True
    # Several examples a row, with a block mask; otherwise one a row, padded to a pass's longest.
    packed: bool = False
    compiled: bool = False
    # The authors' recipe: no sorting by length, no SDPA, no fused AdamW, the whole last layer.
    as_released: bool = False

    def __str__(self) -> str:
        chosen = [name for name, value in self._asdict().items() if value is True]
        return ", ".join([f"passes {self.passes}", *chosen])


RELEASED = Setup(4, bfloat16=False, as_released=True)


def to_passes(batch: Batch, setup: Setup) -> list[Tensors]:
    """Splits a batch's rows into passes on the device, each cut to its longest row."""
    arrays = {name: array for name, array in batch.inputs._asdict().items() if array is not None}
    arrays |= {"example": batch.example, **batch.targets}
    arrays |= {f"counted_{name}": counted for name, counted in batch.counted.items()}
    lengths = (arrays["slot"] >= 0).sum(axis=1)
    order = np.argsort(batch.example[:, 0] if setup.as_released else lengths)
    order = order[lengths[order] > 0]

    def tensor(name: str, rows: np.ndarray) -> torch.Tensor:
        part = arrays[name][rows, : lengths[rows].max()] if name in BY_TOKEN else arrays[name][rows]
        return torch.tensor(
            part, dtype=torch.long if part.dtype == np.int32 else None, device=DEVICE
        )

    groups = np.array_split(order, min(setup.passes, len(order)))
    return [{name: tensor(name, rows) for name in arrays} for rows in groups]


def load_weights(model: VLCBert, weights: Weights) -> VLCBert:
    tensors = to_release(weights, model.config)
    model.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    return model


class Learner:
    def __init__(self, model: VLCBert, train: settings.Train, steps: int, setup: Setup) -> None:
        self.model, self.train, self.setup = model.to(DEVICE), train, setup
        if setup.compiled:
            for layer in model.get_submodule("vlbert.encoder.layer").children():
                layer.compile(dynamic=True)
        self.optimizer = torch.optim.AdamW(
            model.parameters(),
            train.learning_rate,
            eps=train.adam_epsilon,
            weight_decay=train.weight_decay,
            fused=not setup.as_released,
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
        terms = self.backward(passes)
        if self.train.clip_norm:
            torch.nn.utils.clip_grad_norm_(
                self.model.parameters(), self.train.clip_norm, foreach=True
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        named = {f"{name}_loss": value for name, value in terms.items()}
        return {"loss": torch.stack([*terms.values()]).sum(), **named}

    @torch.no_grad()
    def logits(self, passes: list[Tensors]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each example's position in its split, and its logits."""
        self.model.eval()
        with self.autocast():
            logits = torch.cat([self.model(rows)[0] for rows in passes])
        return torch.cat([rows["example"][rows["example"] >= 0] for rows in passes]), logits


def _count(passes: list[Tensors], term: str) -> torch.Tensor:
    return torch.cat([rows[f"counted_{term}"] for rows in passes]).sum().clamp(1)
