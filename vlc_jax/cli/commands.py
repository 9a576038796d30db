"""The commands. Each imports what it needs, so that the quick ones start quickly."""

import contextlib
import gc
import logging
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from vlc_jax.cache import cache_folder
from vlc_jax.cli.outputs import check_outputs
from vlc_jax.cli.printing import print_comparisons, print_reply, print_scores
from vlc_jax.config import load_config
from vlc_jax.errors import InputError
from vlc_jax.files import is_remote, json_lines, write_whole
from vlc_jax.terminal import show
from vlc_jax.vqa import scoring
from vlc_jax.vqa.datasets import open_dataset
from vlc_jax.vqa.predictions import read_predictions, write_predictions
from vlc_jax.vqa.questions import check_question
from vlc_jax.vqa.vocabulary import read_vocabulary

if TYPE_CHECKING:
    from vlc_jax.training.evaluation import Evaluation

STOPPED = 143  # As after SIGTERM, so that `make` and schedulers do not go on.


def download(arguments: Namespace) -> None:
    """Fetch data sets or COMET."""
    from vlc_jax.download import download

    download(arguments.names, arguments.data)


def prepare(arguments: Namespace) -> None:
    """Turn images and questions into records."""
    from preprocess.prepare import prepare

    if is_remote(arguments.out):
        raise InputError(
            "Prepare into a local folder, then copy it: gcloud storage rsync --recursive."
        )
    config = load_config(arguments.config, arguments.profile, arguments.set)
    prepare(config, arguments.data, Path(arguments.out), cache_folder())


def train(arguments: Namespace) -> int:
    """Train a model, or resume its run."""
    from vlc_jax.records.reader import Records
    from vlc_jax.run import Run

    config = load_config(arguments.config, arguments.profile, arguments.set)
    records, init = Records(arguments.records), Run(arguments.init) if arguments.init else None

    from vlc_jax.training.startup import start_jax
    from vlc_jax.training.trainer import train

    start_jax(arguments.distributed)
    explicit = [assignment.partition("=")[0] for assignment in arguments.set]
    return 0 if train(config, records, arguments.out, init, explicit).finished else STOPPED


def evaluate(arguments: Namespace) -> None:
    """Score a run on a split."""
    with _evaluation(arguments, scored=True) as evaluation:
        scores = evaluation.scores()
    if evaluation.is_leader:
        print_scores(scores, arguments.json)


def predict(arguments: Namespace) -> None:
    """Write a run's answers in the data set's official format."""
    check_outputs(predictions=arguments.out, details=arguments.details)
    with _evaluation(arguments, scored=False) as evaluation:
        predictions = evaluation.predictions()
    if evaluation.is_leader:
        if arguments.details:
            write_whole(arguments.details, json_lines(evaluation.details()))
        write_predictions(evaluation.dataset, predictions, arguments.out)


def score(arguments: Namespace) -> None:
    """Score a predictions file as the official evaluator does."""
    dataset = open_dataset(arguments.dataset, arguments.data)
    questions = dataset.questions(arguments.split)
    scoring.check_answered(questions, dataset.files(arguments.split)[0])
    predictions = read_predictions(arguments.dataset, arguments.predictions, questions)
    print_scores(scoring.score(arguments.dataset, questions, predictions), arguments.json)


def ask(arguments: Namespace) -> None:
    """Answer a question about an image, and show what the model attended to."""
    check_question(arguments.question)
    if not arguments.image.is_file():
        raise InputError(f"{arguments.image} is not a file.")
    check_outputs(page=arguments.html)
    logging.getLogger("preprocess").setLevel(logging.WARNING)
    with _without_garbage_collection():
        from vlc_jax.ask import Answerer

        reply = Answerer(arguments.run, arguments.set)(arguments.image, arguments.question)
    print_reply(reply, arguments.json)
    if arguments.html:
        from vlc_jax.report import write_reply

        write_reply(reply, arguments.image, arguments.html)


def report(arguments: Namespace) -> None:
    """Write one page with the runs' curves, scores and examples."""
    check_outputs(page=arguments.out, blank_sheet=arguments.errors)

    from vlc_jax.report import write_report
    from vlc_jax.training.startup import start_jax

    start_jax()
    options = ("split", "records", "data", "errors", "seed")
    chosen = {name: getattr(arguments, name) for name in options}
    print_comparisons(write_report(arguments.runs, arguments.out, **chosen))


def ablations(arguments: Namespace) -> int:
    """Train the supplement's variants over several seeds, and compare them."""
    if is_remote(arguments.out):
        raise InputError("The ablations prepare records, so --out must be a local folder.")
    check_outputs(page=Path(arguments.out, "report.html"))

    from vlc_jax.ablations import run_ablations
    from vlc_jax.run import Run

    config = load_config(arguments.config, arguments.profile, arguments.set)
    init = Run(arguments.init) if arguments.init else None
    out, seeds, only = Path(arguments.out), arguments.seeds, arguments.only
    comparisons = run_ablations(config, arguments.data, out, init, seeds, only)
    if comparisons is None:
        return STOPPED
    print_comparisons(comparisons)
    return 0


def inspect(arguments: Namespace) -> None:
    """Describe a records folder."""
    from vlc_jax.records.reader import Records
    from vlc_jax.records.summary import summarise

    show("\n".join(summarise(Records(arguments.records))))


def import_checkpoint(arguments: Namespace) -> None:
    """Make a run from one of the authors' checkpoints."""
    from preprocess.torch_files import read_checkpoint
    from vlc_jax.training.exchange import import_run

    answers = read_vocabulary(arguments.answers) if arguments.answers else None
    tensors = read_checkpoint(arguments.checkpoint)
    import_run(tensors, arguments.checkpoint, answers, arguments.out, arguments.set)


def export_checkpoint(arguments: Namespace) -> None:
    """Write a run as a checkpoint for the authors' code."""
    check_outputs(export=arguments.out)

    from preprocess.torch_files import write_checkpoint
    from vlc_jax.run import Run
    from vlc_jax.training.exchange import export_run

    write_checkpoint(export_run(Run(arguments.run)), arguments.out)


def demo(arguments: Namespace) -> int:
    """Draw scenes, then prepare, train and evaluate on them."""
    check_outputs(page=Path(arguments.out, "report.html"))

    from vlc_jax.cli.demo import run_demo

    return 0 if run_demo(Path(arguments.out), arguments.binary, arguments.set) else STOPPED


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Loading makes lasting objects. Searching them, then and at exit, would take seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def _evaluation(arguments: Namespace, scored: bool) -> Iterator[Evaluation]:
    from vlc_jax.records.reader import Records
    from vlc_jax.run import Run

    run, records = Run(arguments.run, arguments.set), Records(arguments.records)
    if scored:
        records.check_answered(arguments.split)

    from vlc_jax.training import hosts
    from vlc_jax.training.evaluation import Evaluation
    from vlc_jax.training.startup import start_jax

    start_jax(arguments.distributed)
    with hosts.leaving_on_error():
        yield Evaluation(run, records, arguments.split)
