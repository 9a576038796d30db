"""`import` and `export`: between a run and the tensors of the authors' checkpoints."""

import contextlib
import hashlib
from collections.abc import Sequence

import jax
import msgspec
from etils import epath

from vlc_jax.config import load_config, override, settings
from vlc_jax.errors import InputError
from vlc_jax.families import family_of
from vlc_jax.mesh import Devices
from vlc_jax.run import Run, RunManifest, check_empty
from vlc_jax.training.checkpoints import Checkpoints, Progress
from vlc_jax.training.evaluation import load_model
from vlc_jax.weights import release
from vlc_jax.weights.table import Tensors


def import_run(
    tensors: Tensors,
    source: object,
    answers: Sequence[str] | None,
    out: epath.PathLike,
    sets: Sequence[str] = (),
) -> None:
    folder, tensors = epath.Path(out), release.without_prefix(tensors)
    check_empty(folder)
    sizes = release.read_sizes(tensors, source)
    if sizes.answers is None:
        answers = [""]  # Fine-tuning makes the answer layer afresh.
    elif answers is None or len(answers) != sizes.answers:
        given = "none were" if answers is None else f"{len(answers):,} were"
        raise InputError(
            f"{source} has {sizes.answers:,} answers, but {given} given with --answers."
        )

    config = load_config("aokvqa-authors" if sizes.model.inferences else "vqa-authors")
    config = override(msgspec.structs.replace(config, model=sizes.model), sets)
    blueprint = family_of(config, sizes.widths, answers).blueprint
    weights = release.from_release(tensors, sizes, blueprint.shapes, source)
    content = hashlib.sha256()
    for value in weights.values():
        content.update(value.data)
    weights |= blueprint.initial(config.seed, sorted(set(blueprint.shapes) - set(weights)))

    manifest = RunManifest(
        id=content.hexdigest()[:24],
        config=config,
        widths=sizes.widths,
        inputs={},
        records=None,
        has_unknown_history=True,
        has_masked_word_head=sizes.answers is None,
    )
    Run.create(folder, manifest, answers, images=[])
    with contextlib.closing(Checkpoints(folder, keep=1)) as checkpoints:
        checkpoints.save(Progress(finished=True), weights=Devices().replicate(weights))


def export_run(run: Run) -> Tensors:
    model = run.config.model
    if not isinstance(model, settings.VLCBert) or run.manifest.has_masked_word_head:
        raise InputError(f"{run.folder} is not a VL-BERT or VLC-BERT that answers questions.")
    if model.inferences and run.manifest.widths.embedding != model.width:
        raise InputError(f"The authors' code needs sentence embeddings {model.width} wide.")
    weights = load_model(run, Devices()).weights
    tensors = release.to_release(jax.device_get(weights), model)
    # The release saves from, and loads into, a model wrapped for several GPUs.
    return {f"module.{name}": value for name, value in tensors.items()}
