"""Results on the terminal."""

import json
from collections.abc import Sequence
from typing import Any


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, with no character that could steer the terminal."""
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
