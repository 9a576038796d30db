"""What `train` refuses, and what a run remembers."""

import shutil

import numpy as np
import pytest
from etils import epath
from msgspec.structs import replace
from tensorboardX.proto.event_pb2 import Event

from baselines.synthetic import synthetic_contents
from tests.tiny import WIDTHS
from tests.training.runs import assert_identical, column, progress, weights
from vlc_jax.config import load_config
from vlc_jax.errors import InputError
from vlc_jax.records import tfrecord
from vlc_jax.records.reader import Records
from vlc_jax.records.writer import write_records
from vlc_jax.run import Run
from vlc_jax.training import guards, tensorboard
from vlc_jax.training.lock import sole_trainer
from vlc_jax.training.metrics import EVENTS
from vlc_jax.training.recipe import Recipe
from vlc_jax.training.startup import start_jax
from vlc_jax.training.step import Stepper


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture(scope="module")
def other_records(tiny_config, tmp_path_factory):
    contents = synthetic_contents(
        load_config(tiny_config), {"train": 20, "val": 4}, widths=WIDTHS, answers=6, seed=1
    )
    contents.images = {name: f"other {name}" for name in contents.images}
    write_records(folder := tmp_path_factory.mktemp("other"), contents)
    return folder


def contents_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_run_is_not_resumed_with_another_recipe(cli, training, run, tiny_run, other_records):
    before = contents_of(run)
    for command, difference in [
        (training(run, "train.epochs=4"), "train.epochs is 3, not 4"),
        (training(run, records=other_records), "the records are different"),
        ([*training(run), "--init", tiny_run], "--init differs"),
    ]:
        assert difference in cli(*command, fails=True)
    assert contents_of(run) == before


def test_a_finished_run_is_not_touched_whatever_the_devices(cli, training, run):
    before = contents_of(run)
    cli(*training(run, "train.fsdp=8"))
    assert contents_of(run) == before


def test_a_folder_of_something_else_is_not_touched(cli, training, tmp_path):
    (notes := tmp_path / "notes.txt").touch()
    assert "is not empty" in cli(*training(tmp_path), fails=True)
    assert "is not empty" in cli(*training(notes), fails=True)
    assert list(tmp_path.iterdir()) == [notes]


def test_a_second_trainer_is_refused(cli, training, tmp_path):
    with sole_trainer(epath.Path(tmp_path)):
        assert "Another trainer is writing" in cli(*training(tmp_path), fails=True)


def test_devices_that_fsdp_does_not_divide_are_explained(cli, training, tmp_path):
    assert "train.fsdp=3 must divide" in cli(*training(tmp_path, "train.fsdp=3"), fails=True)
    assert list(tmp_path.iterdir()) == []


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(
    cli, training, tiny_run, tmp_path, monkeypatch
):
    start = Stepper.start

    def start_doomed(self, weights):
        update = self.update

        def poisoned(state, *arguments):
            if state.step == 8:
                broken = {name: value * np.nan for name, value in state.weights.items()}
                state = state._replace(weights=broken)
            return update(state, *arguments)

        self.update = poisoned
        return start(self, weights)

    monkeypatch.setattr(Stepper, "start", start_doomed)
    assert "not finite at step 9" in cli(*training(tmp_path), fails=True)
    assert (progress(tmp_path).step, column(tmp_path, "step")[-1]) == (6, 8)
    assert all(np.isfinite(value).all() for value in weights(tmp_path).values())
    cli(*training(tmp_path))
    assert_identical(tmp_path, tiny_run)


def test_a_record_with_a_bad_checksum_is_named(tiny_records, tmp_path):
    records = shutil.copytree(tiny_records, tmp_path / "records")
    images, shard = Records(records).images, next(records.glob("images/*.tfrecord*"))
    with shard.open("r+b") as file:
        file.seek((offset := images.index["offset"][7]) + 100)
        file.write(b"damage")
    with pytest.raises(InputError, match=f"{shard}: the record at byte {offset} .* checksum"):
        list(images.read(range(len(images))))


def test_own_questions_in_both_splits_are_refused_unless_allowed(tiny_config, tmp_path):
    config = load_config(tiny_config, sets=["dataset=custom"])
    contents = synthetic_contents(config, {"train": 8, "val": 2}, widths=WIDTHS, answers=6)
    (trained, *_), (_, held_out) = contents.splits.values()
    contents.splits["val"][1] = replace(trained, id=held_out.id)
    write_records(tmp_path, contents)
    with pytest.raises(InputError, match="questions that are trained on: 9"):
        guards.evaluated_split(config, Records(tmp_path))
    allowed = replace(config, train=replace(config.train, allow_overlap=True))
    assert guards.evaluated_split(allowed, Records(tmp_path)) == "val"


def test_a_run_knows_its_ancestors_and_their_images(tiny_config, tiny_run, other_records, tmp_path):
    line = [Run(tiny_run)]
    for name in ("child", "grandchild"):
        recipe = Recipe(load_config(tiny_config), Records(other_records), line[0], explicit=())
        recipe.create_run(epath.Path(tmp_path / name))
        line.insert(0, Run(tmp_path / name))
    grandchild, *ancestors = line
    assert [(one.run, one.id) for one in grandchild.manifest.ancestors] == [
        (str(one.folder), one.manifest.id) for one in ancestors
    ]
    assert {"random/89", "other random/19"} <= grandchild.trained_images
    assert grandchild.trained_images.isdisjoint({"random/90", "other random/20"})


def test_half_a_description_of_the_hosts_is_explained(monkeypatch):
    for name in ("JAX_COORDINATOR_ADDRESS", "JAX_PROCESS_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("JAX_NUM_PROCESSES", "2")
    # As in a new process: JAX refuses outright once it has computed anything.
    monkeypatch.setattr("jax._src.xla_bridge.backends_are_initialized", lambda: False)
    with pytest.raises(InputError, match="all of JAX_COORDINATOR_ADDRESS"):
        start_jax(distributed=True)


def test_tensorboard_reads_the_same_losses(tiny_run):
    with (tiny_run / EVENTS).open("rb") as file:
        events = [Event.FromString(payload) for _, payload in tfrecord.scan(file, EVENTS)]
    losses = [v.simple_value for event in events for v in event.summary.value if v.tag == "loss"]
    assert losses == pytest.approx(column(tiny_run, "loss"))
    assert [event.wall_time for event in events] == column(tiny_run, "time")
    assert Event.FromString(tensorboard.event(70_000, 0, {})[12:-4]).step == 70_000
