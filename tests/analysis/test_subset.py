import pytest

from preprocess.context import Context
from preprocess.subset import mark_subset
from preprocess.workers import Workers
from vlc_jax.config import load_config
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import Prediction, score

PLAIN = "Why is she holding an umbrella?"
CASES = [
    (PLAIN, "rain", ()),
    ("Why do people visit France?", "food", ("entity",)),
    ("Where is this?", "New York", ("entity",)),
    ("Why are there 2 beds?", "guests", ("entity", "numerical")),
    ("How many fit?", "twenty", ("entity", "numerical")),
    ("Which one is wet?", "dog", ("numerical",)),
    ("What is Behind the fence?", "dog", ("directional",)),
    ("Where does it go?", "left", ()),
    ("What brand is it?", "unknown", ("symbol",)),
    ("What is printed on it?", "logo", ()),
    ("Why is it red?", "ripe", ("color",)),
    ("What does it look like?", "dark green", ("color",)),
    ("What time is it?", "late", ("time",)),
    ("What does a clock tell?", "time", ()),
    ("Why is the laptop covered sometimes?", "bored", ()),
]


def marked(tmp_path, splits, *sets):
    return mark_subset(
        Context(load_config("okvqa", sets=sets), tmp_path, tmp_path, Workers()), splits
    )


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    asked = [Question(at, text, "", ("dog", gold)) for at, (text, gold, _) in enumerate(CASES)]
    return marked(tmp_path_factory.mktemp("subset"), {"val": asked})["val"]


@pytest.mark.parametrize("at", range(len(CASES)), ids=[" ".join(case[:2]) for case in CASES])
def test_each_rule_reads_whole_words_and_only_some_read_the_answers(questions, at):
    assert questions[at].removed_by == CASES[at][2]


def test_scores_count_each_rule_and_average_over_the_rest(questions):
    answers = {q.id: Prediction("rain" if q.removed_by == () else "dog") for q in questions}
    scores = score("okvqa", questions, answers)
    assert (scores["subset_questions"], scores["subset_accuracy"]) == (5, 20)
    counts = {"entity": 4, "numerical": 3, "directional": 1, "symbol": 1, "color": 2, "time": 1}
    assert scores["subset_removed_by"] == counts


@pytest.mark.parametrize(
    ("split", "answers", "sets"),
    [
        ("train", ("rain",), []),
        ("test", (), []),
        ("val", ("rain",), ["dataset=vqa"]),
        ("val", ("rain",), ["knowledge.parser=no_such_model"]),
        ("val", ("rain",), ["knowledge.parser=blank:en"]),
    ],
)
def test_no_subset_is_claimed_where_the_rules_did_not_run(tmp_path, split, answers, sets):
    (question,) = marked(tmp_path, {split: [Question(1, PLAIN, "", answers)]}, *sets)[split]
    assert question.removed_by is None
