"""Tiny models and records that the tests share."""

import os

# Before any library reads them: no test looks for a cloud, a GPU or an outside host.
os.environ.update(
    JAX_PLATFORMS="cpu", YOLO_OFFLINE="1", NO_GCE_CHECK="true", GLOO_SOCKET_IFNAME="lo"
)

import pytest
import yaml

from baselines.synthetic import synthetic_contents
from tests.tiny import WIDTHS, write_tiny_bert
from vlc_jax.cli.main import main
from vlc_jax.config import load_config
from vlc_jax.records.writer import write_records


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["VLC_JAX_CACHE"] = str(folder := tmp_path_factory.mktemp("cache"))
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory, tiny_bert):
    """The path of a config for a two-layer VLC-BERT: 3 epochs of 6 steps on `tiny_records`."""
    config = {
        "dataset": "okvqa",
        "text": {"bert": str(tiny_bert)},
        "model": {"layers": 2, "width": 48, "heads": 2, "mlp_width": 64, "dtype": "float32"},
        "train": {
            "epochs": 3,
            "batch_size": 16,
            "learning_rate": 3e-3,
            "warmup_steps": 2,
            "log_every": 1,
        },
    }
    path = tmp_path_factory.mktemp("config") / "tiny.yaml"
    path.write_text(yaml.safe_dump(config))
    return str(path)


@pytest.fixture(scope="session")
def tiny_records(tmp_path_factory, tiny_config):
    folder = tmp_path_factory.mktemp("records")
    splits = {"train": 90, "val": 21}
    write_records(
        folder, synthetic_contents(load_config(tiny_config), splits, widths=WIDTHS, answers=6)
    )
    return folder


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, tiny_config, tiny_records):
    folder = tmp_path_factory.mktemp("run")
    assert main(["train", tiny_config, "--records", str(tiny_records), "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command in this process and returns what it printed.

    With `fails=True`, it must exit non-zero, and the message is returned instead.
    """

    def run(*arguments, fails=False):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert bool(code) == fails, printed.err
        return printed.err if fails else printed.out

    return run
