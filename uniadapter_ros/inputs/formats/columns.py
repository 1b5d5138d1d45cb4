"""What a file's columns mean: from their titles, or from a plain layout where they have none."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from uniadapter_ros.errors import CloudError

Columns = dict[str, np.ndarray]

UNUSED = "_"
NAME_THEM = "name the columns with --columns, as in --columns x,y,z,_,r,g,b,label"

_AXIS = r"(?:p|(?:points?|pos|position|coord)[._])?{0}(?:_?coord(?:inate)?)?|points(?:_m_xyz)?[:_]{1}|{2}"
_TITLES = {
    "x": _AXIS.format("x", 0, "easting"),
    "y": _AXIS.format("y", 1, "northing"),
    "z": _AXIS.format("z", 2, "z"),
    "r": r"rf?|(?:diffuse_)?red|(?:rgba?|colou?rs?)[:_.][0r]",
    "g": r"gf?|(?:diffuse_)?green|(?:rgba?|colou?rs?)[:_.][1g]",
    "b": r"bf?|(?:diffuse_)?blue|(?:rgba?|colou?rs?)[:_.][2b]",
}
# What may follow x, y and z in a file with no titles: colour (rgb), a normal (nnn), something else (_).
_LAYOUTS = (
    *("", "_", "__", "rgb", "nnn"),
    *("rgb_", "_rgb", "nnn_", "_nnn", "rgb__", "_rgb_", "nnn__"),
    *("rgbnnn", "nnnrgb", "rgbnnn_", "nnnrgb_", "rgb_nnn", "_rgbnnn"),
)
_LAYOUT_OF_SUFFIX = {".pts": "_rgb", ".xyzrgb": "rgb", ".xyzn": "nnn"}
_MAX_LABEL = 31  # a last column that goes higher could as well be blue
_OPAQUE = 255
_UNIT_ERROR = 0.01  # of a printed normal's length

_log = logging.getLogger(__name__)


def usual_names(titles: Sequence[str]) -> list[str]:
    """Titles in lower case, with x, y, z, r, g and b under these names however a program spells them."""
    names = ["_".join(title.casefold().split()) for title in titles]
    for usual, spelling in _TITLES.items():
        spelt = [n for n, name in enumerate(names) if re.fullmatch(spelling, name)]
        if spelt and usual not in names:
            names[spelt[0]] = usual
    return names


def with_usual_names(columns: Columns) -> Columns:
    """The columns under their own names, and under the usual ones. CloudCompare prefixes `scalar_`."""
    usual = usual_names([name.casefold().removeprefix("scalar_") for name in columns])
    own = {name.casefold(): values for name, values in columns.items()}
    return dict(zip(usual, columns.values(), strict=True)) | own


def packed_colour(printed: np.ndarray) -> np.ndarray:
    """PCL's `rgb` from text, which holds either the whole number or the float with the same bits."""
    whole = (printed == np.rint(printed)) & (np.abs(printed) < 2**32)
    with np.errstate(all="ignore"):
        return np.where(whole, printed.astype(np.int64).astype("u4"), printed.astype("f4").view("u4"))


def untitled(array: np.ndarray, names: Sequence[str] = (), suffix: str = "") -> Columns:
    """The columns of [..., c] numbers, by the user's `names` or else by the one plain layout that fits."""
    width = array.shape[-1]
    if names and len(names) != width:
        raise CloudError(f"--columns names {len(names)} columns, but the file has {width}")
    if not names:
        if width < 3:
            raise CloudError(f"expected one point a row, with x, y and z, not shape {list(array.shape)}")
        names = "xyz" + _layout(array.reshape(-1, width), suffix).replace("n", UNUSED)
    return {name: array[..., n] for n, name in enumerate(usual_names(names)) if name != UNUSED}


def _layout(rows: np.ndarray, suffix: str) -> str:
    """The one of _LAYOUTS that the [n, c] rows have."""
    extra = rows[:, 3:]
    width = extra.shape[1]
    if width and _counts_rows(rows[:, 0]):
        raise CloudError(f"the first column has no title, and counts the rows: {NAME_THEM}")
    fitting = [layout for layout in _LAYOUTS if len(layout) == width]
    if _LAYOUT_OF_SUFFIX.get(suffix) in fitting:
        return _LAYOUT_OF_SUFFIX[suffix]
    if width and fitting:
        extra = extra[np.isfinite(rows[:, :3]).all(1)]
        fitting = [layout for layout in fitting if _fits(layout, extra)]
    if len(fitting) > 1 and "rgb_" in fitting and _is_label_or_alpha(extra[:, -1]):
        fitting = ["rgb_"]
    if not fitting or len({layout.find("rgb") for layout in fitting}) > 1:
        raise CloudError(f"its {width + 3} columns have no titles, and no single plain layout: {NAME_THEM}")
    if fitting[0].endswith(UNUSED) and _is_label_or_alpha(extra[:, -1]) and len(np.unique(extra[:, -1])) > 1:
        _log.warning("column %d has no title, and is not used. If it holds ids, %s", width + 3, NAME_THEM)
    return fitting[0]


def _counts_rows(column: np.ndarray) -> bool:
    return bool(len(column) > 3 and column[0] in (0, 1) and (np.diff(column) == 1).all())


def _fits(layout: str, extra: np.ndarray) -> bool:
    for part, test in (("rgb", _is_colour), ("nnn", _is_normal)):
        start = layout.find(part)
        if start >= 0 and not test(np.nan_to_num(extra[:, start : start + 3].astype(np.float32))):
            return False
    return True


def _is_normal(triples: np.ndarray) -> bool:
    if np.abs(triples).max(initial=0) > 1 + _UNIT_ERROR:
        return False
    lengths = np.linalg.norm(triples, axis=1)
    return bool((triples < 0).any() or np.allclose(lengths[lengths > 0], 1, atol=_UNIT_ERROR))


def _is_colour(triples: np.ndarray) -> bool:
    """Whether [n, 3] values go from 0 to 1, or are whole numbers to 255."""
    if triples.min(initial=0) < 0 or _is_normal(triples):
        return False
    return bool(triples.max() <= 1 or (triples.max() <= 255 and (triples == np.rint(triples)).all()))


def _is_label_or_alpha(values: np.ndarray) -> bool:
    return bool((values == _OPAQUE).all() or np.isin(values, np.arange(-1, _MAX_LABEL + 1)).all())
