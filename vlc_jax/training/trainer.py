"""`train`: starts a run, or resumes the one in its folder."""

import logging
from collections.abc import Sequence

import jax
from etils import epath

from vlc_jax.config import Config
from vlc_jax.data.batch import Plan
from vlc_jax.data.order import shuffled_epochs
from vlc_jax.mesh import Devices
from vlc_jax.models.hardware import resolve_dtype
from vlc_jax.records.reader import Records
from vlc_jax.run import Run
from vlc_jax.training import guards, hosts
from vlc_jax.training.checkpoints import Checkpoints, Progress
from vlc_jax.training.inference import Forward, Predictor
from vlc_jax.training.lock import Confirm, sole_trainer
from vlc_jax.training.loop import Loop
from vlc_jax.training.metrics import Metrics
from vlc_jax.training.recipe import Recipe
from vlc_jax.training.step import Stepper

log = logging.getLogger(__name__)


@hosts.leaving_on_error()
def train(
    config: Config,
    records: Records,
    out: epath.PathLike,
    init: Run | None = None,
    explicit: Sequence[str] = (),
) -> Progress:
    """Trains until finished or told to stop. `explicit` are the keys that the user set by hand."""
    folder = epath.Path(out)
    with hosts.together():
        recipe = Recipe(config, records, init, explicit)
    progress = _progress_so_far(recipe, folder)
    if init and progress.step:
        guards.check_parent(folder, init, progress)
    # Not even the lock is put into a finished run, or into a folder that holds something else.
    if not progress.finished:
        with sole_trainer(folder) as confirm_lock:
            # Another trainer may have gone on until just now.
            if not (progress := _progress_so_far(recipe, folder)).finished:
                return _train_from(progress, recipe, folder, confirm_lock)
    log.info("%s is already trained.", folder)
    return progress


def _progress_so_far(recipe: Recipe, folder: epath.Path) -> Progress:
    hosts.from_leader(lambda: guards.check_folder(folder, recipe.manifest, recipe.records))
    return Checkpoints(folder).progress()


def _train_from(
    progress: Progress, recipe: Recipe, folder: epath.Path, confirm_lock: Confirm
) -> Progress:
    config, records, family = recipe.config, recipe.records, recipe.family
    settings = config.train
    with hosts.together():
        devices, plan = Devices(settings.fsdp), _plan(recipe)
    steps = len(plan.schedule)
    stepper = Stepper(family.blueprint, settings, steps, config.seed, devices)
    checkpoints = Checkpoints(folder, settings.keep_checkpoints)

    kind, dtype = jax.devices()[0].device_kind, resolve_dtype(config.model.dtype)
    log.info("Training in %s on %d x %s.", dtype, devices.count, kind)
    if progress.step:
        log.info("Resuming %s at step %d.", folder, progress.step)
        state, best = checkpoints.resume(stepper.abstract_state)
    else:
        state, best = stepper.start(recipe.starting_weights(devices)), None
    feed, predictor = family.feed(records, settings.splits, plan, devices), None
    if split := recipe.eval_split:
        predictor = Predictor(Forward(family, devices), records, split, settings.batch_size)

    # Only now, when nothing is left to refuse, is the run made.
    if not progress.step:
        hosts.from_leader(lambda: recipe.create_run(folder))
    with hosts.together():
        guards.check_shared(folder, recipe.manifest, records)
        metrics = Metrics(folder, progress.step, steps, confirm_lock)
    return Loop(
        settings, stepper, feed, plan.schedule, predictor, checkpoints, metrics, progress, best
    ).run(state)


def _plan(recipe: Recipe) -> Plan:
    settings, seed = recipe.config.train, recipe.config.seed
    examples = len(recipe.records.examples(*settings.splits))
    schedule = shuffled_epochs(examples, settings.batch_size, settings.epochs, seed)
    if len(schedule) < settings.warmup_steps:
        log.warning(
            "The run ends after %d updates, before its train.warmup_steps do.", len(schedule)
        )
    return Plan(schedule, guards.batch_parts(settings, jax.device_count()), seed)
