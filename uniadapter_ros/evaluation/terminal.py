"""An evaluation's results on the terminal."""

import textwrap
from itertools import chain
from typing import Any

from uniadapter_ros.evaluation.tables import tables
from uniadapter_ros.support.printing import print_table

_MOST_ROWS = 20  # of a table; the files have them all
_WIDTH = 110


def print_evaluation(results: dict[str, Any]) -> None:
    """The verdict comes last, where it stays on the screen."""
    for whole in chain.from_iterable(tables(results).values()):
        table = whole.shortened(_MOST_ROWS)
        print(table.title)
        print_table([table.header, *table.rows])
        _print_paragraph(table.note)
        print()
    print("Verdict")
    for finding in results["verdict"]["findings"]:
        _print_paragraph(f"{finding['answer']} {finding['evidence']}", "- ")
    for problem in results["problems"]:
        _print_paragraph(f"Warning: {problem}", "- ")
    if settings := results["verdict"]["settings"]:
        print(f"\nSettings to use, as robot.yaml:\n\n{settings['parameter_file']}\n\n{settings['launch']}\n")
        _print_paragraph(" ".join(settings["reasons"]))
    print("\nwrote", ", ".join(results["files"]))


def _print_paragraph(text: str, bullet: str = "") -> None:
    lines = textwrap.wrap(text, _WIDTH, initial_indent=bullet, subsequent_indent=" " * len(bullet))
    print_table([[line] for line in lines])  # which keeps control characters off the terminal
