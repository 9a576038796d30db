"""Every stage, on tiny models."""

import json
import shutil

import pytest

from tests.prepare.logs import computed
from tests.prepare.test_bottom_up import entry
from tests.training.runs import sets
from vlc_jax.cli.main import main
from vlc_jax.records.reader import Records


@pytest.fixture
def prepare_again(capsys, pipeline_config, scenes, records, tmp_path):
    def run(*settings, data=scenes, code=0):
        places = ["--data", str(data), "--out", str(tmp_path / "records")]
        assert main(["prepare", str(pipeline_config), *places, *sets(*settings)]) == code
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
        settings = "dataset=aokvqa", "knowledge.source=none", "model.inferences=0"
        return prepare_again(*settings, f"vision.features={features}", data=data, code=code)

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


def test_multiple_choice_needs_an_embedder(prepare_again, tmp_path):
    asked = {"question_id": "1", "image_id": 1, "question": "What?", "choices": ["sun"]}
    (tmp_path / "aokvqa").mkdir()
    file = tmp_path / "aokvqa/aokvqa_v1p0_test.json"
    file.write_text(json.dumps([asked | {"difficult_direct_answer": False}]))
    settings = "dataset=aokvqa", "knowledge.source=none", "text.embedder=null"
    assert "needs a text.embedder" in prepare_again(*settings, data=tmp_path, code=1)
