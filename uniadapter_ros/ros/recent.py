"""Recently published detections, so that one can be taught by its stamp and id."""

import threading
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.examples import Specimen
from uniadapter_ros.tracking.tracker import MOST_CAMERAS

_BUDGET = 128 << 20  # bytes
_ENTRY_BYTES = 1024  # besides the arrays
_OBSERVATION_BYTES = 4096
_SAME_PLACE = 0.1  # radii between the centres of two boxes


class _Entry(NamedTuple):
    stamp: int
    id: str
    camera: str  # the `frame_id` of its input
    frame_id: str  # in which it was published
    centre: np.ndarray  # [3] of its box, in that frame
    specimen: Specimen


class Shown(NamedTuple):
    """A camera's latest answer."""

    frame_id: str
    stamp: int
    predictions: list[Prediction]


class Recent:
    """The oldest go once they fill the budget. Detections of an unchanged object share its points."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque()
        self._users: Counter[Observation] = Counter()
        self._sizes: dict[Observation, int] = {}  # as they were counted; making a photo changes them
        self._bytes = 0
        self._latest: dict[str, Shown] = {}  # by frame_id, the camera heard from last at the end
        self._lock = threading.Lock()

    def add(self, frame: Frame, predictions: Sequence[Prediction], into: Pose | None = None) -> None:
        """Keep a frame's answer. `into` takes it into `target_frame`, if it was published there."""
        with self._lock:
            before = self._latest.pop(frame.frame_id, None)
            begun = before.predictions if before and frame.continues else []
            self._latest[frame.frame_id] = Shown(frame.frame_id, frame.stamp, [*begun, *predictions])
            if len(self._latest) > MOST_CAMERAS:
                del self._latest[next(iter(self._latest))]
            for prediction in predictions:
                self._entries.append(_entry_of(prediction, frame, into))
                self._hold(prediction.specimen.observation)
            while self._bytes > _BUDGET:
                self._release(self._entries.popleft().specimen.observation)

    def latest(self) -> list[Shown]:
        """The newest first."""
        with self._lock:
            return list(reversed(self._latest.values()))

    def find(self, stamp: int, id: str, frame_id: str = "", centre: np.ndarray | None = None) -> Specimen:
        """The detection with this stamp (0 for any) and id. Its frame and box's centre tell several apart."""
        with self._lock:
            found = [entry for entry in self._entries if stamp in (0, entry.stamp) and entry.id == id]
        described = f"id '{id}' and stamp {stamp // 10**9}.{stamp % 10**9:09}"
        if not found:
            raise UniAdapterError(
                f"no recent detection has {described}: copy both from a message on ~/detections"
            )
        found = [entry for entry in found if entry.frame_id == frame_id.lstrip("/")] or found
        if centre is not None:
            found = [entry for entry in found if _lies_at(entry, centre)] or found
        newest = found[-1]
        several_cameras = any(
            entry.camera != newest.camera and not _coincide(entry, newest) for entry in found
        )
        # With no stamp, the newest is meant.
        several_places = stamp and not all(
            _lies_at(entry, newest.centre) or _same_track(entry, newest) for entry in found
        )
        if several_cameras or several_places:
            frames = ", ".join(sorted({f"'{entry.frame_id}'" for entry in found}))
            raise UniAdapterError(
                f"several detections in {frames} have {described}: also copy header.frame_id and bbox"
            )
        return newest.specimen

    def _hold(self, observation: Observation) -> None:
        if observation not in self._users:
            self._sizes[observation] = _size(observation)
            self._bytes += self._sizes[observation]
        self._users[observation] += 1
        self._bytes += _ENTRY_BYTES

    def _release(self, observation: Observation) -> None:
        self._bytes -= _ENTRY_BYTES
        self._users[observation] -= 1
        if not self._users[observation]:
            del self._users[observation]
            self._bytes -= self._sizes.pop(observation)


def _entry_of(prediction: Prediction, frame: Frame, into: Pose | None) -> _Entry:
    camera = frame.frame_id.lstrip("/")
    frame_id = camera
    centre = prediction.box.centre if prediction.box else np.zeros(3)
    if into:
        frame_id = into.frame.lstrip("/")
        centre = into.apply(centre)
    return _Entry(frame.stamp, prediction.id, camera, frame_id, centre, prediction.specimen)


def _coincide(first: _Entry, second: _Entry) -> bool:
    return first.frame_id == second.frame_id and _lies_at(first, second.centre)


def _lies_at(entry: _Entry, centre: np.ndarray) -> bool:
    return bool(
        np.linalg.norm(entry.centre - centre) <= _SAME_PLACE * entry.specimen.observation.sample.radius
    )


def _same_track(first: _Entry, second: _Entry) -> bool:
    return first.specimen.identity is not None and first.specimen.identity is second.specimen.identity


def _size(observation: Observation) -> int:
    """The bytes that it keeps alive."""
    arrays = [observation.points, observation.colours, observation.sample.xyz, observation.sample.rgb]
    if snapshot := observation.snapshot:
        surroundings = snapshot.cloud  # None if the photo is made already
        arrays.append(snapshot.photo if surroundings is None else surroundings.picture)
    return _OBSERVATION_BYTES + sum(array.nbytes for array in arrays if array is not None)
