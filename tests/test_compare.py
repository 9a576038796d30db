"""What keeps `make compare` fair."""

import gc
import weakref

import pytest

from baselines.compare import hardware_of
from baselines.timing import fastest


def machine(platform, pytorch_device):
    return {"platform": platform, "pytorch_device": pytorch_device, "device": "X", "devices": 4}


@pytest.mark.parametrize(("ours", "theirs"), [("gpu", "cpu"), ("cpu", "cuda")])
def test_a_gpu_for_one_side_only_is_refused(ours, theirs):
    with pytest.raises(SystemExit, match=f"JAX would run on {ours} and PyTorch on {theirs}"):
        hardware_of(machine(ours, theirs))


def test_a_ratio_on_tpus_says_where_pytorch_ran():
    assert hardware_of(machine("gpu", "cuda")) == "X"
    assert hardware_of(machine("tpu", "cpu")) == "4 x X, against PyTorch on the host's CPU"


def test_a_sweep_holds_one_candidate_at_a_time():
    alive = weakref.WeakSet()

    def set_up(_):
        def work():
            return work  # A cycle, as in a compiled model.

        alive.add(work)
        assert len(alive) == 1
        return work

    gc.disable()
    try:
        fastest(range(3), set_up)
    finally:
        gc.enable()
