"""What PCD and PLY share: a text header, then records of typed fields as text or bytes."""

import os
import warnings
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.formats.columns import Columns, packed_colour

CUT_SHORT = "the file is cut short"

_MAX_HEADER = 1_000_000  # bytes
_MAX_RECORD = 100_000  # bytes a point

Field = tuple[str, np.dtype, int]  # a name, a type, and how many values of it


def header_lines(file: BinaryIO, last: str, kind: str) -> list[list[str]]:
    """The words of each line, up to the one that starts with `last`."""
    lines = []
    while file.tell() < _MAX_HEADER and (line := file.readline(_MAX_HEADER)):
        if words := line.decode("utf-8-sig", "replace").split():
            lines.append(words)
            if words[0].casefold() == last:
                return lines
    raise CloudError(f"it has no {kind} header")


def record_size(fields: Sequence[Field]) -> int:
    size = sum(dtype.itemsize * count for _, dtype, count in fields)
    if not 0 < size <= _MAX_RECORD or any(count < 0 for _, _, count in fields):
        raise CloudError(f"the header is damaged: it gives a point {size:,} bytes")
    return size


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def read_exactly(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= bytes_left(file):
        raise CloudError(CUT_SHORT)
    return file.read(size)


def binary_records(file: BinaryIO, fields: Sequence[Field], rows: int) -> Columns:
    """The first value of each field. Of two fields with one name, the first counts."""
    size = record_size(fields)
    data = read_exactly(file, rows * size)
    columns: Columns = {}
    offset = 0
    for name, dtype, count in fields:
        if count:
            columns.setdefault(name, np.ndarray(rows, dtype, data, offset if rows else 0, size))
        offset += dtype.itemsize * count
    return columns


def text_records(file: BinaryIO, fields: Sequence[Field], rows: int) -> Columns:
    """As `binary_records`, from one line a record."""
    record_size(fields)
    width = sum(count for _, _, count in fields)
    if rows * width > bytes_left(file):
        raise CloudError(CUT_SHORT)
    table = np.zeros((0, width))
    if rows:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about empty lines
                table = np.loadtxt(file, max_rows=rows, ndmin=2, encoding="latin-1")
        except ValueError as error:
            raise CloudError(f"the file is damaged or cut short: {str(error).split(';')[0]}") from error
    if len(table) < rows:
        raise CloudError(CUT_SHORT)
    if table.shape[1] != width:
        fields = [field for field in fields if field[0] != "_"]  # PCL does not print its padding
        if table.shape[1] != sum(count for _, _, count in fields):
            raise CloudError(f"the header names {width} values a point, but the rows have {table.shape[1]}")
    columns: Columns = {}
    place = 0
    for name, dtype, count in fields:
        if count:
            columns.setdefault(name, _typed(name, table[:, place], dtype))
        place += count
    return columns


def _typed(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The values in the declared type, where that loses nothing: an unsigned id's maximum has a meaning."""
    if name.casefold() in ("rgb", "rgba"):
        return packed_colour(values)
    with np.errstate(all="ignore"):
        typed = values.astype(dtype)
    return typed if np.array_equal(typed, values) else values
