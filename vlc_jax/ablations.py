"""The supplement's comparisons: each variant over several seeds, and one report."""

import gc
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import jax

from preprocess.prepare import prepare
from vlc_jax.cache import cache_folder
from vlc_jax.config import Config, differences, override, settings
from vlc_jax.errors import InputError
from vlc_jax.records.contents import preparing_settings
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import SELECTOR
from vlc_jax.records.writer import is_records
from vlc_jax.report import write_report
from vlc_jax.report.comparison import Comparison
from vlc_jax.report.outcome import outcome_of
from vlc_jax.run import Run
from vlc_jax.training.checkpoints import Checkpoints
from vlc_jax.training.startup import start_jax
from vlc_jax.training.trainer import train
from vlc_jax.vqa.datasets import open_dataset
from vlc_jax.vqa.scoring import check_answered

log = logging.getLogger(__name__)


class Ablation(NamedTuple):
    setting: str
    # On A-OKVQA's validation split: section 2.3.
    published: float | None = None


FULL, FULL_PUBLISHED = "full", 44.95
SPLIT = "val"
ABLATIONS = {
    "no-commonsense": Ablation("model.inferences=0"),
    "inferences-5": Ablation("model.inferences=5", FULL_PUBLISHED),
    "inferences-10": Ablation("model.inferences=10", 44.57),
    "inferences-15": Ablation("model.inferences=15", 43.93),
    "tags-0": Ablation("knowledge.tags=0", 44.42),
    "tags-2": Ablation("knowledge.tags=2", FULL_PUBLISHED),
    "tags-all": Ablation("knowledge.tags=all", 44.62),
    "no-supervision": Ablation("model.supervised_questions=0", 44.89),
    "untuned-selector": Ablation("knowledge.selector_epochs=0"),
}


def run_ablations(
    config: Config, data: Path, out: Path, init: Run | None, seeds: int, only: Sequence[str] = ()
) -> list[Comparison] | None:
    """Goes on from what `out` holds. Returns None if training was told to stop."""
    if seeds < 1:
        raise InputError(f"--seeds must be at least 1, not {seeds}.")
    variants = choose_variants(config, only)
    dataset = open_dataset(config.dataset, data)
    check_answered(dataset.questions(SPLIT), dataset.files(SPLIT)[0])

    # All preparing comes first, because JAX keeps most of a GPU's memory once it starts.
    alike = {n for n in variants if preparing_settings(variants[n]) == preparing_settings(config)}
    records = {name: out / (FULL if name in alike else name) / "records" for name in variants}
    prepared = [name for name in variants if name == FULL or name not in alike]
    for name in prepared:
        _check_not_in_use(records[name], variants[name])
    for name in prepared:
        prepare(variants[name], data, records[name], cache_folder())

    start_jax()
    if init and not Checkpoints(init.folder).progress().finished:
        raise InputError(f"{init.folder} must finish first, so that all runs start alike.")
    runs = []
    for seed in range(config.seed, config.seed + seeds):
        for name, variant in variants.items():
            runs.append(folder := out / name / f"seed-{seed}")
            log.info("Run %d of %d: %s", len(runs), seeds * len(variants), folder)
            seeded = override(variant, [f"seed={seed}"])
            if not train(seeded, Records(records[name]), folder, init).finished:
                return None
            outcome_of(Run(folder), SPLIT, keep=True)
            _free_space(folder, keep_model=len(runs) == 1)
    published = {name: one.published for name, one in ABLATIONS.items() if one.published}
    if published.keys() & variants:
        published[FULL] = FULL_PUBLISHED
    return write_report(runs, out / "report.html", published=published)


def choose_variants(config: Config, only: Sequence[str]) -> dict[str, Config]:
    """The config itself first, then each ablation or setting that makes a difference to it."""
    if unknown := [name for name in only if name not in (FULL, *ABLATIONS) and "=" not in name]:
        raise InputError(
            f"No ablation is named '{unknown[0]}'. Give a setting as key=value, or one of: "
            f"{', '.join(ABLATIONS)}."
        )
    chosen = {name: one.setting for name, one in ABLATIONS.items() if name in only or not only}
    if chosen and not (isinstance(config.model, settings.VLCBert) and config.model.inferences):
        raise InputError("The ablations need a VLC-BERT config with inferences, such as aokvqa.")
    # A name is also a folder's, and a setting may hold a slash.
    chosen |= {quote(setting, safe="="): setting for setting in only if "=" in setting}

    variants = {FULL: config}
    for name, setting in chosen.items():
        variant = override(config, [setting])
        if (variant.dataset, variant.seed) != (config.dataset, config.seed):
            raise InputError(f"All variants share the data set and the seeds. Use --set {setting}.")
        generates = "generated" in (config.knowledge.source, variant.knowledge.source)
        if setting.startswith("knowledge.") and not generates:
            log.info("Leaving out %s: the inferences are not generated.", name)
        elif variant not in variants.values():
            variants[name] = variant
        elif only:
            log.info("Leaving out %s, which would repeat another variant.", name)
    return variants


def _check_not_in_use(records: Path, config: Config) -> None:
    """Other settings must not replace the records that earlier runs were trained on."""
    if is_records(records) and any(records.parent.glob("seed-*")):
        changes = differences(preparing_settings(config), Records(records).manifest.settings)
        if changes:
            raise InputError(
                f"{records.parent} holds runs on other records: {'; '.join(changes.values())}. "
                "Choose a new folder."
            )


def _free_space(run: Path, keep_model: bool) -> None:
    """Full-size weights take 0.5 GB. The progress stays, so the run counts as done."""
    if not keep_model:
        for pattern in ("checkpoints/*/weights", "checkpoints/*/best", SELECTOR):
            for folder in list(run.glob(pattern)):
                shutil.rmtree(folder)
    jax.clear_caches()
    gc.collect()
