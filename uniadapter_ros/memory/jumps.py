"""Noticing that the fixed frame has jumped: the pose has leapt, but the sensor sees what it saw."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.memory.glance import Glance

_LONGEST_GAP = 1.0  # seconds between two frames, beyond which the robot may have gone anywhere
_LEAP = 0.15  # metres from the expected place,
_LEAP_TURN = np.radians(8)  # or this turn from the expected heading
_PROBES = 128  # of each object
_SAME_POINT = 0.12  # of the median object's radius
_STAYED = 0.3  # share of the view that lies where the last one did, from which nothing has jumped
_CARRIED = 0.6  # and that must lie on the last one after the jump
_ALIGNING_STEPS = 10
_CLOSEST = 0.8  # share of the pairs of points that an alignment rests on


class _Moment(NamedTuple):
    seconds: float
    pose: Pose


class JumpWatch:
    """Of one sensor."""

    def __init__(self) -> None:
        self._last: Glance | None = None
        self._moments: list[_Moment] = []  # the last two

    def jump(self, glance: Glance, seconds: float) -> Pose | None:
        """What takes places from before the jump to after it, if there was one just now."""
        jump = self._find(glance, seconds)
        earlier = self._moments[-1:]
        if jump:
            earlier = [_Moment(moment.seconds, moment.pose.then(jump)) for moment in earlier]
        self._moments = [*earlier, _Moment(seconds, glance.pose)]
        self._last = glance
        return jump

    def _find(self, glance: Glance, seconds: float) -> Pose | None:
        last = self._last
        if last is None or glance.vantage is None or not (last.scene.objects and glance.scene.objects):
            return None
        if (
            not 0 < seconds - self._moments[-1].seconds <= _LONGEST_GAP
            or last.pose.frame != glance.pose.frame
        ):
            return None
        expected = self._expected(seconds)
        guess = glance.pose.after(expected)
        leap = np.linalg.norm(glance.pose.translation - expected.translation)
        if leap < _LEAP and np.trace(guess.rotation) > 1 + 2 * np.cos(_LEAP_TURN):
            return None
        now = glance.points(_PROBES)
        before = cKDTree(last.points(4 * _PROBES))
        tolerance = _SAME_POINT * float(np.median([each.sample.radius for each in glance.scene.objects]))
        if np.mean(before.query(now)[0] < tolerance) >= _STAYED:
            return None
        jump = _aligned(before, now, guess)
        return jump if np.mean(before.query(jump.undo(now))[0] < tolerance) >= _CARRIED else None

    def _expected(self, seconds: float) -> Pose:
        """The pose if the sensor has gone on as it was going."""
        first, last = self._moments[0], self._moments[-1]
        if not 0 < last.seconds - first.seconds <= _LONGEST_GAP:
            return last.pose
        steps = (seconds - last.seconds) / (last.seconds - first.seconds)
        turn = Rotation.from_matrix(last.pose.rotation @ first.pose.rotation.T).as_rotvec()
        rotation = Rotation.from_rotvec(steps * turn).as_matrix() @ last.pose.rotation
        place = last.pose.translation + steps * (last.pose.translation - first.pose.translation)
        return Pose(rotation, place, last.pose.frame)


def _aligned(before: cKDTree, now: np.ndarray, jump: Pose) -> Pose:
    """Refine a jump by iterating closest points. It turns about the vertical only."""
    for _ in range(_ALIGNING_STEPS):
        distances, partners = before.query(jump.undo(now))
        closest = distances <= np.quantile(distances, _CLOSEST)
        old, new = before.data[partners[closest]], now[closest]
        (xx, xy), (yx, yy) = (old - old.mean(0))[:, :2].T @ (new - new.mean(0))[:, :2]
        rotation = Rotation.from_euler("z", np.arctan2(xy - yx, xx + yy)).as_matrix()
        jump = Pose(rotation, new.mean(0) - rotation @ old.mean(0), jump.frame)
    return jump
