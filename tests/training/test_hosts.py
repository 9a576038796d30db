"""Several processes and devices compute what one does, and never wait for each other in vain."""

import json
import shutil
from signal import SIGKILL, SIGTERM
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from msgspec.structs import replace

from baselines.synthetic import synthetic_contents
from tests.tiny import WIDTHS
from tests.training import jobs
from tests.training.jobs import Command
from tests.training.runs import STOPPED, assert_identical, column, progress, sets
from vlc_jax.cli.main import main
from vlc_jax.config import load_config
from vlc_jax.records.reader import Records
from vlc_jax.records.writer import write_records

# Dropout's masks follow the packing, which follows the number of devices.
EXACT = ("model.dropout=0", "model.layers=1", "train.epochs=2")


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    """A folder with the config and the records of a binary model, which compiles quickly."""
    folder = tmp_path_factory.mktemp("binary")
    config = {
        "dataset": "okvqa",
        "vision": {"features": "grid", "grid": 2},
        "knowledge": {"source": "none"},
        "model": {"kind": "binary-attention", "width": 16, "dropout": 0, "dtype": "float32"},
        "train": {"epochs": 3, "batch_size": 10, "warmup_steps": 0, "log_every": 1, "patience": 3},
    }
    (path := folder / "binary.yaml").write_text(yaml.safe_dump(config))
    splits = {"train": 57, "val": 7}
    contents = synthetic_contents(load_config(str(path)), splits, widths=WIDTHS, regions=4)
    contents.splits = {
        split: [replace(one, answers=(("yes", "no")[one.id % 2],) * 10) for one in questions]
        for split, questions in contents.splits.items()
    }
    write_records(folder / "records", contents)
    return folder


def train_binary(binary, out, *settings):
    paths = (binary / "binary.yaml", "--records", binary / "records", "--out", out)
    return ["train", *paths, *sets(*settings)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory, training):
    folder = tmp_path_factory.mktemp("alone")
    assert main(training(folder, *EXACT)) == 0
    return folder


@pytest.fixture(scope="module")
def pair(tmp_path_factory, training, binary, tiny_records):
    """What each command does on 2 processes of 2 devices, and the folder that they write in."""
    folder = tmp_path_factory.mktemp("pair")
    (folder / "occupied").mkdir()
    (folder / "occupied/notes.txt").touch()
    # Only one host reads this record.
    damaged = shutil.copytree(binary, folder / "damaged-inputs")
    with next(damaged.glob("records/images/*.tfrecord*")).open("r+b") as shard:
        shard.seek(Records(damaged / "records").images.index["offset"][40] + 100)
        shard.write(b"damage")

    predicting = ["predict", folder / "fsdp", "--records", tiny_records]
    sharded = ("train.fsdp=4", "train.keep_checkpoints=2")
    interrupted = train_binary(binary, folder / "interrupted", "train.fsdp=2")
    first_job = {
        "plain": Command(training(folder / "plain", *EXACT)),
        "again": Command(training(folder / "plain", *EXACT)),
        "fsdp": Command(training(folder / "fsdp", *EXACT, *sharded)),
        "predict": Command([*predicting, "--out", folder / "predictions-{host}.json"]),
        "binary": Command(train_binary(binary, folder / "binary", "train.fsdp=2")),
        "occupied": Command(train_binary(binary, folder / "occupied")),
        "unshared": Command(train_binary(binary, folder / "unshared-{host}")),
        "stopped": Command(interrupted, SIGTERM, step=7, host=1),
        "killed": Command(interrupted, SIGKILL, step=11, host=1),
    }
    second_job = {
        "restarted": Command(interrupted),
        "damaged": Command(train_binary(damaged, folder / "damaged")),
    }
    outcomes = {}
    for job in (first_job, second_job):
        outcomes |= zip(job, jobs.run(*job.values(), hosts=2, devices=2), strict=True)
    return SimpleNamespace(folder=folder, **outcomes)


@pytest.fixture
def half_done_on_four_devices(pair, tmp_path):
    run = shutil.copytree(pair.folder / "fsdp", tmp_path / "run")
    shutil.rmtree(run / "checkpoints/12")
    assert progress(run).step == 6
    return run


def assert_same_losses(run, reference):
    assert column(run, "step") == column(reference, "step")
    difference = np.abs(np.subtract(column(run, "loss"), column(reference, "loss"))).max()
    print(f"{run.name}: the losses differ by at most {difference:.1e}")
    assert difference < 1e-5
    assert column(run, "accuracy") == column(reference, "accuracy")


def codes(outcomes):
    return [outcome.code for outcome in outcomes]


@pytest.mark.parametrize("name", ["plain", "fsdp"])
def test_two_processes_give_the_losses_of_one(pair, alone, name):
    leader, other = getattr(pair, name)
    assert (leader.code, other.code) == (0, 0), leader.printed + other.printed
    assert_same_losses(pair.folder / name, alone)
    assert "step 12/12" in leader.printed
    assert "step" not in other.printed


def test_a_binary_model_on_two_processes_gives_the_losses_of_one(cli, pair, binary, tmp_path):
    assert codes(pair.binary) == [0, 0], pair.binary
    cli(*train_binary(binary, tmp_path))
    assert_same_losses(pair.folder / "binary", tmp_path)


def test_two_processes_predict_each_question_once(cli, pair, tiny_records, tmp_path):
    assert codes(pair.predict) == [0, 0], pair.predict
    (written,) = pair.folder.glob("predictions-*.json")
    predictions = json.loads(written.read_text())
    assert [one["question_id"] for one in predictions] == list(range(90, 111))
    cli("predict", pair.folder / "fsdp", "--records", tiny_records, "--out", tmp_path / "one.json")
    assert predictions == json.loads((tmp_path / "one.json").read_text())


def test_a_finished_run_is_left_alone_by_both(pair):
    assert codes(pair.again) == [0, 0]
    assert "already trained" in pair.again[0].printed


def test_sigterm_to_one_process_saves_and_stops_both(pair):
    assert codes(pair.stopped) == [STOPPED, STOPPED], pair.stopped
    # The update that tells all hosts is the next; one more is under way when they hear of it.
    assert "at step 9." in pair.killed[0].printed


def test_a_checkpoint_of_four_devices_resumes_on_one(
    cli, half_done_on_four_devices, alone, training
):
    run = half_done_on_four_devices
    cli(*training(run, *EXACT))
    assert_same_losses(run, alone)


def test_a_checkpoint_of_four_devices_resumes_on_eight_with_accumulation(
    half_done_on_four_devices, alone, training
):
    run = half_done_on_four_devices
    command = Command(training(run, *EXACT, "train.fsdp=8", "train.accumulation=2"))
    [(outcome,)] = jobs.run(command, devices=8)
    assert "Resuming" in outcome.printed
    assert_same_losses(run, alone)


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "passes"), [(8, 1), (1, 3)])
def test_devices_and_accumulation_change_nothing(alone, training, tmp_path, devices, passes):
    jobs.run(Command(training(tmp_path, *EXACT, f"train.accumulation={passes}")), devices=devices)
    assert_same_losses(tmp_path, alone)


@pytest.mark.parametrize(
    ("name", "message"), [("occupied", "is not empty"), ("unshared", "is not shared by all hosts")]
)
def test_what_one_host_refuses_all_do(pair, name, message):
    for outcome in getattr(pair, name):
        assert outcome.code == 1
        assert message in outcome.printed


def test_a_host_that_meets_a_bad_record_names_it_and_both_exit(pair):
    assert all(codes(pair.damaged))
    assert sum("fails its checksum" in outcome.printed for outcome in pair.damaged) == 1


def test_when_one_process_is_killed_the_other_exits_and_a_restart_carries_on(pair):
    assert pair.killed[1].code == -SIGKILL
    assert pair.killed[0].code != 0
    assert codes(pair.restarted) == [0, 0], pair.restarted
    assert "at step 9." in pair.restarted[0].printed
    assert_identical(pair.folder / "interrupted", pair.folder / "binary")


@pytest.mark.slow
@pytest.mark.parametrize("host", [0, 1])
def test_the_same_holds_when_either_is_killed_during_a_save(binary, tmp_path, host):
    command = train_binary(binary, tmp_path / "run")
    _, killed = jobs.run(
        Command(train_binary(binary, tmp_path / "whole")),
        Command(command, SIGKILL, step=12, saving=True, host=host),
        hosts=2,
        devices=2,
    )
    assert all(codes(killed))
    [restarted] = jobs.run(Command(command), hosts=2, devices=2)
    assert "Resuming" in restarted[0].printed
    assert_identical(tmp_path / "run", tmp_path / "whole")
