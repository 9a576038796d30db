"""The count of operations behind the benchmarks' share of peak FLOP/s."""

import pytest
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from baselines.learner import Learner, Setup, to_passes
from baselines.synthetic import AOKVQA_ANSWERS, FULL_WIDTHS
from baselines.vlc_bert import VLCBert
from baselines.workload import Workload
from vlc_jax.config import load_config


def test_operations_are_those_that_pytorch_counts_without_padding():
    job = Workload(load_config("aokvqa", sets=["model.layers=2", "train.batch_size=3"]), 3)
    setup = Setup(passes=3, bfloat16=False)
    learner = Learner(VLCBert(job.model, FULL_WIDTHS, AOKVQA_ANSWERS), job.config.train, 1, setup)
    (padded,), (packed,) = (job.training_batches(1, packed) for packed in (False, True))
    counted = 0
    for rows in to_passes(padded, setup):
        model, (x, bias, _) = learner.model, learner.model.embed(rows)
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            model.answer(model.layers[0](x, bias), bias, rows["mask_at"], rows["real_slots"])
        counted += counter.get_total_flops() - sum(counter.get_flop_counts()["Sequential"].values())

    assert job.operations(packed) == job.operations(padded)
    assert job.operations(packed) == pytest.approx(3 * counted, rel=1e-3)
