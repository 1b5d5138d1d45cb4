"""A track's varied views of its object, from which one command makes a class."""

import time

import numpy as np

from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.tracking import change

_MOST = 8  # views
_OTHER_SIDE = np.cos(np.radians(12))  # of the angle between two lines of sight to a still object
_SCRAP = 0.5  # share of the largest view's area below which a view teaches little
_TURNED_SIZE = 1.6  # the ratio of two views' sizes that turning one part may explain


class Album:
    """A few views. It starts again when the track may have gone on to another object, unless held open."""

    def __init__(self) -> None:
        self._views: list[Observation] = []
        self._identity: object = None
        self._held_as = ""
        self._open_until = 0.0

    @property
    def views(self) -> list[Observation]:
        """Those worth teaching, the newest last."""
        fullest = max((view.sample.area for view in self._views), default=0.0)
        return [view for view in self._views if view.sample.area >= _SCRAP * fullest]

    @property
    def held_as(self) -> str | None:
        """The id under which it is held open, which turning the object may have cost its track."""
        return self._held_as if time.monotonic() < self._open_until else None

    def hold_open(self, id: str, seconds: float) -> None:
        """The operator vouches that for this long the track shows one object, however it is turned."""
        self._held_as = id
        self._open_until = time.monotonic() + seconds

    def offer(self, view: Observation, identity: object) -> None:
        """Keep a view if it is new. `identity` is the track's token for views that surely show one object."""
        if self.held_as and self._views:
            ratio = view.sample.size / np.median([each.sample.size for each in self._views])
            if not 1 / _TURNED_SIZE < ratio < _TURNED_SIZE:  # a hand, or a scrap
                return
        elif identity is not self._identity:
            self._views = []
        self._identity = identity
        if self._views and _alike(self._views[-1], view):
            return
        self._views.append(view)
        if len(self._views) > _MOST:
            del self._views[_least_novel(self._views)]


def _alike(old: Observation, new: Observation) -> bool:
    """Whether they are one view. A round part has one shape from all sides, but not one print."""
    then = old.sample.viewpoint
    now = new.sample.viewpoint
    other_side = then is not None and now is not None and unit(then) @ unit(now) < _OTHER_SIDE
    return not other_side and change.unchanged(old, new)


def _least_novel(views: list[Observation]) -> int:
    """The number of the view, other than the newest, whose shape is most like another's."""
    shapes = np.array([[np.log(view.sample.size), *view.sample.profile] for view in views])
    distances = np.linalg.norm(shapes[:-1, None] - shapes, axis=2)
    np.fill_diagonal(distances, np.inf)
    return int(distances.min(1).argmin())
