"""The rviz overlay: a box and a label for each object."""

import time
from collections.abc import Sequence

from anyascii import anyascii
from builtin_interfaces.msg import Duration
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import Detection3D
from visualization_msgs.msg import Marker, MarkerArray

from uniadapter_ros.prediction import Prediction
from uniadapter_ros.vocabulary.display import class_colour

_NAMESPACES = ("boxes", "labels")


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
    ) -> MarkerArray:
        """With `continues`, what is shown stays and these are added."""
        # Markers outlive the usual gap between frames, but go when the input stops.
        now = time.monotonic()
        self._interval, self._drawn_at = max(0.8 * self._interval, min(now - self._drawn_at, 10)), now
        lifetime = Duration(sec=int(2 + 2 * self._interval))
        array, slot = MarkerArray(), self._shown if continues else 0
        for prediction, detection in zip(predictions, detections, strict=True):
            if not (box := prediction.box):
                continue
            r, g, b = class_colour(prediction.label)
            common = {"header": header, "id": slot, "lifetime": lifetime}
            cube = Marker(
                ns="boxes",
                type=Marker.CUBE,
                pose=detection.bbox.center,
                color=ColorRGBA(r=r, g=g, b=b, a=0.25),
                **common,
            )
            cube.scale.x, cube.scale.y, cube.scale.z = box.size.clip(1e-3).tolist()  # rviz rejects 0
            text = Marker(
                ns="labels", type=Marker.TEXT_VIEW_FACING, color=ColorRGBA(r=r, g=g, b=b, a=1.0), **common
            )
            text.text = (
                f"{anyascii(prediction.label)} {prediction.confidence:.0%}"  # rviz has only ASCII glyphs
            )
            text.scale.z = height = max(
                0.02, 0.1 * float(box.size.max()) ** 0.3, 0.04 * float(box.size.max())
            )
            text.scale.x = 0.4 * height  # the width of a space
            above = box.centre + box.rotation[:, 2] * (box.size[2] / 2 + 1.5 * height)
            text.pose.position.x, text.pose.position.y, text.pose.position.z = above.tolist()
            array.markers += [cube, text]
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
