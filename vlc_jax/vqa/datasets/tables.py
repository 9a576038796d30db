"""Users' own questions, from CSV, TSV or JSON Lines as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from vlc_jax.errors import InputError
from vlc_jax.vqa.questions import BROKEN_CHARACTER, Question, fault_of

DELIMITERS = ",;\t|"
SYNONYMS = {"questionid": "id", "answer": "answer1", "answers": "answer1"}

# A line number, and the row's values, each with its column's name as the user wrote it.
type Row = tuple[int, Iterable[tuple[str, object]]]


class _LineError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def read_table(path: Path) -> list[Question]:
    """Reads the columns image and question and, where they exist, id and the answers."""
    readers = {".csv": _delimited_rows, ".tsv": _delimited_rows, ".jsonl": _json_rows}
    read_rows = readers.get(path.suffix.lower())
    if read_rows is None:
        raise InputError(f"{path}: save the questions as one of {', '.join(readers)}.")
    try:
        # str.splitlines would also split at form feeds and other characters that a cell may hold.
        lines = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=None).readlines()
        questions = _questions(read_rows(lines))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{path}, line {line}: this is not UTF-8. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from error
    except _LineError as error:
        raise InputError(f"{path}, {error}.") from error
    if not questions:
        raise InputError(f"{path} has no questions.")
    return questions


def _delimited_rows(lines: list[str]) -> Iterator[Row]:
    start, delimiter = _find_header(lines)
    (_, header), *rows = _split_cells(lines, start, delimiter)
    named = max(column for column, name in enumerate(header) if name) + 1
    # A spare empty cell is harmless if every row has one. On some rows only, it shows a shift.
    width = max(len(header), min((len(cells) for _, cells in rows), default=0))
    for line, cells in rows:
        if len(cells) > width or any(cells[named:]):
            raise _LineError(
                line,
                f"the row has more cells than the header's {named}. "
                f"Put double quotes around text that holds {delimiter!r}",
            )
        if cells != header:  # Files that were joined repeat it.
            yield line, zip(header, cells, strict=False)


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The header also tells the delimiter. Titles and Excel's "sep=" line lie above it."""
    for index, line in enumerate(lines):
        for delimiter in DELIMITERS:
            if {"image", "question"} <= {_column(name) for name in line.split(delimiter)}:
                return index, delimiter
    raise _LineError(1, 'no header names the columns "image" and "question", here or below')


def _split_cells(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it begins."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    csv.field_size_limit(2**31 - 1)  # Or a long cell would pass for an unclosed quote.
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise _LineError(
            line, 'a quote is not closed at the end of its cell. Inside quotes, write " as ""'
        ) from error


def _json_rows(lines: list[str]) -> Iterator[Row]:
    for line, text in enumerate(lines, start=1):
        if not text.strip():
            continue
        try:
            pairs = _parse_json(text)
        except json.JSONDecodeError as error:
            raise _LineError(line, f"each line must be a whole JSON object: {error.msg}") from error
        if not isinstance(pairs, tuple):
            raise _LineError(line, 'each line must be one object, such as {"image": ...}')
        if pairs:
            yield line, pairs


def _parse_json(text: str) -> object:
    """Numbers stay as written, NaN means missing, and objects are pairs so that repeats show."""
    return json.loads(
        text, parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=tuple
    )


def _questions(rows: Iterable[Row]) -> list[Question]:
    questions: list[Question] = []
    first_seen: dict[tuple[str, bool], int] = {}
    for line, cells in rows:
        values = _known_values(line, cells)
        image, text, given_id = (
            _text(line, column, values.pop(column, None)) for column in ("image", "question", "id")
        )
        if not image or not text:
            raise _LineError(line, f"the {'question' if image else 'image'} is missing or empty")
        if fault := fault_of(text):
            raise _LineError(line, f"the question {fault}")
        answer_columns = sorted(values, key=lambda column: int(column.removeprefix("answer")))
        answers = tuple(each for name in answer_columns for each in _answers(line, values[name]))
        for what, present in ("answer", bool(answers)), ("id", bool(given_id)):
            first_seen.setdefault((what, present), line)
            if (what, not present) in first_seen:
                raise _LineError(
                    first_seen[what, False],
                    f"there is no {what}, though line {first_seen[what, True]} has one. "
                    "Give one in every row or in none",
                )
        question_id = given_id or str(len(questions) + 1)
        # pandas saves 17 as "17.0". "007" stays text, and so does what would overflow an int64.
        number = re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", question_id)
        questions.append(
            Question(
                id=int(number[1]) if number else question_id,
                text=text.replace("\N{NO-BREAK SPACE}", " "),
                image=image.replace("\\", "/"),
                answers=answers,
            )
        )
    return questions


def _column(name: str) -> str:
    plain = re.sub(r"[\W_]", "", name.casefold())
    return SYNONYMS.get(plain, plain)


def _known_values(line: int, cells: Iterable[tuple[str, object]]) -> dict[str, object]:
    names: dict[str, str] = {}
    values = {}
    for name, value in cells:
        column = _column(name)
        if column in names:
            raise _LineError(line, f"{names[column]!r} and {name!r} mean the same. Keep only one")
        if re.fullmatch(r"image|question|id|answer\d+", column):
            names[column], values[column] = name, value
    return values


def _answers(line: int, value: object) -> list[str]:
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL):
        try:
            value = _parse_json(value)
        except json.JSONDecodeError as error:
            raise _LineError(
                line, f'write the answers {value} as a JSON list, such as ["red", "pink"]'
            ) from error
    items = value if isinstance(value, list) else [value]
    return [answer for item in items if (answer := _text(line, "answer", item))]


def _text(line: int, what: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) and BROKEN_CHARACTER.search(value):
        raise _LineError(line, f"the {what} holds a broken character, such as half an emoji")
    if isinstance(value, str | None):
        return (value or "").strip()
    raise _LineError(line, f"the {what} must be text, not a list or an object")
