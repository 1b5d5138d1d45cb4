"""Finding the objects in a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.limits import check_count, check_size
from uniadapter_ros.objects.gravity import assume_pose, axes_hint
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.preparation import prepare
from uniadapter_ros.objects.segment import segment, units_hint
from uniadapter_ros.objects.split import Group, split
from uniadapter_ros.objects.support import Support
from uniadapter_ros.settings import Settings


@dataclass(frozen=True)
class Scene:
    """The objects of one frame."""

    frame: Frame
    pose: Pose  # the frame's own, or else an assumed one
    objects: list[Observation]
    truths: list[int | None]  # each object's class number, where the cloud carries them
    members: list[tuple[Cloud, np.ndarray]]  # each object's cloud, and all of its rows there
    support: Support | None = None
    warning: str = ""


def find_objects(frame: Frame, settings: Settings) -> Scene:
    """Split or segment a frame's clouds, and prepare each object."""
    check_size(sum(map(len, frame.clouds)), settings)
    clouds = [cloud.measured() for cloud in frame.clouds]
    if any(cloud.raw or cloud.regions is not None for cloud in clouds):
        settings = replace(settings, segment=clouds[0].raw)
    groups = [] if settings.segment else [split(cloud, settings) for cloud in clouds]
    pose = frame.pose
    warning = frame.warning
    if pose is None:
        whole = len(clouds) == 1 and (settings.segment or _shows_support(clouds[0], groups[0]))
        pose, warning = assume_pose(frame.frame_id, clouds[0].xyz if whole else None, settings)
    if settings.segment:
        groups = [segment(cloud.xyz, pose.rotation[2], settings) for cloud in clouds]
    check_count(sum(map(len, groups)), settings)
    objects = []
    truths = []
    members = []
    for cloud, found in zip(clouds, groups, strict=True):
        for id, rows in found:
            objects.append(prepare(cloud, rows, pose, settings, id))
            truths.append(_commonest_truth(cloud, rows))
            members.append((cloud, rows))
    largest = max(clouds, key=len).xyz if clouds else np.zeros((0, 3))
    hint = units_hint(largest, settings)
    if frame.pose or settings.up == "auto":  # otherwise the frame's name has no say
        hint = hint or axes_hint(frame.frame_id, largest)
    return Scene(frame, pose, objects, truths, members, warning=hint or (warning if objects else ""))


def lone_object(cloud: Cloud, settings: Settings) -> Observation:
    """A whole cloud as one object, +Z up unless `up` says otherwise."""
    check_size(len(cloud), settings)
    pose = Pose() if settings.up == "auto" else assume_pose("", None, settings)[0]
    return prepare(cloud, np.arange(len(cloud)), pose, settings)


def _shows_support(cloud: Cloud, groups: Sequence[Group]) -> bool:
    """Whether the cloud holds more than a lone object, whose largest face is no support plane."""
    return len(groups) > 1 or (len(groups) == 1 and len(groups[0][1]) < len(cloud) / 2)


def _commonest_truth(cloud: Cloud, rows: np.ndarray) -> int | None:
    if cloud.truth is None:
        return None
    values, counts = np.unique(np.nan_to_num(cloud.truth[rows], nan=-1), return_counts=True)
    return int(values[counts.argmax()])
