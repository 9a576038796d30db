import json

import jax
import numpy as np
import pytest

from baselines.synthetic import synthetic_contents
from tests.tiny import WIDTHS
from vlc_jax.config import load_config
from vlc_jax.families import family_of
from vlc_jax.families.base import Parent
from vlc_jax.mesh import Devices
from vlc_jax.records.reader import Records
from vlc_jax.records.schema import Widths
from vlc_jax.records.writer import write_records
from vlc_jax.run import Run, read_metrics
from vlc_jax.training.evaluation import load_model
from vlc_jax.weights.pretrained import read_bert


def test_training_logs_every_step_and_lowers_the_loss(tiny_run):
    lines = read_metrics(Run(tiny_run).folder)
    assert [line["step"] for line in lines] == list(range(1, 19))
    assert [line["step"] for line in lines if "accuracy" in line] == [6, 12, 18]
    assert lines[-1]["answer_loss"] < 0.9 * lines[0]["answer_loss"]
    rates = [line["learning_rate"] for line in lines]
    assert rates[:3] == pytest.approx([0, 1.5e-3, 3e-3])
    assert rates[-1] == pytest.approx(3e-3 / 16)


def test_evaluate_and_predict_cover_each_question_once(cli, tiny_run, tiny_records, tmp_path):
    scores = json.loads(cli("evaluate", tiny_run, "--records", tiny_records, "--json"))
    assert scores["accuracy"] == read_metrics(Run(tiny_run).folder)[-1]["accuracy"]
    assert (scores["questions"], scores["images_trained_on"]) == (21, 0)

    out, details = tmp_path / "out.json", tmp_path / "details.jsonl"
    cli("predict", tiny_run, "--records", tiny_records, "--out", out, "--details", details)
    predictions = json.loads(out.read_text())
    assert [one["question_id"] for one in predictions] == list(range(90, 111))
    for prediction, line in zip(predictions, details.read_text().splitlines(), strict=True):
        detail = json.loads(line)
        assert detail["answers"][0]["answer"] == prediction["answer"]
        assert "<unk>" not in [one["answer"] for one in detail["answers"]]
        attention = sum(one["attention"] for one in detail["inferences"])
        assert attention + detail["question_attention"] == pytest.approx(1, abs=1e-5)


def test_evaluate_counts_the_images_that_were_trained_on(cli, tiny_run, tiny_records):
    printed = cli("evaluate", tiny_run, "--records", tiny_records, "--split", "train", "--json")
    assert json.loads(printed)["images_trained_on"] == 90


def test_records_of_other_features_are_refused(cli, tiny_config, tiny_run, tmp_path):
    widths = Widths(WIDTHS.word_pieces, 16, WIDTHS.embedding)
    splits = {"train": 20, "val": 4}
    contents = synthetic_contents(load_config(tiny_config), splits, widths=widths, answers=6)
    write_records(records := tmp_path / "records", contents)
    assert "features width is 16, not 32" in cli(
        "evaluate", tiny_run, "--records", records, fails=True
    )
    out = tmp_path / "run"
    cli("train", tiny_config, "--records", records, "--out", out, "--init", tiny_run, fails=True)
    assert not out.exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.epoch=1", "unknown key 'train.epoch'; the nearest is 'train.epochs'"),
        ("dataset=aokvqa", "dataset is 'okvqa', not 'aokvqa'"),
        ("knowledge.tags=0", "knowledge.tags is 2, not 0"),
        ("model.layers=3", "is not of the model's size. To use it: --set model.layers=2 "),
        ("model.width=96", "--set model.width=48 --set model.heads=2 --set model.mlp_width=64"),
        ("train.eval_split=train", "questions that are trained on"),
        ("train.accumulation=32", "cannot be split"),
    ],
)
def test_a_refused_run_leaves_nothing(cli, tiny_config, tiny_records, tmp_path, setting, message):
    out = tmp_path / "run"
    command = ("train", tiny_config, "--records", tiny_records, "--out", out, "--set", setting)
    assert message in cli(*command, fails=True)
    assert not out.exists()


def test_fine_tuning_inherits_the_encoder_and_makes_the_head_afresh(
    tiny_config, tiny_run, tiny_records, tiny_bert
):
    pretrained = jax.device_get(load_model(Run(tiny_run), Devices())[1])
    # As VL-BERT leaves them: no fusion, and three token types.
    types = "embeddings.token_types.embedding"
    pretrained = {
        name: value for name, value in pretrained.items() if not name.startswith("fusion")
    }
    pretrained[types] = pretrained[types][:3]
    records = Records(tiny_records)
    family = family_of(load_config(tiny_config), WIDTHS, records.vocabulary.answers)

    weights = family.starting_weights(records, Parent("parent", pretrained, False))

    assert {name: value.shape for name, value in weights.items()} == family.blueprint.shapes
    np.testing.assert_array_equal(weights[types], pretrained[types][[0, 1, 2, 0]])
    for name in ("encoder.blocks.1.expand.kernel", "embeddings.text_norm.scale"):
        np.testing.assert_array_equal(weights[name], pretrained[name])
    bert = read_bert(str(tiny_bert), 2, family.blueprint.shapes)
    np.testing.assert_array_equal(weights["head.transform.kernel"], bert["head.transform.kernel"])
    (piece,) = records.vocabulary.word_pieces[3]
    np.testing.assert_array_equal(
        weights["head.answers.kernel"][:, 3], pretrained["embeddings.words.embedding"][piece]
    )
    assert weights["fusion.attention.key.kernel"].std() == pytest.approx(0.02, rel=0.1)
