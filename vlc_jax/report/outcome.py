"""What a run answered on a split, with all that a report says about each answer."""

from typing import Any, Literal

import msgspec
from etils import epath

from vlc_jax.errors import InputError
from vlc_jax.files import exists, read_json, write_json
from vlc_jax.records.examples import Record
from vlc_jax.records.reader import Records
from vlc_jax.run import Run
from vlc_jax.training.evaluation import Evaluation
from vlc_jax.vqa.normalize import normalize
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import accuracy

Mark = Literal["outside the vocabulary", "absent from the inferences", "attended to but ignored"]


class Reply(msgspec.Struct):
    details: dict[str, Any]  # As `predict --details` gives them.
    tags: list[str]
    # Which of the inferences share a word with a gold answer.
    helpful: list[int]
    points: float
    right: bool
    marks: list[Mark]


class Outcome(msgspec.Struct):
    dataset: str
    scores: dict[str, Any]
    questions: list[Question]
    replies: list[Reply]
    # The digest of each image's file, where `prepare` read one.
    images: dict[str, str] = {}
    unfinished_at: int | None = None


def outcome_of(run: Run, split: str, records: str | None = None, *, keep: bool = False) -> Outcome:
    """With `keep`, it is stored in the run, which can then be reported without its weights."""
    stored = run.folder / f"outcome-{split}.json"
    if stored.exists() and records is None:
        return read_json(stored, Outcome)
    if not (folder := records or run.manifest.records_folder):
        raise InputError(f"{run.folder} was imported, so it names no records. Add --records.")
    if not records and not exists(epath.Path(folder)):
        raise InputError(f"{run.folder} was trained on {folder}, which is gone. Add --records.")
    (opened := Records(folder)).check_answered(split)
    if not records and not opened.manifest.matches(run.manifest.records):
        raise InputError(
            f"{folder} has been prepared anew since {run.folder} was trained on it. "
            "To answer these records all the same, name them with --records."
        )
    # Records of another data set can only have been named on purpose.
    run = Run(run.folder, [f"dataset={opened.manifest.dataset}"])
    outcome = _judge(Evaluation(run, opened, split))
    if keep:
        write_json(stored, outcome)
    return outcome


def judge_reply(
    dataset: str, question: Question, record: Record, details: dict[str, Any], known: set[str]
) -> Reply:
    """An answer is right if it earns at least half of what the best one does."""
    earned = {answer: accuracy(dataset, answer, question) for answer in set(question.answers)}
    enough = max(earned.values()) / 2
    points = accuracy(dataset, details["answers"][0]["answer"], question)
    attention = [inference["attention"] for inference in details["inferences"]]
    helpful = [at for at, is_so in enumerate(record["mentions_answer"][: len(attention)]) if is_so]
    even_share = 1 / (len(attention) + 1)  # The question has a share too.
    applies: dict[Mark, object] = {
        "outside the vocabulary": known.isdisjoint(
            _spelling(dataset, answer) for answer in earned if earned[answer] >= enough
        ),
        "absent from the inferences": attention and not helpful,
        "attended to but ignored": any(attention[at] > even_share for at in helpful),
    }
    marks = [mark for mark in applies if applies[mark] and points < enough]
    return Reply(details, record["tags"], helpful, points, points >= enough, marks)


def _judge(evaluation: Evaluation) -> Outcome:
    dataset, questions = evaluation.dataset, evaluation.predictor.questions
    scores = evaluation.scores()
    known = {_spelling(dataset, answer) for answer in evaluation.family.answers}
    records = evaluation.records.examples(evaluation.split).read(range(len(questions)))
    replies = [
        judge_reply(dataset, question, record, details, known)
        for question, record, details in zip(questions, records, evaluation.details(), strict=True)
    ]
    images = evaluation.records.images_of(evaluation.split)
    digests = {name: digest for name, digest in images if digest != name}
    return Outcome(dataset, scores, questions, replies, digests, evaluation.unfinished_at)


def _spelling(dataset: str, answer: str) -> str:
    return answer if dataset == "aokvqa" else normalize(answer)
