"""What a stored run refuses to be used with."""

import json
import shutil

import pytest
from msgspec.structs import replace

from baselines.synthetic import synthetic_contents
from tests.tiny import WIDTHS
from tests.training.runs import progress, sets
from vlc_jax.config import load_config
from vlc_jax.errors import InputError
from vlc_jax.records.memory import MemoryRecords
from vlc_jax.records.reader import Records
from vlc_jax.run import Run
from vlc_jax.training import fit

INPUTS = ("tokenizer", "features", "embedder", "inferences")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.heads=1", "fix model.heads"),
        ("model.inferences=0", "fix model.inferences"),
        ("knowledge.tags=0", "prepared otherwise: knowledge.tags is 2, not 0"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(cli, tiny_run, tiny_records, setting, message):
    command = ["evaluate", tiny_run, "--records", tiny_records, "--set", setting]
    assert message in cli(*command, fails=True)


def test_the_number_of_inferences_may_change(cli, tiny_run, tiny_records, tmp_path):
    outputs = ["--out", tmp_path / "answers.json", "--details", details := tmp_path / "d.jsonl"]
    cli("predict", tiny_run, "--records", tiny_records, *outputs, *sets("model.inferences=3"))
    assert len(json.loads(details.read_text().splitlines()[0])["inferences"]) == 3


def test_records_without_inferences_are_refused(tiny_config, tiny_run):
    contents = synthetic_contents(load_config(tiny_config), {"val": 2}, widths=WIDTHS, answers=6)
    del contents.inputs["inferences"]
    with pytest.raises(InputError, match="holds no inferences"):
        fit.check_records(Run(tiny_run), MemoryRecords(contents), INPUTS)


def test_an_embedder_counts_only_if_the_run_read_it(tiny_run, tiny_records):
    run, records = Run(tiny_run), Records(tiny_records)
    run.manifest = replace(run.manifest, widths=replace(WIDTHS, embedding=7))
    with pytest.raises(InputError, match="embedding width is 48, not 7"):
        fit.check_records(run, records, INPUTS)
    del run.manifest.inputs["embedder"]
    fit.check_records(run, records, INPUTS)


def test_a_run_from_an_unfinished_parent_never_passes_for_one_from_its_end(
    cli, training, tiny_run, tmp_path
):
    parent, child = shutil.copytree(tiny_run, tmp_path / "parent"), tmp_path / "child"
    shutil.rmtree(parent / "checkpoints")
    early = shutil.copytree(tiny_run / "checkpoints/18", parent / "checkpoints/6")
    (early / "progress/metadata").write_text('{"step": 6}')
    command = [*training(child, "train.epochs=1"), "--init", parent]
    cli(*command)
    assert Run(child).manifest.ancestors[0].unfinished_at == 6
    cli(*command)

    shutil.copytree(tiny_run / "checkpoints/18", parent / "checkpoints/18")
    assert progress(parent).finished
    assert f"started from {parent} at step 6" in cli(*command, fails=True)
