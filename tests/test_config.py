import shlex
import subprocess
from pathlib import Path

import pytest

from vlc_jax.config import load_config, shipped_names
from vlc_jax.errors import InputError


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_configs_load(name):
    assert load_config(name).train.batch_size >= 32


@pytest.mark.parametrize(("name", "epochs"), [("vqa", 5), ("okvqa", 20), ("aokvqa", 20)])
def test_defaults_are_table_1(name, epochs):
    train = load_config(name).train
    assert (train.epochs, train.batch_size, train.warmup_steps) == (epochs, 16 * 4, 1000)
    assert train.learning_rate == pytest.approx(6.25e-7 * train.batch_size)


def test_file_then_profile_then_set(tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "\ufeffextends: aokvqa\nseed: 3\ntrain: {epochs: 1}\n"
    )
    config = load_config(str(file), "light", ["train.learning_rate=1e-4", "knowledge.tags=all"])
    assert (config.dataset, config.seed, config.train.epochs) == ("aokvqa", 3, 8)
    assert (config.train.learning_rate, config.knowledge.tags) == (1e-4, "all")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epochs=3", "nearest is 'train.epochs'"),
        ("trian.batch_size=3", "unknown key 'trian.batch_size'; the nearest is 'train.batch_size'"),
        ("model.dropuot=0", "nearest is 'model.dropout'"),
        ("train.epochs=0", "train.epochs"),
        ("model.dtype=half", "model.dtype"),
        ("model.heads=7", "cannot be split into 7 heads"),
        ("seed", "key=value"),
        ("seed=2020-13-01", "--set seed"),
    ],
)
def test_bad_settings_are_named(setting, message):
    with pytest.raises(InputError, match=message):
        load_config("okvqa", sets=[setting])


def test_make_passes_on_paths_with_spaces():
    variables = ["CONFIG=a b.yaml", "DATA=c d", "SET=seed=1 vision.backbone=e f"]
    command = ["make", "--dry-run", "--old-file=install", "ablations", *variables]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    for wanted in 'ablations "a b.yaml"', '--data "c d"':
        assert wanted in printed
    for start in ".venv/bin/vlc-jax train vqa", "\t--seeds":
        (line,) = (line for line in printed.splitlines() if line.startswith(start))
        assert shlex.split(line)[-4:] == ["--set", "seed=1", "--set", "vision.backbone=e f"]


def test_a_config_cannot_extend_itself(tmp_path):
    (file := tmp_path / "loop.yaml").write_text("extends: loop.yaml\n")
    with pytest.raises(InputError, match="extends itself"):
        load_config(str(file))
