import json
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlc_jax.vqa import bounds
from vlc_jax.vqa.normalize import normalize
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import Prediction, score, vqa_accuracy
from vlc_jax.vqa.vocabulary import build_vocabulary, soft_targets


@pytest.mark.parametrize(
    ("answer", "normalized"),
    [
        ("The Two dogs.", "2 dogs"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),
        ("1,200 t-shirts", "1200 tshirts"),
        ("3.5 p.m.", "3.5 pm"),
        ("10:30", "10:30"),
        ("isnt", "isn't"),
        ("shouldntve", "shouldntve"),
        ("its", "its"),
    ],
)
def test_normalisation(answer, normalized):
    assert normalize(answer) == normalized


def test_nothing_is_normalised_when_all_ten_agree():
    assert vqa_accuracy("Dog", ["dog"] * 10) == 0
    assert vqa_accuracy(" dog\n", ["dog"] * 10) == 100
    assert vqa_accuracy("Dog", ["dog"] * 9 + ["pup"]) == 100


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("xyz"), min_size=4, max_size=12))
def test_accuracy_is_the_mean_over_leaving_one_person_out(answers):
    others = [answers[:at] + answers[at + 1 :] for at in range(len(answers))]
    assert vqa_accuracy("x", answers) == pytest.approx(
        100 * fmean(min(1, rest.count("x") / 3) for rest in others)
    )


def test_with_few_answers_any_one_is_right():
    assert vqa_accuracy("The Cat", ["dog", "cat"]) == 100
    assert vqa_accuracy("+", ["a"]) == 0
    assert soft_targets(["dog", "cat"]) == {"dog": 1, "cat": 1}


def test_aokvqa_is_exact_and_leaves_out_difficult_questions():
    choices = {"choices": ("tea", "milk"), "correct_choice": 0}
    questions = [
        Question("a", "?", "i", ("tea",) * 2 + ("Tea",) * 8, **choices),
        Question("b", "?", "i", ("milk",) * 10, difficult=True, **choices),
    ]
    scores = score(
        "aokvqa", questions, {"a": Prediction("tea", "tea"), "b": Prediction("tea", "milk")}
    )
    figures = [scores[key] for key in ("accuracy", "accuracy_with_difficult", "multiple_choice")]
    assert figures == pytest.approx([200 / 3, 100 / 3, 50])


def test_pair_accuracy_counts_only_complete_pairs():
    truth = [(1, "yes"), (1, "no"), (2, "yes"), (2, "no"), (3, "yes")]
    questions = [
        Question(at, "?", "i", (answer,) * 10, pair=pair) for at, (pair, answer) in enumerate(truth)
    ]
    scores = score(
        "abstract", questions, dict(enumerate(map(Prediction, ["yes", "no", "yes", "yes", "yes"])))
    )
    assert (scores["accuracy"], scores["pair_accuracy"]) == (80, 50)


def test_floor_and_ceiling():
    training = [
        Question(1, "What colour is it?", "i", ("red",)),
        Question(2, "How many?", "i", ("2", "2")),
    ]
    asked = [
        Question(3, "What colour are they?", "i", ("red",)),
        Question(4, "How many?", "i", ("5",)),
    ]
    assert build_vocabulary(training) == ["<unk>", "2", "red"]
    assert bounds.question_only("custom", training, asked) == 50
    assert bounds.reachable("custom", ["red", "five"], asked) == 100
    assert bounds.reachable("custom", ["blue", "5"], asked) == 50


@pytest.fixture
def official(tmp_path):
    """Writes a two-question OK-VQA split, after `change` has had its way with the annotations."""

    def write(predicted=(1, 2), change=lambda annotations: None):
        questions = [{"question_id": n, "image_id": n, "question": "What?"} for n in (1, 2)]
        answers = [{"answer": "hat", "raw_answer": "hats"}] * 10
        annotations = [
            {"question_id": n, "image_id": n, "question_type": "one", "answers": answers}
            for n in (1, 2)
        ]
        change(annotations)
        files = {
            "okvqa/OpenEnded_mscoco_val2014_questions.json": {"questions": questions},
            "okvqa/mscoco_val2014_annotations.json": {
                "annotations": annotations,
                "question_types": {"one": "Clothes"},
            },
            "predictions.json": [
                {"question_id": n, "answer": "hat" if n == 1 else "hats"} for n in predicted
            ],
        }
        (tmp_path / "okvqa").mkdir()
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content, indent=1), "utf-8-sig", newline="\r\n")
        return "score", "okvqa", tmp_path / "predictions.json", "--data", tmp_path, "--json"

    return write


def test_score_command(cli, official):
    scores = json.loads(cli(*official()))
    assert (scores["by_question"], scores["by_category"]) == ({"1": 100, "2": 0}, {"Clothes": 50})


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"predicted": [1]}, "predictions.json has no prediction for 2"),
        ({"predicted": [1, 2, 3]}, "not in this split: 3"),
        ({"predicted": [1, 2, 2]}, "several predictions for 2"),
        ({"change": lambda labels: labels.pop()}, "it has no answers for 2"),
        ({"change": lambda labels: labels[0].update(image_id=9)}, "another image for 1"),
        ({"change": lambda labels: labels[1].pop("answers")}, "annotations.json is malformed"),
    ],
)
def test_mismatched_files_are_refused(cli, official, fault, message):
    assert message in cli(*official(**fault), fails=True)
