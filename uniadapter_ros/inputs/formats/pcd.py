"""PCL's PCD files: text, binary or compressed, and organised or not."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.formats import records
from uniadapter_ros.inputs.formats.columns import Columns
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

_BEST_RATIO = 88  # of LZF: 264 bytes from a reference of 3
_KINDS = {"F": "f", "I": "i", "U": "u"}


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    with path.open("rb") as file:
        header = {key.upper(): values for key, *values in records.header_lines(file, "data", "PCD")}
        try:
            shape = _shape(header)
            points = int(np.prod(shape, dtype=object))
            check_size(points, settings)
            fields = _fields(header)
            encoding = header["DATA"][0].casefold()
            reader = {"ascii": records.text_records, "binary": records.binary_records}.get(encoding)
        except CloudError:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise CloudError(f"its PCD header is damaged or incomplete ({error})") from error
        if not reader and encoding != "binary_compressed":
            raise CloudError(f"'{encoding}' is not one of PCD's kinds of DATA")
        if not points:
            return dict.fromkeys("xyz", np.zeros(0))
        columns = (reader or _compressed)(file, fields, points)
    return {name: values.reshape(shape) for name, values in columns.items() if name != "_"}


def _shape(header: dict[str, list[str]]) -> tuple[int, ...]:
    """[height, width] if the cloud is organised, or else [points]."""
    height = int(header.get("HEIGHT", ["1"])[0])
    width = int((header.get("WIDTH") or header["POINTS"])[0])
    points = int(header["POINTS"][0]) if "POINTS" in header else height * width
    if min(height, width, points) < 0:
        raise ValueError("a count is negative")
    if min(height, width) > 1 and height * width == points:
        return height, width
    return (points,)


def _fields(header: dict[str, list[str]]) -> list[records.Field]:
    """The header's fields. Early versions leave out SIZE, TYPE and COUNT: each field is then one float."""
    names = header.get("COLUMNS") or header["FIELDS"]
    sizes = header.get("SIZE", ["4"] * len(names))
    kinds = header.get("TYPE", ["F"] * len(names))
    counts = header.get("COUNT", ["1"] * len(names))
    if not len(names) == len(sizes) == len(kinds) == len(counts):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT differ in length")
    return [
        (name, np.dtype(f"<{_KINDS[kind.upper()]}{int(size)}"), int(count))
        for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True)
    ]


def _compressed(file: BinaryIO, fields: Sequence[records.Field], points: int) -> Columns:
    """LZF data, in which the fields lie one after another, each for all points. PCL leaves padding out."""
    packed_size, size = struct.unpack("<II", records.read_exactly(file, 8))
    packed = records.read_exactly(file, packed_size)
    if size != points * records.record_size(fields):
        fields = [field for field in fields if field[0] != "_"]
    if size != points * records.record_size(fields) or size > _BEST_RATIO * packed_size:
        raise CloudError("the file is damaged: its compressed data does not agree with its header")
    data = None
    with suppress(ValueError):
        data = lzf.decompress(packed, size)
    if data is None or len(data) != size:
        raise CloudError("the file is damaged: its data does not decompress")
    columns: Columns = {}
    offset = 0
    for name, dtype, count in fields:
        if count:
            columns.setdefault(name, np.frombuffer(data, dtype, points * count, offset)[::count])
        offset += dtype.itemsize * count * points
    return columns
