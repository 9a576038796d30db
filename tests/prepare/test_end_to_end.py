"""Runs trained on what `prepare` made, through to `evaluate` and `ask`."""

import json
import shutil

import pytest
import safetensors.numpy

from preprocess.datasets.scenes import write_balanced_scenes
from tests.tiny import write_tiny_vit
from tests.training.runs import sets
from vlc_jax.ask import Answerer
from vlc_jax.errors import InputError
from vlc_jax.records.reader import Records
from vlc_jax.run import Run, read_metrics


def double_weights(model):
    tensors = safetensors.numpy.load_file(file := model / "model.safetensors")
    for value in tensors.values():
        value *= 2
    safetensors.numpy.save_file(tensors, file)


def test_a_local_model_is_known_by_its_weights(cli, pipeline_config, records, scenes, tmp_path):
    run, image = tmp_path / "run", min(scenes.glob("coco/val2014/*"))
    options = ["--records", records.folder, "--out", run, "--set", "train.epochs=1"]
    cli("train", pipeline_config, *options)
    original = Run(run).config.vision.backbone
    moved = shutil.copytree(original, tmp_path / "moved")
    command = ["ask", run, image, "What is this?"]
    assert cli(*command, "--set", f"vision.backbone={moved}") == cli(*command)

    manifest = run / "run.json"
    manifest.write_text(manifest.read_text().replace(original, str(moved)))
    (moved / "training_args.bin").touch()
    cli(*command)
    settings = (file := moved / "preprocessor_config.json").read_text()
    file.write_text(settings.replace("0.5", "0.4"))
    assert "with changed files" in cli(*command, fails=True)
    file.write_text(settings)
    double_weights(moved)
    assert "with changed files" in cli(*command, fails=True)


def test_a_run_outlives_new_questions_but_not_new_answers(cli, pipeline_config, scenes, tmp_path):
    def write(split, images, answer):
        rows = [f"{image},What is {at}?,{answer}" for at, image in enumerate(images)]
        (data / f"{split}.csv").write_text("\n".join(["image,question,answer", *rows]))

    def prepare():
        cli("prepare", pipeline_config, "--data", data, "--out", records, *options)
        return Records(records).manifest.fingerprint

    data, records, run = (tmp_path / name for name in ("data", "records", "run"))
    data.mkdir()
    images = sorted(scenes.glob("coco/train2014/*"))
    options = sets("dataset=custom", "prepare.holdout=0.1", "train.epochs=1")
    train = ["train", pipeline_config, "--records", records, "--out", run, *options]
    report = ["report", run, "--out", tmp_path / "report.html"]
    write("train", images[:20], "symbol")
    write("val", images[20:24], "symbol")
    first = prepare()
    cli(*train)
    table = cli(*report)

    for new in images[24:27], images[19:30]:
        write("test", new, "")
        assert prepare() != first
        assert Records(records).manifest.answered_fingerprint == first
        cli(*train)
        assert cli(*report) == table

    write("val", images[20:24], "sign")
    prepare()
    assert "the records are different" in cli(*train, fails=True)
    assert "prepared anew" in cli(*report, fails=True)


def test_ask_agrees_with_predict(cli, pipeline_config, records, scenes, tmp_path, monkeypatch):
    run, details = tmp_path / "run", tmp_path / "details.jsonl"
    cli(
        "train",
        pipeline_config,
        "--records",
        records.folder,
        "--out",
        run,
        "--set",
        "train.epochs=1",
    )
    cli(
        "predict",
        run,
        "--records",
        records.folder,
        "--out",
        tmp_path / "out.json",
        "--details",
        details,
    )
    scored = json.loads(cli("score", "okvqa", tmp_path / "out.json", "--data", scenes, "--json"))
    assert scored["accuracy"] == read_metrics(Run(run).folder)[-1]["accuracy"]

    monkeypatch.setenv("VLC_JAX_CACHE", str(tmp_path / "empty cache"))
    question, expected = (
        records.questions("val")[0],
        json.loads(details.read_text().splitlines()[0]),
    )
    ask, image = Answerer(run), min(scenes.glob("coco/val2014/*"))
    reply = ask(image, question.text)
    with pytest.raises(InputError, match="The question has 300 word pieces"):
        ask(image, "猫" * 300)
    with pytest.raises(InputError, match=r"The question is in a script that .* cannot read"):
        ask(image, "สิ่งนี้ใช้ทำอะไร?")
    assert reply["answer"] == expected["answers"][0]["answer"]
    for mine, other in zip(reply["inferences"], expected["inferences"], strict=True):
        assert (mine["text"], mine["attention"]) == (
            other["text"],
            pytest.approx(other["attention"], abs=1e-3),
        )


@pytest.mark.parametrize(
    "setting", ["model.heads=2", "model.freeze_vit=false", "model.kind=binary-joint"]
)
def test_binary_models_stop_early_and_keep_the_best_epoch(cli, tiny_bert, tmp_path, setting):
    write_balanced_scenes(tmp_path, train=10, val=3)
    settings = [
        f"text.bert={tiny_bert}",
        f"text.embedder={tiny_bert}",
        "text.pooling=pooler",
        setting,
    ]
    settings += [
        f"model.vit={write_tiny_vit(tmp_path / 'vit')}",
        "train.patience=2",
        "prepare.holdout=0.3",
    ]
    options, records, run = (
        sets(*settings),
        tmp_path / "records",
        tmp_path / "run",
    )
    cli("prepare", "binary-attention", "--data", tmp_path, "--out", records, *options)
    cli("train", "binary-attention", "--records", records, "--out", run, *options)

    accuracies = [line["accuracy"] for line in read_metrics(Run(run).folder)]
    assert accuracies.index(max(accuracies)) == len(accuracies) - 3
    scores = json.loads(cli("evaluate", run, "--records", records, "--split", "holdout", "--json"))
    assert (scores["accuracy"], scores["question_only"], scores["images_trained_on"]) == (
        max(accuracies),
        50,
        0,
    )
    assert "pair_accuracy" in scores

    if "freeze_vit" not in setting:
        moved = (tmp_path / "vit").rename(tmp_path / "moved")
        command = ["evaluate", run, "--records", records, "--set", f"model.vit={moved}"]
        cli(*command)
        double_weights(moved)
        assert "model.vit is not the ViT" in cli(*command, fails=True)
