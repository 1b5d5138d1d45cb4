"""How a setting is declared, and how a value for it is read and checked."""

import csv
import math
import numbers
import os
from array import array
from collections.abc import Iterable
from dataclasses import Field, dataclass, field
from typing import Any

from uniadapter_ros.errors import SettingError

_KINDS: dict[Any, str] = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_LISTS: dict[Any, str] = {
    tuple[int, ...]: "a list of whole numbers",
    tuple[float, ...]: "a list of numbers",
    tuple[str, ...]: "a list of text",
}
_ACCEPTED: dict[Any, type] = {bool: bool, int: numbers.Integral, float: numbers.Real, str: str}


@dataclass(frozen=True)
class Rule:
    """What is known about a setting besides its name, type and default."""

    description: str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    fixed: bool = False  # cannot change while the encoder is loaded
    node_only: bool = False


def setting(
    default: Any, description: str, low: float = -math.inf, high: float = math.inf, **facts: Any
) -> Any:
    """A dataclass field with its `Rule`."""
    return field(default=default, metadata={"rule": Rule(description, low, high, **facts)})


def allowed(entry: Field[Any]) -> str:
    """The values a setting takes, in words."""
    rule: Rule = entry.metadata["rule"]
    kind = entry.type
    if rule.choices:
        return "one of " + ", ".join(rule.choices)
    if kind in (int, float):
        return f"{_KINDS[kind]} from {rule.low:,} to {rule.high:,}"
    return (_KINDS | _LISTS)[kind]


def split_list(text: str) -> list[str]:
    """The items of `a, b` or `[a, b]`. Double quotes keep a comma inside an item."""
    text = " ".join(text.splitlines()).strip()
    if text.startswith("[") and text.endswith("]"):
        import yaml

        try:
            return list(yaml.load(text, yaml.BaseLoader))
        except yaml.YAMLError as error:
            raise SettingError(f"cannot read the list {text}: quote its items") from error
    items = next(csv.reader([text], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def checked(entry: Field[Any], value: Any) -> Any:
    """The value in the setting's own type. Raises if the setting does not allow it."""
    rule: Rule = entry.metadata["rule"]
    try:
        result = _converted(entry.type, value)
        if rule.choices:
            result = result.casefold()
        in_range = entry.type not in (int, float) or rule.low <= result <= rule.high
        if in_range and (not rule.choices or result in rule.choices):
            return result
    except (TypeError, ValueError):
        pass
    raise SettingError(f"{entry.name} must be {allowed(entry)}, not {value!r}{_quoting_hint(entry, value)}")


def _quoting_hint(entry: Field[Any], value: Any) -> str:
    items = value if isinstance(value, list | tuple | array) else [value]
    if entry.type in (str, tuple[str, ...]) and any(isinstance(item, numbers.Real) for item in items):
        return ": ROS reads numbers, and y, n, yes, no, on and off, as text only in quotes"
    return ""


def _converted(kind: Any, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind in _LISTS:
        return tuple(_converted(kind.__args__[0], item) for item in _items(value))
    if isinstance(value, str):  # as from a command line
        return _boolean(value) if kind is bool else kind(value)
    if isinstance(value, bool) and kind is not bool:  # to Python, it is a number too
        raise TypeError(value)
    if not isinstance(value, _ACCEPTED[kind]):
        raise TypeError(value)
    return kind(value)


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, str):
        return split_list(value)
    return value if isinstance(value, Iterable) else [value]


def _boolean(text: str) -> bool:
    if text.casefold() not in ("true", "false"):
        raise ValueError(text)
    return text.casefold() == "true"
