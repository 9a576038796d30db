"""What `train` checks before it touches a run's folder."""

import logging
from collections.abc import Sequence

import msgspec
from etils import epath

from vlc_jax.config import Config, differences, settings
from vlc_jax.config.settings import PREPARING
from vlc_jax.errors import InputError, some_of
from vlc_jax.files import exists
from vlc_jax.records.reader import Records
from vlc_jax.run import MANIFEST, Run, RunManifest, check_empty
from vlc_jax.training.checkpoints import Checkpoints, Progress
from vlc_jax.training.fit import check_vit

log = logging.getLogger(__name__)
# These change how a run is carried out, not what it computes.
FREE_ON_RESUME = {
    f"train.{key}"
    for key in ("accumulation", "fsdp", "log_every", "checkpoint_every", "keep_checkpoints")
}


def as_prepared(config: Config, records: Records, explicit: Sequence[str]) -> Config:
    """Takes the preparing settings from the records, since the run will learn from those."""
    prepared = msgspec.convert(records.manifest.settings, Config)
    actual = msgspec.structs.replace(config, **{key: getattr(prepared, key) for key in PREPARING})
    changes = differences(config, actual)
    insisted = [change for key, change in changes.items() if key in ("dataset", *explicit)]
    if insisted:
        raise InputError(f"{records.folder} was prepared otherwise: {'; '.join(insisted)}.")
    if changes:
        log.warning("Going by how the records were prepared: %s.", "; ".join(changes.values()))
    return actual


def evaluated_split(config: Config, records: Records) -> str | None:
    """The split to score after each epoch, which must not hold training questions."""
    train = config.train
    training = records.questions(*train.splits)
    if not all(question.answers for question in training):
        raise InputError(f"{records.folder} has no answers for {', '.join(train.splits)}.")
    if train.eval_split is None:
        return None
    if train.eval_split not in records.manifest.splits and not train.patience:
        log.warning(
            "The records have no '%s' split; training without evaluation.", train.eval_split
        )
        return None
    evaluated = records.questions(train.eval_split)
    if not all(question.answers for question in evaluated):
        raise InputError(
            f"'{train.eval_split}' has no answers to score. Set train.eval_split=null."
        )

    if train.patience and all(question.difficult for question in evaluated):
        raise InputError(
            f"train.patience has no accuracy to watch: all of '{train.eval_split}' is difficult."
        )

    digests = dict(records.image_names)
    seen = {(digests[question.image], question.text) for question in training}
    shared = [q.id for q in evaluated if (digests[q.image], q.text) in seen]
    # Official splits are what they are, even where an image appears in two of them.
    is_leak = train.eval_split in train.splits or (shared and config.dataset == "custom")
    if is_leak and not train.allow_overlap:
        raise InputError(
            f"'{train.eval_split}' has questions that are trained on: {some_of(shared)}. "
            "Remove them, or set train.allow_overlap=true."
        )
    return train.eval_split


def batch_parts(train: settings.Train, devices: int) -> int:
    """How many ways each batch is split. Parts that come out uneven are padded."""
    parts = devices * train.accumulation
    if train.batch_size < parts:
        raise InputError(
            f"train.batch_size={train.batch_size} cannot be split over {devices} devices and "
            f"{train.accumulation} passes (train.accumulation): it must be at least {parts}."
        )
    return parts


def check_folder(folder: epath.Path, manifest: RunManifest, records: Records) -> None:
    """Refuses a folder that holds anything but this very run."""
    if exists(folder / MANIFEST):
        _check_same_recipe(Run(folder), manifest, records)
    else:
        check_empty(folder)


def check_parent(folder: epath.Path, init: Run, progress: Progress) -> None:
    """A run from an unfinished parent may be resumed, but must not pass for one from its end."""
    parent = Run(folder).manifest.ancestors[0]
    if parent.unfinished_at is None:
        return
    fact = f"{folder} started from {parent.run} at step {parent.unfinished_at}, before its end"
    if progress.finished and Checkpoints(init.folder).progress().step != parent.unfinished_at:
        raise InputError(f"{fact}. To start from its present weights, choose a new folder.")
    log.warning("%s.", fact)


def check_shared(folder: epath.Path, manifest: RunManifest, records: Records) -> None:
    """Each host must find the run that the leader made, and have been told to train the same."""
    if not exists(folder / MANIFEST):
        raise InputError(
            f"{folder} is not shared by all hosts. Put it in a bucket or on a shared file system."
        )
    _check_same_recipe(Run(folder), manifest, records)


def _check_same_recipe(run: Run, manifest: RunManifest, records: Records) -> None:
    changes = differences(manifest.config, run.manifest.config)
    faults = [change for key, change in changes.items() if key not in FREE_ON_RESUME]
    if not records.manifest.matches(run.manifest.records):
        faults.append("the records are different")
    if [one.id for one in run.manifest.ancestors] != [one.id for one in manifest.ancestors]:
        first = run.manifest.ancestors[0].run if run.manifest.ancestors else "no other run"
        faults.append(f"--init differs (it started from {first})")
    if faults:
        raise InputError(
            f"{run.folder} holds another run: {'; '.join(faults)}. Choose a new folder."
        )
    check_vit(run, manifest.frozen_vit)
