import pytest

from vlc_jax.errors import InputError
from vlc_jax.vqa.datasets import DATASETS, Dataset, open_dataset
from vlc_jax.vqa.mirror import mirror_words
from vlc_jax.vqa.questions import Question

SOUND = Question(1, "Why?", "a.jpg", ("rain",))


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        (None, "is missing. Check the folder"),
        ([], "has no questions"),
        ([SOUND, Question("1", "Who?", "a.jpg", ("me",))], "repeats the ids 1"),
        ([SOUND, Question(2, " ", "a.jpg", ("me",))], r"has unusable questions: 2 \(is empty"),
        ([SOUND, Question(2, "Who?", "a.jpg")], "has answers, but none for 2"),
    ],
)
def test_a_new_reader_gets_the_shared_checks(tmp_path, monkeypatch, questions, message):
    class New(Dataset):
        name = "new"

        def files(self, split):
            return [self.data / f"{split}.json"]

        def read(self, split):
            return questions

        def image_paths(self, image):
            return []

    monkeypatch.setitem(DATASETS, "new", New)
    if questions is not None:
        (tmp_path / "train.json").touch()
    with pytest.raises(InputError, match=f"train.json {message}"):
        open_dataset("new", tmp_path).questions("train")


@pytest.mark.parametrize(
    ("question", "fault"),
    [(" ", "is empty"), ("why " * 10_000, "has 40,000 char"), ("caf\udce9", "holds a broken")],
    ids=["empty", "long", "not UTF-8"],
)
def test_ask_checks_the_question_first(cli, question, fault):
    assert f"The question {fault}" in cli("ask", "run", "a.jpg", question, fails=True)


def test_only_english_words_are_mirrored():
    turkish = "r\N{LATIN SMALL LETTER DOTLESS I}ght"
    assert mirror_words(f"Left, {turkish}, righté") == f"right, {turkish}, righté"
