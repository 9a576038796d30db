"""The PyTorch trainer, which users lay beside ours."""

import pytest
from etils import epath

from baselines.train import train
from vlc_jax.config import load_config
from vlc_jax.records.reader import Records
from vlc_jax.report import write_report
from vlc_jax.run import read_metrics
from vlc_jax.training.recipe import Recipe


def test_both_trainers_log_the_same_curve(tiny_config, tiny_records, tmp_path, cli):
    ours, theirs = epath.Path(tmp_path / "ours"), epath.Path(tmp_path / "theirs")
    cli("train", tiny_config, "--records", tiny_records, "--out", ours, "--set", "model.dropout=0")
    config = load_config(tiny_config, sets=["model.dropout=0"])
    train(Recipe(config, Records(tiny_records), None, (), trainer="pytorch"), theirs)

    for mine, other in zip(read_metrics(ours), read_metrics(theirs), strict=True):
        for key in ("step", "loss", "answer_loss", "accuracy"):
            assert mine.get(key, 0) == pytest.approx(other.get(key, 0), rel=1e-3)
    rows = write_report([ours, theirs], tmp_path / "report.html")
    assert [(row.name, row.seeds) for row in rows] == [("ours", 1), ("theirs", 1)]
