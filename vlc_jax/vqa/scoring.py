"""The official scorers. Every score is in percent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, get_args

from vlc_jax.errors import InputError
from vlc_jax.vqa.normalize import normalize, strip_whitespace
from vlc_jax.vqa.questions import Question, QuestionId, Rule

# With fewer answers than this, no prediction could get full marks by agreement.
CROWD = 4


class Prediction(NamedTuple):
    answer: str | None
    choice: str | None = None


def vqa_accuracy(prediction: str, answers: Sequence[str]) -> float:
    """Agreement with at least three people, averaged over the ways to leave one person out."""
    if len(answers) < CROWD:
        # An answer such as "A" or "+" normalises to nothing, and must not equal all that do.
        accepted = {normalize(answer) or answer.lower() for answer in answers}
        return 100.0 * ((normalize(prediction) or prediction.strip().lower()) in accepted)
    answers = [strip_whitespace(answer) for answer in answers]
    prediction = strip_whitespace(prediction)
    if len(set(answers)) > 1:
        answers, prediction = [normalize(answer) for answer in answers], normalize(prediction)
    matches = answers.count(prediction)
    thirds = matches * min(3, matches - 1) + (len(answers) - matches) * min(3, matches)
    return 100 * thirds / (3 * len(answers))


def accuracy(dataset: str, prediction: str, question: Question) -> float:
    if dataset == "aokvqa":
        return 100 * min(1, question.answers.count(prediction) / 3)
    return vqa_accuracy(prediction, question.answers)


def majority_answer(question: Question) -> str:
    return Counter(map(normalize, question.answers)).most_common(1)[0][0]


def check_answered(questions: Sequence[Question], source: object) -> None:
    if not all(question.answers for question in questions):
        raise InputError(f"{source} has no answers, so it can be predicted but not scored.")


def score(
    dataset: str, questions: Sequence[Question], predictions: Mapping[QuestionId, Prediction]
) -> dict[str, Any]:
    """Every figure that the data set defines. Each question must have a prediction."""
    check_answered(questions, "This split")
    answers = {key: given.answer for key, given in predictions.items() if given.answer is not None}
    points = {q: accuracy(dataset, answers[q.id], q) for q in questions if answers}
    scores = {
        "questions": len(questions),
        "accuracy": _mean(points[q] for q in points if not q.difficult),
        "by_answer_type": _mean_by((q.answer_type, points[q]) for q in points),
        "by_category": _mean_by((q.category, points[q]) for q in points),
        "pair_accuracy": _pair_accuracy(points, answers),
        **_subset_scores(points),
        "by_question": {str(q.id): points[q] for q in points},
    }
    if dataset == "aokvqa":
        scores["accuracy_with_difficult"] = _mean(points.values())
        scores["multiple_choice"] = _mean(
            100.0 * (predictions[q.id].choice == q.choices[q.correct_choice])
            for q in questions
            if q.correct_choice is not None and predictions[q.id].choice is not None
        )
    return {name: value for name, value in scores.items() if value not in (None, {})}


def _subset_scores(points: Mapping[Question, float]) -> dict[str, Any]:
    """The commonsense subset. Several rules may remove one question, and each counts it."""
    if all(question.removed_by is None for question in points):
        return {}
    subset = [question for question in points if not question.removed_by]
    removed = Counter(rule for question in points for rule in question.removed_by or ())
    return {
        "subset_questions": len(subset),
        "subset_accuracy": _mean(points[q] for q in subset if not q.difficult),
        "subset_removed_by": {rule: removed[rule] for rule in get_args(Rule)},
    }


def _pair_accuracy(
    questions: Iterable[Question], answers: Mapping[QuestionId, str]
) -> float | None:
    """How often both scenes of a complementary pair get their majority answer."""
    pairs = defaultdict(list)
    for question in questions:
        if question.pair is not None:
            pairs[question.pair].append(
                normalize(answers[question.id]) == majority_answer(question)
            )
    return _mean(100.0 * all(right) for right in pairs.values() if len(right) == 2)


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return fmean(values) if values else None


def _mean_by(labelled: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups = defaultdict(list)
    for label, value in labelled:
        if label:
            groups[label].append(value)
    return {label: fmean(values) for label, values in sorted(groups.items())}
