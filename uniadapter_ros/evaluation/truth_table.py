"""Truth from a CSV file."""

import math
from bisect import bisect_left
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.evaluation.truth import SAME_MOMENT, Annotation
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.support.tables import find_table, read_text


def _stamp_titles(unit: str) -> list[str]:
    forms = (unit, f"({unit})", f"[{unit}]")
    return [f"{title} {form}" for title in ("stamp", "timestamp", "time") for form in forms]


_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_STAMPS = {f"stamp ({unit})": ticks for unit, ticks in _TICKS.items()}
_LONGEST_BAG = 7 * 86_400  # seconds
_COLUMNS = {
    "frame": ("frame",),
    "object": ("object",),
    "stamp": ("stamp", "timestamp", "time"),
    **{f"stamp ({unit})": _stamp_titles(unit) for unit in _TICKS},
    "id": ("id", "object id"),
    "instance": ("physical object", "true id", "instance id", "instance"),
    "label": ("truth", "true label", "label", "class", "class name", "class id", "name"),
}


class TableTruth:
    """Rows keyed by `frame` and `object` as in predictions.csv, or by `id` with or without a time."""

    def __init__(self, path: Path) -> None:
        self._rows: dict[tuple[float, str], Annotation] = {}
        try:
            rows = find_table(read_text(path), _COLUMNS, ["label"]) or []
            columns = {column for _, row in rows[:1] for column in row}
            self._key_column = _key_column(columns)
            self._time_column = next((name for name in ("frame", "stamp", *_STAMPS) if name in columns), None)
            self._instance_column = self._instance_column_among(columns)
            for line, row in rows:
                self._add(line, row)
        except UniAdapterError as error:
            raise UniAdapterError(f"{path}: {error}") from error
        self._times = sorted({time for time, _ in self._rows})

    def annotate(self, number: int, time: int, scene: Scene) -> list[Annotation]:
        when = self._time_of(number, scene.frame.stamp / 1e9)
        keys = [str(place) for place in range(len(scene.objects))]
        if self._key_column != "object":
            keys = [each.id or key for each, key in zip(scene.objects, keys, strict=True)]
        return [self._rows.get((when, key), Annotation()) for key in keys]

    def _instance_column_among(self, columns: Set[str]) -> str | None:
        """The one that says which physical object a row is about."""
        if "instance" in columns:
            return "instance"
        if self._key_column != "id":
            return None
        if "object" in columns:
            return "object"
        if self._time_column is None:  # an id then means one object throughout
            return "id"
        return None

    def _add(self, line: int, row: dict[str, str]) -> None:
        key = (self._time_in(line, row), _as_id(row[self._key_column]))
        if not row["label"]:
            return
        instance = _as_id(row[self._instance_column]) if self._instance_column else ""
        annotation = Annotation(row["label"], instance or None)
        earlier = self._rows.setdefault(key, annotation)
        if earlier.name != annotation.name:
            raise UniAdapterError(f"line {line} gives another label to an object that has one")
        if earlier.instance != annotation.instance:
            raise UniAdapterError(f"line {line} gives another {self._instance_column} to the same detection")

    def _time_in(self, line: int, row: dict[str, str]) -> float:
        if self._time_column is None:
            return 0.0
        text = row[self._time_column]
        with suppress(ValueError):
            time = float(text.replace(",", "."))
            if math.isfinite(time):
                return time
        raise UniAdapterError(f"line {line}: {self._time_column} '{text}' is not a number")

    def _time_of(self, number: int, seconds: float) -> float:
        """The table's own time for a frame; infinite if it has none."""
        if self._time_column is None:
            return 0.0
        ticks = self._ticks(seconds)
        wanted = number if self._time_column == "frame" else seconds * ticks
        after = bisect_left(self._times, wanted)
        around = self._times[max(after - 1, 0) : after + 1]
        nearest = min(around, key=lambda time: abs(time - wanted), default=math.inf)
        if abs(nearest - wanted) > SAME_MOMENT * ticks:
            return math.inf
        return nearest

    def _ticks(self, seconds: float) -> int:
        """A second in the table's unit: the title's, or the first that puts the table within the bag."""
        if self._time_column != "stamp" or not self._times:
            return _STAMPS.get(self._time_column or "", 1)
        fitting = (ticks for ticks in _TICKS.values() if self._times[-1] / ticks <= seconds + _LONGEST_BAG)
        return next(fitting, 1)


def _key_column(columns: Set[str]) -> str:
    """The one that picks a detection out of its frame."""
    if {"frame", "object"} <= columns:
        return "object"
    for name in ("id", "instance", "object"):
        if name in columns:
            return name
    raise UniAdapterError("it needs a header and rows with `label`, and `id` or `frame` and `object`")


def _as_id(cell: str) -> str:
    """Spreadsheets write 3 as 3.0 or 3,00."""
    return cell.replace(",", ".").removesuffix(".00").removesuffix(".0")
