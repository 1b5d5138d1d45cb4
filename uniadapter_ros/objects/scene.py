"""Finding the objects in a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.limits import check_count, check_size
from uniadapter_ros.objects.gravity import assume_pose, axes_hint
from uniadapter_ros.objects.labelled import Labelled
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.preparation import prepare
from uniadapter_ros.objects.raw import Raw
from uniadapter_ros.objects.standing import set_down, stands_on
from uniadapter_ros.objects.support import Support
from uniadapter_ros.objects.workspace import Workspace
from uniadapter_ros.settings import Settings


@dataclass(frozen=True)
class Scene:
    """The objects of one frame."""

    frame: Frame
    pose: Pose  # the frame's own, or else an assumed one
    objects: list[Observation]
    truths: list[int | None]  # each object's class number, where the cloud carries them
    members: list[tuple[Cloud, np.ndarray]]  # each object's cloud, and all of its rows there
    support: Support | None = None  # the one that most of them stand on
    warning: str = ""
    instances: Sequence[int | None] = ()  # which physical object each is, where the cloud says


def find_objects(frame: Frame, settings: Settings) -> Scene:
    """Split or segment a frame's clouds, and prepare each object."""
    check_size(sum(map(len, frame.clouds)), settings)
    workspace = Workspace(settings.workspace, frame.pose or Pose())
    finders = [_finder(cloud, workspace, settings) for cloud in frame.clouds]
    pose = frame.pose
    warning = frame.warning
    if pose is None:
        scenery = finders[0].scenery if len(finders) == 1 else None
        pose, warning = assume_pose(frame.frame_id, scenery, settings)
    up = pose.rotation[2]
    found = [
        (finder.cloud, id, rows)
        for finder in finders
        for id, rows in finder.groups(up)
        if workspace.counts(finder.cloud.xyz, rows)
    ]
    check_count(len(found), settings)
    objects = [prepare(cloud, rows, pose, settings, id) for cloud, id, rows in found]
    if not objects:  # then a doubtful pose does no harm
        warning = ""
    supports = [support for finder in finders for support in finder.supports(up)]
    return Scene(
        frame,
        pose,
        set_down(objects, supports),
        truths=[_commonest(cloud.truth, rows) for cloud, _, rows in found],
        instances=[_commonest(cloud.instances, rows) for cloud, _, rows in found],
        members=[(cloud, rows) for cloud, _, rows in found],
        support=_busiest(supports, objects),
        warning=_hint(frame, finders, up, settings) or warning,
    )


def lone_object(cloud: Cloud, settings: Settings) -> Observation:
    """A whole cloud as one object, +Z up unless `up` says otherwise."""
    check_size(len(cloud), settings)
    pose = Pose() if settings.up == "auto" else assume_pose("", None, settings)[0]
    return prepare(cloud, np.arange(len(cloud)), pose, settings)


def _finder(cloud: Cloud, workspace: Workspace, settings: Settings) -> Raw | Labelled:
    """What finds the objects of this kind of cloud."""
    if cloud.raw or (settings.segment and cloud.regions is None):
        return Raw(cloud, workspace, settings)
    return Labelled(cloud, settings)


def _busiest(supports: Sequence[Support], objects: Sequence[Observation]) -> Support | None:
    if len(supports) < 2:
        return supports[0] if supports else None
    boxes = [each.box for each in objects if each.box]
    return max(supports, key=lambda support: sum(stands_on(box, support) for box in boxes))


def _hint(frame: Frame, finders: Sequence[Raw | Labelled], up: np.ndarray, settings: Settings) -> str:
    """What seems to be wrong with the input, if anything."""
    if not finders:
        return ""
    finder = max(finders, key=lambda each: len(each.cloud))
    hint = ""
    if len(finders) == 1 or isinstance(finder, Raw):
        hint = finder.hint(up)
    if not hint and (frame.pose or settings.up == "auto"):  # otherwise the frame's name has no say
        hint = axes_hint(frame.frame_id, finder.cloud.xyz)
    return hint


def _commonest(column: np.ndarray | None, rows: np.ndarray) -> int | None:
    if column is None or not len(rows):
        return None
    values, counts = np.unique(np.nan_to_num(column[rows], nan=-1), return_counts=True)
    return int(values[counts.argmax()])
