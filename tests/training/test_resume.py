"""However a run is cut short, the same command ends it as if nothing had happened."""

import random
import shutil
import signal
import time
from signal import SIGKILL, SIGTERM

import numpy as np
import pytest

from tests.training import jobs
from tests.training.jobs import Command
from tests.training.runs import STOPPED, assert_identical, column, progress, weights
from vlc_jax.training import checkpoints, loop


def saved_steps(run):
    return sorted(path.name for path in run.glob("checkpoints/*"))


def test_sigterm_a_full_disk_and_sigkill_lose_nothing(cli, training, tiny_run, tmp_path):
    command = training(tmp_path)
    (stopped,), (full,), (killed,) = jobs.run(
        Command(command, SIGTERM, step=2),
        Command(command, file_limit=50_000),
        Command(command, SIGKILL, step=12, saving=True),
    )
    assert (stopped.code, full.code, killed.code) == (STOPPED, 1, -SIGKILL)
    assert "at step 4." in full.printed
    assert f"Cannot save a checkpoint in {tmp_path}" in full.printed
    assert "File too large" in full.printed
    assert "Traceback" not in full.printed
    assert "at step 4." in killed.printed

    (tmp_path / "checkpoints/2/weights").mkdir(parents=True)  # As if killed while deleting it.
    cli(*command)
    assert_identical(tmp_path, tiny_run)
    assert saved_steps(tmp_path) == ["18"]


def test_sigterm_during_the_last_save_lets_it_finish(cli, training, tmp_path, monkeypatch):
    close = checkpoints.Checkpoints.close

    def close_after_a_signal(self):
        assert callable(signal.getsignal(SIGTERM)), "The signal would end this process."
        signal.raise_signal(SIGTERM)
        close(self)

    monkeypatch.setattr(checkpoints.Checkpoints, "close", close_after_a_signal)
    cli(*training(tmp_path, "train.keep_checkpoints=2", "train.checkpoint_every=17"))
    assert progress(tmp_path).finished
    assert saved_steps(tmp_path) == ["17", "18"]


@pytest.mark.slow
def test_a_folder_that_a_kill_left_half_made_is_taken_up(cli, training, tiny_run, tmp_path):
    shutil.copy(tiny_run / "run.json", tmp_path)
    (partial := tmp_path / ".answers.json.1.partial").touch()
    cli(*training(tmp_path))
    assert_identical(tmp_path, tiny_run)
    assert not partial.exists()


@pytest.mark.slow
def test_early_stopping_remembers_its_best_epoch_across_a_resume(
    cli, training, tmp_path, monkeypatch
):
    accuracies = iter([50.0, 40.0, 40.0])
    monkeypatch.setattr(loop, "score", lambda *_: {"accuracy": next(accuracies)})
    settings = ("train.patience=1", "train.keep_checkpoints=2")
    cli(*training(whole := tmp_path / "whole", *settings))
    assert column(whole, "accuracy") == [50, 40]

    resumed = shutil.copytree(whole, tmp_path / "resumed")
    shutil.rmtree(resumed / "checkpoints/12")
    first_epoch = weights(resumed)
    cli(*training(resumed, *settings))
    assert_identical(resumed, whole)
    shutil.rmtree(resumed / "checkpoints/6")
    np.testing.assert_equal(weights(resumed), first_epoch)


def test_a_reader_moves_on_when_the_trainer_deletes_its_checkpoint(tiny_run, tmp_path, monkeypatch):
    run, expected = shutil.copytree(tiny_run, tmp_path / "run"), weights(tiny_run)
    older, latest = run / "checkpoints/12", run / "checkpoints/18"
    latest.rename(older)
    (older / "progress/metadata").write_text('{"step": 12}')
    restore = checkpoints.Checkpoints._restore

    def restore_too_late(self, *arguments):
        if older.exists():
            shutil.copytree(tiny_run / "checkpoints/18", latest)
            shutil.rmtree(older)
        return restore(self, *arguments)

    monkeypatch.setattr(checkpoints.Checkpoints, "_restore", restore_too_late)
    np.testing.assert_equal(weights(run), expected)


def test_a_damaged_checkpoint_is_named(cli, tiny_run, tiny_records, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/18/weights/ocdbt.process_0")
    message = cli("evaluate", run, "--records", tiny_records, fails=True)
    assert f"Cannot load the checkpoint {run}/checkpoints/18" in message
    assert message.count("\n") == 1


@pytest.mark.slow
def test_sigkill_at_twenty_random_moments(cli, training, tiny_run, tmp_path):
    """Each kill has a run of its own. The moments span from making the folder to the last save."""
    draw, during_a_save = random.Random(0), 0
    marks = ["run.json", "metrics.jsonl", "checkpoints/6*", "checkpoints/6", "checkpoints/12*"]
    for number in range(20):
        run, mark = tmp_path / str(number), marks[number % len(marks)]
        with jobs.started([Command(training(run))]) as [(process, _)]:
            while process.poll() is None and not any(run.glob(mark)):
                time.sleep(0.002)
            time.sleep(draw.uniform(0, 0.12))
            process.kill()
            assert process.wait() == -SIGKILL
        assert not progress(run).finished
        during_a_save += any(run.glob("checkpoints/*tmp*"))
        cli(*training(run))
        assert_identical(run, tiny_run)
    print(f"{during_a_save} of 20 kills came during a save.")
    assert during_a_save >= 3
