"""Class files of lines: a name a line, numbered or not, or a table with a header."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from uniadapter_ros.errors import SettingError
from uniadapter_ros.support.tables import find_table, split_rows
from uniadapter_ros.vocabulary.class_entries import COLUMNS, Entry, check_length, class_number
from uniadapter_ros.vocabulary.classes import class_key

_NUMBER_FIRST = re.compile(r"(?P<number>-?\d{1,9})(?P<mark>\s*[:,;=\t]\s*|[.)]\s+|\s+-\s+|\s+)(?P<name>\S.*)")
_NUMBER_LAST = re.compile(r"(?P<name>.*[^\s:,;=])(?P<mark>\s*[:,;=\t]\s*| )(?P<number>\d{1,9})")
_TITLE_WITHIN = 3  # rows


def table_entries(text: str, spreadsheet: bool) -> list[Entry]:
    """The entries of a text file. An empty line among bare names is one too: it keeps its class number."""
    check_length(text.count("\n"))
    check_length(max(sum(map(line.count, ",;\t")) for line in text.split("\n")))
    if re.search(r"^item *\{", text, re.MULTILINE):
        raise SettingError("it is a TensorFlow label map: write its classes as `1: chair`, one a line")
    table = find_table(text, COLUMNS, ["name"])
    if spreadsheet and table == []:
        return []
    if table and len(table[0][1].keys() - {""}) > 1:  # it has several titled columns
        return [_row_entry(line, row) for line, row in table]
    rows = _rows(text, spreadsheet)
    filled = [cells for _, cells in rows if cells]
    if not spreadsheet and (numbered := _numbered(["\t".join(cells) for cells in filled])):
        return numbered
    for line, cells in rows:
        if len(cells) > 1 and len(filled) > 1:
            raise SettingError(f"line {line} has several cells: add a header row (id, name, synonyms, ...)")
    return [Entry(name) for _, cells in rows for name in cells or [""]]


def _row_entry(line: int, row: dict[str, str]) -> Entry:
    name = row.pop("name")
    number = class_number(row.pop("id", ""))
    if class_number(name) is not None and number is None:  # as under the header `label, class`
        other = next((key for key in row if key in COLUMNS["name"] or key == "category"), None)
        if other:
            return Entry(row.pop(other), class_number(name), row)
    if not name and (number is None or any(row.values())):
        raise SettingError(f"line {line} has no class name")
    if number is None:
        numbers = [class_number(row[key]) for key in row if key in COLUMNS["name"]]
        number = next((found for found in numbers if found is not None), None)
    return Entry(name, number, row)


def _rows(text: str, spreadsheet: bool) -> list[tuple[int, list[str]]]:
    """The filled cells of each row below the title or the opening comment, if there is one."""
    rows = list(split_rows(text, "\t"))
    if spreadsheet or sum(any(cells) for _, cells in rows) == 1:
        rows = list(split_rows(text, max("\t;,", key=text.count)))
    rows = [(line, list(filter(None, cells))) for line, cells in rows]
    filled = [n for n, (_, cells) in enumerate(rows) if cells][:_TITLE_WITHIN]
    # Directly below a name in a plain list, `label` is one more name.
    apart = [n for n in filled if spreadsheet or n == 0 or not rows[n - 1][1]]
    title = next((n for n in apart if class_key(" ".join(rows[n][1])) in COLUMNS["name"]), -1)
    opens_with_comment = bool(rows) and rows[0][0] > 1
    if title >= 0 or opens_with_comment:
        return list(dropwhile(lambda row: not row[1], rows[title + 1 :]))
    return rows


def _numbered(lines: Sequence[str]) -> list[Entry]:
    """The entries of `0 chair` or `chair: 0` lines; none if the numbers belong to the names."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        if not found or len(found) < len(lines):
            continue
        entries = [Entry(match["name"].strip("'\""), int(match["number"])) for match in found]
        if any("\t" in entry.name for entry in entries):
            continue
        if all(match["mark"] != " " for match in found):
            return entries
        numbers = {int(match["number"]) for match in found}
        if 0 in numbers and len(numbers) == len(entries):
            return entries
        # `2 seater sofa` and `3 seater sofa`, or `box 1` and `bin 2`, are names.
        names = {entry.name for entry in entries}
        if pattern is _NUMBER_LAST or len(numbers) < len(entries) or len(names) < len(entries):
            continue
        if 1 in numbers:
            return entries
        raise SettingError(
            f"the number in '{lines[0]}' may be a class number or part of the name: "
            f"write '{entries[0].number}: {entries[0].name}' or '{entries[0].number}_{entries[0].name}'"
        )
    return []
