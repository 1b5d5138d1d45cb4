"""The real size that a user gives a class."""

import math
import re
from dataclasses import dataclass

from uniadapter_ros.errors import SettingError

KEYS = ("size", "min_size", "max_size")

_METRES = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_BETWEEN = re.compile(r"\s*[x\u00d7*;]\s*|,\s+|\s+(?=[\d.])")
_LENGTH = re.compile(r"(\d+[.,]?\d*|\.\d+)\s*(m|cm|mm|in|ft|)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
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
        return cls(
            _lengths("size", size), _limit("min_size", min_size, 0), _limit("max_size", max_size, math.inf)
        )

    @property
    def is_limited(self) -> bool:
        return self.min_size > 0 or self.max_size < math.inf

    def __bool__(self) -> bool:
        return bool(self.size) or self.is_limited

    def __str__(self) -> str:
        """As it is typed after a name, between square brackets."""
        parts = []
        if self.size:
            parts.append("size=" + " x ".join(f"{side:.6g}" for side in self.size))
        if self.min_size:
            parts.append(f"min_size={self.min_size:.6g}")
        if self.max_size < math.inf:
            parts.append(f"max_size={self.max_size:.6g}")
        return " ".join(parts)


def split_dimensions(entry: str) -> tuple[str, dict[str, str]]:
    """An entry without its closing `[size=... max_size=...]`, and the text of each key there."""
    key = "|".join(KEYS)
    found = re.search(rf"\[\s*((?:{key})\s*=[^][]*)\]\s*$", entry, re.IGNORECASE)
    if not found:
        return entry, {}
    pieces = re.split(rf"\b({key})\s*=", found[1].casefold())
    return entry[: found.start()], dict(zip(pieces[1::2], pieces[2::2], strict=True))


def _limit(key: str, text: str, absent: float) -> float:
    lengths = _lengths(key, text)
    if len(lengths) > 1:
        raise SettingError(f"{key} is one length, of the longest side, not '{text}'")
    return lengths[0] if lengths else absent


def _lengths(key: str, text: str) -> tuple[float, ...]:
    """A unit after the last number holds for those before it that have none."""
    text = text.strip(" ,;").casefold()
    if not text:
        return ()
    found = [match for piece in _BETWEEN.split(text) if (match := _LENGTH.fullmatch(piece))]
    if len(found) < len(_BETWEEN.split(text)):
        raise SettingError(f"{key}: cannot read '{text}'. Write it as 0.2 x 0.1 x 0.05, or 20 x 10 x 5 cm")
    if any(_THOUSANDS.fullmatch(match[1]) for match in found):
        raise SettingError(f"{key}: the comma in '{text}' may mark decimals or thousands. Use a point")
    lengths = tuple(float(match[1].replace(",", ".")) * _METRES[match[2] or found[-1][2]] for match in found)
    if not all(_SMALLEST <= length <= _LARGEST for length in lengths):
        raise SettingError(f"{key}: '{text}' is not between 0.1 mm and 1 km. Plain numbers are metres")
    return lengths
