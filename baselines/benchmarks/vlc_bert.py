"""Full-size VLC-BERT on examples like A-OKVQA's: an update, and evaluation."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import jax
import numpy as np

from baselines.synthetic import AOKVQA_ANSWERS, AOKVQA_QUESTIONS, FULL_WIDTHS
from baselines.timing import Benchmark, Side, Sides, Work, fastest, laps_on
from baselines.workload import Workload, random_weights
from vlc_jax.config import load_config, override
from vlc_jax.mesh import Devices
from vlc_jax.training.inference import BEST, Forward, smallest_batch
from vlc_jax.training.startup import start_jax
from vlc_jax.training.step import Stepper

if TYPE_CHECKING:
    from baselines.learner import Learner, Setup

CONFIG = load_config("aokvqa")
UPDATES, EVALUATED = 3, 256
Kind = Literal["tuned", "tuned-without-graphs", "released"]
KINDS = get_args(Kind)


def _workload(dtype: str, examples: int, regions: int | None = None, batch: int = 64) -> Workload:
    config = override(CONFIG, [f"model.dtype={dtype}", f"train.batch_size={batch}"])
    return Workload(config, examples, regions)


def our_updates(dtype: str, **sizes: int) -> Side:
    start_jax()
    job, devices = _workload(dtype, AOKVQA_QUESTIONS, **sizes), Devices()
    stepper = Stepper(job.family.blueprint, CONFIG.train, len(job.schedule), CONFIG.seed, devices)
    on_host = job.training_batches(UPDATES, multiple=devices.count)
    batches, laps = [*map(devices.shard, on_host)], laps_on(jax.default_backend())
    state = stepper.start(random_weights(job.family.blueprint))
    go_on = devices.shard(np.zeros(devices.count, bool))

    def work() -> None:
        nonlocal state
        for batch in batches * laps:
            state, _ = stepper.update(state, batch, {}, go_on)
        jax.block_until_ready(state)

    needed = np.mean([*map(job.operations, on_host)])
    return Side(work, f"{needed / 1e12:.2f} TFLOP on real tokens", laps)


def our_evaluation(dtype: str) -> Side:
    start_jax()
    job, devices = _workload(dtype, EVALUATED), Devices()
    forward, blueprint = Forward(job.family, devices), job.family.blueprint
    weights = devices.replicate(blueprint.for_inference(random_weights(blueprint)))
    on_host = job.evaluation_batches(smallest_batch(), multiple=devices.count)
    batches, laps = [*map(devices.shard, on_host)], laps_on(jax.default_backend())

    def work() -> object:
        return jax.device_get([forward.apply(weights, batch, {}) for batch in batches * laps])

    return Side(work, laps=laps)


def their_updates(kind: Kind, dtype: str, **sizes: int) -> Side:
    from baselines.learner import DEVICE, RELEASED, to_passes

    job, laps = _workload(dtype, AOKVQA_QUESTIONS, **sizes), laps_on(DEVICE.type)
    batches = {packed: job.training_batches(UPDATES, packed) for packed in (False, True)}

    def set_up(setup: Setup, count: int = 1) -> Work:
        learner = _learner(job, setup)
        updates = [to_passes(batch, setup) for batch in batches[setup.packed][:count]]
        return lambda: [learner.update(passes) for passes in updates * laps][-1]["loss"].item()

    setup = RELEASED if kind == "released" else fastest(_setups(kind, dtype), set_up)
    return Side(set_up(setup, UPDATES), str(setup), laps)


def their_evaluation(kind: Kind, dtype: str) -> Side:
    import torch

    from baselines.learner import DEVICE, RELEASED, to_passes
    from preprocess.kernels import use_faster_kernels

    job, laps = _workload(dtype, EVALUATED), laps_on(DEVICE.type)

    def set_up(setup: Setup) -> Work:
        learner = _learner(job, setup)
        if setup.bfloat16:  # Cast once, rather than on every call.
            for module in learner.model.modules():
                if isinstance(module, torch.nn.Linear):
                    module.bfloat16()
        if not (setup.as_released or setup.compiled):
            use_faster_kernels(learner.model.vlbert["encoder"])
        # The whole split is one batch, so that sorting by length leaves the least padding.
        passes = to_passes(job.evaluation_batches(EVALUATED, setup.packed)[0], setup)
        return lambda: torch.cat(
            [learner.logits(passes)[1].topk(BEST).indices for _ in range(laps)]
        ).cpu()

    if kind == "released":
        setup = RELEASED._replace(passes=EVALUATED // 16)
    else:
        setup = fastest(_setups(kind, dtype, cpu_passes=4), set_up)
    return Side(set_up(setup), str(setup), laps)


def _setups(kind: Kind, dtype: str, cpu_passes: int = 1) -> list[Setup]:
    from baselines.learner import DEVICE, Setup

    packed = Setup(1, packed=True)
    compiled = packed._replace(compiled=True)
    if DEVICE.type == "cpu":
        setups = [Setup(4), packed, packed._replace(passes=2), compiled]
        setups = [setup._replace(passes=cpu_passes * setup.passes) for setup in setups]
    else:
        setups = [Setup(1), Setup(4), packed, compiled]
        setups += [compiled._replace(graphed=True)] * (kind == "tuned")
    return [setup._replace(bfloat16=dtype == "bfloat16") for setup in setups]


def _learner(job: Workload, setup: Setup) -> Learner:
    from baselines.learner import Learner, load_weights
    from baselines.vlc_bert import VLCBert

    model = VLCBert(job.model, FULL_WIDTHS, AOKVQA_ANSWERS, setup.as_released)
    load_weights(model, random_weights(job.family.blueprint))
    return Learner(model, CONFIG.train, len(job.schedule), setup)


def _updates(kinds: tuple[Kind, ...], **sizes: Any) -> Benchmark:
    theirs: Sides = {kind: partial(their_updates, kind, **sizes) for kind in kinds}
    return Benchmark({"ours": partial(our_updates, **sizes), **theirs}, UPDATES, "update")


BENCHMARKS = {
    "train-step": _updates(KINDS),
    "train-step-36": _updates(("tuned",), regions=36),
    "train-step-512": _updates(("tuned",), batch=512),
    "evaluate": Benchmark(
        {"ours": our_evaluation, **{kind: partial(their_evaluation, kind) for kind in KINDS}},
        EVALUATED,
        "question",
    ),
}
