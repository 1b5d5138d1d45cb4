"""The right names of a bag's objects: from a topic, a per-point field or a table."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.bags import Bag, Record
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.support.tables import find_table, read_text
from uniadapter_ros.vocabulary.class_entries import class_number


def _stamp_titles(unit: str) -> list[str]:
    forms = (unit, f"({unit})", f"[{unit}]")
    return [f"{title} {form}" for title in ("stamp", "timestamp", "time") for form in forms]


_SAME_MOMENT = 0.05  # seconds between a frame's stamp and its truth's
_WINDOW = 5 * 10**9  # how much earlier or later truth may have been recorded
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_STAMPS = {f"stamp ({unit})": ticks for unit, ticks in _TICKS.items()}
_LONGEST_BAG = 7 * 86_400  # seconds
_COLUMNS = {
    "frame": ("frame",),
    "object": ("object",),
    "stamp": ("stamp", "timestamp", "time"),
    **{f"stamp ({unit})": _stamp_titles(unit) for unit in _TICKS},
    "id": ("id", "object id", "instance id", "instance"),
    "label": ("truth", "true label", "label", "class", "class name", "class id", "name"),
}


class Truth(Protocol):
    def names(self, number: int, time: int, scene: Scene) -> list[str | None]:
        """A name, or None, for each object of the frame with this number and time in the bag."""


class FieldTruth:
    """The commonest value of a field among an object's points is an index into `classes`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = dict(enumerate(classes))

    def names(self, number: int, time: int, scene: Scene) -> list[str | None]:
        values = [-1 if truth is None else truth for truth in scene.truths]
        return [(self._classes.get(value, str(value)) or None) if value >= 0 else None for value in values]


class NumberedTruth:
    """A truth whose names may be class numbers, which index `classes`. An empty name is no truth."""

    def __init__(self, truth: Truth, classes: Sequence[str]) -> None:
        self._truth = truth
        self._classes = dict(enumerate(classes))

    def names(self, number: int, time: int, scene: Scene) -> list[str | None]:
        return [name and self._named(name) for name in self._truth.names(number, time, scene)]

    def _named(self, name: str) -> str | None:
        number = class_number(name)
        if number is None:
            return name
        return (self._classes.get(number, name) or None) if number >= 0 else None


class TopicTruth:
    """Detection3DArray messages, matched by id where their box agrees, and otherwise by box."""

    def __init__(self, bag: Bag, topic: str, tree: TransformTree, gravity_frame: str) -> None:
        self._records, self._tree, self._gravity_frame = bag.records([topic]), tree, gravity_frame
        self._window: deque[Record] = deque()
        self._first = next(bag.records([topic]), None)
        self._by_stamp: bool | None = None

    def names(self, number: int, time: int, scene: Scene) -> list[str | None]:
        frame, objects = scene.frame, scene.objects
        candidates = self._near(time, frame.stamp)
        if not candidates or not objects:
            return [None] * len(objects)
        boxes = [
            self._in_frame(Box.from_message(detection.bbox), frame_id, frame)
            for detection, frame_id in candidates
        ]
        overlap = np.transpose([_overlaps([item.box for item in objects], box) for box in boxes])
        same_id = np.array([[item.id == detection.id for detection, _ in candidates] for item in objects])
        score = np.nan_to_num(overlap) * (overlap > 0.1) + 2 * (same_id & ~(overlap == 0))
        chosen = dict(zip(*linear_sum_assignment(score, maximize=True), strict=True))
        return [
            max(
                candidates[chosen[n]][0].results, key=lambda result: result.hypothesis.score
            ).hypothesis.class_id
            if n in chosen and score[n, chosen[n]]
            else None
            for n in range(len(objects))
        ]

    def _near(self, time: int, stamp: int) -> list[tuple[Any, str]]:
        """The detections, with their frames, of the moment nearest to this stamp."""
        if self._by_stamp is None and self._first:
            # Truth that was added later is not logged on the recorder's clock; then only stamps count.
            delay = self._first.time - stamp_of(self._first.message)
            self._by_stamp = bool(stamp) and abs(delay - (time - stamp)) > _WINDOW / 2
        if self._by_stamp:
            time = stamp
        window = self._window
        while (not window or window[-1].time < time + _WINDOW) and (record := next(self._records, None)):
            window.append(replace(record, time=stamp_of(record.message)) if self._by_stamp else record)
        while window and window[0].time < time - _WINDOW:
            window.popleft()
        nearest = min(
            window, key=lambda r: (abs(stamp_of(r.message) - stamp), abs(r.time - time)), default=None
        )
        if nearest is None or abs(stamp_of(nearest.message) - stamp) > _SAME_MOMENT * 1e9:
            return []
        burst = [
            r.message
            for r in window
            if max(abs(r.time - nearest.time), abs(stamp_of(r.message) - stamp_of(nearest.message))) < 0.015e9
        ]
        return [(d, array.header.frame_id) for array in burst for d in array.detections if d.results]

    def _in_frame(self, box: Box, frame_id: str, frame: Frame) -> Box | None:
        """The box in the cloud's frame, if it has a size and can be brought there."""
        if not box.size.any():
            return None
        if frame_id in ("", frame.frame_id):
            return box
        ours, theirs = frame.pose, self._tree.pose(frame_id, frame.stamp, self._gravity_frame)
        if ours is None or theirs is None or ours.frame != theirs.frame:
            return None
        centre = (theirs.rotation @ box.centre + theirs.translation - ours.translation) @ ours.rotation
        return Box(centre, ours.rotation.T @ theirs.rotation @ box.rotation, box.size)


def _overlaps(found: Sequence[Box | None], truth: Box | None) -> np.ndarray:
    """How well a true box fits each found one, from 0 to 1; NaN where there is no box to go by."""
    if truth is None:
        return np.full(len(found), np.nan)
    boxes = [box or truth for box in found]
    points = np.array([[box.centre, *(box.corners + box.centre) / 2] for box in boxes])
    inside = (
        (np.abs((points - truth.centre) @ truth.rotation) <= truth.size / 2 + 0.05 * truth.size.max())
        .all(2)
        .mean(1)
    )
    ratio = np.linalg.norm([box.size for box in boxes], axis=1) / np.linalg.norm(truth.size) + 1e-12
    return inside * np.minimum(ratio, 1 / ratio)


class TableTruth:
    """Rows keyed by `frame` and `object` as in predictions.csv, or by `id` with or without a time."""

    def __init__(self, path: Path) -> None:
        self._rows: dict[tuple[float, str], str] = {}
        try:
            rows = find_table(read_text(path), _COLUMNS, ["label"])
            if not rows or not rows[0][1].keys() & {"id", "object"}:
                raise UniAdapterError(
                    "it needs a header and rows with `label`, and `id` or `frame` and `object`"
                )
            columns = rows[0][1].keys()
            self._which = "object" if {"frame", "object"} <= columns or "id" not in columns else "id"
            self._when = next((name for name in ("frame", "stamp", *_STAMPS) if name in columns), None)
            for line, row in rows:
                self._add(line, row)
        except UniAdapterError as error:
            raise UniAdapterError(f"{path}: {error}") from error
        self._times = sorted({time for time, _ in self._rows})

    def _add(self, line: int, row: dict[str, str]) -> None:
        text = row[self._when] if self._when else "0"
        time = math.nan
        with suppress(ValueError):
            time = float(text.replace(",", "."))
        if not math.isfinite(time):
            raise UniAdapterError(f"line {line}: {self._when} '{text}' is not a number")
        key = time, row[self._which].replace(",", ".").removesuffix(".00").removesuffix(".0")
        if row["label"] and self._rows.setdefault(key, row["label"]) != row["label"]:
            raise UniAdapterError(f"line {line} gives another label to an object that has one")

    def names(self, number: int, time: int, scene: Scene) -> list[str | None]:
        seconds = scene.frame.stamp / 1e9
        ticks = self._ticks(seconds)
        when = {"frame": float(number), None: 0.0}.get(self._when, seconds * ticks)
        after = bisect_left(self._times, when)
        nearest = min(
            self._times[max(after - 1, 0) : after + 1], key=lambda t: abs(t - when), default=math.inf
        )
        when = nearest if abs(nearest - when) <= _SAME_MOMENT * ticks else math.inf
        return [
            self._rows.get((when, item.id if self._which == "id" and item.id else str(n)))
            for n, item in enumerate(scene.objects)
        ]

    def _ticks(self, seconds: float) -> int:
        """A second in the table's unit: the title's, or the first that puts the table within the bag."""
        if self._when != "stamp" or not self._times:
            return _STAMPS.get(self._when or "", 1)
        return next((t for t in _TICKS.values() if self._times[-1] / t <= seconds + _LONGEST_BAG), 1)
