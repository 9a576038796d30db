"""Standard output, whose reader may leave early, as `head` does."""

import os
import sys


def show(text: str) -> None:
    """Prints at once. With the reader gone, the command still goes on to write its files."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # Python flushes again at exit, and would report that failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
