"""The make targets for TPU VMs, with a `gcloud` that runs each worker command right here."""

import os
import subprocess
import time

import pytest

from tests.training.jobs import ROOT

PLACE = ("ZONE=somewhere", "BUCKET=gs://bucket/")
GCLOUD = """#!/bin/bash
for argument; do [[ $argument == --command=* ]] && cd "$HOME" && exec bash -c "${argument#*=}"; done
"""
TRAINER = """#!/bin/bash
trap 'echo saved; exit 143' TERM
printf '%s\\n' "$@"
for tick in {1..200}; do sleep 0.05; done
"""


@pytest.fixture
def make(tmp_path):
    for name, script in (("gcloud", GCLOUD), ("tpu-venv/bin/vlc-jax", TRAINER)):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script)
        path.chmod(0o755)
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def run(*arguments):
        command = ["make", f"WORK={tmp_path}/work", *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    return run


def test_a_dry_run_prints_the_commands_and_does_nothing(make, tmp_path):
    printed = make("--dry-run", "tpu-install", "tpu-train", *PLACE).stdout
    commands = [line for line in printed.splitlines() if line.startswith("gcloud")]
    assert [line.split()[4] for line in commands] == ["scp", "ssh", "ssh"]
    assert all("--zone=somewhere --worker=all" in line for line in commands)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gcloud", "tpu-venv"]


def test_a_missing_variable_is_named(make):
    assert "Set BUCKET" in make("tpu-train", "ZONE=somewhere").stderr


def test_training_starts_once_with_its_settings_and_stops_on_request(make, tmp_path):
    assert make("tpu-train", *PLACE, "OPTIONS=--set 'train.splits=[train, val]'").returncode == 0
    while not (log := tmp_path / "train.log").exists() or not log.read_text():
        time.sleep(0.01)
    assert "Already training.\n" in make("tpu-train", *PLACE).stdout
    assert make("tpu-stop", *PLACE).returncode == 0
    assert log.read_text().splitlines() == [
        *("train", "vqa", "--records", "gs://bucket/vqa/records", "--out", "gs://bucket/vqa/run"),
        *("--set", "train.splits=[train, val]", "--distributed", "saved"),
    ]
