"""What the trainer needs of a model."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float

from vlc_jax.models.layers import Linear

type Weights = dict[str, Any]


class Output(NamedTuple):
    logits: Float[Array, "*examples answers"]
    # Over inferences or patches, for models that have any.
    attention: Float[Array, "*examples keys"] | None = None


class Model(nnx.Module):
    def __call__(self, inputs: Any, rngs: nnx.Rngs | None = None) -> Output:
        raise NotImplementedError

    def losses(self, output: Output, targets: Mapping[str, Array]) -> dict[str, Array]:
        """For each key of `targets`, one loss an example."""
        raise NotImplementedError


class Blueprint:
    """A module apart from its weights, which travel as a flat dict with dotted names."""

    def __init__(self, build: Callable[[nnx.Rngs], nnx.Module]) -> None:
        self._build = build
        module = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
        self._graph, state = nnx.split(module)
        self._structure = jax.tree.structure(state)
        self.shapes = {name: leaf.shape for name, leaf in _flatten(state).items()}
        self._kernel_dtypes = {
            ".".join(map(str, (*path, "kernel"))): part.dtype
            for path, part in nnx.iter_graph(module)
            if isinstance(part, Linear)
        }

    def bind(self, weights: Weights) -> Any:
        leaves = [weights[name] for name in self.shapes]
        return nnx.merge(self._graph, jax.tree.unflatten(self._structure, leaves))

    def for_inference(self, weights: Weights) -> Weights:
        """Rounds the matrices once to the dtype that every batch would round them to."""
        return weights | {n: weights[n].astype(dtype) for n, dtype in self._kernel_dtypes.items()}

    def initial(self, seed: int, names: Collection[str]) -> Weights:
        """Random starting values for the weights named."""

        def draw(key: Array) -> Weights:
            weights = _flatten(nnx.state(self._build(nnx.Rngs(key))))
            return {name: weights[name] for name in names}

        return jax.device_get(jax.jit(draw)(jax.random.key(seed)))


def _flatten(state: nnx.State) -> Weights:
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }
