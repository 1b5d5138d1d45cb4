"""Units of length, and column titles that carry a unit."""

import re

_METRES = {
    r"m|met(er|re)s?": 1.0,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"in|inch(es)?|\"": 0.0254,
    r"ft|foot|feet|'": 0.3048,
}
_BRACKETED = re.compile(r"([^(\[]*)[(\[]([^)\]]*)[)\]]\s*")


def metres_in(unit: str) -> float | None:
    """The length of a unit such as `cm` or `inches`, or None if it is not one."""
    unit = unit.strip(" .").casefold()
    return next((metres for spelling, metres in _METRES.items() if re.fullmatch(spelling, unit)), None)


def split_unit(title: str) -> tuple[str, str]:
    """The name and the unit in `size (cm)`, `size [cm]`, `size_cm`, `size / cm` or `size in cm`."""
    if found := _BRACKETED.fullmatch(title):
        return found[1].strip(" _"), found[2].strip().removeprefix("in ")
    *words, last = re.split(r"[\s_/,]+", title.strip())
    if words and metres_in(last):
        return " ".join(words).removesuffix(" in"), last
    return title.strip(), ""
