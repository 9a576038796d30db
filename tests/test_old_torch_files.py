"""Checkpoints in the format from before PyTorch 1.6."""

import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocess.torch_files import read_checkpoint
from vlc_jax.errors import InputError

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]
SHAPES = st.lists(st.integers(0, 20), max_size=3)


def save_old(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), st.tuples(SHAPES, st.sampled_from(DTYPES))), st.integers(1, 40))
def test_any_tensors_come_back(tmp_path_factory, kinds, views):
    torch.manual_seed(0)
    state = {name: (9 * torch.randn(shape)).to(dtype) for name, (shape, dtype) in kinds.items()}
    shared = torch.nn.Parameter(torch.randn(40, 3))
    state |= {f"view {at}": shared[at:].T for at in range(views)}
    content = {"state_dict": state, "optimizer": {"step": 3, "moment": torch.ones(2), "none": None}}

    read = read_checkpoint(save_old(content, tmp_path_factory.mktemp("old") / "a.model"))

    assert read.keys() == state.keys()
    for name, tensor in state.items():
        np.testing.assert_array_equal(read[name], tensor.detach().float())


def test_a_file_cut_anywhere_is_refused_by_name(tmp_path):
    path = save_old({"a": torch.ones(5), "b": torch.ones(2)}, tmp_path / "cut.model")
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut\.model"):
            read_checkpoint(path)


def test_code_in_the_file_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = save_old({"a": torch.ones(1), "b": MakesFolder()}, tmp_path / "a.model")
    with pytest.raises(InputError, match="can run code"):
        read_checkpoint(path)
    assert not (tmp_path / "made").exists()
