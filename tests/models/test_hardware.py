from types import SimpleNamespace

import jax
import pytest
from flax import nnx

from vlc_jax.config import load_config
from vlc_jax.models import hardware
from vlc_jax.models.layers import Linear


@pytest.mark.parametrize(
    ("device", "flags", "expected"),
    [
        ({"platform": "cpu"}, "avx2 avx512f avx512_bf16", "bfloat16"),
        ({"platform": "cpu"}, "avx2 avx512f", "float32"),
        ({"platform": "cpu"}, "", "float32"),
        ({"platform": "gpu", "compute_capability": "7.5"}, "avx512_bf16", "float32"),
        ({"platform": "gpu", "compute_capability": "8.0"}, "avx2", "bfloat16"),
        ({"platform": "gpu", "compute_capability": "10.0"}, "avx2", "bfloat16"),
        ({"platform": "tpu"}, "avx2", "bfloat16"),
    ],
)
def test_bfloat16_is_the_default_only_where_it_is_native(monkeypatch, device, flags, expected):
    rngs = nnx.Rngs(0)
    monkeypatch.setattr(hardware, "cpu_info", lambda: flags)
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(**device)])
    assert Linear(2, 2, load_config("aokvqa").model.dtype, rngs).dtype == expected
    for chosen in ("bfloat16", "float32"):
        assert hardware.resolve_dtype(chosen) == chosen
