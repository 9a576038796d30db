"""The `vlc-jax` command: its arguments, and how it reports errors."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vlc_jax.cli import commands
from vlc_jax.config import shipped_names
from vlc_jax.errors import InputError
from vlc_jax.vqa.datasets import DATASETS

PREPROCESS_MODULES = {
    "torch",
    "torchvision",
    "transformers",
    "sentence_transformers",
    "spacy",
    "timm",
    "word2number",
}

# Records and runs stay strings, since they may be gs:// addresses.
# A "?" marks the optional form of an argument that other commands require.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "config": {"help": f"a YAML file, or one of: {', '.join(shipped_names())}"},
    "run": {"help": "a run's folder"},
    "runs": {"nargs": "+", "metavar": "RUN", "help": "the others are compared with the first"},
    "records": {"help": "a folder made by `prepare`"},
    "image": {"type": Path},
    "question": {},
    "dataset": {"choices": list(DATASETS)},
    "predictions": {"type": Path, "help": "a file in the data set's official format"},
    "checkpoint": {"type": Path, "help": "a .model file"},
    "names": {
        "nargs": "+",
        "metavar": "NAME",
        "help": "vqa, okvqa, aokvqa, abstract, comet, vqa-test, aokvqa-test",
    },
    "--data": {"type": Path, "required": True, "metavar": "DIR", "help": "the data folder"},
    "--records": {"required": True, "help": "a folder made by `prepare`"},
    "--data?": {"type": Path, "metavar": "DIR", "help": "the data folder, if it has moved"},
    "--records?": {"help": "the records to answer; default: those that each run trained on"},
    "--out": {"required": True, "help": "where the result goes"},
    "--init": {"metavar": "RUN", "help": "start from this run rather than from BERT"},
    "--split": {"default": "val", "help": "default: val"},
    "--details": {
        "metavar": "FILE",
        "help": "also write the best answers and the attention, as JSON Lines",
    },
    "--answers": {
        "type": Path,
        "metavar": "FILE",
        "help": "its answers: one a line, or a JSON list",
    },
    "--html": {"metavar": "FILE", "help": "also write the answer as a page"},
    "--errors": {"metavar": "FILE", "help": "also write 50 of the first run's errors, as CSV"},
    "--seed": {"type": int, "default": 0, "help": "draws the sample of errors; default: 0"},
    "--seeds": {"type": int, "default": 3, "metavar": "N", "help": "runs a variant; default: 3"},
    "--only": {
        "nargs": "+",
        "default": [],
        "metavar": "NAME",
        "help": "compare only these with the full model: a name, or any setting as KEY=VALUE",
    },
    "--json": {"action": "store_true", "help": "print one JSON object"},
    "--profile": {"help": "`light` swaps in small models and a short schedule"},
    "--set": {
        "action": "append",
        "default": [],
        "metavar": "KEY=VALUE",
        "help": "change a setting; may be repeated",
    },
    "--distributed": {
        "action": "store_true",
        "help": "be one of several hosts, which all run this command",
    },
    "--binary": {"action": "store_true", "help": "show the binary VQA models instead of VLC-BERT"},
}
COMMANDS: dict[str, tuple[Callable[[argparse.Namespace], int | None], str]] = {
    "download": (commands.download, "names --data"),
    "prepare": (commands.prepare, "config --data --out --profile --set"),
    "train": (commands.train, "config --records --out --init --profile --set --distributed"),
    "evaluate": (commands.evaluate, "run --records --split --json --set --distributed"),
    "predict": (commands.predict, "run --records --split --out --details --set --distributed"),
    "score": (commands.score, "dataset predictions --data --split --json"),
    "ask": (commands.ask, "run image question --html --json --set"),
    "report": (commands.report, "runs --out --errors --seed --split --records? --data?"),
    "ablations": (commands.ablations, "config --data --out --init --seeds --only --profile --set"),
    "inspect": (commands.inspect, "records"),
    "import": (commands.import_checkpoint, "checkpoint --answers --out --set"),
    "export": (commands.export_checkpoint, "run --out"),
    "demo": (commands.demo, "--out --binary --set"),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vlc-jax", description="VLC-BERT and binary VQA in JAX.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (command, arguments) in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        for argument in arguments.split():
            subparser.add_argument(argument.removesuffix("?"), **ARGUMENTS[argument])
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    show_our_messages()
    try:
        return arguments.command(arguments) or 0
    except (InputError, OSError) as error:
        print(f"vlc-jax: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in PREPROCESS_MODULES:
            raise
        print(
            f"vlc-jax: this command needs {error.name}. Install vlc-jax with its [preprocess] "
            "extra: pip install '.[preprocess]' in a checkout.",
            file=sys.stderr,
        )
    return 1


class _Messages(logging.Handler):
    """Writes to the standard error of the moment, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def show_our_messages() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    for package in ("vlc_jax", "preprocess"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Messages()], False
        logger.setLevel(logging.INFO)
