"""The tracks of one sensor, which has its own clock, its own numbering and its own side of each object."""

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.preparation import steadied
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.settings import Settings
from uniadapter_ros.tracking.association import associate
from uniadapter_ros.tracking.track import Track

_REWIND = 1.0  # seconds; a stamp further back than this means that time has started again
UNSTAMPED_PERIOD = 0.1  # seconds that are taken to pass between frames with no stamp
_DISTRUST = 100  # frames for which one renumbering discredits upstream's ids


class Camera:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.frame = 0  # the number of the latest frame
        self.pose: Pose | None = None
        self._time = 0.0  # the latest so far
        self._trust_from = 0  # the frame from which upstream's ids are trusted again

    def follow(self, scene: Scene, settings: Settings) -> list[Track]:
        """A track for each of the scene's objects."""
        time = self._advance(scene)
        self._expire(time, settings)
        matches = self._match(scene, settings)
        tracks = []
        for number, observation in enumerate(scene.objects):
            if track := matches.get(number):
                track.see(steadied(observation, track.latest), time, self.frame, settings.track_timeout)
            else:
                track = Track(observation, time, self.frame)
                self.tracks.append(track)
            tracks.append(track)
        return tracks

    def trusts_ids(self, settings: Settings) -> bool:
        if settings.track_ids == "auto":
            return self.frame >= self._trust_from
        return settings.track_ids == "upstream"

    def distrust_ids(self) -> None:
        self._trust_from = self.frame + _DISTRUST

    def _advance(self, scene: Scene) -> float:
        """Go on to the scene's frame, time and pose. Returns its time in seconds."""
        if not scene.frame.continues:
            self.frame += 1
        time = scene.frame.stamp / 1e9 or self.frame * UNSTAMPED_PERIOD
        if time < self._time - _REWIND:
            self.tracks = []
            self._time = time
        self._time = max(self._time, time)
        if self.pose and self.pose.frame != scene.pose.frame:
            # A transform has come or gone. The sensor has hardly moved since the frame before.
            into = scene.pose.after(self.pose)
            for track in self.tracks:
                track.move(into)
        self.pose = scene.pose
        return time

    def _expire(self, time: float, settings: Settings) -> None:
        """An object of the frame before stays, however long ago that was, so a slow camera keeps its ids."""
        alive = [
            track
            for track in self.tracks
            if time - track.spell.seen_at <= settings.track_timeout or self.frame - track.frame <= 1
        ]
        alive.sort(key=lambda track: -track.frame)
        self.tracks = alive[: 2 * settings.max_objects]

    def _match(self, scene: Scene, settings: Settings) -> dict[int, Track]:
        if not self.tracks or not scene.objects:
            return {}
        earlier = [track.latest for track in self.tracks]
        taken = np.array([track.frame == self.frame for track in self.tracks])
        found = associate(scene.objects, earlier, taken, settings.track_ids, self.trusts_ids(settings))
        if found.renumbered:
            self.distrust_ids()
        return {row: self.tracks[column] for row, column in found.pairs}
