"""The rviz overlay: a box and a label for each object."""

import time
from collections.abc import Sequence

from builtin_interfaces.msg import Duration
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import Detection3D
from visualization_msgs.msg import Marker, MarkerArray

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.vocabulary.display import caption, class_colour

_NAMESPACES = ("boxes", "labels")
_FAINT = 0.5  # the opacity of a remembered object's markers, over that of a detection's
_LEAST_SIDE = 1e-3  # metres; rviz rejects 0
_LONGEST_INTERVAL = 10.0  # seconds between frames that markers outlive
_FADING = 0.8  # of the longest recent interval, with each frame


def box_and_label(
    prediction: Prediction, detection: Detection3D, box: Box, remembered: bool = False
) -> list[Marker]:
    """`box` is the detection's. A remembered object is fainter, and has its label in the middle."""
    r, g, b = class_colour(prediction.label)
    opacity = _FAINT if remembered else 1.0
    cube = Marker(ns="boxes", type=Marker.CUBE, pose=detection.bbox.center)
    cube.color = ColorRGBA(r=r, g=g, b=b, a=opacity / 4)
    cube.scale.x, cube.scale.y, cube.scale.z = box.size.clip(_LEAST_SIDE).tolist()
    text = Marker(ns="labels", type=Marker.TEXT_VIEW_FACING)
    text.color = ColorRGBA(r=r, g=g, b=b, a=opacity)
    text.text = caption(prediction.label, prediction.confidence, prediction.id)
    longest = float(box.size.max())
    height = max(0.02, 0.1 * longest**0.3, 0.04 * longest)
    text.scale.z = height
    text.scale.x = 0.4 * height  # the width of a space
    lift = 0.0 if remembered else box.size[2] / 2 + 1.5 * height
    place = box.centre + lift * box.rotation[:, 2]
    text.pose.position.x, text.pose.position.y, text.pose.position.z = place.tolist()
    return [cube, text]


class Overlay:
    """Markers are overwritten in place and only leftovers deleted, so nothing blinks."""

    def __init__(self) -> None:
        self._shown = 0
        self._drawn_at = time.monotonic()
        self._interval = 0.0

    def draw(
        self,
        header: Header,
        predictions: Sequence[Prediction],
        detections: Sequence[Detection3D],
        continues: bool,
        into: Pose | None = None,
    ) -> MarkerArray:
        """With `continues`, what is shown stays and these are added."""
        lifetime = self._lifetime()
        array = MarkerArray()
        slot = self._shown if continues else 0
        for prediction, detection in zip(predictions, detections, strict=True):
            if not (box := prediction.box):
                continue
            for marker in box_and_label(prediction, detection, box.moved(into) if into else box):
                marker.header = header
                marker.id = slot
                marker.lifetime = lifetime
                array.markers.append(marker)
            slot += 1
        gone = range(slot, self._shown)
        array.markers += [
            Marker(header=header, ns=ns, id=n, action=Marker.DELETE) for n in gone for ns in _NAMESPACES
        ]
        self._shown = slot
        return array

    def clear(self) -> MarkerArray:
        self._shown = 0
        return MarkerArray(markers=[Marker(action=Marker.DELETEALL)])

    def _lifetime(self) -> Duration:
        """Markers outlive the usual gap between frames, but go when the input stops."""
        now = time.monotonic()
        self._interval = max(_FADING * self._interval, min(now - self._drawn_at, _LONGEST_INTERVAL))
        self._drawn_at = now
        return Duration(sec=int(2 + 2 * self._interval))
