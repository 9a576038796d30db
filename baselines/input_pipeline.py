"""Times the input pipeline alone, on random TFRecords of A-OKVQA's size (2.7 GB).

python -m baselines.input_pipeline FOLDER
"""

import sys
import time
from pathlib import Path

from baselines.synthetic import AOKVQA_QUESTIONS, synthetic_contents
from vlc_jax.allocator import restart_with_tuned_allocator
from vlc_jax.config import load_config
from vlc_jax.data.batch import Plan
from vlc_jax.data.order import shuffled_epochs
from vlc_jax.families import family_of
from vlc_jax.mesh import Devices
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import MANIFEST
from vlc_jax.records.writer import write_records
from vlc_jax.terminal import show

EPOCHS = 3


def main(folder: Path) -> None:
    if not (folder / MANIFEST).exists():
        splits = {"train": AOKVQA_QUESTIONS, "val": 1145}
        write_records(folder, synthetic_contents(load_config("aokvqa"), splits))
    print_rates(Records(folder))


def print_rates(records: Records) -> None:
    config, devices = load_config("aokvqa"), Devices()
    family = family_of(config, records.manifest.widths, records.vocabulary.answers)
    examples = len(records.examples("train"))
    schedule = shuffled_epochs(examples, config.train.batch_size, EPOCHS, config.seed)
    feed = family.feed(records, ["train"], Plan(schedule, devices.count, config.seed), devices)
    steps = len(feed) // EPOCHS
    for epoch in range(EPOCHS):
        started, mine = time.perf_counter(), range(epoch * steps, (epoch + 1) * steps)
        for _ in devices.stream(feed, mine):
            pass
        show(f"epoch {epoch + 1}: {examples / (time.perf_counter() - started):,.0f} examples/s")


if __name__ == "__main__":
    restart_with_tuned_allocator()
    main(Path(sys.argv[1]))
