"""The tracks of all sensors, and their ids."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np

from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.settings import Settings
from uniadapter_ros.tracking.association import separations
from uniadapter_ros.tracking.camera import Camera
from uniadapter_ros.tracking.track import Track

MOST_CAMERAS = 64  # some segmenters give every object a frame of its own
_SAME_OBJECT = 1.0  # the cost, as in association, up to which two cameras' tracks are one object


class Tracker:
    """Each `frame_id` is a camera. An object that several see in one fixed frame has one id."""

    def __init__(self) -> None:
        self._cameras: OrderedDict[str, Camera] = OrderedDict()
        self._next_id = 0
        self._untracked = 0  # objects of the present frame that were numbered with tracking off

    def follow(self, scene: Scene, settings: Settings) -> list[Track]:
        """A track for each of the scene's objects. New tracks get their id from `give_ids`."""
        if not settings.tracking:
            return self._one_frame_each(scene)
        camera = self._cameras.setdefault(scene.frame.frame_id, Camera())
        self._cameras.move_to_end(scene.frame.frame_id)
        if len(self._cameras) > MOST_CAMERAS:
            self._cameras.popitem(last=False)
        return camera.follow(scene, settings)

    def give_ids(
        self,
        scene: Scene,
        tracks: Sequence[Track],
        recognizer: Recognizer,
        settings: Settings,
        remembered: Callable[[str], bool],
    ) -> None:
        """Give tracks with no id upstream's, where that is stable and free, or else one never used.

        `remembered` says whether an id belongs to an object in the memory.
        """
        camera = self._cameras.get(scene.frame.frame_id)
        if camera is None:
            return
        holders = _holders(camera, tracks)
        for id in holders:  # the memory gives ids too, and may forget them while their tracks live
            self._retire(id)
        new = [track for track in tracks if not track.spell.id]
        if not new:
            return
        elsewhere = [
            track for other in self._cameras.values() if other is not camera for track in other.tracks
        ]
        upstream_decides = settings.track_ids == "upstream"
        reserved = set() if upstream_decides else {track.spell.id for track in elsewhere}
        for track in new:
            wanted = "" if upstream_decides else self._known_as(track, camera, recognizer)
            if not wanted and camera.trusts_ids(settings) and track.latest.id not in reserved:
                wanted = track.latest.id or ""
            if not upstream_decides and remembered(wanted):
                wanted = ""
            holder = holders.get(wanted)
            if wanted and (holder is None or holder.frame < camera.frame):
                if holder:
                    camera.tracks.remove(holder)
                self._assign(track, wanted)
                holders[wanted] = track
        for track in new:
            if not track.spell.id:
                while remembered(str(self._next_id)):
                    self._next_id += 1
                self._assign(track, str(self._next_id))

    def distrust_ids(self, scene: Scene) -> None:
        """Note that the upstream ids of the scene's sensor do not stay with their objects."""
        self._cameras[scene.frame.frame_id].distrust_ids()

    def track_of(self, id: str) -> Track | None:
        """The latest track with this id, of the camera that was heard from last."""
        for camera in reversed(self._cameras.values()):
            if tracks := [track for track in camera.tracks if id in (track.spell.id, track.album.held_as)]:
                return max(tracks, key=lambda track: track.frame)
        return None

    def identity_of(self, observation: Observation) -> object:
        """The identity of the track whose latest points these are, or None."""
        for camera in self._cameras.values():
            for track in camera.tracks:
                if np.array_equal(track.latest.points, observation.points):
                    return track.spell.identity
        return None

    def _assign(self, track: Track, id: str) -> None:
        track.spell.id = id
        self._retire(id)

    def _retire(self, id: str) -> None:
        """See to it that no new track is numbered with this id."""
        if id.isdecimal():
            self._next_id = max(self._next_id, int(id) + 1)

    def _known_as(self, track: Track, camera: Camera, recognizer: Recognizer) -> str:
        """The id under which another camera has this object, with the same label in the same place."""
        assert camera.pose
        peers = [
            peer
            for other in self._cameras.values()
            if other is not camera and other.pose and other.pose.frame == camera.pose.frame
            for peer in other.tracks
        ]
        belief = track.spell.belief(recognizer)
        if not peers or belief is None:
            return ""
        distances, mismatches = separations([track.latest], [peer.latest for peer in peers])
        costs = distances[0] + mismatches[0]
        nearest = peers[int(costs.argmin())].spell
        theirs = nearest.belief(recognizer) if costs.min() < _SAME_OBJECT else None
        return nearest.id if theirs and theirs.best == belief.best else ""

    def _one_frame_each(self, scene: Scene) -> list[Track]:
        """Tracks that end with their frame, under upstream's ids or else numbered through the frame."""
        self._cameras.clear()
        if not scene.frame.continues:
            self._untracked = 0
        tracks = [Track(observation) for observation in scene.objects]
        for track in tracks:
            track.spell.id = track.latest.id or str(self._untracked)
            self._untracked += 1
        return tracks


def _holders(camera: Camera, present: Sequence[Track]) -> dict[str, Track]:
    """The camera's tracks by id. Of two with one id, as when a spell returns, only the last seen keeps it.

    Within a frame, that is the one of the `present` tracks that has a surface: the memory may have named it.
    """
    with_surface = {track for track in present if track.latest.sample.spacing}
    holders: dict[str, Track] = {}
    for track in sorted(camera.tracks, key=lambda track: (-track.frame, track not in with_surface)):
        if track.spell.id and holders.setdefault(track.spell.id, track) is not track:
            track.spell.id = ""
    return holders
