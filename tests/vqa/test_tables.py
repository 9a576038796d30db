import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlc_jax.errors import InputError
from vlc_jax.vqa.datasets.tables import read_table
from vlc_jax.vqa.questions import Question

CLEAN = 'image,question,answer\npets/a.jpg,"Cat, or dog?",Cat\nb.jpg,Is it a café?,no\n'
EXPECTED = [
    Question(1, "Cat, or dog?", "pets/a.jpg", ("Cat",)),
    Question(2, "Is it a café?", "b.jpg", ("no",)),
]


@pytest.fixture
def read(tmp_path):
    def read(text, name="train.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_table(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("Cat\n", "Cat,\n").replace("no\n", "no,\n"),
        CLEAN.replace("b.jpg", "image,question,answer\nb.jpg"),
        CLEAN.replace("/", "\\"),
        '"Our image question set, May\n\n' + CLEAN,
        "sep=;\nImage; QUESTION ;Answers\npets/a.jpg;Cat, or dog?;Cat\nb.jpg;Is it a café?; no ",
        "image\tquestion\tanswer\npets/a.jpg\tCat, or dog?\tCat\nb.jpg\tIs it a café?\tno\n",
        ',answer,"question",image\n0,Cat, "Cat, or dog?",pets/a.jpg\n1,no,Is it a café?,b.jpg',
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, text):
    assert read(text) == EXPECTED


def test_several_answers_come_from_columns_or_a_list(read):
    (numbered,) = read("image,question,Answer 10,answer_2,answer1,answer3\na,Why?,z,y,x\n")
    (listed,) = read('image,question,answers\na,Why?,"[""x"", 2.50, true]"\n')
    assert numbered.answers == ("x", "y", "z")
    assert listed.answers == ("x", "2.50", "yes")


def test_ids_are_kept_and_answers_are_optional(read):
    questions = read("Question ID,image,question\n17.0,a,Why?\n007,a,How?\nq1,a,Who?\n")
    assert [(q.id, q.answers) for q in questions] == [(17, ()), ("007", ()), ("q1", ())]


def test_json_values_become_text(read):
    text = """{"image": "a", "Question": " How many? ", "answers": [2, " two ", null], "x": {}}

        {"image": "b", "question": "Is it?", "answer": false}"""
    assert read(text, "train.jsonl") == [
        Question(1, "How many?", "a", ("2", "two")),
        Question(2, "Is it?", "b", ("no",)),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "c.jpg,Red, or blue?,red\n", "line 4: the row has more cells"),
        (CLEAN + "c.jpg,Red, or blue?,\n", "line 4: the row has more cells"),
        (CLEAN + 'c.jpg,"Why?,red\nd.jpg,Who?,me\n', "line 4: a quote is not closed"),
        (CLEAN + 'c.jpg,"Two\nlines?",yes\nd.jpg, ,yes\n', "line 6: the question is missing"),
        (CLEAN + ",Why?,red\n", "line 4: the image is missing"),
        pytest.param(CLEAN + f"c.jpg,{'why ' * 50_000}?,red", "line 4: .* 200,001 char", id="long"),
        (CLEAN + "c.jpg,Why?,\n", "line 4: there is no answer, though line 2 has one"),
        (CLEAN + "c.jpg,Why?,['red']\n", "line 4: write the answers .* as a JSON list"),
        ("id,image,question\n,a,Why?\n5,b,Who?\n", "line 2: there is no id, though line 3"),
        ("image,question,answer,answers\na,Why?,x,y\n", "'answer' and 'answers' mean the same"),
        ("picture,question\na,Why?\n", 'no header names the columns "image" and "question"'),
        ("image,question\n", "has no questions"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(read, text, message):
    with pytest.raises(InputError, match=f"train.csv.*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"image": "a", "question": "Why?"', "whole JSON object"),
        ('[{"image": "a", "question": "Why?"}]', "one object"),
        (r'{"image": "a", "question": "Why?", "answer": "\ud83d"}', "broken character"),
        ('{"image": "a", "question": "Why?", "answers": [{"answer": "x"}]}', "must be text"),
    ],
)
def test_a_broken_json_line_is_refused(read, line, message):
    with pytest.raises(InputError, match=f"train.jsonl, line 2: .*{message}"):
        read("\n" + line, "train.jsonl")


def test_a_file_that_cannot_be_read_says_why(read, tmp_path):
    with pytest.raises(InputError, match=r"line 3: .*Save it as UTF-8"):
        read(CLEAN, encoding="cp1252")
    with pytest.raises(InputError, match=r"one of \.csv"):
        read(CLEAN, "train.xlsx")
    with pytest.raises(InputError, match=r"val\.csv cannot be read"):
        read_table(tmp_path / "val.csv")


characters = st.sampled_from(',;|\t"\n[] \u2028') | st.characters(
    codec="utf-8", exclude_characters="\r\\\xa0"
)
cells = st.text(characters, min_size=1, max_size=12).map(str.strip).filter(bool)
rows = st.tuples(cells, cells, st.lists(cells, min_size=1, max_size=3))


@settings(derandomize=True, deadline=None)
@given(st.lists(rows, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_written_questions_read_back(tmp_path_factory, table, delimiter):
    folder = tmp_path_factory.getbasetemp()
    header = ("image", "question", "answers")
    with (folder / "round.csv").open("w", encoding="utf-8", newline="") as file:
        body = [(image, text, json.dumps(answers)) for image, text, answers in table]
        csv.writer(file, delimiter=delimiter).writerows([header, *body])
    lines = [json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) for row in table]
    (folder / "round.jsonl").write_text("\n".join(lines), encoding="utf-8")

    expected = [
        Question(number, text, image, tuple(answers))
        for number, (image, text, answers) in enumerate(table, start=1)
    ]
    assert read_table(folder / "round.csv") == read_table(folder / "round.jsonl") == expected
