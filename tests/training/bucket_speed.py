"""A benchmark, not a test: the input pipeline on the stand-in bucket, with slow reads."""

import tempfile
from pathlib import Path

from baselines.input_pipeline import print_rates
from baselines.synthetic import synthetic_contents
from tests.training.bucket import serving
from vlc_jax.config import load_config
from vlc_jax.records.reader import Records
from vlc_jax.records.writer import write_records

if __name__ == "__main__":
    with serving() as bucket, tempfile.TemporaryDirectory() as folder:
        write_records(Path(folder), synthetic_contents(load_config("aokvqa"), {"train": 2048}))
        records = Records(bucket.upload(Path(folder), "records"))
        bucket.watch(latency=0.03)
        print_rates(records)
