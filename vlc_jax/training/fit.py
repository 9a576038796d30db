"""Whether a stored run's weights mean anything with other inputs or settings."""

import logging
from collections.abc import Iterator, Sequence

from vlc_jax.config import differences, settings
from vlc_jax.errors import InputError
from vlc_jax.records.contents import preparing_settings
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import BY_WEIGHTS, SELECTOR
from vlc_jax.run import Run

log = logging.getLogger(__name__)

WIDTH_OF_INPUT = {"tokenizer": "word_pieces", "features": "features", "embedder": "embedding"}
# The rest of `model` is the architecture.
FREE_AFTER_TRAINING = (
    "dtype",
    "vit",
    "dropout",
    "mirror",
    "attention_loss",
    "supervised_questions",
)


def check_architecture(run: Run) -> None:
    """Refuses a `--set` that the weights were not trained for, even if their shapes would do."""
    trained, asked = run.manifest.config.model, run.config.model
    free = set(FREE_AFTER_TRAINING)
    if all(isinstance(model, settings.VLCBert) and model.inferences for model in (trained, asked)):
        free.add("inferences")
    if fixed := [f"model.{key}" for key in differences(trained, asked) if key not in free]:
        raise InputError(f"The weights of {run.folder} fix {', '.join(fixed)}. Train a new run.")


def is_other_vit(run: Run, frozen_vit: str | None) -> bool:
    return frozen_vit is not None and run.manifest.frozen_vit not in (None, frozen_vit)


def check_vit(run: Run, frozen_vit: str | None) -> None:
    if is_other_vit(run, frozen_vit):
        raise InputError(
            f"model.vit is not the ViT that {run.folder} was trained on: its files differ. "
            "Put the original back."
        )


def check_preparing(run: Run, records: Records) -> None:
    """Refuses a `--set` that only `prepare` could honour, lest it pass for having no effect."""
    asked = preparing_settings(run.config)
    changed = differences(preparing_settings(run.manifest.config), asked)
    unmet = differences(asked, records.manifest.settings)
    if faults := [unmet[key] for key in changed if key in unmet]:
        raise InputError(f"{records.folder} was prepared otherwise: {'; '.join(faults)}.")


def check_records(run: Run, records: Records, inputs: Sequence[str]) -> None:
    """Refuses records whose `inputs` came from other models than the run's did."""
    if "inferences" in inputs and "inferences" not in records.manifest.inputs:
        faults = ["it holds no inferences"]
    else:
        faults = [*_other_models(run, records, inputs), *_other_widths(run, records, inputs)]
    if faults:
        raise InputError(f"{records.folder} does not fit {run.folder}: {'; '.join(faults)}.")
    lacks_selector = SELECTOR in run.manifest.prepared.keys() - records.manifest.notes.keys()
    if lacks_selector and "inferences" in inputs:
        log.warning(
            "%s was trained with a fine-tuned selector, and %s was ranked without one. "
            "Prepare with the training split in the data folder.",
            run.folder,
            records.folder,
        )


def _other_models(run: Run, records: Records, inputs: Sequence[str]) -> Iterator[str]:
    notes = run.manifest.prepared, records.manifest.notes
    for key in (key for key in inputs if key in run.manifest.inputs):
        mine, theirs = run.manifest.inputs[key], records.manifest.inputs.get(key)
        change = f"{key} is {theirs!r}, not {mine!r}"
        # A local model is known by its weights, wherever it lies.
        old, new = (one.get(BY_WEIGHTS, {}).get(key) for one in notes)
        if (old == new) if old and new else (mine == theirs):
            continue
        if key == "inferences":  # Other sentences in the same embedding space are a valid input.
            log.warning(
                "%s was made otherwise than %s was trained: %s.", records.folder, run.folder, change
            )
        else:
            yield change if mine != theirs else f"{key} is {mine!r} with changed files"


def _other_widths(run: Run, records: Records, inputs: Sequence[str]) -> Iterator[str]:
    # A trained run has its records' widths, even of inputs that it never read.
    read = run.manifest.inputs if run.manifest.records else WIDTH_OF_INPUT
    for key, width in WIDTH_OF_INPUT.items():
        need, have = (getattr(one.manifest.widths, width) for one in (run, records))
        if key in inputs and key in read and need not in (0, have):
            yield f"the {width} width is {have}, not {need}"
