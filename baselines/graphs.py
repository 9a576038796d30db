"""CUDA graphs, without which a step of these sizes waits for Python rather than for the GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree


def graphed(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Records `function` once for each shape of its tensors, and replays it from then on."""
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    recorded: dict[tuple, tuple] = {}

    def record(tensors: Any, shapes: tuple) -> Any:
        # Recording runs nothing, and needs a real call before it, on a stream of its own.
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            result = function(tensors)
        torch.cuda.synchronize()
        graph, inputs = torch.cuda.CUDAGraph(), pytree.tree_map(torch.clone, tensors)
        with torch.cuda.graph(graph, pool, stream):
            recorded[shapes] = graph, pytree.tree_leaves(inputs), function(inputs)
        return result

    def call(tensors: Any) -> Any:
        given = pytree.tree_leaves(tensors)
        shapes = tuple(tensor.shape for tensor in given)
        if shapes not in recorded:
            return record(tensors, shapes)
        graph, inputs, outputs = recorded[shapes]
        torch._foreach_copy_(inputs, given)
        graph.replay()
        return pytree.tree_map(torch.clone, outputs)

    return call
