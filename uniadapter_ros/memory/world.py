"""The fixed frames in which objects are remembered: which one a scene is in, and what a jump of it does."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.transforms import is_gravity_frame, lasts, moves_with_robot
from uniadapter_ros.memory.atlas import Atlas, Entry
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.settings import Settings

_JUMPS_KEPT = 3

_log = logging.getLogger(__name__)


def is_placed(scene: Scene, settings: Settings) -> bool:
    """Whether the scene's pose is current, and in a frame that stays where it is."""
    frame, pose = scene.frame, scene.pose
    if frame.pose is None:  # then only a cloud that is in such a frame already
        upright = np.array_equal(pose.rotation, np.eye(3))
        if not (upright and is_gravity_frame(pose.frame, settings.gravity_frame)):
            return False
    return not frame.warning and (pose.in_map is not None or not moves_with_robot(pose.frame))


class World:
    """An atlas for each fixed frame. Where odom lies in a map, the map's is used."""

    def __init__(self) -> None:
        self.atlases: dict[str, Atlas] = {}
        self.frame: str | None = None  # the one in use
        self.epoch = 0
        self.jumps: dict[int, Pose] = {}  # from each earlier epoch into the present
        self._into_map: dict[str, Pose] = {}  # the last known, by frame

    def __len__(self) -> int:
        return sum(map(len, self.atlases.values()))

    def __iter__(self) -> Iterator[Entry]:
        return (entry for atlas in self.atlases.values() for entry in atlas)

    @property
    def atlas(self) -> Atlas:
        return Atlas() if self.frame is None else self.atlases.setdefault(self.frame, Atlas())

    def enter(self, pose: Pose) -> Pose | None:
        """Go to the atlas for a sensor at this pose. Returns the way into its frame, if that is another."""
        if pose.in_map and not moves_with_robot(pose.frame):
            self._into_map[pose.frame] = pose.in_map.after(pose)
        into = pose.in_map.after(pose) if pose.in_map else self._into_map.get(pose.frame)
        frame = into.frame if into else pose.frame
        if frame != self.frame:
            self.atlases = {name: atlas for name, atlas in self.atlases.items() if atlas}
            self.frame = frame
            self.jumps = {}
        if into:  # what was seen before the robot was localised
            for entry in self.atlases.pop(pose.frame, ()):
                entry.remembered = entry.remembered.moved(into)
                entry.vantages.clear()
                self.atlas.add(entry)
        return into

    def jump(self, jump: Pose, last_tick: int) -> None:
        """Odometry that jumps takes everything along. A map stays, and the robot has been put right in it.

        So in a map only what was in view is carried at once. The rest is when a view shows that it should be.
        """
        assert self.frame is not None
        _log.warning("the frame '%s' has jumped", self.frame)
        kept = list(self.jumps.items())[1 - _JUMPS_KEPT :]
        self.jumps = {epoch: earlier.then(jump) for epoch, earlier in kept} | {self.epoch: jump}
        self.epoch += 1
        if lasts(self.frame):
            self._carry((entry for entry in self.atlas if entry.tick >= last_tick), jump)
        else:
            self._carry(self.atlas, jump)
            self.jumps = {}

    def catch_up(self, witness: Entry) -> None:
        """An object was placed before a jump, and fits only after it. So do those that were seen later."""
        if jump := self.jumps.get(witness.epoch):
            late = [
                entry for entry in self.atlas if entry.epoch == witness.epoch and entry.tick >= witness.tick
            ]
            self._carry(late, jump)

    def forget_beyond(self, most: int) -> None:
        """Forget the longest unseen objects until this many are left."""
        for _ in range(len(self) - most):
            atlas = min(filter(None, self.atlases.values()), key=lambda atlas: next(iter(atlas)).tick)
            atlas.remove(next(iter(atlas)))

    def _carry(self, entries: Iterable[Entry], jump: Pose) -> None:
        for entry in entries:
            entry.remembered = entry.remembered.moved(jump)
            entry.vantages = [jump.apply(vantage) for vantage in entry.vantages]
            entry.epoch = self.epoch
            self.atlas.place(entry)
