import ctypes
import importlib
import os
from unittest import mock

import pytest

import vlc_jax


@pytest.mark.parametrize(("loading", "skipped"), [(OSError, True), (None, False)])
def test_cuda_libraries_are_checked_only_where_there_is_a_driver(loading, skipped):
    with mock.patch.dict(os.environ, clear=True), mock.patch.object(ctypes, "CDLL") as load:
        load.side_effect = loading
        importlib.reload(vlc_jax)
        assert ("JAX_SKIP_CUDA_CONSTRAINTS_CHECK" in os.environ) == skipped
