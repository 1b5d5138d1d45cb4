"""The real size that a user gives a class."""

import math
import re
from dataclasses import dataclass

from uniadapter_ros.errors import SettingError
from uniadapter_ros.support.units import metres_in

KEYS = ("size", "min_size", "max_size")

_MAX_TEXT = 200  # characters
_BETWEEN = re.compile(r"\s*(?:[x\u00d7*;]|by)\s*|,\s+|\s+(?=[\d.])")
_LENGTH = re.compile(r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)\s*([a-z]+\.?|[\"']|)", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SPACED_THOUSANDS = re.compile(r"\d \d{3}")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_SMALLEST = 1e-4  # metres
_LARGEST = 1000.0


@dataclass(frozen=True)
class Dimensions:
    """A class's typical size and the limits of its longest side, in metres."""

    size: tuple[float, ...] = ()  # length, width and height as it stands; or the longest side alone
    min_size: float = 0.0
    max_size: float = math.inf

    def __post_init__(self) -> None:
        if len(self.size) not in (0, 1, 3):
            raise SettingError("size is length x width x height, or the longest side alone")
        if self.min_size >= self.max_size:
            raise SettingError("min_size must be less than max_size")
        if self.size and not self.min_size <= max(self.size) <= self.max_size:
            raise SettingError("the longest side of size must lie between min_size and max_size")

    @classmethod
    def parse(cls, size: str = "", min_size: str = "", max_size: str = "") -> "Dimensions":
        """From text such as `0.2 x 0.1 x 0.05` or `20 x 10 x 5 cm`. Any part may be empty."""
        least = _limit("min_size", min_size, 0)
        most = _limit("max_size", max_size, math.inf)
        return cls(parse_lengths("size", size), least, most)

    @property
    def is_limited(self) -> bool:
        return self.min_size > 0 or self.max_size < math.inf

    def __bool__(self) -> bool:
        return bool(self.size) or self.is_limited

    def __str__(self) -> str:
        """As it is typed after a name, between square brackets."""
        parts = []
        if self.size:
            parts.append("size=" + " x ".join(f"{side:.9g}" for side in self.size))
        if self.min_size:
            parts.append(f"min_size={self.min_size:.9g}")
        if self.max_size < math.inf:
            parts.append(f"max_size={self.max_size:.9g}")
        return " ".join(parts)


def split_dimensions(entry: str) -> tuple[str, dict[str, str]]:
    """An entry without its closing `[size=... max_size=...]`, and the text of each key there."""
    key = "|".join(KEYS)
    found = re.search(rf"\[\s*((?:{key})\s*=[^][]*)\]\s*$", entry, re.IGNORECASE)
    if not found:
        if re.search(r"\[[^][]*(size|length|width|height)\s*[=:]", entry, re.IGNORECASE):
            raise SettingError(f"'{entry}': write its size at the end, as in [size=20 x 10 x 5 cm]")
        return entry, {}
    pieces = re.split(rf"\b({key})\s*=", found[1].casefold())
    keys = pieces[1::2]
    texts = pieces[2::2]
    if len(set(keys)) < len(keys):
        raise SettingError(f"a size is given twice in '{entry}'")
    return entry[: found.start()], dict(zip(keys, texts, strict=True))


def _limit(key: str, text: str, absent: float) -> float:
    lengths = parse_lengths(key, text)
    if len(lengths) > 1:
        raise SettingError(f"{key} is one length, of the longest side, not '{text}'")
    return lengths[0] if lengths else absent


def parse_lengths(key: str, text: str, unit: str = "") -> tuple[float, ...]:
    """The lengths in `text`, in metres. A number with no unit takes the last number's, or else `unit`."""
    text = " ".join(text.split()).strip(" ,;").casefold()
    if not text:
        return ()
    pieces = _BETWEEN.split(text[:_MAX_TEXT])
    found = [match for piece in pieces if (match := _LENGTH.fullmatch(piece))]
    if len(found) < len(pieces) or len(text) > _MAX_TEXT:
        raise SettingError(
            f"{key}: cannot read '{text[:_MAX_TEXT]}'. Write it as 0.2 x 0.1 x 0.05, or 20 x 10 x 5 cm"
        )
    if any(_THOUSANDS.fullmatch(match[1]) for match in found):
        raise SettingError(f"{key}: the comma in '{text}' may mark decimals or thousands. Use a point")
    if _SPACED_THOUSANDS.search(text) and re.search(r"[x\u00d7*;]|by", text):
        raise SettingError(f"{key}: write the thousands in '{text}' without a space")
    last_unit = found[-1][2]
    if not last_unit and any(match[2] for match in found):
        raise SettingError(f"{key}: the last number in '{text}' needs a unit, as another has one")
    lengths = []
    for number, own_unit in (match.groups() for match in found):
        name = own_unit or last_unit or unit or "m"
        metres = metres_in(name)
        if metres is None:
            raise SettingError(f"{key}: '{name}' is not a unit of length (m, cm, mm, in, ft)")
        if metres == metres_in("mm") and _DOTTED_THOUSANDS.fullmatch(number):
            raise SettingError(f"{key}: the point in '{number}' mm may mark thousands. Leave it out")
        # Rounded, so that 70 cm and 0.7 m are one length.
        lengths.append(float(f"{float(number.replace(',', '.')) * metres:.9g}"))
    if not all(_SMALLEST <= length <= _LARGEST for length in lengths):
        raise SettingError(f"{key}: '{text}' is not between 0.1 mm and 1 km. Plain numbers are metres")
    return tuple(lengths)
