"""Results on the terminal."""

import json
from collections.abc import Sequence
from typing import Any


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [["".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
