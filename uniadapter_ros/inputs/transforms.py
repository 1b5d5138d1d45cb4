"""The transform tree, fed by live topics and by bags alike."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.links import HISTORY, SECOND, Link, Step, Values

GRAVITY_FRAMES = ("odom", "map", "world", "base_footprint", "base_link")  # REP 105; odom never jumps
_LASTING_FRAMES = ("map", "world")  # they mean the same after a restart
_ROBOT_FRAMES = ("base_footprint", "base_link")
TRANSFORM_WAIT = 0.1  # seconds that a cloud waits for its transform
_NO_WAIT_AFTER_MISS = 1.0  # seconds; transforms that are always late must not slow the clouds
_MOST_SLIP = 0.02  # metres by which a pose may be out for want of a newer transform, and count as exact
_QUATERNION_TOLERANCE = 0.01  # of the squared length, as in tf2
_SWEEP_FRAMES = 1000  # so many new frames bring on a sweep, as does the passing of HISTORY
_SWEEPS_IN_USE = 60  # sweeps that a silent link outlasts once a cloud has needed it

Transform = tuple[int, str, str, Values]  # stamp, parent, child, and the child's place in the parent

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Location:
    """A frame's pose, if it has one, and a warning if that rests on a transform from another time."""

    pose: Pose | None = None
    warning: str = ""


@dataclass
class _Route:
    """The way from a frame into a gravity frame: the steps up to a common ancestor, then down."""

    target: str
    matrix: np.ndarray
    steps: dict[str, Step] = field(default_factory=dict)  # by child

    def pose(self, in_map: Pose | None = None) -> Pose:
        exact = sum(step.slip for step in self.steps.values()) <= _MOST_SLIP
        return Pose(self.matrix[:3, :3], self.matrix[:3, 3], self.target, in_map, exact)

    @property
    def stale(self) -> dict[str, Step]:
        return {child: step for child, step in self.steps.items() if step.lag}


def is_gravity_frame(frame: str, gravity_frame: str) -> bool:
    """Whether a frame has +Z up. With no `gravity_frame` set, the usual names count, under any prefix."""
    if gravity_frame:
        return frame == gravity_frame.lstrip("/")
    return frame.rpartition("/")[2] in GRAVITY_FRAMES


def lasts(frame: str) -> bool:
    """Whether places in this frame mean the same after a restart."""
    return frame.rpartition("/")[2] in _LASTING_FRAMES


def moves_with_robot(frame: str) -> bool:
    return frame.rpartition("/")[2] in _ROBOT_FRAMES


class TransformTree:
    """The last ten seconds of `/tf`, and `/tf_static`. Safe across threads."""

    def __init__(self) -> None:
        self._links: dict[str, Link] = {}  # by child
        self._usual_targets: set[str] = set()  # the frames that have one of the usual names
        self._sweeps_left: dict[str, int] = {}  # of each moving link
        self._swept_at = 0
        self._new_frames = 0
        self._no_wait_until: dict[str, float] = {}
        self._reported: set[str] = set()
        self._changed = threading.Condition()

    def add(self, transforms: Iterable[Any], static: bool) -> None:
        """Take in geometry_msgs/TransformStamped messages. Invalid ones are ignored, as by tf2."""
        self.add_plain(map(_plain, transforms), static)

    def add_plain(self, transforms: Iterable[Transform], static: bool) -> None:
        """As `add`, for transforms that are already plain values."""
        with self._changed:
            latest = 0
            for stamp, parent, child, values in transforms:
                parent = parent.lstrip("/")
                child = child.lstrip("/")
                if defect := _defect(parent, child, values):
                    self._report(parent, child, defect)
                else:
                    self._store(stamp, parent, child, values, static)
                    latest = stamp
            if not static and (latest > self._swept_at + HISTORY or self._new_frames >= _SWEEP_FRAMES):
                self._sweep(latest)
            self._changed.notify_all()

    def forget_moving(self) -> None:
        """Keep only the static links, as tf2 does when the clock jumps back."""
        with self._changed:
            for child in self._sweeps_left:
                del self._links[child]
            self._sweeps_left.clear()
            self._swept_at = 0

    def pose(self, frame: str, stamp: int, gravity_frame: str = "", wait: float = 0) -> Pose | None:
        """The pose of `frame` in the gravity frame, waiting `wait` seconds for one that is late."""
        return self.locate(frame, stamp, gravity_frame, wait).pose

    def locate(self, frame: str, stamp: int, gravity_frame: str = "", wait: float = 0) -> Location:
        """As `pose`, with its warning. Where tf2 would refuse to extrapolate, the last known tilt is used."""
        frame = frame.lstrip("/")
        with self._changed:
            best = next(self._routes(frame, stamp, gravity_frame), None)
            if best and wait and self._waited(frame, best, stamp, wait):
                best = next(self._routes(frame, stamp, gravity_frame), None)
            if best is None:
                return Location()
            for child in best.steps.keys() & self._sweeps_left.keys():
                self._sweeps_left[child] = _SWEEPS_IN_USE
            if not best.stale:
                return Location(best.pose(in_map=self._in_map(frame, stamp, best.target)))
            # Places are better taken in a frame that is current, even one that moves with the robot.
            route = next((each for each in self._routes(frame, stamp, gravity_frame) if not each.stale), best)
        matrix = _levelled(route.matrix, up=best.matrix[2, :3])
        return Location(Pose(matrix[:3, :3], matrix[:3, 3], route.target, exact=False), _staleness(best))

    def between(self, frame: str, target: str, stamp: int, wait: float = 0) -> Pose:
        """The pose of `frame` in any other. As in tf2, it raises if that is not known for this time."""
        if frame.lstrip("/") == target.lstrip("/"):
            return Pose(frame=target.lstrip("/"))
        location = self.locate(frame, stamp, target, wait)
        if location.pose is None:
            raise CloudError(f"no transform from '{frame}' to '{target}' has come on /tf or /tf_static")
        if not location.pose.exact:
            raise CloudError(
                f"the transform from '{frame}' to '{target}' is not known for the time of the frame. Check "
                "that it is still published, and that it shares the sensor's clock (use_sim_time)"
            )
        return location.pose

    def _in_map(self, frame: str, stamp: int, target: str) -> Pose | None:
        """The pose in a lasting frame, if `target` is none. A localiser's correction holds until its next."""
        if lasts(target):
            return None
        return next((route.pose() for route in self._routes(frame, stamp, "") if lasts(route.target)), None)

    def _store(self, stamp: int, parent: str, child: str, values: Values, static: bool) -> None:
        link = self._links.get(child)
        if link and not static and not link.static:
            link.add((stamp, parent, values))
        else:
            self._links[child] = Link((stamp, parent, values), static)
            self._new_frames += 1
            if is_gravity_frame(child, ""):
                self._usual_targets.add(child)
        if static:
            self._sweeps_left.pop(child, None)
        elif not self._sweeps_left.get(child):
            self._sweeps_left[child] = 1

    def _sweep(self, stamp: int) -> None:
        """Drop the moving links that have gone silent, as those of detected objects do."""
        for child, left in list(self._sweeps_left.items()):
            if left:
                self._sweeps_left[child] = left - 1
            else:
                del self._sweeps_left[child]
                del self._links[child]
        self._usual_targets &= self._links.keys()
        self._no_wait_until.clear()
        self._swept_at = stamp
        self._new_frames = 0

    def _report(self, parent: str, child: str, defect: str) -> None:
        if defect not in self._reported:
            self._reported.add(defect)
            _log.warning("the transform from '%s' to '%s' is ignored, as by tf2: %s", parent, child, defect)

    def _waited(self, frame: str, route: _Route, stamp: int, seconds: float) -> bool:
        """Wait for the route's links to reach `stamp`. Returns whether there was anything to wait for."""
        links = [self._links[child] for child in route.steps]

        def arrived() -> bool:
            return not any(link.awaits(stamp) for link in links)

        if arrived() or time.monotonic() < self._no_wait_until.get(frame, 0):
            return False
        if not self._changed.wait_for(arrived, seconds):
            self._no_wait_until[frame] = time.monotonic() + _NO_WAIT_AFTER_MISS
        return True

    def _routes(self, frame: str, stamp: int, gravity_frame: str) -> Iterator[_Route]:
        """The routes into each gravity frame that is connected, the best first."""
        ours = self._ancestors(frame, stamp)
        if gravity_frame:
            targets = [gravity_frame.lstrip("/")]
        else:
            usual = self._usual_targets | {name for name in ours if is_gravity_frame(name, "")}
            # The robot's own odom comes before another robot's in the same tree.
            targets = sorted(usual, key=lambda name: (name not in ours, _rank(name), name))
        for target in targets:
            theirs = {target: _Route(target, np.eye(4))}
            if target not in ours:
                theirs = self._ancestors(target, stamp)
            common = next((name for name in ours if name in theirs), None)
            if common is not None:
                matrix = np.linalg.inv(theirs[common].matrix) @ ours[common].matrix
                yield _Route(target, matrix, ours[common].steps | theirs[common].steps)

    def _ancestors(self, frame: str, stamp: int) -> dict[str, _Route]:
        """The route into each frame from this one to its root."""
        route = _Route(frame, np.eye(4))
        chain = {frame: route}
        while link := self._links.get(route.target):
            step = link.at(stamp)
            if step.parent in chain:  # a loop
                break
            route = _Route(step.parent, step.matrix @ route.matrix, route.steps | {route.target: step})
            chain[step.parent] = route
        return chain


def _plain(message: Any) -> Transform:
    place = message.transform.translation
    turn = message.transform.rotation
    values = (place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w)
    return stamp_of(message), message.header.frame_id, message.child_frame_id, values


def _defect(parent: str, child: str, values: Values) -> str:
    """Why tf2's BufferCore::setTransform would ignore a transform, or nothing."""
    if not parent or not child:
        return "a frame has no name"
    if parent == child:
        return "a frame cannot be its own parent"
    x, y, z, qx, qy, qz, qw = values
    if not math.isfinite(x + y + z):
        return "its translation is not finite"
    if not abs(qx * qx + qy * qy + qz * qz + qw * qw - 1) < _QUATERNION_TOLERANCE:
        return "its quaternion is not of unit length"
    return ""


def _rank(frame: str) -> int:
    return GRAVITY_FRAMES.index(frame.rpartition("/")[2])


def _levelled(matrix: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The matrix, followed by the least turn that takes the sensor's `up` to +Z."""
    x, y, z = matrix[:3, :3] @ up
    heading = math.atan2(y, x)
    axis = np.array([math.sin(heading), -math.cos(heading), 0])
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(math.atan2(math.hypot(x, y), z) * axis).as_matrix()
    return turn @ matrix


def _staleness(route: _Route) -> str:
    child, step = max(route.stale.items(), key=lambda item: abs(item[1].lag))
    side = "behind" if step.lag > 0 else "ahead of"
    return (
        f"the transform from '{step.parent}' to '{child}' is {abs(step.lag) / SECOND:.1f} s {side} the "
        "cloud, so the last known tilt is used. Check that it is still published, and that it shares the "
        "sensor's clock (use_sim_time, time synchronisation)"
    )
