"""What stands above the points in a text file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import ID_FIELDS
from uniadapter_ros.inputs.formats.columns import NAME_THEM, UNUSED, usual_names
from uniadapter_ros.inputs.formats.lines import NUMBER, Row
from uniadapter_ros.support.units import split_unit

COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|//|%|```")  # #DIV/0! is a spreadsheet's error
_AXES = {"x", "y", "z"}


@dataclass(frozen=True)
class Header:
    """Where a file's points begin, and what their columns are."""

    start: int  # the index of the first row of points
    width: int
    names: Sequence[str] = ()  # none if the columns have no titles
    units: Sequence[str] = ()
    cells: Sequence[str] = ()  # as written: files that were joined repeat it
    numbered: bool = False  # an untitled row number comes first, as pandas writes


def find_header(head: Sequence[Row], given: Sequence[str]) -> Header:
    """The header among a file's first rows. The `given` names stand in for the file's own titles."""
    rows = [_trimmed(cells) for _, cells in head]
    titled = next((n for n, cells in enumerate(rows) if set(_titles(cells)[0]) >= _AXES), -1)
    start = next((n for n in range(titled + 1, len(rows)) if _is_data(head[n][1], titled >= 0)), None)
    if start is None:
        raise CloudError("no row has x, y and z as numbers")
    # pandas titles columns 0, 1, 2, ... where they have no names.
    numbered = rows[start] == ["", *map(str, range(len(rows[start]) - 1))]
    if numbered or rows[start] == list(map(str, range(len(rows[start])))):
        start += 1
    line, cells = head[min(start, len(head) - 1)]
    width = len(_trimmed(cells))
    if given:
        if not width <= len(given) <= len(cells):
            raise CloudError(f"--columns names {len(given)} columns, but line {line} has {width}")
        return Header(start, len(given), usual_names(given))
    if titled < 0:
        if not numbered:
            _refuse_unknown_titles(head[:start], width)
        return Header(start, width, numbered=numbered)
    names, units = _titles(rows[titled])
    if len(names) == width - 1 and cells[0].strip() in ("0", "1"):  # R's row numbers
        names = [UNUSED, *names]
        units = ["", *units]
    elif len(names) > len(cells) and rows[titled][0].startswith("//"):
        names = _with_spaces(names, width)
    if not width <= len(names) <= len(cells):
        raise CloudError(f"the header names {len(names)} columns, but line {line} has {width}: {NAME_THEM}")
    if start > titled + 1 and not any(units):
        units = [cell.strip("()[]") for cell in rows[titled + 1]]
    return Header(start, len(names), names, units, head[titled][1])


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip(), re.IGNORECASE))


def _trimmed(cells: Sequence[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_data(cells: Sequence[str], under_titles: bool) -> bool:
    """Whether a row is meant as a point, be it damaged. A number alone is a count."""
    numbers = sum(map(is_number, cells))
    if len(cells) < 2 or COMMENT.match(cells[0]):
        return False
    if under_titles and len(_trimmed(cells)) > 1:
        return numbers > 0
    return numbers >= 3 or numbers == len(cells)


def _titles(cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names and the units in a header row, which may be a comment with separators of its own."""
    text = "\0".join(cells).lstrip("#/% ")
    if cells and COMMENT.match(cells[0]):
        text = text.lstrip("\0")
    text = re.sub(r"\0(?=[(\[])", "", text)  # `x (m)`, split at its space
    pieces = re.split(r"\0" if "\0" in text else r"[,;\s]+(?![(\[])", text)
    pairs = [split_unit(piece.strip(",")) for piece in pieces]
    return usual_names([name for name, _ in pairs]), [unit for _, unit in pairs]


def _with_spaces(words: list[str], width: int) -> list[str]:
    """CloudCompare's titles hold spaces, as in `Scalar field`. Those before them are still certain."""
    certain = next((n for n, word in enumerate(words) if word not in tuple("xyzrgb")), len(words))
    if certain == width - 1:
        return [*words[:certain], "_".join(words[certain:])]
    if certain >= width or set(words) & set(ID_FIELDS):
        return words
    return words[:certain] + [UNUSED] * (width - certain)


def _refuse_unknown_titles(above: Sequence[Row], width: int) -> None:
    for line, cells in above:
        filled = len([cell for cell in cells if cell.strip()])
        if filled in (width, max(width - 1, 3)) and not cells[0].startswith("#"):
            raise CloudError(f"line {line} looks like a header, but does not name x, y and z: {NAME_THEM}")
