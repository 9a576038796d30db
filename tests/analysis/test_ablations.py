import shutil

import pytest

from baselines.synthetic import synthetic_contents
from preprocess.datasets.scenes import write_knowledge_scenes
from tests.tiny import WIDTHS
from vlc_jax import ablations
from vlc_jax.config import load_config
from vlc_jax.records.reader import Records
from vlc_jax.records.writer import write_records
from vlc_jax.run import Run


def test_ablations_share_records_free_the_disk_and_resume(
    tiny_config, tiny_run, tmp_path, cli, monkeypatch
):
    def prepare(config, data, out, cache):
        splits = {"train": 16, "val": 8}
        write_records(out, synthetic_contents(config, splits, widths=WIDTHS, answers=6, regions=2))

    monkeypatch.setattr(ablations, "prepare", prepare)
    write_knowledge_scenes(tmp_path / "data", train=2, val=2)
    out = tmp_path / "out"
    command = ["ablations", tiny_config, "--data", tmp_path / "data", "--out", out, "--seeds", 1]
    command += ["--init", tiny_run, "--set", "train.epochs=1", "--set", "seed=3"]
    command += ["--only", "no-commonsense", "tags-0"]

    table = cli(*command)
    names = [line.split()[0] for line in table.splitlines()[1:]]
    assert names == ["full", "no-commonsense", "tags-0"]
    assert table.endswith("44.42\n")
    configs = [Run(out / name / "seed-3").config for name in names]
    assert [(c.model.inferences, c.knowledge.tags) for c in configs] == [(5, 2), (0, 2), (5, 0)]
    assert Run(out / "tags-0/seed-3").manifest.ancestors[0].run == str(tiny_run)
    assert sorted(path.parent.name for path in out.glob("*/records")) == ["full", "tags-0"]
    assert list(out.glob("*/*/checkpoints/*/weights")) == [
        out / "full/seed-3/checkpoints/1/weights"
    ]

    logs = {path: path.read_bytes() for path in out.rglob("metrics.jsonl")}
    assert cli(*command) == table
    assert logs == {path: path.read_bytes() for path in logs}
    assert "holds another run" in cli(*command, "--set", "train.epochs=2", fails=True)
    assert "runs on other records" in cli(*command, "--set", "vision.grid=2", fails=True)
    assert Records(out / "full/records").manifest.settings["vision"]["grid"] == 3
    shutil.copytree(tiny_run, unfinished := tmp_path / "parent", ignore=lambda *_: ["checkpoints"])
    assert "must finish first" in cli(*command, "--init", unfinished, fails=True)
    emptied = ["evaluate", out / "no-commonsense/seed-3", "--records", out / "full/records"]
    assert "weights were deleted" in cli(*emptied, fails=True)


@pytest.mark.parametrize(
    ("config", "left_out"),
    [
        ("aokvqa", {"inferences-5", "tags-2"}),
        ("aokvqa-authors", {"inferences-5", "tags-0", "tags-2", "tags-all", "untuned-selector"}),
    ],
)
def test_variants_that_would_change_nothing_are_left_out(config, left_out):
    assert (
        ablations.ABLATIONS.keys() - ablations.choose_variants(load_config(config), []) == left_out
    )


def test_any_setting_is_a_variant_of_any_model():
    only = ["model.heads=4", "model.heads=1", "model.vit=../vit"]
    variants = ablations.choose_variants(load_config("binary-attention"), only)
    assert list(variants) == ["full", "model.heads=4", "model.vit=..%2Fvit"]
    assert variants["model.heads=4"].model.heads == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["binary-joint"], "need a VLC-BERT config"),
        (["okvqa", "--only", "tags"], "tags-all"),
        (["okvqa", "--only", "seed=1"], "Use --set seed=1"),
        (["okvqa", "--seeds", "0"], "at least 1"),
        (["okvqa"], "vlc-jax download okvqa"),
    ],
)
def test_bad_requests_are_refused_before_any_work(arguments, message, tmp_path, cli):
    out = tmp_path / "out"
    assert message in cli("ablations", *arguments, "--data", tmp_path, "--out", out, fails=True)
    assert not out.exists()
