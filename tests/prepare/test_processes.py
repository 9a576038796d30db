"""`prepare` in several processes, and killed midway."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.prepare.logs import computed
from vlc_jax.records.examples import FEATURES
from vlc_jax.records.reader import Records


def start(pipeline_config, scenes, folder, launcher=()):
    command = [
        "-m",
        "vlc_jax",
        "prepare",
        pipeline_config,
        "--data",
        scenes,
        "--out",
        folder / "records",
    ]
    environment = os.environ | {"VLC_JAX_CACHE": str(folder / "cache")}
    return subprocess.Popen(
        [sys.executable, *launcher, *command], env=environment, stderr=subprocess.PIPE, text=True
    )


def test_two_torchrun_processes_give_the_same_records(pipeline_config, scenes, records, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    log = start(pipeline_config, scenes, tmp_path, torchrun).communicate()[1]
    assert computed(log)["detect"] == 32, log
    # torchrun gives each process one thread, which can change the last bit of a sum.
    other = Records(tmp_path / "records")
    for mine, theirs in (
        (records.images, other.images),
        (records.examples("train"), other.examples("train")),
    ):
        assert len(mine) == len(theirs)
        for one, twin in zip(
            mine.read(range(len(mine))), theirs.read(range(len(mine))), strict=True
        ):
            for name in (name for table in FEATURES.values() for name in table if name in one):
                is_array = isinstance(one[name], np.ndarray)
                assert twin[name] == (
                    pytest.approx(one[name], rel=2e-3, abs=1e-3) if is_array else one[name]
                )


@pytest.mark.slow
def test_a_kill_in_each_stage_loses_no_finished_chunk(pipeline_config, scenes, records, tmp_path):
    stages = [
        f"cache/stages/{stage}-*/*.chunk" for stage in ("detect", "features", "phrase", "generate")
    ]
    stages += [
        "cache/selectors/*.partial",
        "cache/stages/select-*/*.chunk",
        "cache/stages/embed-*/*.chunk",
    ]
    finished = {}
    for sign in [*stages, "records/.staging/*/images/*.tfrecord-*"]:
        process = start(pipeline_config, scenes, tmp_path)
        while not any(tmp_path.glob(sign)):
            assert process.poll() is None, sign
            time.sleep(0.002)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        finished = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.chunk")} | finished
    assert start(pipeline_config, scenes, tmp_path).wait() == 0
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    assert Records(tmp_path / "records").manifest.fingerprint == records.manifest.fingerprint
