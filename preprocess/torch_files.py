"""The authors' `.model` files, which are PyTorch state dicts."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from preprocess.old_torch_files import as_zip
from vlc_jax.errors import InputError
from vlc_jax.files import write_whole


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    try:
        with as_zip(path) as readable:
            saved = torch.load(readable, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is not a PyTorch file of tensors and plain values; other objects are never "
            f"loaded, since they can run code. ({type(error).__name__})"
        ) from error
    state = saved.get("state_dict", saved) if isinstance(saved, dict) else None
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path} holds no state dict.")
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}


def write_checkpoint(tensors: Mapping[str, np.ndarray], path: Path) -> None:
    saved = io.BytesIO()
    torch.save(
        {"state_dict": {name: torch.tensor(value) for name, value in tensors.items()}}, saved
    )
    write_whole(path, saved.getvalue())
