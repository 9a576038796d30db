"""Every stage, on tiny models."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy

from preprocess.datasets.scenes import write_balanced_scenes
from preprocess.prepare import prepare
from tests.prepare.test_bottom_up import entry
from tests.tiny import write_tiny_vit
from vlc_jax.ask import Answerer
from vlc_jax.cli.main import main
from vlc_jax.config import load_config
from vlc_jax.errors import InputError
from vlc_jax.records.examples import FEATURES
from vlc_jax.records.reader import Records
from vlc_jax.run import Run, read_metrics


@pytest.fixture(scope="module")
def records(tmp_path_factory, pipeline_config, scenes, cache):
    folder = tmp_path_factory.mktemp("prepared")
    prepare(load_config(str(pipeline_config)), scenes, folder, cache)
    return Records(folder)


def computed(log):
    """The stages that had work to do, and how much."""
    counts = re.findall(r"([\w-]+): \d+ items, (\d+) computed", log)
    return {stage: int(count) for stage, count in reversed(counts) if int(count)}


@pytest.fixture
def prepare_again(capsys, pipeline_config, scenes, records, tmp_path):
    def run(*sets, data=scenes, code=0):
        options = [part for one in sets for part in ("--set", one)]
        assert (
            main(
                [
                    "prepare",
                    str(pipeline_config),
                    "--data",
                    str(data),
                    "--out",
                    str(tmp_path / "records"),
                    *options,
                ]
            )
            == code
        )
        return capsys.readouterr().err

    return run


def test_records_hold_what_the_stages_made(cli, records):
    example = records.examples("val")[0]
    assert example["tags"] == ["dog"]
    assert example["phrase"].endswith(" with dog")
    assert len(example["inferences"]) == len(example["inference_embeddings"]) == 15
    image = records.images[example["image"]]
    assert image["boxes"][0].tolist() == [0, 0, 223, 223]
    assert image["features"].shape == (1 + 12, 32)
    assert records.manifest.notes["decoding"]["num_beams"] == 5
    assert example["inferences"][0] in cli("inspect", records.folder)


def test_a_changed_setting_redoes_only_what_depends_on_it(prepare_again, records, tmp_path):
    assert computed(prepare_again()) == {}
    assert Records(tmp_path / "records").manifest.fingerprint == records.manifest.fingerprint
    assert "up to date" in prepare_again()
    assert computed(prepare_again("vision.features=grid")) == {"features": 44}
    assert set(computed(prepare_again("knowledge.tags=0"))) == {"generate", "select", "embed"}


def test_bad_images_are_all_named_and_the_rest_is_kept(prepare_again, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    missing, truncated, text = sorted(data.glob("coco/val2014/*"))[:3]
    originals = {file: file.read_bytes() for file in (missing, truncated, text)}
    missing.unlink()
    assert missing.name in prepare_again(data=data, code=1)

    missing.write_bytes(originals[missing])
    truncated.write_bytes(originals[truncated][:900])
    text.write_text("Not found")
    message = prepare_again("vision.detector_size=40", data=data, code=1)
    assert f"{truncated} is not a readable image" in message
    assert f"{text} is not a readable image" in message
    assert not (tmp_path / "records").exists()

    for file, content in originals.items():
        file.write_bytes(content)
    assert computed(prepare_again("vision.detector_size=40", data=data))["detect"] == 2


@pytest.mark.parametrize("features", ["grid", "bottom-up"])
def test_a_test_split_waits_for_its_images(prepare_again, scenes, tmp_path, features):
    def add_image(folder, number):
        photo = data / f"coco/{folder}2017/{number:012}.jpg"
        regions = data / f"vgbua_res101_precomputed/{folder}/{number}.json"
        for file in photo, regions:
            file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(min(scenes.glob("coco/val2014/*")), photo)
        regions.write_text(json.dumps(entry(number)))

    def attempt(code=0):
        sets = "dataset=aokvqa", "knowledge.source=none", "model.inferences=0"
        return prepare_again(*sets, f"vision.features={features}", data=data, code=code)

    data = tmp_path / "data"
    (data / "aokvqa").mkdir(parents=True)
    asked = {"question": "What?", "choices": ["sun"], "difficult_direct_answer": False}
    asked |= {"direct_answers": ["sun"], "correct_choice_idx": 0}
    for split, images in {"train": [1], "test": [2, 3]}.items():
        questions = [asked | {"question_id": str(image), "image_id": image} for image in images]
        (data / f"aokvqa/aokvqa_v1p0_{split}.json").write_text(json.dumps(questions))
    add_image("train", 1)
    assert "The test split is left out" in attempt()
    assert [*Records(tmp_path / "records").manifest.splits] == ["train"]

    add_image("test", 2)
    cure = "download aokvqa-test" if features == "grid" else "no features for coco/3"
    assert cure in attempt(code=1)
    add_image("test", 3)
    attempt()
    assert len(Records(tmp_path / "records").examples("test")) == 2


def test_a_missing_model_is_named_before_any_work(prepare_again, tmp_path):
    message = prepare_again("knowledge.generator=comet", "vision.detector_size=48", code=1)
    assert "vlc-jax download comet" in message
    assert computed(message) == {}
    assert "vision.backbone" in prepare_again("vision.backbone=/no/such/folder", code=1)
    assert "vlc-jax download okvqa" in prepare_again(data=tmp_path / "empty", code=1)


def test_an_encoder_other_than_bert_is_refused_before_the_work(prepare_again, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "xlm-roberta"}')
    message = prepare_again(f"text.bert={tmp_path}", code=1)
    assert f"text.bert: '{tmp_path}' is of type xlm-roberta" in message
    assert computed(message) == {}


def test_a_language_that_bert_cannot_spell_is_refused_but_a_stray_question_is_not(
    prepare_again, scenes, tmp_path
):
    def write(*questions):
        image = min(scenes.glob("coco/val2014/*"))
        rows = ["image,question", *(f"{image},{question}" for question in questions)]
        (tmp_path / "val.csv").write_text("\n".join(rows), "utf-8")

    english = [f"What is this {number}?" for number in range(99)]
    write(*english, "这是什么", "สิ่งนี้ใช้ทำอะไร?")
    message = prepare_again("dataset=custom", data=tmp_path, code=1)
    assert f"{tmp_path / 'val.csv'} has questions in a script that" in message
    assert "cannot read: 100, 101. Name multilingual models in text.bert" in message
    assert computed(message) == {}

    write(*english, "这是什么")
    prepare_again("dataset=custom", "knowledge.source=none", data=tmp_path)
    assert len(Records(tmp_path / "records").questions("val")) == 100


def test_own_data_without_answers_or_with_too_many_word_pieces(
    cli, prepare_again, scenes, tiny_run, tmp_path
):
    rows = f"image,question\n{min(scenes.glob('coco/val2014/*'))},"
    (table := tmp_path / "val.csv").write_text(rows + "猫" * 300, "utf-8")
    message = prepare_again("dataset=custom", data=tmp_path, code=1)
    assert f"{table} has unusable questions: 1 (has 300 word pieces" in message

    table.write_text(rows + "What is 猫?", "utf-8")
    prepare_again("dataset=custom", "knowledge.source=none", data=tmp_path)
    records = tmp_path / "records"
    assert f"{records} has no answers" in cli(
        "evaluate", tiny_run, "--records", records, fails=True
    )
    message = cli("score", "custom", "any.json", "--data", tmp_path, fails=True)
    assert f"{table} has no answers" in message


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


def test_multiple_choice_needs_an_embedder(prepare_again, tmp_path):
    asked = {"question_id": "1", "image_id": 1, "question": "What?", "choices": ["sun"]}
    (tmp_path / "aokvqa").mkdir()
    file = tmp_path / "aokvqa/aokvqa_v1p0_test.json"
    file.write_text(json.dumps([asked | {"difficult_direct_answer": False}]))
    sets = "dataset=aokvqa", "knowledge.source=none", "text.embedder=null"
    assert "needs a text.embedder" in prepare_again(*sets, data=tmp_path, code=1)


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
    sets = [f"text.bert={tiny_bert}", f"text.embedder={tiny_bert}", "text.pooling=pooler", setting]
    sets += [
        f"model.vit={write_tiny_vit(tmp_path / 'vit')}",
        "train.patience=2",
        "prepare.holdout=0.3",
    ]
    options, records, run = (
        [part for one in sets for part in ("--set", one)],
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


def start(pipeline_config, scenes, folder, launcher=()):
    command = [
        "-m",
        "vlc_jax",
        "prepare",
        pipeline_config,
        "--data",
        scenes,
        "--out",
        folder / "records",
    ]
    environment = os.environ | {"VLC_JAX_CACHE": str(folder / "cache")}
    return subprocess.Popen(
        [sys.executable, *launcher, *command], env=environment, stderr=subprocess.PIPE, text=True
    )


def test_two_torchrun_processes_give_the_same_records(pipeline_config, scenes, records, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    log = start(pipeline_config, scenes, tmp_path, torchrun).communicate()[1]
    assert computed(log)["detect"] == 32, log
    # torchrun gives each process one thread, which can change the last bit of a sum.
    other = Records(tmp_path / "records")
    for mine, theirs in (
        (records.images, other.images),
        (records.examples("train"), other.examples("train")),
    ):
        assert len(mine) == len(theirs)
        for one, twin in zip(
            mine.read(range(len(mine))), theirs.read(range(len(mine))), strict=True
        ):
            for name in (name for table in FEATURES.values() for name in table if name in one):
                is_array = isinstance(one[name], np.ndarray)
                assert twin[name] == (
                    pytest.approx(one[name], rel=2e-3, abs=1e-3) if is_array else one[name]
                )


@pytest.mark.slow
def test_a_kill_in_each_stage_loses_no_finished_chunk(pipeline_config, scenes, records, tmp_path):
    stages = [
        f"cache/stages/{stage}-*/*.chunk" for stage in ("detect", "features", "phrase", "generate")
    ]
    stages += [
        "cache/selectors/*.partial",
        "cache/stages/select-*/*.chunk",
        "cache/stages/embed-*/*.chunk",
    ]
    finished = {}
    for sign in [*stages, "records/.staging/*/images/*.tfrecord-*"]:
        process = start(pipeline_config, scenes, tmp_path)
        while not any(tmp_path.glob(sign)):
            assert process.poll() is None, sign
            time.sleep(0.002)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        finished = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.chunk")} | finished
    assert start(pipeline_config, scenes, tmp_path).wait() == 0
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    assert Records(tmp_path / "records").manifest.fingerprint == records.manifest.fingerprint
