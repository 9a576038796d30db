"""What a run is made from: its settings, its records and its parent."""

import logging
from collections.abc import Sequence

import jax
import msgspec
from etils import epath

from vlc_jax.config import Config
from vlc_jax.families import family_of
from vlc_jax.families.base import Parent
from vlc_jax.files import copy_folder, digest, is_remote
from vlc_jax.mesh import Devices
from vlc_jax.models.base import Weights
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import SELECTOR
from vlc_jax.run import Ancestor, Run, RunManifest
from vlc_jax.training import fit, guards
from vlc_jax.training.evaluation import load_model

log = logging.getLogger(__name__)


class Recipe:
    def __init__(
        self,
        config: Config,
        records: Records,
        init: Run | None,
        explicit: Sequence[str],
        trainer: str = "jax",
    ) -> None:
        self.records, self.init = records, init
        self.config = guards.as_prepared(config, records, explicit)
        self.eval_split = guards.evaluated_split(self.config, records)
        self.family = family_of(self.config, records.manifest.widths, records.vocabulary.answers)
        self.manifest = self._describe(trainer)

    def starting_weights(self, devices: Devices) -> Weights:
        parent = None
        if init := self.init:
            fit.check_records(init, self.records, self.family.inputs)
            if fit.is_other_vit(init, self.family.frozen_vit):
                log.warning("%s was trained on another ViT than model.vit.", init.folder)
            _, weights, unfinished_at = load_model(init, devices)
            # A parent may be training still, so only the weights that were read tell its step.
            ancestors = self.manifest.ancestors
            ancestors[0] = msgspec.structs.replace(ancestors[0], unfinished_at=unfinished_at)
            weights = jax.device_get(weights)
            parent = Parent(str(init.folder), weights, init.manifest.has_masked_word_head)
        return self.family.starting_weights(self.records, parent)

    def create_run(self, folder: epath.Path) -> None:
        """Writes all but the metrics and the checkpoints. It is safe to repeat."""
        images = self.records.images_of(*self.config.train.splits)
        names_and_digests = {key for image in images for key in image}
        inherited = self.init.trained_images if self.init else set()
        Run.create(folder, self.manifest, self.family.answers, names_and_digests | inherited)
        if "selector" in self.manifest.prepared:
            copy_folder(self.records.folder / SELECTOR, folder / SELECTOR)

    def _describe(self, trainer: str) -> RunManifest:
        init, folder, prepared = self.init, self.records.folder, self.records.manifest
        ancestors = (
            [Ancestor(str(init.folder), init.manifest.id), *init.manifest.ancestors] if init else []
        )
        fingerprint = prepared.answered_fingerprint or prepared.fingerprint
        return RunManifest(
            id=digest([self.config, fingerprint, [one.id for one in ancestors]]),
            config=self.config,
            widths=prepared.widths,
            inputs={key: prepared.inputs[key] for key in self.family.inputs},
            records=fingerprint,
            records_folder=str(folder if is_remote(folder) else folder.resolve()),
            prepared=prepared.notes,
            frozen_vit=self.family.frozen_vit,
            ancestors=ancestors,
            has_unknown_history=bool(init and init.manifest.has_unknown_history),
            trainer=trainer,
        )
