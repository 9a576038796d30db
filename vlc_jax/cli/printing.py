"""Results as text for the terminal, or as one JSON object."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from vlc_jax.terminal import show

if TYPE_CHECKING:
    from vlc_jax.report.comparison import Comparison

SHADES = " ░▒▓█"


def print_scores(scores: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        show(json.dumps(scores))
        return
    for name, value in scores.items():
        label = name.replace("_", " ")
        if isinstance(value, dict) and name != "by_question":
            show(label)
            for group, figure in value.items():
                _print_figure(f"  {group}", figure)
        elif isinstance(value, int | float):
            _print_figure(label, value)


def _print_figure(label: str, value: float) -> None:
    if isinstance(value, bool):
        show(f"{label:<46}{'yes' if value else 'no':>8}")
    else:
        show(f"{label:<46}{value:8{',' if isinstance(value, int) else '.2f'}}")


def print_comparisons(comparisons: Sequence[Comparison]) -> None:
    rows = [
        ("", "seeds", "accuracy", "difference [95%]", "published: A-OKVQA with difficult"),
        *((c.name, c.seeds, c.accuracy, c.difference, c.published) for c in comparisons),
    ]
    columns = [[str(cell or "") for cell in column] for column in zip(*rows, strict=True)]
    padded = [[c.ljust(max(map(len, one))) for c in one] for one in columns if any(one[1:])]
    for row in zip(*padded, strict=True):
        show("   ".join(row).rstrip())


def print_reply(reply: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        show(json.dumps(reply))
        return
    show("Answers")
    for one in reply["answers"]:
        show(f"  {one['probability']:.3f}  {one['answer']}")
    if reply["inferences"]:
        show(f"Tags: {', '.join(reply['tags']) or '(none)'}\nAttention")
        for one in reply["inferences"]:
            show(f"  {one['attention']:.3f}  {one['text'] or '(no inference)'}")
        show(f"  {reply['question_attention']:.3f}  (the question itself)")
    if grid := reply.get("patch_attention"):
        scale = (len(SHADES) - 1) / max(map(max, grid))
        show("Attention over the image")
        for row in grid:
            show("  |" + "".join(3 * SHADES[round(weight * scale)] for weight in row) + "|")
