"""What is published for each frame. Only the detections are made when nobody listens."""

from collections.abc import Sequence

from geometry_msgs.msg import PolygonStamped
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.ros import messages
from uniadapter_ros.ros.markers import Overlay
from uniadapter_ros.ros.picture import labelled_picture

_LARGE_DEPTH = 2  # of the queues of clouds and pictures


class Outputs:
    def __init__(self, node: Node) -> None:
        self._detections = node.create_publisher(Detection3DArray, "~/detections", 100)
        self._markers = node.create_publisher(MarkerArray, "~/markers", 10)
        self._points = node.create_publisher(PointCloud2, "~/points", _LARGE_DEPTH)
        self._support = node.create_publisher(PolygonStamped, "~/support", 10)
        self._image = node.create_publisher(Image, "~/image", _LARGE_DEPTH)
        self._overlay = Overlay()

    def publish(
        self, scene: Scene, predictions: Sequence[Prediction], names: Sequence[str], into: Pose | None
    ) -> None:
        """Publish a frame's answer. `into` takes the scene's frame into `target_frame`, if that is set."""
        frame = scene.frame
        own = Header(stamp=messages.time_of(frame.stamp), frame_id=frame.frame_id)
        header = Header(stamp=own.stamp, frame_id=into.frame) if into else own
        array = messages.detections(header, predictions, into)
        self._detections.publish(array)
        if self._points.get_subscription_count():
            self._points.publish(messages.points(header, scene, predictions, names, into))
        if self._support.get_subscription_count():
            self._support.publish(messages.support(header, scene, into))
        if self._markers.get_subscription_count():
            markers = self._overlay.draw(
                header, predictions, array.detections, frame.continues, into, frame.frame_id
            )
            self._markers.publish(markers)
        if self._image.get_subscription_count():
            picture = labelled_picture(scene, predictions)
            if picture is not None:
                self._image.publish(messages.image(own, picture))

    def clear(self) -> None:
        """Take the markers away."""
        self._markers.publish(self._overlay.clear())
