"""Tables as editors and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from uniadapter_ros.errors import UniAdapterError

_HEADER_WITHIN = 20  # rows
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_COMMENT = re.compile(r"#(\s|$)|```|sep=.?$")


def read_text(path: Path, max_bytes: int = 100_000_000) -> str:
    """The content of a UTF-8 file."""
    try:
        if path.stat().st_size > max_bytes:
            raise UniAdapterError(f"{path} is larger than the limit of {max_bytes / 1e6:g} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UniAdapterError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise UniAdapterError(f"cannot read {path}: {error.strerror}") from error


def split_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not a `#` comment."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [_unguarded(cell) for cell in row]
            if not cells or not _COMMENT.match(cells[0]):
                yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise UniAdapterError(f"line {reader.line_num} is not a table row: {error}") from error


def find_table(
    text: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> list[tuple[int, dict[str, str]]] | None:
    """The numbered rows under the widest header that has the `required` columns, if there is one.

    `columns` maps each column to its accepted titles, best first. Others go by their lower-case title.
    """
    found = []
    for separator in ",;\t|":
        for line, header in islice(split_rows(text, separator), _HEADER_WITHIN):
            keys = _column_keys(header, columns)
            if set(required) <= set(keys):
                found.append((keys, separator, line, header))
    if not found:
        return None
    keys, separator, start, header = max(found, key=lambda table: len(set(table[0])))
    table = []
    for line, cells in split_rows(text, separator):
        if line <= start or cells == header or not any(cells):
            continue
        if any(cells[len(keys) :]):
            raise UniAdapterError(f"line {line} has more cells than the header: quote text with a separator")
        row = dict.fromkeys(keys, "")
        for key, cell in zip(keys, cells, strict=False):
            if key and cell and row[key] not in ("", cell):
                raise UniAdapterError(f"line {line}: two columns titled '{key}' disagree")
            row[key] = row[key] or cell
        table.append((line, row))
    return table


def _column_keys(header: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The key of each cell of a header: the column whose best title it is, or else its own title."""
    titles = [re.sub(r"[\s_-]+", " ", cell.casefold()) for cell in header]
    keys = {title: f"other {title}" for title in titles if title in columns}
    for column, accepted in columns.items():
        best = next((title for title in accepted if title in titles), None)
        if best is not None:
            keys[best] = column
    return [keys.get(title, title) for title in titles]


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no text can run as a spreadsheet formula."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            writer.writerow(map(_guarded, row))


def _guarded(cell: object) -> object:
    """The cell, behind an apostrophe if a spreadsheet would run it."""
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell


def _unguarded(cell: str) -> str:
    if cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    return cell
