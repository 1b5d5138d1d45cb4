"""Frames: what a sensor saw at one moment, and the objects in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.decode import check_size, decode, holds_one_object, stamp_of
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.gravity import assume_pose
from uniadapter_ros.objects.observation import Object, prepare
from uniadapter_ros.objects.segment import segment
from uniadapter_ros.objects.split import check_count, split
from uniadapter_ros.settings import Settings

BURST_PAUSE = 0.03  # seconds without a message that end a burst
_STRAGGLER = 0.08  # seconds within which a message still belongs to it
_LONGEST_BURST = 1.0


@dataclass(frozen=True)
class Frame:
    """The clouds of one message or one burst. `stamp` is in nanoseconds."""

    clouds: Sequence[Cloud]
    stamp: int = 0
    frame_id: str = ""
    pose: Pose | None = None
    continues: bool = False  # it is the late remainder of the frame before


@dataclass(frozen=True)
class Scene:
    """A frame's prepared objects."""

    objects: list[Object]
    stamp: int = 0
    fixed_frame: str = ""
    continues: bool = False
    warning: str = field(default="", compare=False)


class Bursts:
    """Tells which messages, each with one object, show the same moment as the one before."""

    def __init__(self) -> None:
        self.open = False  # the last message may have followers
        self._last = ("", 0, 0.0)
        self._began = 0.0

    def joins(self, message: Any, arrival: float, settings: Settings) -> bool:
        """Call once for each message, with the time in seconds at which it came."""
        (frame_id, stamp, arrived), was_open = self._last, self.open
        self._last = message.header.frame_id, stamp_of(message), arrival
        self.open = holds_one_object(message, settings)
        together = frame_id == self._last[0] and abs(self._last[1] - stamp) / 1e9 <= settings.burst_gap
        # A publisher that never changes its stamp must not make one endless frame.
        prompt = (
            arrival - arrived <= (_STRAGGLER if stamp else BURST_PAUSE)
            and arrival - self._began <= _LONGEST_BURST
        )
        if not (joined := was_open and self.open and together and prompt):
            self._began = arrival
        return joined


def read_frame(
    messages: Sequence[Any],
    tree: TransformTree,
    settings: Settings,
    *,
    wait: float = 0,
    continues: bool = False,
    truth_field: str = "",
) -> tuple[Frame | None, list[CloudError]]:
    """The frame that a burst of messages makes, and the errors of those that were left out."""
    clouds, errors = [], []
    try:
        check_count(len(messages), settings)
        check_size(
            sum(m.width * m.height for m in messages if m.width * m.height <= settings.max_points), settings
        )
    except CloudError as error:
        return None, [error] * len(messages)
    for message in messages:
        try:
            clouds.append(decode(message, settings, truth_field))
        except CloudError as error:
            errors.append(error)
    stamp, frame_id = stamp_of(messages[0]), messages[0].header.frame_id
    pose = tree.pose(frame_id, stamp, settings.gravity_frame, wait)
    return (Frame(clouds, stamp, frame_id, pose, continues) if clouds else None), errors


def find_objects(frame: Frame, points: int, settings: Settings) -> Scene:
    """Split or segment a frame's clouds, and prepare each object with at most `points` points."""
    check_size(sum(map(len, frame.clouds)), settings)
    groups = [] if settings.segment else [split(cloud, settings) for cloud in frame.clouds]
    pose, warning = frame.pose, ""
    if pose is None:
        whole = len(frame.clouds) == 1 and (settings.segment or _shows_scene(frame.clouds[0], groups[0]))
        pose, warning = assume_pose(frame.frame_id, frame.clouds[0].xyz if whole else None, settings)
    if settings.segment:
        groups = [segment(cloud.xyz, pose.rotation[2], settings) for cloud in frame.clouds]
    check_count(sum(map(len, groups)), settings)
    objects = []
    for cloud, found in zip(frame.clouds, groups, strict=True):
        for name, rows in found:
            objects.append(prepare(cloud, rows, pose, points, settings))
            objects[-1].id = name
    return Scene(objects, frame.stamp, pose.frame, frame.continues, warning if objects else "")


def lone_object(cloud: Cloud, points: int, settings: Settings) -> Object:
    """A whole cloud as one object, +Z up unless `up` says otherwise."""
    check_size(len(cloud), settings)
    pose = Pose() if settings.up == "auto" else assume_pose("", None, settings)[0]
    return prepare(cloud, np.arange(len(cloud)), pose, points, settings)


def _shows_scene(cloud: Cloud, groups: Sequence[tuple[str | None, np.ndarray]]) -> bool:
    """A lone object's largest face is not a support plane."""
    return len(groups) > 1 or (len(groups) == 1 and len(groups[0][1]) < len(cloud) / 2)
