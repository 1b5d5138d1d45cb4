"""Tables as editors and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from uniadapter_ros.errors import UniAdapterError

SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read_text(path: Path) -> str:
    """The content of a UTF-8 file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UniAdapterError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise UniAdapterError(f"cannot read {path}: {error.strerror}") from error


def split_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is neither empty nor a `#` comment."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [_unguard(cell.strip()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise UniAdapterError(f"line {reader.line_num} is not a table row: {error}") from error
    return [(n, row) for n, row in rows if any(row) and not re.match(r"#(\s|$)|```", row[0])]


def find_table(
    text: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> list[tuple[int, dict[str, str]]] | None:
    """The numbered rows under the first header that has the `required` columns, if there is one.

    `columns` maps each column to its accepted titles, best first.
    """
    found = []
    for separator in SEPARATORS:
        rows = split_rows(text, separator)
        for start, (_, header) in enumerate(rows[:20]):
            titles = [re.sub(r"[\s_-]+", " ", cell.casefold()) for cell in header]
            places = {
                column: titles.index(title)
                for column, accepted in columns.items()
                for title in reversed(accepted)
                if title in titles
            }
            if all(column in places for column in required):
                found.append((places, header, rows[start + 1 :]))
    if not found:
        return None
    places, header, rows = max(found, key=lambda table: len(table[0]))
    for number, row in rows:
        if any(row[len(header) :]):
            raise UniAdapterError(
                f"line {number} has more cells than the header: quote text that holds a separator"
            )
    return [
        (number, {column: row[i] if i < len(row) else "" for column, i in places.items()})
        for number, row in rows
        if row != header
    ]


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no text can run as a spreadsheet formula."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_guard(cell) for cell in row] for row in rows)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
