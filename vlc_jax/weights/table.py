"""Moves weights between PyTorch's names and layout and ours, by a table of module names."""

import re
from collections.abc import Mapping

import numpy as np

from vlc_jax.errors import InputError

type Tensors = dict[str, np.ndarray]
Table = Mapping[str, str]  # Our module's name to theirs.
Shapes = Mapping[str, tuple[int, ...]]
NOTHING = "(?!)"  # A pattern that matches no name.


def blocks(theirs: str, layers: int, parts: Table) -> dict[str, str]:
    return {
        f"encoder.blocks.{layer}.{ours}": f"{theirs}.{layer}.{part}"
        for layer in range(layers)
        for ours, part in parts.items()
    }


def their_name(name: str, table: Table) -> str | None:
    module, _, leaf = name.rpartition(".")
    return f"{table[module]}.{'bias' if leaf == 'bias' else 'weight'}" if module in table else None


def from_pytorch(
    tensors: Tensors, table: Table, shapes: Shapes, source: object, ignore: str = NOTHING
) -> Tensors:
    """Takes each weight that the table covers. Only tensors that match `ignore` may be left."""
    names = {theirs: ours for ours in shapes if (theirs := their_name(ours, table))}
    expected = {
        theirs: shapes[ours][::-1] if ours.endswith(".kernel") else shapes[ours]
        for theirs, ours in names.items()
    }
    check_tensors(tensors, expected, source, ignore)
    return {ours: _turn(ours, tensors[theirs]) for theirs, ours in names.items()}


def to_pytorch(weights: Mapping[str, np.ndarray], table: Table) -> Tensors:
    return {str(their_name(name, table)): _turn(name, value) for name, value in weights.items()}


def check_tensors(
    tensors: Tensors, expected: Shapes, source: object, ignore: str = NOTHING
) -> None:
    faults = {
        "Missing": [name for name in expected if name not in tensors],
        "Unused": [name for name in tensors if name not in expected and not re.match(ignore, name)],
        "Wrong shape": [
            f"{name} is {tensors[name].shape}, not {shape}"
            for name, shape in expected.items()
            if name in tensors and tensors[name].shape != shape
        ],
    }
    if any(faults.values()):
        listed = "".join(f"\n{kind}: {', '.join(names)}" for kind, names in faults.items() if names)
        raise InputError(f"The weights of {source} do not fit the model.{listed}")


def _turn(name: str, value: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(value.T if name.endswith(".kernel") else value, np.float32)
