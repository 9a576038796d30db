"""The one kind of error that users can mend themselves."""

from collections.abc import Iterable, Mapping, Sequence


class InputError(Exception):
    """A file or setting is wrong. The command line prints the message without a traceback."""


def some_of(items: Iterable[object], most: int = 5) -> str:
    """Names the first few items of a list that may be too long for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def refuse_any(source: object, faults: Mapping[str, Sequence[object]]) -> None:
    """Raises for the first fault that lists any culprits."""
    for fault, culprits in faults.items():
        if culprits:
            raise InputError(f"{source} {fault} {some_of(culprits)}.")
