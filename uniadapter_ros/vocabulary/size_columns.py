"""A class's size as a spreadsheet holds it: in one column or three, with a unit in the title or beside it."""

import re
from collections.abc import Mapping

from uniadapter_ros.errors import SettingError
from uniadapter_ros.support.units import split_unit
from uniadapter_ros.vocabulary.dimensions import KEYS, parse_lengths

_SIDES = ("length", "width", "depth", "height")
_TITLES = {
    "size": r"((typical|real) )?(size|dimensions?|dims)( l ?x ?w ?x ?h)?|l ?x ?w ?x ?h|longest side",
    "min_size": r"min(imum|\.)? ?size|size min(imum)?",
    "max_size": r"max(imum|\.)? ?size|size max(imum)?",
    "length": r"length|l|size x",
    "width": r"width|w|size y",
    "depth": r"depth|d",
    "height": r"height|h|size z",
    "unit": r"(size )?units?",
}
_ABOUT_SIZE = re.compile(r"size|dimension|length|width|height|depth|diamet|radius|extent|thickness|breadth")


def is_size_title(title: str) -> bool:
    """Whether a column is, or looks as if it were, about a size."""
    name, unit = split_unit(_plain(title))
    return bool(_meaning(name) or _ABOUT_SIZE.search(name) or re.fullmatch(r"[cm]?m", unit))


def size_texts(row: Mapping[str, str]) -> dict[str, str]:
    """The text, in metres, of each of `dimensions.KEYS` that a row gives. No size in it is passed over."""
    cells: dict[str, tuple[str, str]] = {}  # by meaning: the text, and the title's unit
    for title, text in row.items():
        if not text.strip(" -\N{EN DASH}") or not is_size_title(title):
            continue
        name, unit = split_unit(_plain(title))
        meaning = _meaning(name)
        if not meaning:
            raise SettingError(
                f"'{title}' is no size that is known: use size, min_size, max_size, or length, width and "
                "height, or else give the column another title"
            )
        if meaning in cells:
            raise SettingError(f"the {meaning} is given twice")
        if _meaning(unit) == "size":  # as in `size (l x w x h)`
            unit = ""
        cells[meaning] = text, unit
    common_unit = cells.pop("unit", ("", ""))[0]
    if common_unit and any(unit not in ("", common_unit.casefold()) for _, unit in cells.values()):
        raise SettingError(f"the unit '{common_unit}' disagrees with a column's title")
    lengths = {key: parse_lengths(key, text, unit or common_unit) for key, (text, unit) in cells.items()}
    with_unit = {
        bool(unit or common_unit or re.search("[a-w\"'][.]?$", text, re.I)) for text, unit in cells.values()
    }
    if len(with_unit) > 1:
        raise SettingError("some of its sizes have a unit and others have none: give each one its unit")
    if sides := [side for side in _SIDES if side in lengths]:
        if "size" in lengths:
            raise SettingError(f"the size is given twice: as size, and as {', '.join(sides)}")
        if len(sides) != 3 or sides[-1] != "height" or any(len(lengths[side]) != 1 for side in sides):
            raise SettingError(
                f"give one number each for length, width and height, not for {', '.join(sides)}; "
                "or the longest side alone, as size"
            )
        lengths["size"] = tuple(lengths[side][0] for side in sides)
    return {key: " x ".join(map(str, lengths[key])) for key in KEYS if key in lengths}


def _plain(title: str) -> str:
    return " ".join(re.sub("[_-]", " ", title.casefold().replace("\N{MULTIPLICATION SIGN}", "x")).split())


def _meaning(name: str) -> str | None:
    return next((meaning for meaning, title in _TITLES.items() if re.fullmatch(title, name)), None)
