"""Clouds saved as rows of numbers."""

import re

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

_NUMBER = r"[-+]?(?:\d+[.,]?\d*(?:e[-+]?\d+)?|[.,]\d+(?:e[-+]?\d+)?|nan|inf)"
_DATA_ROW = re.compile(rf"{_NUMBER}(?:[\s,;|]+{_NUMBER}){{2}}(?![\w.])", re.IGNORECASE)
_BLANK = " \t,;|\xa0"


def read_columns(text: str, settings: Settings) -> dict[str, np.ndarray]:
    """Columns by lower-case name. Titles above, comments and empty rows are passed over."""
    text = text.replace('"', "").replace("\N{MINUS SIGN}", "-")
    lines = [(n, row) for n, line in enumerate(text.splitlines(), 1) if (row := line.strip(_BLANK))]
    start = next((i for i, (_, row) in enumerate(lines[:50]) if _is_header(row)), -1) + 1
    header = lines[start - 1][1] if start else ""
    if not header:
        start = next((i for i, (_, row) in enumerate(lines[:50]) if _DATA_ROW.match(row)), len(lines))
    rows = [(n, row) for n, row in lines[start:] if not row.startswith(("#", "//", "```")) and row != header]
    if not rows:
        raise CloudError("no row has x, y and z as numbers")
    check_size(len(rows), settings)
    first = rows[0][1]
    separator = next(
        (s for s in ";|\t" if s in first),
        "," if "," in first and not re.search(r"\d +[-+\d]", first) else None,
    )
    # Where commas do not separate, they are decimal commas.
    cells = [row if separator == "," else row.replace(",", ".") for _, row in rows]
    values = cells[0].split(separator)
    names = _titles(header, separator)
    if len(names) == len(values) - 1 and values[0] in ("0", "1"):
        names.insert(0, "")  # a row number with no title, as pandas writes
    if header and len(names) != len(values):
        raise CloudError(f"the header names {len(names)} columns, but line {rows[0][0]} has {len(values)}")
    # Under a header, columns of remarks are passed over.
    used = [n for n, value in enumerate(values) if not header or names[n] in "xyz" or _is_number(value)]
    try:
        array = np.loadtxt(
            cells, delimiter=separator, ndmin=2, usecols=used if len(used) < len(values) else None
        )
    except ValueError:
        raise CloudError(_first_fault([n for n, _ in rows], cells, separator, used)) from None
    if not header:
        return name_columns(array)
    columns = dict(zip((names[n] for n in used), array.T, strict=True))
    if "rgb" in columns:  # packed, and printed as a whole number or as the float with its bits
        columns["rgb"] = columns["rgb"].astype(np.uint32 if columns["rgb"].max() >= 1 else np.float32)
    return columns


def name_columns(array: np.ndarray) -> dict[str, np.ndarray]:
    """Names for [n, c] untitled numbers: x, y, z, then colour unless it looks like normals."""
    if array.shape[1] < 3 or (array.shape[1] > 16 and len(array) in (3, 6)):
        raise CloudError(f"expected one point a row, with x, y and z first, not shape {list(array.shape)}")
    columns = dict(zip("xyz", array.T, strict=False))
    # Seven columns are x, y, z, intensity and colour, as in PTS, unless the last is alpha.
    intensity_first = array.shape[1] == 7 and len(array) and np.ptp(array[:, 6]) > 0
    extra = array[:, 4:7] if intensity_first else array[:, 3:6]
    if (
        extra.shape[1] == 3
        and not (extra < 0).any()
        and not np.allclose(np.linalg.norm(extra, axis=1), 1, atol=0.01)
    ):
        columns |= zip("rgb", extra.T, strict=True)
    return columns


def _titles(row: str, separator: str | None) -> list[str]:
    row = re.sub(r"\s*[(\[][^)\]]*[)\]]", "", row.lstrip("#/ ").casefold())  # units
    return [
        title.strip().replace(" ", "_")
        for title in row.split(separator if separator and separator in row else None)
    ]


def _is_header(row: str) -> bool:
    return {"x", "y", "z"} <= set(_titles(re.sub("[,;|]", " ", row), None))


def _is_number(value: str) -> bool:
    return bool(re.fullmatch(_NUMBER, value.strip(), re.IGNORECASE))


def _first_fault(numbers: list[int], cells: list[str], separator: str | None, used: list[int]) -> str:
    width = len(cells[0].split(separator))
    for number, row in zip(numbers, cells, strict=True):
        values = row.split(separator)
        if len(values) != width:
            return f"line {number} has {len(values)} values, where the first row has {width}"
        if wrong := [values[n].strip() for n in used if not _is_number(values[n])]:
            return f"line {number}: '{wrong[0][:40]}' is not a number"
    return "the rows are not all numbers"
