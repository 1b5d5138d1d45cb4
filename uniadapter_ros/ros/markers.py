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
from uniadapter_ros.tracking.tracker import MOST_CAMERAS
from uniadapter_ros.vocabulary.display import caption, class_colour

NAMESPACES = ("boxes", "labels")  # an object has a marker in each
_IDS_A_CAMERA = 1 << 24
_FAINT = 0.5  # the opacity of a remembered object's markers, over that of a detection's
_BOX_OPACITY = 0.25  # over that of its label
_SPACE = 0.4  # the width of a space, in heights of the text
_LIFT = 1.5  # heights of the text, from the top of a box to its label
_LEAST_SIDE = 1e-3  # metres; rviz rejects 0
_LEAST_LIFETIME = 2  # seconds
_INTERVALS_OUTLIVED = 2
_LONGEST_INTERVAL = 10.0  # seconds between frames that markers outlive
_FADING = 0.8  # of the longest recent interval, with each frame


def box_and_label(
    prediction: Prediction, detection: Detection3D, box: Box, remembered: bool = False
) -> list[Marker]:
    """An object's two markers, at the detection's `box`. A remembered one is fainter, its label inside."""
    r, g, b = class_colour(prediction.label)
    opacity = _FAINT if remembered else 1.0
    cube = Marker(ns="boxes", type=Marker.CUBE, pose=detection.bbox.center)
    cube.color = ColorRGBA(r=r, g=g, b=b, a=_BOX_OPACITY * opacity)
    cube.scale.x, cube.scale.y, cube.scale.z = box.size.clip(_LEAST_SIDE).tolist()
    text = Marker(ns="labels", type=Marker.TEXT_VIEW_FACING)
    text.color = ColorRGBA(r=r, g=g, b=b, a=opacity)
    text.text = caption(prediction.label, prediction.confidence, prediction.id)
    height = _text_height(float(box.size.max()))
    text.scale.z = height
    text.scale.x = _SPACE * height
    lift = 0.0 if remembered else box.size[2] / 2 + _LIFT * height
    place = box.centre + lift * box.rotation[:, 2]
    text.pose.position.x, text.pose.position.y, text.pose.position.z = place.tolist()
    return [cube, text]


def _text_height(longest_side: float) -> float:
    """In metres: about 5 cm for a mug, 10 cm for a chair, and in proportion to anything beyond a car."""
    return max(0.02, 0.1 * longest_side**0.3, 0.04 * longest_side)


class Overlay:
    """Each camera has markers of its own, so the frames of several do not erase each other's."""

    def __init__(self) -> None:
        self._layers: dict[str, _Layer] = {}  # by frame_id, the camera heard from last at the end

    def draw(
        self,
        header: Header,
        predictions: Sequence[Prediction],
        detections: Sequence[Detection3D],
        continues: bool,
        into: Pose | None = None,
        camera: str = "",
    ) -> MarkerArray:
        """With `continues`, what is shown of this camera stays and these are added."""
        layer = self._layer_of(camera)
        lifetime = layer.next_lifetime()
        array = MarkerArray()
        id = layer.end_id if continues else layer.first_id
        for prediction, detection in zip(predictions, detections, strict=True):
            if not (box := prediction.box):
                continue
            for marker in box_and_label(prediction, detection, box.moved(into) if into else box):
                marker.header = header
                marker.id = id
                marker.lifetime = lifetime
                array.markers.append(marker)
            id += 1
        # Markers are overwritten in place and only leftovers deleted, so nothing blinks.
        gone = range(id, layer.end_id)
        array.markers += [
            Marker(header=header, ns=ns, id=n, action=Marker.DELETE) for n in gone for ns in NAMESPACES
        ]
        layer.end_id = id
        return array

    def clear(self) -> MarkerArray:
        self._layers = {}
        return MarkerArray(markers=[Marker(action=Marker.DELETEALL)])

    def _layer_of(self, camera: str) -> "_Layer":
        """A new camera takes over the layer of the longest silent, if there are too many."""
        layers = self._layers
        if camera in layers:
            layer = layers.pop(camera)
        elif len(layers) < MOST_CAMERAS:
            layer = _Layer(first_id=len(layers) * _IDS_A_CAMERA)
        else:
            layer = layers.pop(next(iter(layers)))
        layers[camera] = layer
        return layer


class _Layer:
    """The markers of one camera: those whose ids run from `first_id` to before `end_id`."""

    def __init__(self, first_id: int) -> None:
        self.first_id = first_id
        self.end_id = first_id
        self._drawn_at = time.monotonic()
        self._interval = 0.0

    def next_lifetime(self) -> Duration:
        """Markers outlive the usual gap between frames, but go when the input stops."""
        now = time.monotonic()
        self._interval = max(_FADING * self._interval, min(now - self._drawn_at, _LONGEST_INTERVAL))
        self._drawn_at = now
        return Duration(sec=int(_LEAST_LIFETIME + _INTERVALS_OUTLIVED * self._interval))
