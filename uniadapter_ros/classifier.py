"""The pipeline: objects -> prepared points -> embedding -> adapted scores -> prediction."""

import copy
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.encoders.base import Encoder, probe_clouds
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.planes import open3d
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.frames import Frame, Scene, find_objects
from uniadapter_ros.learner import Learner
from uniadapter_ros.memory import Memory
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.counters import Counters
from uniadapter_ros.tracking.tracker import Tracker

_CHUNK = 256  # objects prepared at a time


class Classifier(Learner):
    """Names point clouds, and adapts as it goes. Takes any setting by keyword.

    One thread may classify while others teach, save, load, reset or update.
    """

    def __init__(self, encoder: str | Path | Encoder | None = None, **settings: Any) -> None:
        super().__init__(encoder, **settings)
        self._tracker, self._tracked_revision = Tracker(), self.revision

    def classify(self, clouds: Iterable[Any]) -> list[Prediction]:
        """Name unrelated objects, each [n, 3] or [n, 6] (xyz in metres, +Z up; rgb 0 to 1)."""
        items = [self._prepared(points) for points in clouds]
        return [p for start in range(0, len(items), _CHUNK) for p in self.name(items[start : start + _CHUNK])]

    def observe(self, frame: Frame) -> list[Prediction]:
        """Name the objects of a stamped frame, following them from the frames before."""
        return self.follow(self.find(frame))

    def find(self, frame: Frame) -> Scene:
        """The first half of `observe`: a frame's objects, prepared."""
        with self.counters.timing("prepare"):
            return find_objects(frame, self.encoder.model.points, self.settings)

    def name(self, items: Sequence[Object]) -> list[Prediction]:
        """Name prepared objects, with no tracks."""
        self.encode(items)
        with self._lock, self.counters.timing("adapt"):
            return [
                Prediction.of(
                    item,
                    item.id or str(n),
                    None if item.problem else self._step(item),
                    self.memory.names,
                    self.settings,
                )
                for n, item in enumerate(items)
            ]

    def follow(self, scene: Scene) -> list[Prediction]:
        """The second half of `observe`: name a scene's objects through their tracks."""
        settings, tracker = self.settings, self._tracker
        if not settings.tracking:
            return self.name(scene.objects)
        with self.counters.timing("track"):
            tracks = tracker.follow(scene, settings)
        while True:
            if self._tracked_revision != self.revision:
                self._tracked_revision = self.revision
                tracker.forget_evidence()
            chosen = tracker.to_encode(tracks, settings)
            self.encode([track.latest for track in chosen])  # slow, so outside the lock
            with self._lock, self.counters.timing("adapt"):
                if self._tracked_revision != self.revision:
                    continue  # the classes changed meanwhile; what was encoded is kept
                for track in chosen:
                    tracker.record(track, self._step(track.latest))
                tracker.name(tracks, settings)
                return [
                    Prediction.of(
                        t.latest,
                        t.id,
                        None if t.jumped or t.latest.problem else t.evidence,
                        self.memory.names,
                        settings,
                    )
                    for t in tracks
                ]

    def warm_up(self) -> None:
        """Run every stage once on a scratch copy, so that the first real frame compiles nothing."""
        scratch, solids = copy.copy(self), probe_clouds(2)[:, :, :3]
        scratch.memory = Memory(self.encoder, self.memory.vocabulary, self._empty(), self.settings)
        scratch.settings, scratch.counters, scratch._tracker = Settings(), Counters(), Tracker()
        for xyz in solids:
            scratch.observe(Frame([Cloud(xyz, None, np.zeros(len(xyz)), "label")], pose=Pose()))
        if self.settings.segment:
            open3d()
