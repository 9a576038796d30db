"""A command replaces its own earlier result, and nothing else."""

import numpy as np
import pytest

from preprocess.torch_files import write_checkpoint
from vlc_jax.cli.outputs import check_outputs
from vlc_jax.errors import InputError
from vlc_jax.files import explained, json_lines, write_whole
from vlc_jax.vqa.predictions import write_predictions
from vlc_jax.vqa.scoring import Prediction


@pytest.mark.parametrize(
    "command",
    [
        "predict run --records records --out FILE",
        "predict run --records records --out NEW --details FILE",
        "report run --out FILE",
        "report run --out NEW --errors FILE",
        "ask run FILE Why? --html FILE",
        "export run --out FILE",
        "ablations okvqa --data data --out FOLDER",
        "demo --out FOLDER",
    ],
)
def test_another_file_is_refused_before_anything_is_read(cli, tmp_path, command):
    (file := tmp_path / "report.html").write_text("<!doctype html>My notes")
    paths = {"FILE": file, "NEW": tmp_path / "new", "FOLDER": tmp_path}
    assert f"{file} exists" in cli(*(paths.get(word, word) for word in command.split()), fails=True)
    assert file.read_text().endswith("My notes")


def test_a_place_that_cannot_take_the_file_is_refused(tmp_path):
    (file := tmp_path / "file").touch()
    for files, message in [
        ({"page": tmp_path}, "is a folder"),
        ({"page": file / "below/page.html"}, "file is not a folder"),
        ({"predictions": file, "details": tmp_path / "new/../file"}, "two results"),
    ]:
        with pytest.raises(InputError, match=message):
            check_outputs(**files)


@pytest.mark.parametrize("dataset", ["vqa", "aokvqa"])
def test_earlier_results_may_be_replaced(tmp_path, dataset):
    files = {kind: tmp_path / kind for kind in ("predictions", "details", "export")}
    write_predictions(dataset, {"{1}": Prediction("cat")}, files["predictions"])
    answers = [{"answer": "cat", "probability": 1}]
    write_whole(files["details"], json_lines([{"question_id": "{1}", "answers": answers}]))
    write_checkpoint({"weight": np.ones(1)}, files["export"])
    check_outputs(**files)
    with pytest.raises(InputError, match="details exists"):
        check_outputs(predictions=files["details"])


def test_ctrl_c_is_not_blamed_on_a_file():
    with pytest.raises(KeyboardInterrupt), explained("Cannot load it"):
        raise RuntimeError from KeyboardInterrupt()


def test_a_link_is_written_through(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "file")
    write_whole(link, b"new")
    assert link.is_symlink()
    assert link.read_bytes() == b"new"
