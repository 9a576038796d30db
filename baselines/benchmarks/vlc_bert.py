"""Full-size VLC-BERT on examples like A-OKVQA's: an update, and evaluation."""

from functools import partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from baselines.synthetic import AOKVQA_ANSWERS, AOKVQA_QUESTIONS, FULL_WIDTHS
from baselines.timing import Benchmark, Side, Work, fastest
from baselines.workload import Workload, random_weights
from vlc_jax.config import load_config, override
from vlc_jax.mesh import Devices
from vlc_jax.training.inference import BEST, Forward
from vlc_jax.training.startup import start_jax
from vlc_jax.training.step import Stepper

if TYPE_CHECKING:
    from baselines.learner import Learner, Setup

CONFIG = load_config("aokvqa")
UPDATES, EVALUATED = 3, 256


def _workload(dtype: str, examples: int, regions: int | None = None) -> Workload:
    return Workload(override(CONFIG, [f"model.dtype={dtype}"]), examples, regions)


def our_updates(dtype: str, regions: int | None = None) -> Side:
    start_jax()
    job, devices = _workload(dtype, AOKVQA_QUESTIONS, regions), Devices()
    stepper = Stepper(job.family.blueprint, CONFIG.train, len(job.schedule), CONFIG.seed, devices)
    batches = [
        devices.shard(batch) for batch in job.training_batches(UPDATES, multiple=devices.count)
    ]
    state = stepper.start(random_weights(job.family.blueprint))
    go_on = devices.shard(np.zeros(devices.count, bool))

    def work() -> None:
        nonlocal state
        for batch in batches:
            state, _ = stepper.update(state, batch, {}, go_on)
        jax.block_until_ready(state)

    return Side(work)


def our_evaluation(dtype: str) -> Side:
    start_jax()
    job, devices = _workload(dtype, EVALUATED), Devices()
    forward, blueprint = Forward(job.family, devices), job.family.blueprint
    weights = devices.replicate(blueprint.for_inference(random_weights(blueprint)))
    batches = [
        *map(devices.shard, job.evaluation_batches(CONFIG.train.batch_size, multiple=devices.count))
    ]
    return Side(lambda: jax.device_get([forward.apply(weights, batch, {}) for batch in batches]))


def their_updates(dtype: str, tuned: bool, regions: int | None = None) -> Side:
    from baselines.learner import RELEASED, to_passes

    job = _workload(dtype, AOKVQA_QUESTIONS, regions)
    batches = {packed: job.training_batches(UPDATES, packed) for packed in (False, True)}

    def set_up(setup: "Setup", count: int = 1) -> Work:
        learner = _learner(job, setup)
        updates = [to_passes(batch, setup) for batch in batches[setup.packed][:count]]
        return lambda: [learner.update(passes) for passes in updates][-1]["loss"].item()

    setup = fastest(_setups(dtype), set_up) if tuned else RELEASED
    return Side(set_up(setup, UPDATES), str(setup))


def their_evaluation(dtype: str, tuned: bool) -> Side:
    import torch

    from baselines.learner import RELEASED, Setup, to_passes
    from preprocess.kernels import use_faster_kernels

    job = _workload(dtype, EVALUATED)

    def set_up(setup: Setup) -> Work:
        learner = _learner(job, setup)
        if setup.bfloat16:  # Cast once, rather than on every call.
            for module in learner.model.modules():
                if isinstance(module, torch.nn.Linear):
                    module.bfloat16()
        if tuned and not setup.compiled:
            use_faster_kernels(learner.model.vlbert["encoder"])
        # The whole split is one batch, so that sorting by length leaves the least padding.
        passes = to_passes(job.evaluation_batches(EVALUATED, setup.packed)[0], setup)
        return lambda: learner.logits(passes)[1].topk(BEST).indices.cpu()

    more_passes = [one._replace(passes=4 * one.passes) for one in _setups(dtype)]
    setup = fastest(more_passes, set_up) if tuned else RELEASED._replace(passes=EVALUATED // 16)
    return Side(set_up(setup), str(setup))


def _setups(dtype: str) -> list["Setup"]:
    from baselines.learner import DEVICE, Setup

    setups = [
        Setup(4),
        Setup(1, packed=True),
        Setup(2, packed=True),
        Setup(1, packed=True, compiled=True),
    ]
    if DEVICE.type == "cuda":
        setups += [Setup(1), Setup(1, compiled=True)]
    return [setup._replace(bfloat16=dtype == "bfloat16") for setup in setups]


def _learner(job: Workload, setup: "Setup") -> "Learner":
    from baselines.learner import Learner, load_weights
    from baselines.vlc_bert import VLCBert

    model = VLCBert(job.model, FULL_WIDTHS, AOKVQA_ANSWERS, setup.as_released)
    load_weights(model, random_weights(job.family.blueprint))
    return Learner(model, CONFIG.train, len(job.schedule), setup)


BENCHMARKS = {
    "train-step": Benchmark(
        {
            "ours": our_updates,
            "tuned": partial(their_updates, tuned=True),
            "released": partial(their_updates, tuned=False),
        },
        UPDATES,
        "update",
    ),
    "train-step-36": Benchmark(
        {
            "ours": partial(our_updates, regions=36),
            "tuned": partial(their_updates, tuned=True, regions=36),
        },
        UPDATES,
        "update",
    ),
    "evaluate": Benchmark(
        {
            "ours": our_evaluation,
            "tuned": partial(their_evaluation, tuned=True),
            "released": partial(their_evaluation, tuned=False),
        },
        EVALUATED,
        "question",
    ),
}
