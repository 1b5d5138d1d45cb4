"""The physical objects that a bag's truth names: when each comes back, and whether their ids hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from uniadapter_ros.evaluation.truth import Annotation
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.vocabulary.classes import class_key

_SAME_PLACE = 0.2  # distance between two centres, as a share of the smaller box's diagonal
_MOST_RENAMED = 0.02  # share of repeated sightings in which an id may change its class
_MOST_RENUMBERED = 0.1  # share of objects staying in place that may change their id from frame to frame
_MOST_REPLACED = 0.2  # share of objects that may stand where an earlier one of their class did


class Visit(NamedTuple):
    """Where a sighting falls in its object's history."""

    later: bool = False  # the object has been away before
    returned: bool = False  # and this is its first frame back


class _Sighting(NamedTuple):
    instance: str
    name: str
    centre: np.ndarray  # [3]
    diagonal: float


@dataclass
class _History:
    fullest: _Sighting  # the one with the largest box
    name: str  # the latest
    first_frame: int
    last_frame: int
    last_seconds: float
    visits: int = 1


class Census:
    """It grows with the number of physical objects alone."""

    def __init__(self, absence: float) -> None:
        """An object that is missing from the frames for over `absence` seconds has been away."""
        self._absence = absence
        self._histories: dict[str, _History] = {}
        self._previous: list[_Sighting] = []
        self._frame = 0
        self._repeated = 0  # sightings of an id that is known
        self._renamed = 0
        self._stayed = 0  # sightings in the place of one in the frame before
        self._renumbered = 0

    def __len__(self) -> int:
        return len(self._histories)

    def add(
        self, seconds: float, objects: Sequence[Observation], annotations: Sequence[Annotation]
    ) -> list[Visit]:
        """Take in a frame."""
        self._frame += 1
        sightings = []
        visits = []
        for observation, (name, instance) in zip(objects, annotations, strict=True):
            if instance is None:
                visits.append(Visit())
                continue
            diagonal = float(np.linalg.norm(observation.box.size)) if observation.box else 0.0
            sighting = _Sighting(instance, class_key(name or ""), observation.centre, diagonal)
            visits.append(self._visit(sighting, seconds))
            if diagonal > 0:
                sightings.append(sighting)
        self._compare_with_previous(sightings)
        self._previous = sightings
        return visits

    def doubt(self, fixed_frame: bool) -> str:
        """Why the truth's ids cannot be taken for physical objects; empty if they can."""
        if self._renamed > _MOST_RENAMED * self._repeated:
            return f"an id changed its class in {self._renamed} of {self._repeated} sightings"
        if self._renumbered > _MOST_RENUMBERED * self._stayed:
            return f"an object at rest changed its id in {self._renumbered} of {self._stayed} sightings"
        if fixed_frame and (replaced := self._replaced()) > _MOST_REPLACED * len(self):
            return f"{replaced} of {len(self)} ids appeared just where an earlier one of their class had been"
        return ""

    def _visit(self, sighting: _Sighting, seconds: float) -> Visit:
        history = self._histories.get(sighting.instance)
        if history is None:
            history = _History(sighting, sighting.name, self._frame, self._frame, seconds)
            self._histories[sighting.instance] = history
            return Visit()
        self._repeated += 1
        if sighting.name != history.name:
            self._renamed += 1
        missed_a_frame = self._frame - history.last_frame > 1
        returned = missed_a_frame and abs(seconds - history.last_seconds) > self._absence
        if returned:
            history.visits += 1
        if sighting.diagonal > history.fullest.diagonal:
            history.fullest = sighting
        history.name = sighting.name
        history.last_frame = self._frame
        history.last_seconds = seconds
        return Visit(later=history.visits > 1, returned=returned)

    def _compare_with_previous(self, sightings: Sequence[_Sighting]) -> None:
        if not sightings or not self._previous:
            return
        tree = KDTree([each.centre for each in self._previous])
        _, nearest = tree.query([each.centre for each in sightings])
        for sighting, row in zip(sightings, nearest, strict=True):
            before = self._previous[row]
            if _look_the_same(sighting, before):
                self._stayed += 1
                if sighting.instance != before.instance:
                    self._renumbered += 1

    def _replaced(self) -> int:
        """How many objects took the place of one like them, as when ids are new on every visit."""
        histories = [each for each in self._histories.values() if each.fullest.diagonal > 0]
        if len(histories) < 2:
            return 0
        centres = [each.fullest.centre for each in histories]
        _, pairs = KDTree(centres).query(centres, k=2)
        successors = set()
        for pair in pairs.tolist():
            earlier, later = sorted((histories[row] for row in pair), key=lambda each: each.first_frame)
            if earlier.last_frame < later.first_frame and _look_the_same(earlier.fullest, later.fullest):
                successors.add(later.fullest.instance)
        return len(successors)


def _look_the_same(one: _Sighting, other: _Sighting) -> bool:
    reach = _SAME_PLACE * min(one.diagonal, other.diagonal)
    return one.name == other.name and float(np.linalg.norm(one.centre - other.centre)) <= reach
