"""What `train` checks before it touches a run's folder."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

import filelock
import msgspec
from etils import epath

from vlc_jax.config import Config, differences
from vlc_jax.config.settings import PREPARING
from vlc_jax.errors import InputError, some_of
from vlc_jax.files import is_remote
from vlc_jax.records.reader import Records
from vlc_jax.run import Run, RunManifest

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


def check_same_recipe(run: Run, manifest: RunManifest) -> None:
    changes = differences(run.manifest.config, manifest.config)
    faults = [change for key, change in changes.items() if key not in FREE_ON_RESUME]
    if run.manifest.records != manifest.records:
        faults.append("the records are different")
    if [one.id for one in run.manifest.ancestors] != [one.id for one in manifest.ancestors]:
        first = run.manifest.ancestors[0].run if run.manifest.ancestors else "no other run"
        faults.append(f"--init differs (it started from {first})")
    if faults:
        raise InputError(
            f"{run.folder} holds another run: {'; '.join(faults)}. Choose a new folder for this one."
        )


@contextlib.contextmanager
def sole_trainer(folder: epath.Path, is_leader: bool) -> Iterator[None]:
    if not is_leader or is_remote(folder):
        yield
        return
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another trainer is writing to {folder}.") from error
    with held:
        yield
