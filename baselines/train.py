"""Trains the PyTorch VLC-BERT from the same config, records, batches and starting weights as ours.

It writes an ordinary run, so `vlc-jax report OURS THEIRS` lays the two curves side by side.
"""

import argparse
import contextlib
import sys

import jax
import numpy as np
import torch
from etils import epath

from baselines import learner
from baselines.vlc_bert import VLCBert
from preprocess.workers import Workers
from vlc_jax.allocator import restart_with_tuned_allocator
from vlc_jax.cli.main import ARGUMENTS, show_our_messages
from vlc_jax.config import load_config, settings
from vlc_jax.data.batch import Plan, Share
from vlc_jax.data.order import in_batches, shuffled_epochs
from vlc_jax.data.prefetch import prefetch
from vlc_jax.errors import InputError
from vlc_jax.mesh import Devices
from vlc_jax.records.reader import Records
from vlc_jax.run import Run, check_empty
from vlc_jax.training.checkpoints import Checkpoints, Progress
from vlc_jax.training.metrics import Metrics
from vlc_jax.training.recipe import Recipe
from vlc_jax.training.window import Window
from vlc_jax.vqa.scoring import Prediction, score
from vlc_jax.vqa.vocabulary import UNKNOWN
from vlc_jax.weights import release


def train(recipe: Recipe, out: epath.Path) -> None:
    config, records, family, devices = recipe.config, recipe.records, recipe.family, Devices()
    train, model = config.train, config.model
    if not isinstance(model, settings.VLCBert) or (
        model.inferences and records.manifest.widths.embedding != model.width
    ):
        raise InputError("The baseline is VL-BERT, or VLC-BERT on embeddings as wide as the model.")
    check_empty(out)
    examples = len(records.examples(*train.splits))
    schedule = shuffled_epochs(examples, train.batch_size, train.epochs, config.seed)
    feed = family.feed(records, train.splits, Plan(schedule, training_seed=config.seed), devices)
    torch.manual_seed(config.seed)
    network = VLCBert(model, records.manifest.widths, len(family.answers))
    learner.load_weights(network, recipe.starting_weights(devices))
    bfloat16 = Workers(model.dtype).dtype == torch.bfloat16
    how = learner.Setup(train.accumulation, bfloat16, packed=True)
    pupil = learner.Learner(network, train, len(schedule), how)

    recipe.create_run(out)
    metrics = Metrics(out, 0, len(schedule), confirm_lock=lambda: None)
    batches = prefetch(lambda at: feed.batch(at, Share()), range(len(feed)), feed.threads)
    window = Window()
    for step in range(1, len(feed) + 1):
        with window.waiting():
            batch = next(batches)
        losses = pupil.update(learner.to_passes(batch, how))
        window.figures.append({name: value.item() for name, value in losses.items()})
        ends_epoch = step % (len(feed) // train.epochs) == 0
        if ends_epoch or step % train.log_every == 0:
            line = window.line(step, schedule, train.epochs)
            if ends_epoch and recipe.eval_split:
                line["accuracy"] = _accuracy(pupil, recipe, recipe.eval_split)
            metrics.add(line)
            window = Window()
    metrics.write()

    tensors = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    sizes = release.Sizes(model, records.manifest.widths, len(family.answers))
    weights = release.from_release(tensors, sizes, family.blueprint.shapes, "the baseline")
    with contextlib.closing(Checkpoints(out)) as checkpoints:
        checkpoints.save(Progress(len(feed), finished=True), weights=devices.replicate(weights))


def _accuracy(pupil: learner.Learner, recipe: Recipe, split: str) -> float:
    questions, answers = recipe.records.questions(split), recipe.family.answers
    plan = Plan(in_batches(np.arange(len(questions)), recipe.config.train.batch_size))
    feed, predictions = recipe.family.feed(recipe.records, [split], plan, Devices()), {}
    unknown = torch.tensor([answer == UNKNOWN for answer in answers])
    for step in range(len(feed)):
        passes = learner.to_passes(feed.batch(step, Share()), pupil.setup)
        order, logits = pupil.logits(passes)
        best = logits.cpu().masked_fill(unknown, -torch.inf).argmax(dim=1)
        for at, answer in zip(order.tolist(), best.tolist(), strict=True):
            predictions[questions[at].id] = Prediction(answers[answer])
    return score(recipe.config.dataset, questions, predictions)["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "--records", "--out", "--init", "--profile", "--set"):
        parser.add_argument(name, **ARGUMENTS[name])
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")  # JAX only makes the starting weights here.
    show_our_messages()
    try:
        config = load_config(arguments.config, arguments.profile, arguments.set)
        init = Run(arguments.init) if arguments.init else None
        recipe = Recipe(config, Records(arguments.records), init, (), trainer="pytorch")
        train(recipe, epath.Path(arguments.out))
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    restart_with_tuned_allocator()
    main()
