"""Reading what `prepare` printed."""

import re


def computed(log):
    """The stages that had work to do, and how much."""
    counts = re.findall(r"([\w-]+): \d+ items, (\d+) computed", log)
    return {stage: int(count) for stage, count in reversed(counts) if int(count)}
