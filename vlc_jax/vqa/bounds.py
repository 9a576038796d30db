"""The two figures that put an accuracy in context: a floor and a ceiling."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from vlc_jax.vqa.normalize import normalize
from vlc_jax.vqa.questions import Question
from vlc_jax.vqa.scoring import Prediction, accuracy, score


def question_only(
    dataset: str, training: Sequence[Question], questions: Sequence[Question]
) -> float | None:
    """The score of the commonest training answer to the same wording, or the same opening."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for question in training:
        for opening in _openings(question):
            counts[opening].update(question.answers)
    commonest = {opening: seen.most_common(1)[0][0] for opening, seen in counts.items() if seen}
    guesses = [
        next((commonest[opening] for opening in _openings(question) if opening in commonest), "")
        for question in questions
    ]
    return _accuracy(dataset, questions, guesses) if commonest else None


def reachable(
    dataset: str, vocabulary: Sequence[str], questions: Sequence[Question]
) -> float | None:
    """The score of a model that always picks the best answer in the vocabulary."""
    known = set(vocabulary)
    spelling = {normalize(answer): answer for answer in vocabulary}

    def best(question: Question) -> str:
        given = dict.fromkeys(question.answers)
        options = (one if one in known else spelling.get(normalize(one), "") for one in given)
        return max(options, key=lambda option: accuracy(dataset, option, question))

    return _accuracy(dataset, questions, [best(question) for question in questions])


def _openings(question: Question) -> list[str]:
    words = question.text.lower().split()
    return list(dict.fromkeys(" ".join(words[:count]) for count in (None, 3, 2, 1, 0)))


def _accuracy(dataset: str, questions: Sequence[Question], answers: Sequence[str]) -> float | None:
    predictions = {q.id: Prediction(answer) for q, answer in zip(questions, answers, strict=True)}
    return score(dataset, questions, predictions).get("accuracy")
