"""One epoch of the binary attention model, with the frozen ViT's patches already on the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from msgspec.structs import replace

from baselines.timing import Benchmark, Side, Sides, Work, fastest
from baselines.workload import random_weights
from vlc_jax.config import load_config, settings
from vlc_jax.data.batch import Plan
from vlc_jax.data.order import shuffled_epochs
from vlc_jax.data.pairs import PairFeed
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Blueprint
from vlc_jax.models.binary import BinaryVqa
from vlc_jax.training.startup import start_jax
from vlc_jax.training.step import Stepper

CONFIG = load_config("binary-attention")
assert isinstance(CONFIG.model, settings.BinaryAttention)
MODEL = CONFIG.model
# The balanced scenes' training split.
QUESTIONS, IMAGES, PATCHES, WIDTH = 22055, 20629, 49, 768


def _data(dtype: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Patches, each question's image, vector and label, and the epoch's batches."""
    random = np.random.default_rng(0)
    some = random.normal(0, PATCHES**-0.5, (256, PATCHES, WIDTH)).astype(jnp.dtype(dtype))
    return (
        some[np.arange(IMAGES) % len(some)],
        np.arange(QUESTIONS, dtype=np.int32) % IMAGES,
        random.normal(0, WIDTH**-0.5, (QUESTIONS, WIDTH)).astype(np.float16),
        random.integers(2, size=QUESTIONS).astype(np.float32),
        shuffled_epochs(QUESTIONS, CONFIG.train.batch_size, epochs=1, seed=0),
    )


def ours(dtype: str) -> Side:
    start_jax()
    devices, (patches, image_of, vectors, labels, schedule) = Devices(), _data(dtype)
    feed = PairFeed(
        devices.replicate(patches), image_of, vectors, labels, Plan(schedule, devices.count)
    )
    model = replace(MODEL, dtype=dtype)
    blueprint = Blueprint(lambda rngs: BinaryVqa(model, WIDTH, WIDTH, None, rngs))
    stepper = Stepper(blueprint, CONFIG.train, len(schedule), CONFIG.seed, devices)
    state = stepper.start(random_weights(blueprint))
    go_on = devices.shard(np.zeros(devices.count, bool))

    def work() -> None:
        nonlocal state
        for batch in devices.stream(feed, range(len(feed))):
            state, _ = stepper.update(state, batch, feed.resident, go_on)
        jax.block_until_ready(state)

    return Side(work)


def theirs(shortcut: bool, dtype: str) -> Side:
    import torch

    from baselines.binary import PatchAttention, ShortcutAttention
    from baselines.graphs import graphed
    from baselines.learner import DEVICE

    table, *arrays, schedule = _data(dtype)
    patches = torch.from_numpy(table.view(np.int16)).view(getattr(torch, dtype)).to(DEVICE)
    image_of, vectors, labels = (torch.tensor(array, device=DEVICE) for array in arrays)
    vectors = vectors.to(patches.dtype)
    batches = [torch.tensor(examples[examples >= 0], device=DEVICE) for examples in schedule]

    on_gpu = DEVICE.type == "cuda"

    def set_up(compiled: bool, steps: int = 30) -> Work:
        model = (ShortcutAttention if shortcut else PatchAttention)(MODEL, WIDTH, WIDTH).to(DEVICE)
        optimizer = torch.optim.Adam(
            model.parameters(), CONFIG.train.learning_rate, fused=True, capturable=on_gpu
        )
        if compiled:
            model.compile(dynamic=False)

        def update(examples: torch.Tensor) -> torch.Tensor:
            with torch.autocast(DEVICE.type, torch.bfloat16, dtype == "bfloat16"):
                logits = model(patches.index_select(0, image_of[examples]), vectors[examples])
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[examples])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        step = graphed(update) if on_gpu else update
        return lambda: [*map(step, batches[:steps])][-1].item()

    compiled = fastest((False, True), set_up, rounds=3)
    return Side(
        set_up(compiled, len(batches)), ("compiled" if compiled else "eager") + ", graphed" * on_gpu
    )


SIDES: Sides = {
    "ours": ours,
    "tuned": partial(theirs, False),
    "tuned-with-shortcut": partial(theirs, True),
}
BENCHMARKS = {"binary-train": Benchmark(SIDES, 1, "epoch")}
