"""Noticing that a sensor's pose has leapt, as it does when its fixed frame jumps."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.geometry.boxes import yaw_rotation
from uniadapter_ros.geometry.pose import Pose

_LONGEST_GAP = 1.0  # seconds between two frames, beyond which the robot may have gone anywhere
_LEAP = 0.15  # metres from the expected place,
_LEAP_TURN = np.radians(6)  # or this turn from the expected heading,
_SWERVE = 0.5  # each beyond this share of the expected step


class _Moment(NamedTuple):
    seconds: float
    pose: Pose


class JumpWatch:
    """Follows one sensor's poses."""

    def __init__(self) -> None:
        self._moments: list[_Moment] = []  # the last three, with no gap between them

    def leap(self, pose: Pose, seconds: float) -> Pose | None:
        """If the pose has leapt: what takes earlier places into the present, should the frame have jumped."""
        moments = self._moments
        if moments and seconds == moments[-1].seconds:
            return None
        if moments and not _is_next(_Moment(seconds, pose), moments[-1]):
            moments = []
        self._moments = [*moments[-2:], _Moment(seconds, pose)]
        if not moments or _follows(pose, moments[-1].pose, moments[-1].pose):
            return None
        last = moments[-1]
        # The last step may itself have been a leap, so the one before it has a say too.
        expected = [_continued(last, step, seconds) for step in pairwise(moments)] or [last.pose]
        if any(_follows(pose, last.pose, each) for each in expected):
            return None
        return _level(pose, min(expected, key=lambda each: sum(last.pose.separation(each))))


def _is_next(moment: _Moment, last: _Moment) -> bool:
    """Whether it comes soon after the last, in the same fixed frame."""
    return 0 < moment.seconds - last.seconds <= _LONGEST_GAP and moment.pose.frame == last.pose.frame


def _continued(last: _Moment, step: tuple[_Moment, _Moment], seconds: float) -> Pose:
    """The pose if the sensor has gone on from `last` as it went in this step."""
    start, end = step
    share = (seconds - last.seconds) / (end.seconds - start.seconds)
    turn = Rotation.from_matrix(start.pose.rotation.T @ end.pose.rotation).as_rotvec()
    way = (end.pose.translation - start.pose.translation) @ end.pose.rotation
    return Pose(Rotation.from_rotvec(share * turn).as_matrix(), share * way).then(last.pose)


def _follows(pose: Pose, last: Pose, expected: Pose) -> bool:
    way, turn = last.separation(expected)
    off_way, off_turn = expected.separation(pose)
    return off_way < _LEAP + _SWERVE * way and off_turn < _LEAP_TURN + _SWERVE * turn


def _level(pose: Pose, expected: Pose) -> Pose:
    """What takes `expected` to `pose`. Both frames have +Z up, so it turns only about that."""
    (xx, xy, _), (yx, yy, _), _ = pose.after(expected).rotation
    rotation = yaw_rotation(np.arctan2(yx - xy, xx + yy))
    return Pose(rotation, pose.translation - rotation @ expected.translation, pose.frame)
