import json

from preprocess.context import Context
from preprocess.datasets.authors import AuthorsInferences
from preprocess.workers import Workers
from vlc_jax.config import load_config
from vlc_jax.vqa.questions import Question


def test_entries_are_read_as_the_release_reads_them(tmp_path):
    entries = {"1": "A b. C..", "2": ["A b. C.", "Never read."], "3": []}
    (folder := tmp_path / "okvqa/commonsense/expansions").mkdir(parents=True)
    (folder / "semq.o_okvqa_val.json").write_text(json.dumps({"image.jpg": entries}))
    questions = [Question(int(key), "What?", "image", ()) for key in entries]
    authors = AuthorsInferences(
        Context(load_config("okvqa-authors"), tmp_path, tmp_path, Workers())
    )
    authors.run({"val": questions})
    assert [authors.about(one)["inferences"] for one in questions] == [["A b", "C"]] * 2 + [[]]
