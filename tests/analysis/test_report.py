import csv
import json
import shutil

import msgspec
import numpy as np
import pytest
from PIL import Image

from vlc_jax.files import file_digest, write_json
from vlc_jax.report import write_reply, write_report
from vlc_jax.report.comparison import paired_bootstrap
from vlc_jax.report.outcome import Outcome, judge_reply
from vlc_jax.report.pictures import embed_images
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import Prediction, score

SCRIPT = "</script><script>document.title='run'</script><img src=x onerror=alert(1)>"


def details(answer, attention=(0.5, 0.1), **more):
    inferences = [{"text": SCRIPT, "attention": weight} for weight in attention]
    answers = [{"answer": answer, "probability": 0.9}]
    return {"answers": answers, "inferences": inferences, "question_attention": 0.4, **more}


@pytest.fixture
def make_run(tmp_path, tiny_run):
    """A run that gave these answers, where "yes" is always right."""
    Image.new("RGB", (70, 40), "teal").save(image := tmp_path / "scene.png")
    digests = {str(image): file_digest(image)}

    def make(name, answers, texts=(), pairs=False, epochs=1, seed=0, stopped=None, **shown):
        manifest = json.loads((tiny_run / "run.json").read_text())
        manifest["config"]["train"]["epochs"], manifest["config"]["seed"] = epochs, seed
        write_json(tmp_path / name / "run.json", manifest | {"prepared": {"data": str(tmp_path)}})
        shutil.copy(tiny_run / "metrics.jsonl", tmp_path / name)
        texts = [*texts, *(f"Question {at}?" for at in range(len(texts), len(answers)))]
        questions = [
            Question(at, text, str(image), ("yes",), pair=at // 2 if pairs else None)
            for at, text in enumerate(texts)
        ]
        record = {"tags": [SCRIPT], "mentions_answer": [0, 0]}
        replies = [
            judge_reply("custom", question, record, details(answer, **shown), {"yes"})
            for question, answer in zip(questions, answers, strict=True)
        ]
        scores = score("custom", questions, dict(enumerate(map(Prediction, answers))))
        scores |= {"images": 1, "images_trained_on": 0, "training_history_known": True}
        outcome = Outcome("custom", scores, questions, replies, digests, stopped)
        write_json(tmp_path / name / "outcome-val.json", outcome)
        return tmp_path / name

    return make


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file on an offline phone. The page may load nothing, and raise nothing."""
    page, incidents = browser.new_page(offline=True, viewport={"width": 360, "height": 740}), []
    page.on("pageerror", lambda error: incidents.append(error))
    page.on("console", lambda message: incidents.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or incidents.append(r.url))

    def visit(file):
        page.goto(file.as_uri())
        page.wait_for_selector("article")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        return page

    yield visit
    page.close()
    assert incidents == []


def test_filters_choose_the_examples(make_run, visit, tmp_path):
    ours = make_run("ours", ["yes", "yes", "no", "no", *["yes"] * 26])
    theirs = make_run("theirs", ["yes", "no", "yes", "no", *["yes"] * 26], epochs=2)
    write_report([ours, theirs], tmp_path / "report.html")
    page = visit(tmp_path / "report.html")

    def shown(**choices):
        for name, choice in choices.items():
            page.select_option(f"[name={name}]", choice)
        return [*map(int, page.locator("h3 small").all_inner_texts())]

    assert page.locator("polyline").count() == 4
    assert page.locator("img").first.evaluate("image => image.naturalWidth") == 70
    assert len(shown(show="right")) == 24
    page.click("#more")
    assert shown() == [0, 1, *range(4, 30)]
    assert shown(show="wrong") == shown(show="absent from the inferences") == [2, 3]
    assert (shown(show="improved"), shown(show="worsened")) == ([1], [2])
    assert shown(run="theirs", other="ours") == [1]
    page.fill("[name=text]", "question 17")
    assert shown(show="all") == [17]


def test_users_text_stays_text(make_run, visit, tmp_path):
    run = make_run("<i>run", ["=2+2", "@x"], [SCRIPT, "=1+1"])
    write_report([run], tmp_path / "report.html", errors=tmp_path / "errors.csv")
    page = visit(tmp_path / "report.html")
    assert page.locator("h3").all_inner_texts() == [f"{SCRIPT} 0", "=1+1 1"]
    assert page.locator("main i, main script, img[src=x]").count() == 0
    with page.expect_download() as download:
        page.click("a[download]")
    assert download.value.path().read_bytes() == (tmp_path / "errors.csv").read_bytes()
    rows = csv.DictReader((tmp_path / "errors.csv").read_text("utf-8-sig").splitlines())
    assert [(r["question"], r["answer"]) for r in rows] == [(SCRIPT, "'=2+2"), ("'=1+1", "'@x")]

    reply = details("yes", question=f"</title>{SCRIPT}", tags=[])
    write_reply(reply, tmp_path / "scene.png", tmp_path / "ask.html")
    page = visit(tmp_path / "ask.html")
    assert page.title() == page.inner_text("h3").strip() == reply["question"]


def test_binary_runs_show_pairs_with_heat_where_the_attention_is(make_run, visit, tmp_path):
    top_right = [[0, 1], [0, 0]]
    answers = ["yes", "yes", "yes", "no"]
    run = make_run("run", answers, pairs=True, attention=(), patch_attention=top_right)
    write_report([run], tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    page.select_option("[name=show]", "wrong")
    assert page.locator("h3 small").all_inner_texts() == ["2, 3"]
    heat = page.locator("canvas").last
    pixels = heat.evaluate("canvas => [...canvas.getContext('2d').getImageData(0, 0, 2, 2).data]")
    assert pixels[::4] == [0, 255, 0, 0]
    assert heat.bounding_box() == page.locator("img").last.bounding_box()


@pytest.mark.parametrize(
    ("answer", "known", "mentions", "marks"),
    [
        ("cat", {"cat"}, [0, 0], []),
        ("dog", {"dog"}, [0, 1], ["outside the vocabulary"]),
        ("dog", {"cat"}, [0, 0, 1], ["absent from the inferences"]),
        ("dog", {"cat"}, [1, 0], ["attended to but ignored"]),
        ("dog", {"cat"}, [0, 1], []),
    ],
)
def test_errors_are_marked(answer, known, mentions, marks):
    question = Question(1, "What is it?", "", ("a cat",) * 9 + ("dog",))
    record = {"tags": [], "mentions_answer": mentions}
    reply = judge_reply("okvqa", question, record, details(answer), known)
    assert (reply.right, reply.marks) == (answer == "cat", marks)


def test_the_sample_is_fifty_errors_that_follow_the_seed(make_run, tmp_path, cli):
    run = make_run("run", ["yes", "no"] * 70)

    def sample(seed):
        sheet = tmp_path / "errors.csv"
        cli("report", run, "--out", tmp_path / "page.html", "--errors", sheet, "--seed", seed)
        return {int(row[0]) for row in csv.reader(sheet.read_text().splitlines()[1:])}

    assert sample(0) == sample(0) != sample(1)
    assert len(sample(0) & set(range(1, 140, 2))) == 50

    sheet = tmp_path / "errors.csv"
    sheet.write_bytes(sheet.read_bytes().removesuffix(b"\r\n") + b"OCR\r\n")
    command = ["report", run, "--out", tmp_path / "page.html", "--errors", sheet]
    assert f"{sheet} exists" in cli(*command, fails=True)


def test_seeds_are_grouped_and_compared(make_run, tmp_path):
    runs = [
        make_run("ours/0", ["yes", "no", "no", "no"]),
        make_run("theirs/0", ["yes"] * 4, epochs=2),
        make_run("ours/1", ["yes", "yes", "yes", "no"], seed=1),
    ]
    ours, theirs = write_report([*runs, f"{runs[0]}/"], tmp_path / "report.html")
    assert (ours.name, ours.seeds, str(ours.accuracy)) == ("ours", 2, "50.00 ± 35.36")
    assert (theirs.changes, theirs.difference.mean) == (["train.epochs is 2, not 1"], 50)


def test_a_repeated_seed_or_an_unfinished_run_is_no_further_sample(make_run, tmp_path):
    runs = [make_run(name, ["yes"]) for name in ("first", "copy")]
    runs += [make_run("second", ["no"], seed=1), make_run("early", ["no"], seed=2, stopped=6)]
    rows = write_report(runs, tmp_path / "report.html")
    assert [(row.name, row.seeds, row.accuracy.mean) for row in rows] == [
        ("first", 2, 50),
        ("copy", 1, 100),
        ("early (unfinished, step 6)", 1, 0),
    ]


def test_an_image_that_the_model_never_saw_is_not_shown(make_run, tmp_path):
    run, page = make_run("run", ["yes"]), tmp_path / "report.html"
    write_report([run], page)
    assert "data:image/webp" in page.read_text()
    Image.new("RGB", (70, 40), "red").save(tmp_path / "scene.png")
    write_report([run], page)
    assert "data:image/webp" not in page.read_text()


def test_the_bootstrap_is_paired_and_feels_the_seeds():
    random = np.random.default_rng(0)
    hardness, noise = random.normal(50, 30, (1, 400)), random.normal(1, 10, (1, 400))
    mean, low, high = paired_bootstrap(hardness + noise, hardness)
    margin = 1.96 * noise.std() / 20
    assert (low, high) == pytest.approx((mean - margin, mean + margin), abs=0.08)
    assert paired_bootstrap(hardness + np.array([[-2], [4]]), hardness) == pytest.approx((1, -2, 4))


def test_images_shrink_to_the_budget(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(80, 80, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((640, 640), Image.Resampling.NEAREST).save(tmp_path / "noise.png")
    images = embed_images(dict.fromkeys("ab", tmp_path / "noise.png"), budget=6000)
    assert 3000 < sum(map(len, images.values())) <= 6000


def test_report_agrees_with_evaluate_and_refuses_other_questions(
    tiny_run, tiny_records, make_run, tmp_path, cli
):
    scores = msgspec.json.decode(cli("evaluate", tiny_run, "--records", tiny_records, "--json"))
    page = tmp_path / "report.html"
    assert f"{scores['accuracy']:.2f}" in cli("report", tiny_run, "--out", page)
    assert f"<th>Accuracy</th><td>{scores['accuracy']:.2f}</td>" in page.read_text()
    others = make_run("one", ["yes"]), make_run("two", ["yes", "no"])
    assert "different questions" in cli("report", *others, "--out", page, fails=True)


def test_report_refuses_records_that_were_prepared_anew(tiny_run, tmp_path, cli):
    manifest = shutil.copytree(tiny_run, tmp_path / "run") / "run.json"
    older = msgspec.json.decode(manifest.read_bytes()) | {"records": "another fingerprint"}
    manifest.write_bytes(msgspec.json.encode(older))
    message = cli("report", manifest.parent, "--out", tmp_path / "report.html", fails=True)
    assert "prepared anew" in message
