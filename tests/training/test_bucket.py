"""Records and runs at gs:// addresses, served by a stand-in on loopback."""

import contextlib
import os
import shutil
import time
from signal import SIGKILL, SIGTERM

import numpy as np
import pytest
from etils import epath

from tests.training import jobs
from tests.training.bucket import serving
from tests.training.jobs import Command
from tests.training.runs import STOPPED, assert_identical, column
from vlc_jax.errors import InputError
from vlc_jax.files import copy_folder, write_whole
from vlc_jax.records.reader import Records
from vlc_jax.training import lock


@pytest.fixture(scope="module")
def bucket():
    with serving() as bucket:
        yield bucket


@pytest.fixture(scope="module")
def remote_records(bucket, tiny_records):
    return bucket.upload(tiny_records, "records")


@pytest.fixture
def quick_leases(monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.2)


@pytest.mark.slow
def test_a_run_in_a_bucket_stops_is_killed_and_resumes(
    cli, bucket, training, remote_records, tiny_run, quick_leases
):
    command = training(run := "gs://bucket/runs/tiny", records=remote_records)
    (stopped,), (killed,) = jobs.run(
        Command(command, SIGTERM, step=2), Command(command, SIGKILL, step=12, saving=True)
    )
    assert (stopped.code, killed.code) == (STOPPED, -SIGKILL), stopped.printed + killed.printed
    assert "at step 4." in killed.printed
    assert "Waiting" not in killed.printed

    bucket.put("runs/tiny/checkpoints/2/commit_success.txt", b"")  # As if killed while deleting it.
    cli(*command)
    assert_identical(run, tiny_run)
    assert [path.name for path in epath.Path(run, "checkpoints").iterdir()] == ["18"]
    assert not epath.Path(run, lock.LOCK).exists()
    assert "holds another run" in cli(*command, "--set", "seed=1", fails=True)


@pytest.mark.slow
def test_two_processes_train_and_resume_in_a_bucket(training, remote_records):
    command = training(run := "gs://bucket/runs/pair", "train.fsdp=4", records=remote_records)
    stopped, resumed = jobs.run(
        Command(command, SIGTERM, step=7), Command(command), hosts=2, devices=2
    )
    assert [one.code for one in (*stopped, *resumed)] == [STOPPED, STOPPED, 0, 0], resumed
    assert "at step 9." in resumed[0].printed
    assert column(run, "step") == list(range(1, 19))


def test_a_selector_is_copied_with_its_subfolders(bucket):
    for name in ("config.json", "pooling/config.json"):
        bucket.put(f"selector/{name}", name.encode())
    copy_folder(epath.Path("gs://bucket/selector"), copy := epath.Path("gs://bucket/copy"))
    assert (copy / "pooling/config.json").read_text() == "pooling/config.json"


def test_a_write_that_the_bucket_refuses_is_explained(bucket):
    with pytest.raises(InputError, match="Cannot write gs://private/out: Anonymous caller"):
        write_whole("gs://private/out", b"")


def test_a_second_trainer_is_refused_while_the_first_lives(bucket, quick_leases):
    folder = epath.Path("gs://bucket/runs/held")
    with lock.sole_trainer(folder) as confirm, contextlib.ExitStack() as second:
        with pytest.raises(InputError, match=rf"Another trainer \(.*{os.getpid()}\) is writing"):
            second.enter_context(lock.sole_trainer(folder))
        confirm()


def test_a_trainer_that_slept_through_its_lease_may_not_go_on(bucket, quick_leases):
    folder = epath.Path("gs://bucket/runs/slept")
    (sleeper := lock.Lease(folder)).take()
    with lock.sole_trainer(folder) as confirm:
        with pytest.raises(InputError, match="Another trainer"):
            sleeper.confirm()
        sleeper.release()
        confirm()


def test_reads_fetch_only_their_own_bytes_and_wait_together(bucket, remote_records, tiny_records):
    remote, local = Records(remote_records).images, Records(tiny_records).images
    order = np.random.default_rng(0).permutation(len(local)).tolist() * 3
    bucket.watch(latency=0.1)
    started = time.perf_counter()
    records = list(remote.read(order))
    seconds, served = time.perf_counter() - started, bucket.watch()

    for theirs, ours in zip(records, local.read(order), strict=True):
        np.testing.assert_array_equal(theirs["features"], ours["features"])
    (shard,) = tiny_records.glob("images/*.tfrecord*")
    assert served == {"reads": len(order), "bytes": 3 * shard.stat().st_size}
    assert seconds < 0.1 * len(order) / 10


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-9] + b"different"), "checksum"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:1000]), "cannot read the record"),
        (lambda shard: shard.unlink(), "is missing"),
    ],
)
def test_a_damaged_shard_is_named(bucket, tiny_records, tmp_path, damage, message):
    records = shutil.copytree(tiny_records, tmp_path / "records")
    damage(shard := next(records.glob("images/*.tfrecord*")))
    images = Records(bucket.upload(records, tmp_path.name)).images
    with pytest.raises(InputError, match=f"gs://bucket/.*{shard.name}.*{message}"):
        images[len(images) - 1]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("gs://private/records", "Anonymous caller"),
        ("gs://bucket/nothing", "holds no records"),
        ("s3://bucket/records", "neither a local path nor a gs:// address"),
    ],
)
def test_an_address_that_cannot_be_read_is_explained(cli, bucket, address, message):
    assert message in cli("inspect", address, fails=True)
