"""One update of any model."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from vlc_jax.config import settings
from vlc_jax.data.batch import Batch
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint, Weights
from vlc_jax.models.compiling import jit

# As sound as JAX's default generator, and six times as fast on a CPU.
DROPOUT_GENERATOR = "philox2x32"


class State(NamedTuple):
    weights: Weights
    optimizer: Any
    step: jax.Array


def learning_rate(train: settings.Train, steps: int) -> optax.Schedule:
    peak, warmup = train.learning_rate, train.warmup_steps
    last = 0.0 if train.decay == "linear" else peak
    phases = [
        optax.linear_schedule(0.0, peak, warmup),
        optax.linear_schedule(peak, last, steps - warmup),
    ]
    return optax.join_schedules(phases, [warmup])


def look_up(inputs: Any, resident: dict[str, jax.Array]) -> Any:
    """Replaces row numbers by the rows of the arrays that stay on the devices."""
    rows = {name: table[getattr(inputs, name)] for name, table in resident.items()}
    return inputs._replace(**rows)


class Stepper:
    def __init__(
        self, blueprint: Blueprint, train: settings.Train, steps: int, seed: int, devices: Devices
    ) -> None:
        self.blueprint, self.devices = blueprint, devices
        self.seed, self.passes = seed, train.accumulation
        self.schedule = learning_rate(train, steps)
        self.optimizer = optax.chain(
            optax.clip_by_global_norm(train.clip_norm) if train.clip_norm else optax.identity(),
            optax.adamw(self.schedule, eps=train.adam_epsilon, weight_decay=train.weight_decay),
        )
        weights = {n: jax.ShapeDtypeStruct(s, jnp.float32) for n, s in blueprint.shapes.items()}
        self.abstract_state = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=devices.for_state(x.shape)),
            jax.eval_shape(self._start, weights),
        )
        self._shardings = jax.tree.map(lambda x: x.sharding, self.abstract_state)
        self.update = jit(
            self._update, donate_argnums=0, out_shardings=(self._shardings, devices.replicated)
        )

    def start(self, weights: Weights) -> State:
        """The optimiser's state is created already split over the devices."""
        start = jax.jit(self._start, donate_argnums=0, out_shardings=self._shardings)
        return start(self.devices.place_state(weights))

    def _start(self, weights: Weights) -> State:
        return State(weights, self.optimizer.init(weights), jnp.zeros((), jnp.int32))

    def _update(
        self, state: State, batch: Batch, resident: dict[str, jax.Array], stop: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        """`stop` has a flag for each device, so that all hosts learn together that one must."""
        key = jax.random.fold_in(jax.random.key(self.seed, impl=DROPOUT_GENERATOR), state.step)
        batch = batch._replace(inputs=look_up(batch.inputs, resident))
        losses, gradients = self.gradients(state.weights, batch, key)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.weights)
        figures = {
            "loss": sum(losses.values()),
            **{f"{name}_loss": value for name, value in losses.items() if len(losses) > 1},
            "gradient_norm": optax.tree.norm(gradients),
            "learning_rate": self.schedule(state.step),
            "stop": stop.any(),
        }
        weights: Any = optax.apply_updates(state.weights, updates)
        return State(weights, optimizer, state.step + 1), figures

    def gradients(
        self, weights: Weights, batch: Batch, key: jax.Array | None
    ) -> tuple[dict[str, jax.Array], Weights]:
        """Each loss term's mean over the whole batch, and the gradient of their sum."""
        counts = {name: jnp.maximum(counted.sum(), 1) for name, counted in batch.counted.items()}

        def loss(weights: Weights, part: Batch, key: jax.Array | None) -> tuple[Any, Any]:
            # Gather sharded weights, lest the compiler move activations instead.
            whole = jax.lax.with_sharding_constraint(weights, self.devices.replicated)
            model = self.blueprint.bind(whole)
            output = model(part.inputs, None if key is None else nnx.Rngs(dropout=key))
            losses = {
                name: jnp.where(part.counted[name], each, 0).sum() / counts[name]
                for name, each in model.losses(output, part.targets).items()
            }
            return sum(losses.values()), losses

        gradient = jax.grad(loss, has_aux=True)
        if self.passes == 1:
            return gradient(weights, batch, key)[::-1]

        def add_pass(total: Any, number: jax.Array) -> tuple[Any, Any]:
            # Every n-th row, so that each pass keeps all devices busy.
            part = jax.tree.map(
                lambda x: x.reshape(-1, self.passes, *x.shape[1:])[:, number], batch
            )
            gradients, losses = gradient(
                weights, part, None if key is None else jax.random.fold_in(key, number)
            )
            return optax.tree.add(total, gradients), losses

        gradients, losses = jax.lax.scan(
            add_pass, optax.tree.zeros_like(weights), jnp.arange(self.passes)
        )
        return {name: each.sum() for name, each in losses.items()}, gradients
