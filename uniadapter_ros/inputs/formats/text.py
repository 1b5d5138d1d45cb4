"""Clouds saved as rows of numbers."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.decode import id_field_among
from uniadapter_ros.inputs.formats.columns import Columns, packed_colour, untitled
from uniadapter_ros.inputs.formats.lines import HEAD, Row, check_lines, read_rows
from uniadapter_ros.inputs.formats.text_header import COMMENT, Header, find_header, is_number
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.units import metres_in

_PACKED = ("rgb", "rgba")
_NUMERIC = (*"xyzrgb", *_PACKED)


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    check_lines(path, settings.max_points, settings)
    rows = read_rows(path)
    head = list(islice(rows, HEAD))
    header = find_header(head, names)
    head = head[header.start :]
    used = [n for n, name in enumerate(header.names) if name in _NUMERIC] or range(header.width)
    id_field = id_field_among([name.removeprefix("scalar_") for name in header.names], settings)
    id_column = next(
        (n for n, x in enumerate(header.names) if id_field in (x, x.removeprefix("scalar_"))), None
    )
    if header.names and id_field and id_column is None:
        raise CloudError(f"it has no column '{id_field}'; it has: {', '.join(header.names)}")
    # Beside decimal points, a comma can only mark thousands, and is refused.
    dotted = any("." in cell and is_number(cell) for _, cells in head for cell in cells)
    values = array("d")
    ids = array("q")
    labels: dict[str, int] = {}
    for line, cells in _points(chain(head, rows), header):
        try:
            values.extend([float(cells[n]) for n in used])
        except ValueError:
            values.extend([_number(cells[n], line, dotted) for n in used])
        if id_column is not None:
            ids.append(labels.setdefault(cells[id_column].strip(), len(labels)))
    table = np.frombuffer(values).reshape(-1, len(used))
    if not header.names:
        if header.numbered:
            table = table[:, 1:]
        return untitled(table, suffix=path.suffix.casefold())
    columns = _titled(table, used, header)
    if id_field:
        columns[id_field] = _id_values(list(labels))[np.frombuffer(ids, np.int64)]
    return columns


def _points(rows: Iterable[Row], header: Header) -> Iterator[Row]:
    """The rows without comments, repeats of the header, and the count that PTS puts before each scan."""
    for line, cells in rows:
        is_count = cells[0].isdecimal() and not any(cells[1:])
        if is_count or cells == header.cells or COMMENT.match(cells[0]):
            continue
        if len(cells) < header.width or any(cells[header.width :]):
            raise CloudError(f"line {line} has {len(cells)} values, where the first row has {header.width}")
        yield line, cells


def _number(cell: str, line: int, dotted: bool) -> float:
    if not cell.strip():
        return math.nan
    if not is_number(cell) or (dotted and "," in cell):
        raise CloudError(f"line {line}: '{cell.strip()[:40]}' is not a number")
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _titled(table: np.ndarray, used: Sequence[int], header: Header) -> Columns:
    columns = {}
    units = dict(enumerate(header.units))
    for n, values in zip(used, table.T, strict=True):
        name = header.names[n]
        if name in columns:
            raise CloudError(f"two columns are titled '{name}'")
        if name in ("x", "y", "z"):
            values = values * (metres_in(units.get(n, "")) or 1)
        columns[name] = packed_colour(values) if name in _PACKED else values
    return columns


def _id_values(labels: Sequence[str]) -> np.ndarray:
    """A number for each distinct cell. Words count from 0 as they first appear; an empty cell is noise."""
    if all(is_number(label) for label in labels if label):
        return np.array([_number(label, 0, dotted=False) for label in labels])
    return np.array([n if label else -1 for n, label in enumerate(labels)])
