"""`train`: starts a run, or resumes the one in its folder."""

import contextlib
import logging
from collections.abc import Sequence

import jax
from etils import epath
from jax.experimental import multihost_utils

from vlc_jax.config import Config
from vlc_jax.data.batch import Plan
from vlc_jax.data.order import shuffled_epochs
from vlc_jax.errors import InputError
from vlc_jax.families import family_of
from vlc_jax.families.base import Family, Parent
from vlc_jax.files import copy_folder, digest, is_remote
from vlc_jax.mesh import Devices
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import SELECTOR
from vlc_jax.run import MANIFEST, Ancestor, Run, RunManifest, check_empty
from vlc_jax.training import guards
from vlc_jax.training.checkpoints import Checkpoints, Progress
from vlc_jax.training.evaluation import load_model
from vlc_jax.training.inference import Forward, Predictor
from vlc_jax.training.loop import Loop
from vlc_jax.training.step import Stepper

log = logging.getLogger(__name__)


def train(
    config: Config,
    records: Records,
    out: epath.PathLike,
    init: Run | None = None,
    explicit: Sequence[str] = (),
) -> Progress:
    """Trains until finished or told to stop. `explicit` are the keys that the user set by hand."""
    folder = epath.Path(out)
    config = guards.as_prepared(config, records, explicit)
    settings, devices = config.train, Devices(config.train.fsdp)
    parts = devices.count * settings.accumulation
    if settings.batch_size < parts:
        raise InputError(
            f"train.batch_size={settings.batch_size} cannot be split over {devices.count} devices "
            f"and {settings.accumulation} passes (train.accumulation): it must be at least {parts}."
        )
    eval_split = guards.evaluated_split(config, records)
    family = family_of(config, records.manifest.widths, records.vocabulary.answers)
    manifest = _manifest(config, records, family, init)

    progress = Progress()
    if (folder / MANIFEST).exists():
        guards.check_same_recipe(Run(folder), manifest)
        progress = Checkpoints(folder).progress()
    else:
        check_empty(folder)
    if progress.finished:
        log.info("%s is already trained.", folder)
        return progress

    # Whatever can be refused is refused before the folder is made.
    weights = (
        None
        if progress.step
        else family.starting_weights(records, _parent(init, records, family, devices))
    )
    examples = len(records.examples(*settings.splits))
    schedule = shuffled_epochs(examples, settings.batch_size, settings.epochs, config.seed)
    if len(schedule) < settings.warmup_steps:
        log.warning(
            "The run ends after %d updates, before its train.warmup_steps do.", len(schedule)
        )
    feed = family.feed(records, settings.splits, Plan(schedule, parts, config.seed), devices)
    predictor = (
        Predictor(Forward(family, devices), records, eval_split, settings.batch_size)
        if eval_split
        else None
    )
    stepper = Stepper(family.blueprint, settings, len(schedule), config.seed, devices)

    multihost_utils.sync_global_devices("checked")
    with guards.sole_trainer(folder, devices.is_leader):
        if (folder / MANIFEST).exists() and devices.is_leader:  # Perhaps made in the meantime.
            guards.check_same_recipe(Run(folder), manifest)
        if devices.is_leader and not progress.step:
            images = {key for image in records.images_of(*settings.splits) for key in image}
            Run.create(
                folder, manifest, family.answers, images | (init.trained_images if init else set())
            )
            if "selector" in manifest.prepared:
                copy_folder(records.folder / SELECTOR, folder / SELECTOR)
        with contextlib.closing(Checkpoints(folder, settings.keep_checkpoints)) as checkpoints:
            progress = checkpoints.progress()
            if progress.step:
                log.info("Resuming %s at step %d.", folder, progress.step)
                state, best = checkpoints.resume(progress, stepper.abstract_state)
            else:
                assert weights is not None
                state, best = stepper.start(weights), None
            del weights
            loop = Loop(settings, stepper, feed, schedule, predictor, checkpoints, progress, best)
            return loop.run(state)


def _manifest(config: Config, records: Records, family: Family, init: Run | None) -> RunManifest:
    ancestors = (
        [Ancestor(str(init.folder), init.manifest.id), *init.manifest.ancestors] if init else []
    )
    fingerprint = records.manifest.fingerprint
    return RunManifest(
        id=digest([config, fingerprint, [ancestor.id for ancestor in ancestors]]),
        config=config,
        widths=records.manifest.widths,
        inputs={key: records.manifest.inputs[key] for key in family.inputs},
        records=fingerprint,
        records_folder=str(
            records.folder if is_remote(records.folder) else records.folder.resolve()
        ),
        prepared=records.manifest.notes,
        ancestors=ancestors,
        has_unknown_history=bool(init and init.manifest.has_unknown_history),
    )


def _parent(init: Run | None, records: Records, family: Family, devices: Devices) -> Parent | None:
    if init is None:
        return None
    init.check_fit(records, family.inputs)
    _, weights = load_model(init, devices)
    return Parent(str(init.folder), jax.device_get(weights), init.manifest.has_masked_word_head)
