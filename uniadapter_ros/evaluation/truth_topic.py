"""Truth from a bag's Detection3DArray topic."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from uniadapter_ros.evaluation.truth import SAME_MOMENT, Annotation
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.bags import Bag, Record
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.scene import Scene

_WINDOW = 5 * 10**9  # nanoseconds by which truth may have been recorded earlier or later
_BURST = 15 * 10**6  # nanoseconds within which several arrays describe one frame
_LEAST_OVERLAP = 0.1  # of boxes that are matched without their ids
_SAME_ID = 2.0  # added to an overlap, so that it outranks any match by box alone
_MARGIN = 0.05  # around a true box, as a share of its longest side


class TopicTruth:
    """Detections are matched by id where their boxes agree, and otherwise by box."""

    def __init__(self, bag: Bag, topic: str, tree: TransformTree, gravity_frame: str) -> None:
        self._records = bag.records([topic])
        self._first = next(bag.records([topic]), None)
        self._tree = tree
        self._gravity_frame = gravity_frame
        self._window: deque[Record] = deque()
        self._by_stamp: bool | None = None

    def annotate(self, number: int, time: int, scene: Scene) -> list[Annotation]:
        annotations = [Annotation()] * len(scene.objects)
        candidates = self._near(time, scene.frame.stamp)
        if not candidates or not scene.objects:
            return annotations
        fits = self._fits(scene, candidates)
        for row, column in zip(*linear_sum_assignment(fits, maximize=True), strict=True):
            if fits[row, column] > 0:
                detection, _ = candidates[column]
                best = max(detection.results, key=lambda result: result.hypothesis.score)
                annotations[row] = Annotation(best.hypothesis.class_id, detection.id or None)
        return annotations

    def _fits(self, scene: Scene, candidates: Sequence[tuple[Any, str]]) -> np.ndarray:
        """[objects, candidates]; 0 where they cannot be the same."""
        found = [each.box for each in scene.objects]
        boxes = [self._in_frame(Box.from_message(d.bbox), frame, scene.frame) for d, frame in candidates]
        overlaps = np.transpose([_overlaps(found, box) for box in boxes])
        same_id = np.array([[each.id == d.id for d, _ in candidates] for each in scene.objects])
        by_box = np.where(overlaps > _LEAST_OVERLAP, overlaps, 0)
        by_id = np.where(same_id & (overlaps != 0), _SAME_ID, 0)
        return by_box + by_id

    def _near(self, time: int, stamp: int) -> list[tuple[Any, str]]:
        """The detections, with their frames, of the moment nearest to this stamp."""
        if self._by_stamp is None and self._first:
            # Truth that was added later is not logged on the recorder's clock; then only stamps count.
            delay = self._first.time - stamp_of(self._first.message)
            self._by_stamp = stamp != 0 and abs(delay - (time - stamp)) > _WINDOW / 2
        if self._by_stamp:
            time = stamp
        self._slide_to(time)
        if not self._window:
            return []
        nearest = min(self._window, key=lambda record: _distances(record, stamp, time))
        nearest_stamp = stamp_of(nearest.message)
        if abs(nearest_stamp - stamp) > SAME_MOMENT * 1e9:
            return []
        burst = [r.message for r in self._window if max(_distances(r, nearest_stamp, nearest.time)) < _BURST]
        return [(d, array.header.frame_id) for array in burst for d in array.detections if d.results]

    def _slide_to(self, time: int) -> None:
        window = self._window
        while not window or window[-1].time < time + _WINDOW:
            record = next(self._records, None)
            if record is None:
                break
            if self._by_stamp:
                record = replace(record, time=stamp_of(record.message))
            window.append(record)
        while window and window[0].time < time - _WINDOW:
            window.popleft()

    def _in_frame(self, box: Box, frame_id: str, frame: Frame) -> Box | None:
        """The box in the cloud's frame, if it has a size and can be brought there."""
        if not box.size.any():
            return None
        if frame_id in ("", frame.frame_id):
            return box
        ours = frame.pose
        theirs = self._tree.pose(frame_id, frame.stamp, self._gravity_frame)
        if ours is None or theirs is None or ours.frame != theirs.frame:
            return None
        fixed = box.moved(theirs)
        return Box(ours.undo(fixed.centre), ours.rotation.T @ fixed.rotation, box.size)


def _distances(record: Record, stamp: int, time: int) -> tuple[int, int]:
    """Nanoseconds by the header's stamp, and by the recorder's clock."""
    return abs(stamp_of(record.message) - stamp), abs(record.time - time)


def _overlaps(found: Sequence[Box | None], truth: Box | None) -> np.ndarray:
    """How well a true box fits each found one, from 0 to 1; NaN where there is no box to go by."""
    if truth is None:
        return np.full(len(found), np.nan)
    boxes = [box or truth for box in found]
    probes = np.array([[box.centre, *(box.corners + box.centre) / 2] for box in boxes])  # [n, 9, 3]
    offsets = np.abs((probes - truth.centre) @ truth.rotation)
    inside = (offsets <= truth.size / 2 + _MARGIN * truth.size.max()).all(2).mean(1)
    diagonals = np.linalg.norm([box.size for box in boxes], axis=1)
    true_diagonal = np.linalg.norm(truth.size)
    return inside * np.minimum(diagonals, true_diagonal) / np.maximum(diagonals, true_diagonal)
