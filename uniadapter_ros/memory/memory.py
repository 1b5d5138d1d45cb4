"""The object memory: tracks go in, and take their ids back when their objects are seen again."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.transforms import lasts
from uniadapter_ros.memory import absence, growth, keeping
from uniadapter_ros.memory.atlas import Atlas, Entry
from uniadapter_ros.memory.glance import Glance
from uniadapter_ros.memory.jumps import JumpWatch
from uniadapter_ros.memory.rays import FieldOfView
from uniadapter_ros.memory.recall import Bond, Recall, renumbered
from uniadapter_ros.memory.world import World, is_placed
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.remembered import TAUGHT, Remembered, condensed
from uniadapter_ros.settings import Settings
from uniadapter_ros.tracking.camera import UNSTAMPED_PERIOD
from uniadapter_ros.tracking.track import Track
from uniadapter_ros.tracking.tracker import MOST_CAMERAS, Tracker

_OUTGROWN = 1.25  # how much the area of an object's points must grow before the lead looks at them again


@dataclass
class _Sensor:
    """What the memory knows of one `frame_id`."""

    field_of_view: FieldOfView = field(default_factory=FieldOfView)
    watch: JumpWatch = field(default_factory=JumpWatch)
    checked_at: float = 0.0  # seconds, when it last looked for absent objects
    tick: int = 0  # of its last frame


class ObjectMemory:
    """The objects that have been seen in a fixed frame. The caller holds the classifier's step lock."""

    def __init__(self) -> None:
        self.changes = 0  # counts those that a listing would show
        self.lasting_changes = 0  # and of those, the ones that a cache would hold
        self._world = World()
        self._sensors: OrderedDict[str, _Sensor] = OrderedDict()
        self._bonds: WeakKeyDictionary[Track, Bond] = WeakKeyDictionary()
        self._outgrown: dict[Entry, None] = {}  # a set that keeps its order
        self._tick = 0  # counts the frames of all sensors

    @property
    def frame(self) -> str | None:
        """The fixed frame of `entries`; None until there has been one."""
        return self._world.frame

    @property
    def count(self) -> int:
        """How many objects it holds, the missing ones included."""
        return len(self._world)

    def entries(self) -> list[Entry]:
        return [entry for entry in self._world.atlas if not entry.missing]

    def near(self, place: np.ndarray, reach: float) -> list[Entry]:
        """The entries within about `reach` metres of a [3] place."""
        atlas = self._world.atlas
        return [entry for entry in atlas.at(atlas.around(place, reach)) if not entry.missing]

    def get(self, id: str) -> Entry | None:
        return self._world.atlas.get(id)

    def holds(self, id: str) -> bool:
        return any(atlas.get(id) for atlas in self._world.atlases.values())

    def observe(
        self,
        scene: Scene,
        tracks: Sequence[Track],
        tracker: Tracker,
        recognizer: Recognizer,
        settings: Settings,
    ) -> None:
        """Give each of a scene's tracks its id, and remember what it shows."""
        if not (settings.remember and settings.tracking and is_placed(scene, settings)):
            for track in tracks:
                self._bonds.pop(track, None)
            tracker.give_ids(scene, tracks, recognizer, settings, self.holds)
            return
        seconds = scene.frame.stamp / 1e9 or self._tick * UNSTAMPED_PERIOD
        sensor = self._sensor(scene.frame.frame_id)
        glance = self._glance(scene, sensor, seconds)
        recall = Recall(glance, self._world, self._bonds, recognizer, settings)
        everything = recall.of(tracks)
        if renumbered(everything, sensor.tick):
            tracker.distrust_ids(scene)
        tracker.give_ids(
            scene, tracks, recognizer, settings, lambda id: self.holds(id) and id not in recall.freed
        )
        if keeping.keep(everything, glance, self._world, self._bonds):
            self._note_change()
        bonded = (bond.entry for track in tracks if (bond := self._bonds.get(track)))
        self._outgrown |= dict.fromkeys(filter(_is_outgrown, bonded))
        self._drop_the_absent(sensor, glance, seconds)
        sensor.tick = self._tick
        self._forget_beyond(settings.max_remembered)

    def belief(self, track: Track, recognizer: Recognizer) -> Belief | None:
        """The track's belief; but its object's, if that is surer while the view shows only a part."""
        own = track.spell.belief(recognizer)
        bond = self._bonds.get(track)
        if own is None or own.taught > TAUGHT or bond is None or not bond.partial:
            return own
        known = bond.entry.belief(recognizer)
        return known if known and known.chances.max() > own.chances.max() else own

    def add_late_view(self, track: Track) -> None:
        """Take in what a slow encoder has made of a track, whose object may be out of view by now."""
        bond = self._bonds.get(track)
        if bond and bond.identity is track.spell.identity and growth.add_embeddings(bond.entry, track):
            self._note_change()

    def outgrown(self, most: int) -> list[Entry]:
        """Objects whose accumulated points the lead should look at. Each is given once."""
        chosen = list(self._outgrown)[: max(most, 0)]
        for entry in chosen:
            del self._outgrown[entry]
        return chosen

    def add_whole(self, entry: Entry, shown: Remembered, embedding: Embedding) -> None:
        """Take in the lead's embedding of what the entry's surface was."""
        if entry.remembered.surface is shown.surface:
            entry.remembered = replace(entry.remembered, whole=condensed(embedding))
            entry.embedded_area = shown.surface.area
            self._outgrown.pop(entry, None)
            self._note_change()

    def lasting(self) -> tuple[Remembered, ...]:
        """What is worth saving, from the longest unseen to the latest."""
        entries = (entry for entry in self._world if not entry.missing)
        return tuple(entry.remembered for entry in entries if lasts(entry.remembered.frame))

    def restore(self, objects: Iterable[Remembered]) -> None:
        """Put these in place of all that is remembered."""
        self._world = World()
        self._sensors.clear()
        self._bonds.clear()
        self._outgrown.clear()
        for remembered in objects:
            entry = Entry(remembered, embedded_area=remembered.surface.area if remembered.whole else 0.0)
            if remembered.vantage is not None:
                entry.seen_from = [Pose(translation=remembered.vantage)]
            self._world.atlases.setdefault(remembered.frame, Atlas()).add(entry)
            self._world.frame = remembered.frame
        self.changes += 1
        self.lasting_changes += 1

    def clear(self) -> None:
        """Forget every object. The fixed frame stays, so a search finds nothing and does not fail."""
        frame = self.frame
        self.restore(())
        self._world.frame = frame

    def _sensor(self, frame_id: str) -> _Sensor:
        if frame_id not in self._sensors:
            self._sensors[frame_id] = _Sensor()
        self._sensors.move_to_end(frame_id)
        if len(self._sensors) > MOST_CAMERAS:
            self._sensors.popitem(last=False)
        return self._sensors[frame_id]

    def _glance(self, scene: Scene, sensor: _Sensor, seconds: float) -> Glance:
        if not (scene.frame.continues and self._tick):
            self._tick += 1
        frame_before = self.frame
        glance = Glance(scene, self._world.enter(scene.pose), sensor.field_of_view, self._tick)
        if self.frame != frame_before:
            self._note_change()
        if glance.vantage is not None and (jump := sensor.watch.leap(glance.pose, seconds)):
            self._world.suspect(jump, self._tick)
            for other in self._sensors.values():
                if other is not sensor:  # or each would report the same jump
                    other.watch = JumpWatch()
        return glance

    def _drop_the_absent(self, sensor: _Sensor, glance: Glance, seconds: float) -> None:
        if abs(seconds - sensor.checked_at) < absence.PERIOD:
            return
        sensor.checked_at = seconds
        for entry in absence.gone(self._world.atlas, glance, seconds):
            entry.missing = True
            self._note_change()

    def _forget_beyond(self, most: int) -> None:
        for entry in self._world.forget_beyond(most):
            self._outgrown.pop(entry, None)
            self._note_change(entry.remembered.frame)

    def _note_change(self, frame: str = "") -> None:
        """Count a change in this fixed frame, or else in the one in use."""
        self.changes += 1
        if lasts(frame or self.frame or ""):
            self.lasting_changes += 1


def _is_outgrown(entry: Entry) -> bool:
    remembered = entry.remembered
    return remembered.surface.area > _OUTGROWN * max(entry.embedded_area, remembered.view.area)
