"""Checks that our VLC-BERT and the PyTorch one compute the same: float32, dropout off."""

import sys

import jax
import numpy as np

from baselines.learner import Learner, Setup, load_weights, to_passes
from baselines.synthetic import AOKVQA_ANSWERS, FULL_WIDTHS
from baselines.vlc_bert import VLCBert
from baselines.workload import Workload, random_weights
from vlc_jax.config import load_config
from vlc_jax.mesh import Devices
from vlc_jax.terminal import show
from vlc_jax.training.step import Stepper
from vlc_jax.weights.release import to_release

UPDATES, BATCH = 50, 8
# Full width but two layers, since PyTorch's float32 is slow on a CPU.
SETTINGS = ("model.layers=2", f"train.batch_size={BATCH}", "train.warmup_steps=10")
TOLERANCES = {"logits": 1e-4, "gradients": 1e-3, "losses": 1e-4, "weights": 1e-2}


def measure(sets: tuple[str, ...] = SETTINGS, updates: int = UPDATES) -> dict[str, float]:
    """The largest differences: absolute for logits, and relative for the rest."""
    config = load_config(
        "aokvqa", sets=["model.dtype=float32", "model.dropout=0", "train.epochs=1", *sets]
    )
    job, devices = Workload(config, updates * config.train.batch_size), Devices()
    blueprint = job.family.blueprint
    start = random_weights(blueprint)
    # Ours is packed and in one pass; theirs is padded and accumulated.
    setup = Setup(passes=2, bfloat16=False)
    ours = [devices.shard(batch) for batch in job.training_batches(updates, multiple=devices.count)]
    theirs = [to_passes(batch, setup) for batch in job.training_batches(updates, packed=False)]
    stepper = Stepper(blueprint, config.train, updates, config.seed, devices)
    model = load_weights(VLCBert(job.model, FULL_WIDTHS, AOKVQA_ANSWERS), start)
    learner = Learner(model, config.train, updates, setup)

    logits = np.asarray(
        jax.jit(lambda w, rows: blueprint.bind(w)(rows).logits)(start, ours[0].inputs)
    )
    order, expected = (tensor.cpu().numpy() for tensor in learner.logits(theirs[0]))
    examples = np.asarray(ours[0].example)
    in_their_order = np.concatenate([logits[examples == at] for at in order])
    found = {"logits": abs(in_their_order - expected).max()}

    gradients = to_release(jax.jit(stepper.gradients)(start, ours[0], None)[1], job.model)
    learner.backward(theirs[0])
    found["gradients"] = _worst(gradients, {n: p.grad for n, p in model.named_parameters()})
    model.zero_grad()

    before = to_release(start, job.model)
    state, go_on, gaps = stepper.start(start), devices.shard(np.zeros(devices.count, bool)), []
    for batch, passes in zip(ours, theirs, strict=True):
        state, figures = stepper.update(state, batch, {}, go_on)
        gaps.append(abs(float(figures["loss"]) / learner.update(passes)["loss"].item() - 1))
    found["losses"] = max(gaps)
    after = to_release(jax.device_get(state.weights), job.model)
    found["weights"] = _worst(
        {name: after[name] - before[name] for name in before},
        {
            name: value.cpu() - value.new_tensor(before[name], device="cpu")
            for name, value in model.state_dict().items()
        },
    )
    return {name: float(value) for name, value in found.items()}


def _worst(ours: dict, theirs: dict) -> float:
    # A key bias has no true gradient, so what each side has there is rounding noise.
    compared = {
        name: value.cpu().numpy() for name, value in theirs.items() if "key.bias" not in name
    }
    return max(
        np.linalg.norm(ours[name] - value) / np.linalg.norm(value)
        for name, value in compared.items()
    )


def main() -> None:
    found = measure()
    labels = {"losses": f"losses over {UPDATES} updates", "weights": "the weights' change in those"}
    show("parity: largest difference from PyTorch")
    for name, value in found.items():
        show(f"  {labels.get(name, name):<32}{value:.1e}  (allowed {TOLERANCES[name]:.0e})")
    sys.exit(not all(found[name] < allowed for name, allowed in TOLERANCES.items()))


if __name__ == "__main__":
    main()
