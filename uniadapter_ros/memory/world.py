"""The fixed frames in which objects are remembered: which one a scene is in, and what a jump of it does."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.transforms import is_gravity_frame, lasts, moves_with_robot
from uniadapter_ros.memory.atlas import Atlas, Entry
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.settings import Settings

_LEAPS_KEPT = 3

_log = logging.getLogger(__name__)


def is_placed(scene: Scene, settings: Settings) -> bool:
    """Whether the scene's pose is current, and in a frame that stays where it is."""
    frame, pose = scene.frame, scene.pose
    if frame.pose is None:  # then only a cloud that is in such a frame already
        upright = np.array_equal(pose.rotation, np.eye(3))
        if not (upright and is_gravity_frame(pose.frame, settings.gravity_frame)):
            return False
    return pose.exact and (pose.in_map is not None or not moves_with_robot(pose.frame))


@dataclass
class _Leap:
    """A sudden change of a sensor's pose: either the robot's own, or a jump of the frame."""

    tick: int
    jump: Pose
    confirmed: bool = False


class World:
    """An atlas for each fixed frame. Where odom lies in a map, the map's is used."""

    def __init__(self) -> None:
        self.atlases: dict[str, Atlas] = {}
        self.frame: str | None = None  # the one in use
        self._leaps: list[_Leap] = []
        self._into_map: dict[str, Pose] = {}  # the last known, by frame

    def __len__(self) -> int:
        return sum(map(len, list(self.atlases.values())))

    def __iter__(self) -> Iterator[Entry]:
        return (entry for atlas in self.atlases.values() for entry in atlas)

    @property
    def atlas(self) -> Atlas:
        """That of the frame in use."""
        if self.frame is None:
            return Atlas()
        if self.frame not in self.atlases:
            self.atlases[self.frame] = Atlas()
        return self.atlases[self.frame]

    def enter(self, pose: Pose) -> Pose | None:
        """Go to the atlas for a sensor at this pose. Returns the way into its frame, if that is another."""
        if pose.in_map and not moves_with_robot(pose.frame):
            self._into_map[pose.frame] = pose.in_map.after(pose)
        into = pose.in_map.after(pose) if pose.in_map else self._into_map.get(pose.frame)
        frame = into.frame if into else pose.frame
        if frame != self.frame:
            self.atlases = {name: atlas for name, atlas in self.atlases.items() if atlas}
            self.frame = frame
            self._leaps = []
        if into:  # what was seen before the robot was localised
            for entry in self.atlases.pop(pose.frame, ()):
                entry.remembered = entry.remembered.moved(into)
                entry.seen_from.clear()
                self.atlas.add(entry)
        return into

    def suspect(self, jump: Pose, tick: int) -> None:
        """Note that the frame may have jumped. Nothing is carried over it until a view shows that it has."""
        self._leaps = [*self._leaps[1 - _LEAPS_KEPT :], _Leap(tick, jump)]

    def jumps(self) -> Iterator[tuple[range, Pose]]:
        """For each span of ticks, what would take the places noted in it into the present."""
        start = 1  # what has not been seen since it was loaded stands in the map as it should be
        for number, leap in enumerate(self._leaps):
            yield range(start, leap.tick), reduce(Pose.then, (each.jump for each in self._leaps[number:]))
            start = leap.tick

    def confirm(self, witness: Entry, shift: np.ndarray | None, tick: int) -> None:
        """Carry an object that fits only after a jump, and once moved back by `shift`, with its like.

        Odometry that jumps takes everything along. A map stays, and the robot has been put right in it: then
        only what it has seen since the witness was misplaced.
        """
        later = [leap for leap in self._leaps if leap.tick > witness.placed]
        if not later:
            return
        newest = later[-1]
        if not newest.confirmed:
            _log.warning("the frame '%s' has jumped, and remembered objects go with it", self.frame)
            if shift is not None:
                newest.jump = replace(newest.jump, translation=newest.jump.translation - shift)
        for leap in later:
            leap.confirmed = True
        since = witness.placed if lasts(newest.jump.frame) else 0
        for span, jump in self.jumps():
            for entry in self.atlas:
                if entry.placed in span and entry.placed >= since:
                    entry.remembered = entry.remembered.moved(jump)
                    entry.seen_from = [pose.then(jump) for pose in entry.seen_from]
                    entry.placed = tick
                    self.atlas.place(entry)

    def refute(self, witness: Entry) -> None:
        """An object is where it was, so since it was placed only the robot itself has leapt."""
        if witness.placed:
            self._leaps = [leap for leap in self._leaps if leap.confirmed or leap.tick <= witness.placed]

    def forget_beyond(self, most: int) -> list[Entry]:
        """Forget the longest unseen objects until this many are left. Returns those forgotten."""
        forgotten = []
        for _ in range(len(self) - most):
            atlas = min(filter(None, self.atlases.values()), key=lambda atlas: atlas.longest_unseen.tick)
            entry = atlas.longest_unseen
            atlas.remove(entry)
            forgotten.append(entry)
        return forgotten
