"""The transform tree, fed by live topics and by bags alike."""

import threading
from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.support.numerics import unit

GRAVITY_FRAMES = ("odom", "map", "world", "base_footprint", "base_link")  # REP 105; odom never jumps
TRANSFORM_WAIT = 0.1  # seconds that a cloud waits for its transform
_SECOND = 10**9
_HISTORY = 10 * _SECOND
_TOLERANCE = _SECOND  # how far a transform may be from the time asked for
_MAX_SAMPLES = 10_000


@dataclass
class _Link:
    parent: str
    static: bool
    samples: list[tuple[int, tuple[float, ...]]]  # stamp; x, y, z and the quaternion

    def at(self, stamp: int, tolerance: int) -> np.ndarray | None:
        """The 4 x 4 matrix from child to parent. Stamp 0 asks for the latest, as in tf2."""
        after = bisect_left(self.samples, (stamp,)) if stamp and not self.static else len(self.samples)
        (t0, first), (t1, second) = (
            self.samples[max(after - 1, 0)],
            self.samples[min(after, len(self.samples) - 1)],
        )
        if stamp and not self.static and not t0 - _TOLERANCE <= stamp <= t1 + tolerance:
            return None
        start, end = np.array(first), np.array(second)
        end[3:] *= np.copysign(1, start[3:] @ end[3:])
        values = start + (end - start) * ((stamp - t0) / (t1 - t0) if t1 > t0 else 0)
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(unit(values[3:])).as_matrix(), values[:3]
        return matrix


def is_gravity_frame(frame: str, gravity_frame: str) -> bool:
    """With no `gravity_frame` set, the usual names count, under any robot's prefix."""
    return frame == gravity_frame.lstrip("/") if gravity_frame else frame.rpartition("/")[2] in GRAVITY_FRAMES


class TransformTree:
    """The last ten seconds of `/tf`, and `/tf_static`. Safe across threads."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._changed = threading.Condition()

    def add(self, transforms: Iterable[Any], static: bool) -> None:
        """Take in geometry_msgs/TransformStamped messages. Invalid ones are skipped, as by tf2."""
        with self._changed:
            for message in transforms:
                t, q, stamp = message.transform.translation, message.transform.rotation, stamp_of(message)
                values = (t.x, t.y, t.z, q.x, q.y, q.z, q.w)
                if not np.isfinite(values).all() or abs(np.linalg.norm(values[3:]) - 1) > 0.1:
                    continue
                parent, child = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
                link = self._links.get(child)
                # A stamp well before the newest means that time has started again.
                if (
                    not link
                    or static
                    or link.static
                    or link.parent != parent
                    or stamp < link.samples[-1][0] - _SECOND // 2
                ):
                    link = self._links[child] = _Link(parent, static, [])
                insort(link.samples, (stamp, values))
                old = bisect_left(link.samples, (stamp - _HISTORY,))
                del link.samples[: max(old, len(link.samples) - _MAX_SAMPLES)]
            self._changed.notify_all()

    def pose(self, frame: str, stamp: int, gravity_frame: str = "", wait: float = 0) -> Pose | None:
        """The pose of `frame` in the gravity frame, waiting `wait` seconds for one that is late."""
        frame = frame.lstrip("/")
        with self._changed:
            if wait and self._lookup(frame, stamp, gravity_frame, _TOLERANCE):
                self._changed.wait_for(
                    lambda: self._lookup(frame, stamp, gravity_frame, 0, best_only=True), wait
                )
            return self._lookup(frame, stamp, gravity_frame, _TOLERANCE)

    def _lookup(
        self, frame: str, stamp: int, gravity_frame: str, tolerance: int, best_only: bool = False
    ) -> Pose | None:
        names = {frame, *self._links, *(link.parent for link in self._links.values())}
        ours = self._ancestors(frame, stamp, tolerance)
        targets = sorted(name for name in names if is_gravity_frame(name, gravity_frame))
        # The robot's own odom comes before another robot's in the same tree.
        targets.sort(
            key=lambda name: (
                name not in ours,
                0 if gravity_frame else GRAVITY_FRAMES.index(name.rpartition("/")[2]),
            )
        )
        for target in targets:
            theirs = self._ancestors(target, stamp, tolerance)
            common = next((name for name in ours if name in theirs), None)
            if common is None:
                continue
            up, down = ours[common], theirs[common]
            if up is not None and down is not None:
                matrix = np.linalg.inv(down) @ up
                return Pose(matrix[:3, :3], matrix[:3, 3], target)
            if best_only:
                break
        return None

    def _ancestors(self, frame: str, stamp: int, tolerance: int) -> dict[str, np.ndarray | None]:
        """Each frame from this one to its root, with the matrix into it where that is known."""
        chain: dict[str, np.ndarray | None] = {frame: np.eye(4)}
        while (link := self._links.get(frame)) and link.parent not in chain:
            step, so_far = link.at(stamp, tolerance), chain[frame]
            chain[link.parent] = None if step is None or so_far is None else step @ so_far
            frame = link.parent
        return chain
