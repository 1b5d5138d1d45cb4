"""PLY files, with every numeric property. Where there are faces, their surface is sampled."""

import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.inputs.decode import id_field_among
from uniadapter_ros.inputs.formats import records, surfaces
from uniadapter_ros.inputs.formats.columns import Columns, with_usual_names
from uniadapter_ros.inputs.limits import check_faces, check_size
from uniadapter_ros.settings import Settings

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_CORNERS = ("vertex_indices", "vertex_index")
_MAX_SAMPLES = 1_000_000
_LONGEST_LIST = 16  # that is read in the quick way

# An element's single-valued properties, and [t, 4] triangles: the row of each one's polygon, and its corners.
_Content = tuple[Columns, np.ndarray]


@dataclass
class _Element:
    count: int
    types: dict[str, np.dtype] = field(default_factory=dict)
    length_types: dict[str, np.dtype] = field(default_factory=dict)  # of the properties that are lists


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    with path.open("rb") as file:
        byte_order, elements = _header(file)
        if "vertex" not in elements:
            raise CloudError("it has no vertices")
        check_size(elements["vertex"].count, settings)
        wanted = {"vertex"}
        if "face" in elements and elements["face"].count:
            wanted.add("face")
        data: dict[str, _Content] = {}
        for name, element in elements.items():
            if wanted <= data.keys():
                break
            check_faces(element.count, settings)
            data[name] = _element(file, element, byte_order)
    vertices = with_usual_names(data["vertex"][0])
    if "face" not in wanted or not {"x", "y", "z"} <= vertices.keys():
        return vertices
    return _surface(vertices, *data["face"], settings)


def _header(file: BinaryIO) -> tuple[str, dict[str, _Element]]:
    byte_order = ""
    elements: dict[str, _Element] = {}
    element = _Element(0)
    for key, *words in records.header_lines(file, "end_header", "PLY"):
        try:
            if key == "format":
                byte_order = _BYTE_ORDERS[words[0]]
            elif key == "element":
                element = _Element(int(np.uint64(int(words[1]))))  # a negative count overflows
                elements[words[0]] = element
            elif key == "property":
                if words[0] == "list":
                    element.length_types["_".join(words[3:])] = _type(words[1], byte_order)
                    words = words[2:]
                name = "_".join(words[1:])
                if name in element.types:  # of two with one name, the first counts
                    name += "_" * len(element.types)
                element.types[name] = _type(words[0], byte_order)
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise CloudError(f"its PLY header is damaged, at '{' '.join([key, *words])[:60]}'") from error
    if not byte_order:
        raise CloudError("its PLY header names no format")
    return byte_order, elements


def _type(name: str, byte_order: str) -> np.dtype:
    dtype = np.dtype(_TYPES.get(name, name))
    if dtype.kind not in "iuf":
        raise TypeError(name)
    return np.dtype((byte_order or "=") + dtype.str[1:])


def _element(file: BinaryIO, element: _Element, byte_order: str) -> _Content:
    if not element.count or not element.types:
        return {name: np.zeros(0) for name in element.types}, np.zeros((0, 4), int)
    start = file.tell()
    try:
        lengths = dict(zip(element.types, map(len, next(_rows(file, element, byte_order))), strict=True))
        file.seek(start)
        if content := _uniform(file, element, byte_order, lengths):
            return content
        file.seek(start)
        return _row_by_row(file, element, byte_order)
    except CloudError:
        raise
    except (StopIteration, ValueError, OverflowError, struct.error) as error:
        raise CloudError("the file is damaged or cut short") from error


def _uniform(file: BinaryIO, element: _Element, byte_order: str, lengths: dict[str, int]) -> _Content | None:
    """All rows at once, if their lists all have the `lengths` of the first row's."""
    fields = []
    for name, dtype in element.types.items():
        if name in element.length_types:
            fields.append((f"{name} length", element.length_types[name], 1))
            fields += [(f"{name} {n}", dtype, 1) for n in range(min(lengths[name], _LONGEST_LIST))]
        else:
            fields.append((name, dtype, 1))
    reader = records.text_records if byte_order == "=" else records.binary_records
    try:
        columns = reader(file, fields, element.count)
    except CloudError:
        if not element.length_types:
            raise
        return None
    for name in element.length_types:
        if lengths[name] > _LONGEST_LIST or (columns[f"{name} length"] != lengths[name]).any():
            return None
    fans = [np.zeros((0, 4), int)]
    for name in element.length_types.keys() & _CORNERS:
        for n in range(2, lengths[name]):
            corners = [columns[f"{name} {corner}"] for corner in (0, n - 1, n)]
            fans.append(np.column_stack([np.arange(element.count), *corners]).astype(int, copy=False))
    return {name: columns[name] for name in element.types if name in columns}, np.concatenate(fans)


def _row_by_row(file: BinaryIO, element: _Element, byte_order: str) -> _Content:
    values = {name: array("d") for name in element.types if name not in element.length_types}
    triangles = array("q")
    rows = _rows(file, element, byte_order)
    for number in range(element.count):
        for name, items in zip(element.types, next(rows), strict=True):
            if name in values:
                values[name].extend(items)
            elif name in _CORNERS:
                for n in range(2, len(items)):
                    triangles.extend((number, int(items[0]), int(items[n - 1]), int(items[n])))
    columns = {name: np.array(column).astype(element.types[name]) for name, column in values.items()}
    return columns, np.array(triangles, int).reshape(-1, 4)


def _rows(file: BinaryIO, element: _Element, byte_order: str) -> Iterator[list[Sequence[float]]]:
    """The values of each property, a row at a time."""
    return _text_rows(file, element) if byte_order == "=" else _binary_rows(file, element, byte_order)


def _text_rows(file: BinaryIO, element: _Element) -> Iterator[list[Sequence[float]]]:
    for line in filter(bytes.strip, file):
        numbers = map(float, line.split())
        row: list[Sequence[float]] = []
        for name in element.types:
            length = int(next(numbers, 0)) if name in element.length_types else 1
            row.append(list(islice(numbers, length)))
            if len(row[-1]) < length:
                raise ValueError(line)
        yield row


def _binary_rows(file: BinaryIO, element: _Element, byte_order: str) -> Iterator[list[Sequence[float]]]:
    size = records.bytes_left(file)

    def take(dtype: np.dtype, count: int) -> Sequence[float]:
        if not 0 <= count <= size:
            raise ValueError(count)
        code = {"l": "q", "L": "Q"}.get(dtype.char, dtype.char)
        return struct.unpack(f"{byte_order}{count}{code}", file.read(count * dtype.itemsize))

    layout = [(dtype, element.length_types.get(name)) for name, dtype in element.types.items()]
    while True:
        row = []
        for dtype, length_type in layout:
            length = 1 if length_type is None else int(take(length_type, 1)[0])
            row.append(take(dtype, length))
        yield row


def _surface(vertices: Columns, faces: Columns, triangles: np.ndarray, settings: Settings) -> Columns:
    """Samples with the properties of their face and vertices. A mesh with no area is its vertices."""
    xyz = np.column_stack([vertices[axis] for axis in "xyz"])
    area = surfaces.areas(xyz, triangles[:, 1:])
    if not area.sum() > 0:
        return vertices
    faces = with_usual_names(faces)
    ids = (faces | vertices).get(id_field_among([*faces, *vertices], settings) or "", np.zeros(1))
    count = min(surfaces.POINTS_AN_OBJECT * len(np.unique(ids)), _MAX_SAMPLES, settings.max_points)
    samples = surfaces.sample(triangles[:, 1:], area, count, np.random.default_rng(0))
    columns = {name: values[triangles[samples.triangles, 0]] for name, values in faces.items()}
    columns |= {name: samples.nearest(values) for name, values in vertices.items()}
    columns |= zip("xyz", samples.blend(xyz).T, strict=True)
    if {"r", "g", "b"} <= vertices.keys():
        colours = unit_colours(np.column_stack([vertices[channel] for channel in "rgb"]))
        columns |= zip("rgb", samples.blend(colours).T, strict=True)
    return columns
